"""Step sizes that are inherited, mutated and selected with their points."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Setup
from slsforge.core.operators import per_run, squared_length
from slsforge.core.part import part
from slsforge.core.population import Offspring
from slsforge.core.settings import choice, number
from slsforge.core.slots import Step
from slsforge.parts.heredity import averaged, near
from slsforge.parts.progress import cumulated


@part("self-adaptive")
class SelfAdaptive(Step):
    """Gives each offspring a step size of its own; those of the selected points are handed on.

    An offspring is drawn with σ exp(ξ) and hands on σ exp(ξ/d), where σ is the mean of what its
    parents handed on, and ξ = τ N(0, 1) ("log-normal") or ±τ ("two-point"). d above 1 is the
    derandomised form. Hansen, Arnold and Auger 2015, Algorithms 2 and 3.
    """

    batched = True
    strength: float = number(
        "1 / sqrt(2 * n)", "τ: the spread of ln σ among siblings.", above=0, at_most=5
    )
    mutation: str = choice("log-normal", ("log-normal", "two-point"), "The law of ξ.")
    damping: float = number(1.0, "d: how much less is handed on than was tried.", at_least=1)

    def init(self, setup: Setup) -> Array:
        """The state is a search path, which only tells a shape's path when to wait."""
        return np.zeros_like(setup.center)

    def update(self, state: Array, generation: Generation) -> Array:
        move = generation.mean(generation.gaussian, generation.weights.unit)
        return cumulated(state, 4 / (generation.sizes.n + 4), move)

    def publish(self, state: Array) -> Mapping[Any, Any]:
        # Else a step that is too small has a shape's path stretch one axis beyond recovery.
        n = state.shape[-1]
        return {signals.STEP_IS_GROWING: squared_length(state) / n >= 2 + 4 / (n + 1)}

    def propose(self, state: Any, offspring: Offspring, sampling: Sampling) -> Offspring:
        step = per_run(sampling.model.step)
        if sampling.previous is not None and sampling.parents is not None:
            legacy = sampling.previous.traits.get("heritable_step", step)
            legacy = np.broadcast_to(near(legacy, step), sampling.previous.values.shape)
            step = averaged(sampling.parents, legacy[..., : sampling.parent_count, None])[..., 0]
        change = sampling.random.normal(sampling.count)
        change = self.strength * (np.sign(change) if self.mutation == "two-point" else change)
        offspring = offspring._replace(step_sizes=step * np.exp(change))
        return offspring.with_traits(heritable_step=step * np.exp(change / self.damping))

    def next_step(self, state: Any, generation: Generation) -> Array:
        step = generation.model.step
        if "heritable_step" not in generation.traits:
            return step
        legacy = near(generation.traits["heritable_step"], per_run(step))
        return generation.mean(legacy[..., None]).T[0]

    def gives(self) -> Collection[str]:
        return (*super().gives(), "per-offspring")

    def ignores(self, gives: Collection[str]) -> Collection[str]:
        return ("weights",) if "mates" in gives else ()

    def reads(self) -> Collection[str]:
        return ("weights", "parents")
