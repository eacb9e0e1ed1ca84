"""The one-fifth success rule."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.population import Origin
from slsforge.core.runs import at_least, how_many, where
from slsforge.core.settings import number
from slsforge.core.slots import Step
from slsforge.parts.heredity import fresh, successes


class SuccessRate(NamedTuple):
    share: Array
    change: Array


@part("success-rule")
class SuccessRule(Step):
    """Grows the step while more than a fifth of the offspring are as good as their parent.

    P ← (1 − c) P + c s;  σ ← σ exp((P − target)/d), with s the share of successes. Of several
    parents, the middle one counts. Unless it may live for ever, a share q succeeds by chance alone,
    and s becomes (s − q)/(1 − q). Hansen, Arnold and Auger 2015, Algorithm 1; smoothed as in Igel,
    Suttorp and Hansen 2006.
    """

    batched = True
    target: float = number(0.2, "The share of successes that keeps the step.", above=0, at_most=1)
    rate: float = number(1.0, "c: the weight of the newest generation in P.", above=0, at_most=1)
    damping: float = number("sqrt(n + 1)", "d: how slowly the step follows.", above=0)
    growing_above: float | None = number(
        None, "The P from which a shape's path waits; if not set, it never does.", above=0
    )

    def init(self, setup: Setup) -> SuccessRate:
        return SuccessRate(np.full(setup.batch, self.target)[()], np.zeros(setup.batch)[()])

    def update(self, state: SuccessRate, generation: Generation) -> SuccessRate:
        if generation.previous is None:
            return state
        succeeded, by_chance = generation.shared(successes)
        drawn = generation.shared(fresh)
        if "actual" in generation.traits:
            # Where the user has altered every point, those are all there is to judge by.
            foreign = generation.population.origin == Origin.FOREIGN
            own = drawn & ~foreign
            drawn = np.where(own.any(axis=-1, keepdims=True), own, foreign)
            succeeded = succeeded & drawn
        trials = how_many(drawn)
        share = how_many(succeeded) / at_least(trials, 1)
        share = (share - by_chance) / (1 - by_chance)
        tried = where(trials > 0, 1.0, 0.0)
        share = state.share + tried * self.rate * (share - state.share)
        return SuccessRate(share, tried * (share - self.target) / self.damping)

    def next_step(self, state: SuccessRate, generation: Generation) -> Array:
        return generation.model.step * np.exp(state.change)

    def publish(self, state: SuccessRate) -> Mapping[Any, Any]:
        if self.growing_above is None:
            return {}
        return {signals.STEP_IS_GROWING: state.share >= self.growing_above}
