"""When a start ends, and by which name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.runs import in_any, lesser
from slsforge.core.settings import count, number
from slsforge.core.slots import Restart
from slsforge.core.starts import Reason
from slsforge.parts.restart import reasons as why
from slsforge.parts.restart import slope
from slsforge.parts.restart.criteria import RESOLUTION, Fading, Sample, Size, Stagnation, Ties


class Limits(NamedTuple):
    """What holds from a start to its stop. `rival` is the best value of the earlier starts."""

    sigma: Array
    generations: Array
    rival: Array


class Criteria(NamedTuple):
    """What the last check left."""

    limits: Limits
    size: Size
    ties: Ties
    stagnation: Stagnation
    fading: Fading
    trail: slope.Trail


class Stopping(NamedTuple):
    """`low` is the least value since the last check: all that other generations cost."""

    low: Array
    criteria: Criteria
    wins: slope.Wins


@part("never", default=True)
class Never(Restart):
    """Stops a run that has converged or cannot go on, and never starts it again.

    A run has converged when every deviation is below x_tolerance · sigma0 or the resolution of
    the center, or when its values tie for `patience` generations. It has stagnated when neither
    the best value, the median nor their gap has set a record for `stagnation` generations and
    for the last third of the run. After Hansen 2016, Appendix B.3, without absolute tolerances.
    """

    batched = True
    x_tolerance: float = number(1e-15, "The deviation, over sigma0, that is a point.", at_least=0)
    patience: int = count(
        "10 + min(300, 30 * n / offspring)", "Generations of tied values that end a run."
    )
    plateau: int = count(1000, "Further evaluations of ties, while it is wide.", at_least=0)
    stagnation: int = count(
        "200 + 100 * n / offspring + 2000 / offspring",
        "Generations without a record that end a run.",
    )
    divergence: float = number(1e30, "The deviation, over sigma0, that has diverged.", above=1)
    max_generations: int = count(
        "3000 * (n + 5)**2 / sqrt(offspring)", "The most generations of one start."
    )
    check_every: int = count(
        "max(2, min(50, 140 / offspring))", "Generations between two checks of these rules."
    )

    def init(self, setup: Setup) -> Stopping:
        def each(value: Any) -> Array:
            return np.full(setup.batch, value)[()]

        unknown = each(np.nan)
        generations, rival = self.limits(setup)
        criteria = Criteria(
            Limits(setup.sigma, each(generations), each(rival)),
            Size(each(1.0), each(np.inf), each(np.inf)),
            Ties(unknown, each(0), each(False)),
            Stagnation(np.full((*setup.batch, 3), np.inf), each(0), each(0)),
            Fading(*[unknown] * len(Fading._fields)),
            slope.start(setup),
        )
        return Stopping(unknown, criteria, slope.no_wins(setup))

    def limits(self, setup: Setup) -> tuple[Any, Any]:
        """The most generations of this start, and the best value of the earlier ones."""
        return self.max_generations, np.inf

    def update(self, state: Stopping, generation: Generation) -> Stopping:
        low = lesser(generation.values.T[0], state.low)
        wins = slope.count_wins(state.wins, generation)
        criteria = state.criteria
        if generation.number == 0:  # A quick run is on its plateau before the first check.
            varied = generation.values.T[-1] - low > RESOLUTION * abs(low)
            criteria = criteria._replace(ties=criteria.ties._replace(varied=varied))
        if (generation.number + 1) % self.check_every:
            return Stopping(low, criteria, wins)
        return Stopping(low * np.nan, self._checked(criteria, low, generation), wins)

    def _checked(self, criteria: Criteria, low: Array, generation: Generation) -> Criteria:
        limits, _, ties, stagnation, fading, trail = criteria
        values, count = np.sort(generation.values).T, generation.count
        median = values[count // 2]
        spread = median - (values[0] if count > 1 else low)
        sample = Sample(generation.number + 1, low, median, values[3 * count // 4], spread)
        size = Size.of(generation.next_model, limits.sigma, self.x_tolerance)
        return Criteria(
            limits,
            size,
            ties.after(sample, limits.rival),
            stagnation.after(sample, size),
            fading.after(sample, size),
            slope.follow(trail, generation, spread, spread > 10 * RESOLUTION * abs(median)),
        )

    def reasons(self, state: Stopping, generation: Generation) -> Mapping[Reason, Any]:
        if (now := generation.number + 1) % self.check_every:
            return {}
        limits, size, ties, stagnation, fading, trail = state.criteria
        level, model = ties.level, generation.next_model
        tied = ties.have_lasted(now, self, size, generation.sizes.offspring)
        idle = stagnation.has_lasted(now, self, size)
        point = size.is_a_point(now - stagnation.since >= self.patience)
        faded = fading.is_over(now - stagnation.steady >= 3 * self.patience, size, model)
        settled = tied | point | faded | slope.has_flattened(trail, model.learned, level)
        diverged, over = (
            (size.width > self.divergence) | (level == -np.inf),
            now >= limits.generations,
        )
        if not in_any(ended := settled | idle | diverged | over):
            return {}

        best, _, least_spread = stagnation.least.T
        # An elitist run that wanders on the lowest plateau has seen ties, and keeps its level.
        rounding = fading.is_rounding(level, size) | ((least_spread == -np.inf) & (level == best))
        on_a_slope = slope.is_fading(trail) | slope.kept_winning(state.wins)
        in_order = {
            why.NO_VALID_VALUE: ~(level < np.inf),
            why.CONSTANT: ~ties.varied & (level > -np.inf),
            why.DIVERGED: diverged,
            why.COLLAPSED: (settled | idle) & on_a_slope,
            why.STAGNATION: ((point & fading.shows_noise(level)) | idle) & ~rounding & ~tied,
            why.LOCAL_MINIMUM: tied & (level - limits.rival > 1e3 * RESOLUTION * abs(level)),
            why.X_TOLERANCE: point,
            why.F_TOLERANCE: settled | idle,
            why.MAX_GENERATIONS: over,
        }
        first = {}
        for reason, holds in in_order.items():
            first[reason], ended = ended & holds, ended & ~holds
        return first
