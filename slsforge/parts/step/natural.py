"""The step size of natural evolution strategies."""

from collections.abc import Collection
from typing import Any

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.runs import at_least, at_most
from slsforge.core.settings import number
from slsforge.core.slots import Step


@part("natural-gradient")
class NaturalGradient(Step):
    """Grows the step if the good draws were long ones, and shrinks it if they were short.

    σ ← σ exp((η/2) Σ u_i (‖z_i‖²/n − 1)), with the signed weights u, by a factor of e² at most.
    Glasmachers et al. 2010.
    """

    batched = True
    rate: float = number("0.6 * (3 + ln(n)) / n**1.5", "η, the learning rate.", above=0)

    def next_step(self, state: Any, generation: Generation) -> Array:
        signed = generation.weights.signed
        draws = generation.gaussian[..., : signed.shape[-1], :]
        gradient = np.vecdot(signed, np.vecdot(draws, draws) / generation.sizes.n - 1)
        change = at_most(at_least(self.rate / 2 * gradient, -2.0), 2.0)
        return generation.model.step * np.exp(change)

    def reads(self) -> Collection[str]:
        return ("signed-weights",)
