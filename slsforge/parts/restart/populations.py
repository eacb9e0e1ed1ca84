"""Restarts with another population."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slsforge.core.model import Setup, Start
from slsforge.core.part import part
from slsforge.core.settings import count, number
from slsforge.core.starts import Attempt
from slsforge.core.stream import Stream
from slsforge.parts.restart.reasons import CONSTANT, DIVERGED, NO_VALID_VALUE
from slsforge.parts.restart.stopping import Never

WIDENING = 4.0
"""The factor on sigma0 for each start that saw no two different values."""


@part("increasing-population")
class IncreasingPopulation(Never):
    """Starts a stopped run again with a larger population: IPOP.

    Restart k has λ · growth^k offspring and begins at x0 + scatter · sigma0 · N(0, I). A start
    that saw nothing but one value is repeated wider, not larger; one that diverged is the last.
    The stop rules are those of `never`. Auger and Hansen 2005.
    """

    batched = True
    plateau: int = count(0, "Further evaluations of ties, while it is wide.", at_least=0)
    restarts: int = count(9, "How often the population grows before the run ends.", at_least=0)
    growth: float = number(2.0, "The factor on λ; 1 gives plain restarts.", at_least=1, at_most=100)
    scatter: float = number(1.0, "How far from x0 a restart begins, over sigma0.", at_least=0)

    def limits(self, setup: Setup) -> tuple[Any, Any]:
        if not np.size(setup.notes):
            return super().limits(setup)
        evaluations, rival = setup.notes.T
        return np.minimum(self.max_generations, evaluations / setup.sizes.offspring), rival

    def restart(self, attempts: Sequence[Attempt], random: Stream) -> Start | None:
        if DIVERGED in attempts[-1].reasons:
            return None
        if (regime := self.regime(attempts, random)) is None:
            return None
        population, narrowing, evaluations = regime
        first = attempts[0].start
        sigma = first.sigma * WIDENING ** min(30, blind_at_first(attempts))
        center = first.center + self.scatter * sigma * random.normal(len(first.center))
        rival = min((a.value for a in attempts if a.value < np.inf), default=np.inf)
        return Start(center, sigma * narrowing, population, (evaluations, rival))

    def regime(
        self, attempts: Sequence[Attempt], random: Stream
    ) -> tuple[float, float, float] | None:
        """The next start's factors on λ and on sigma0, and its most evaluations; or None."""
        if len(attempts) > self.restarts:
            return None
        last = attempts[-1]
        blind = blind_at_first(attempts) == len(attempts)
        return last.start.population * (1 if blind else self.growth), 1.0, np.inf


@part("two-populations")
class TwoPopulations(IncreasingPopulation):
    """Shares the evaluations between growing populations and small, local ones: BIPOP.

    The regime that has spent less goes next. The large one is `increasing-population`. The small
    one has λ · (λ_large / λ)^(U²) offspring, the step sigma0 · 10^(−2U′) and at most half the
    evaluations of the last large start, with U and U′ uniform. The run ends with the last large
    start. Hansen 2009.
    """

    batched = True

    def regime(
        self, attempts: Sequence[Attempt], random: Stream
    ) -> tuple[float, float, float] | None:
        large = [a for a in attempts if not a.start.notes or a.start.notes[0] == np.inf]
        if (larger := super().regime(large, random)) is None:
            return None
        # The first start belongs to neither regime's account.
        spent_large = sum(a.evaluations for a in large[1:])
        spent_small = sum(a.evaluations for a in attempts[1:]) - spent_large
        if spent_small >= spent_large or blind_at_first(attempts) == len(attempts):
            return larger
        size, step = map(float, random.uniform(2))
        return large[-1].start.population ** size**2, 10 ** (-2 * step), large[-1].evaluations / 2


def blind_at_first(attempts: Sequence[Attempt]) -> int:
    """How many starts, from the first on, saw a constant or no valid value."""
    blind = [CONSTANT in a.reasons or NO_VALID_VALUE in a.reasons for a in attempts]
    return [*blind, False].index(False)
