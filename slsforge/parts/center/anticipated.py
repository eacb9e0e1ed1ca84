"""The anticipated mean shift."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.population import Offspring, Origin
from slsforge.core.settings import count, nested, number
from slsforge.core.slots import Center


class Trend(NamedTuple):
    inner: Any
    center: Array
    shift: Array


@part("anticipated-shift")
class AnticipatedShift(Center):
    """Draws some offspring further along the way that the center has just moved.

    Δ ← (1 − rate) Δ + rate (m' − m); `shifted` offspring are moved by factor · c · Δ, where c is
    the step rule's variance factor, if it has one. Bosman, Grahl and Thierens 2008.
    """

    batched = True
    center: Center = nested("mean", "center", "The center of the other offspring.")
    shifted: int = count("max(1, selected / 2)", "How many offspring are moved.")
    factor: float = number(2.0, "How many times Δ they are moved.", above=0)
    rate: float = number(1.0, "The share of the newest move in Δ.", above=0, at_most=1)

    def init(self, setup: Setup) -> Trend:
        return Trend(self.center.init(setup), setup.center, np.zeros_like(setup.center))

    def update(self, state: Trend, generation: Generation) -> Trend:
        inner = self.center.update(state.inner, generation)
        center = self.center.next_center(inner, generation)
        if generation.number == 0:  # The start is no estimate, so leaving it is no trend.
            return Trend(inner, center, state.shift)
        rate = self.rate if generation.number > 1 else 1.0
        move = center - generation.model.center
        return Trend(inner, center, (1 - rate) * state.shift + rate * move)

    def next_center(self, state: Trend, generation: Generation) -> Array:
        return state.center

    def propose(self, state: Trend, offspring: Offspring, sampling: Sampling) -> Offspring:
        offspring = self.center.propose(state.inner, offspring, sampling)
        if sampling.number < 2:
            return offspring
        # The last rows, since a step rule may have put its probes in the first.
        count = min(sampling.count, self.shifted * sampling.count // sampling.sizes.offspring)
        moved = np.arange(sampling.count) >= sampling.count - count
        inflation = signals.VARIANCE_FACTOR.of(sampling)
        factor = self.factor * np.asarray(1.0 if inflation is None else inflation)
        shift = (factor[..., None] * state.shift)[..., None, :] * moved[:, None]
        centers = offspring.centers
        if centers is None:
            centers = sampling.model.center[..., None, :]
        origin = np.broadcast_to(moved * Origin.SHIFTED, offspring.draws.shape[:-1])
        return offspring._replace(centers=centers + shift).with_traits(origin=origin)

    def publish(self, state: Trend) -> Mapping[Any, Any]:
        return {} if state.inner is None else self.center.publish(state.inner)

    def gives(self) -> Collection[str]:
        return ("per-offspring",)

    def reads(self) -> Collection[str]:
        return ()
