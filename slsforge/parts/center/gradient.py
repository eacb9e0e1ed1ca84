"""The center of the efficient natural evolution strategy."""

from collections.abc import Collection
from typing import Any

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.settings import number
from slsforge.core.slots import Center


@part("baseline-gradient")
class BaselineGradient(Center):
    """A step along the natural gradient, with the baseline that makes it vary least.

    m ← m + rate · Σ (u_i − b) (x_i − m) over all points, with u the signed weights and
    b = Σ u_i ‖x_i − m‖² / Σ ‖x_i − m‖². Sun et al. 2009.
    """

    batched = True
    rate: float = number(1.0, "The share of the way that the center goes.", above=0)

    def next_center(self, state: Any, generation: Generation) -> Array:
        center, signed = generation.model.center, generation.weights.signed
        away = generation.points - center[..., None, :]
        lengths = np.vecdot(away, away)[..., None]
        baseline = generation.mean(lengths, signed) / (lengths.sum(axis=-2) + 1e-300)
        return center + self.rate * (generation.mean(away, signed) - baseline * away.sum(axis=-2))

    def reads(self) -> Collection[str]:
        return ("signed-weights",)
