"""Cumulative step-size adaptation."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup, Sizes, expected_length
from slsforge.core.operators import squared_length
from slsforge.core.part import part
from slsforge.core.runs import at_most
from slsforge.core.settings import flag, number
from slsforge.core.slots import Step
from slsforge.parts.progress import cumulated


class SearchPath(NamedTuple):
    path: Array
    length: Array
    growing: Array


@part("cumulative")
class Cumulative(Step):
    """Grows the step while successive moves agree, and shrinks it while they cancel (CSA).

    p ← (1 − c) p + √(c (2 − c) μ_eff) Σ w_i z_i;  σ ← σ exp((c/d) (‖p‖/χ − 1)), by a factor of e
    at most, with χ = E‖N(0, I)‖. The squared form has (‖p‖²/n − 1)/2 in the bracket.
    Hansen and Ostermeier 2001; constants of Hansen 2016, Eq. 55.
    """

    batched = True
    formula_names = (*Sizes._fields, "chi")
    rate: float = number(
        "(mu_eff + 2) / (n + mu_eff + 5)", "c: how fast the path forgets.", above=0, at_most=1
    )
    damping: float = number(
        "1 + rate + 2 * max(0, sqrt((mu_eff - 1) / (n + 1)) - 1)",
        "d: how slowly the step follows the path.",
        above=0,
    )
    squared: bool = flag(False, "Compare the squared length with n.")
    growing_above: float = number(
        "(1.4 + 2 / (n + 1)) * chi", "The length above which a shape's path waits (h_σ).", above=0
    )
    warm_up: bool = flag(True, "Allow, in `growing_above`, for the path's start at zero.")

    def derived(self, sizes: Sizes) -> dict[str, float]:
        return {"chi": expected_length(sizes.n)}

    def init(self, setup: Setup) -> SearchPath:
        zero = np.zeros(setup.batch)[()]
        return SearchPath(np.zeros_like(setup.center), zero, zero > 0)

    def update(self, state: SearchPath, generation: Generation) -> SearchPath:
        rate = self.rate
        move = generation.mean(generation.gaussian, generation.weights.unit)
        # A shape that turns the coordinates of the draws says so, and the path turns with them.
        turn = signals.TURN.of(generation)
        old = state.path if turn is None else np.matvec(turn, state.path)
        path = cumulated(old, rate, move)
        length = np.sqrt(squared_length(path))
        filled = 1 - (1 - rate) ** (2 * generation.number + 2) if self.warm_up else 1
        return SearchPath(path, length, length >= self.growing_above * math.sqrt(filled))

    def next_step(self, state: SearchPath, generation: Generation) -> Array:
        n = generation.sizes.n
        if self.squared:
            excess = (state.length**2 / n - 1) / 2
        else:
            excess = state.length / expected_length(n) - 1
        return generation.model.step * np.exp(at_most(self.rate / self.damping * excess, 1.0))

    def publish(self, state: SearchPath) -> Mapping[Any, Any]:
        return {signals.WHITENED_PATH: state.path, signals.STEP_IS_GROWING: state.growing}

    def reads(self) -> Collection[str]:
        return ("weights",)
