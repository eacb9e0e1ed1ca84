"""What parts watch once the values are known to be noisy, and a population that follows it."""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.part import part
from slsforge.core.settings import count, number
from slsforge.parts.selection import Comma

MOVED_ON, CUT = 0.5, 0.4
"""The distance in deviations, and the share of a standstill's evaluations that outlast a gain."""
JITTER = 1e-12
"""Two values of one point that share this many digits differ by the order of a sum, not by
noise."""


class Standstill(NamedTuple):
    """How many `evaluations` noise has held the distribution near a `place`, at the size 2^`level`.

    They are cut whenever the size has halved or the center has moved on, so they stay few while
    the search gains. Without noise they are 0.
    """

    place: Array
    level: float = -math.inf
    evaluations: float = 0.0
    counted: int = 0

    def after(self, generation: Generation) -> "Standstill":
        if not generation.domain.noisy:
            return self
        model, spent = generation.model, int(generation.evaluations)
        level = float(np.log2(model.deviations).mean())
        evaluations = self.evaluations + (spent - self.counted if self.counted else 0)
        if level < self.level - 1 or model.distance(model.center, self.place) > MOVED_ON:
            return Standstill(model.center, level, CUT * evaluations, spent)
        return Standstill(self.place, max(level, self.level), evaluations, spent)


@part("growing")
class Growing(Comma):
    """Selects as `comma` does, from more offspring the longer noise holds the search in one place.

    λ is the usual one, doubled while that stays under `share` of the evaluations at the present
    size of the distribution. Without noise it never changes.
    """

    batched = True
    share: float = number(0.04, "λ over the evaluations at one size.", above=0, at_most=1)
    most: int = count("max(1, min(100, 1e6 / n))", "The largest factor on λ.", at_most=10**6)

    def init(self, setup: Setup) -> Standstill:
        return Standstill(setup.center)

    def update(self, state: Standstill, generation: Generation) -> Standstill:
        return state.after(generation)

    def next_counts(self, state: Standstill, usual: Sizes) -> tuple[int, int]:
        wanted = min(self.share * state.evaluations / usual.offspring, self.most)
        factor = 2 ** int(math.log2(max(wanted, 1)))
        return factor * usual.offspring, factor * usual.selected
