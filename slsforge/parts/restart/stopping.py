"""The rules that end a run.

Each compares a value with other values, or a length with other lengths, so none depends on the
units of f or x, and an offset matters only where it uses up the digits of a float.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.runs import in_any, lesser, where
from slsforge.core.settings import count, number
from slsforge.core.slots import Reason, Restart
from slsforge.parts.restart import reasons as why
from slsforge.parts.restart import slope

RESOLUTION = 4 * np.finfo(float).eps
"""Two floats that differ by this share of their size count as equal."""
TINY = 1e-7
"""The width below which a run must make clear progress: it may be creeping along a cusp."""
BLIND_EVALUATIONS = 1000
"""How much longer than `patience` a run may look for its first different value."""


class Limits(NamedTuple):
    """What holds from a start to its stop. `rival` is the best value of the earlier starts."""

    sigma: Array
    generations: Array
    rival: Array


class Ties(NamedTuple):
    """The values have kept to `level` from generation `since`; `varied` if they ever differed."""

    level: Array
    since: Array
    varied: Array


class Records(NamedTuple):
    """The least best value, median value and spread, (..., 3).

    The latest record was set in generation `since`, and the spread has stayed near its own
    from generation `steady`.
    """

    least: Array
    since: Array
    steady: Array


class Marks(NamedTuple):
    """The spread of the values: at first, lately, and at two stages of the shrinking.

    `midway` is where the distribution was half way to a point, on a log scale, and
    `midway_value` the best value there. `thin` is where its first variable became a point.
    """

    first: Array
    lately: Array
    midway: Array
    midway_value: Array
    thin: Array


class Watch(NamedTuple):
    """What the last check left.

    The largest deviation is `width` times sigma0, and `above_point` times that of a point.
    """

    limits: Limits
    ties: Ties
    records: Records
    marks: Marks
    trail: slope.Trail
    above_point: Array
    width: Array


class Stopping(NamedTuple):
    """`low` is the least value since the last check: all that other generations cost."""

    low: Array
    watch: Watch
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
        watch = Watch(
            Limits(setup.sigma, each(generations), each(rival)),
            Ties(unknown, each(0), each(False)),
            Records(np.full((*setup.batch, 3), np.inf), each(0), each(0)),
            Marks(*[unknown] * len(Marks._fields)),
            slope.start(setup),
            each(np.inf),
            each(1.0),
        )
        return Stopping(unknown, watch, slope.no_wins(setup))

    def limits(self, setup: Setup) -> tuple[Any, Any]:
        """The most generations of this start, and the best value of the earlier ones."""
        return self.max_generations, np.inf

    def update(self, state: Stopping, generation: Generation) -> Stopping:
        low = lesser(generation.values.T[0], state.low)
        wins = slope.count_wins(state.wins, generation)
        watch = state.watch
        if generation.number == 0:  # A quick run is on its plateau before the first check.
            varied = generation.values.T[-1] - low > RESOLUTION * abs(low)
            watch = watch._replace(ties=watch.ties._replace(varied=varied))
        if (generation.number + 1) % self.check_every:
            return Stopping(low, watch, wins)
        return Stopping(low * np.nan, self._check(watch, low, generation), wins)

    def _check(self, watch: Watch, low: Array, generation: Generation) -> Watch:
        values, model, now = generation.values, generation.next_model, generation.number + 1
        size, sigma = values.shape[-1], watch.limits.sigma
        median, high = values[..., size // 2][()], values[..., 3 * size // 4][()]
        spread = median - (values[..., 0] if size > 1 else low)

        deviations = model.deviations
        point = np.maximum(RESOLUTION * np.abs(model.center), self.x_tolerance * sigma[..., None])
        above_point = deviations / point
        widest, thinnest = above_point.max(axis=-1), above_point.min(axis=-1)
        width = deviations.max(axis=-1) / sigma
        return Watch(
            watch.limits,
            _ties(watch.ties, low, high, watch.limits.rival, now),
            _records(watch.records, low, median, spread, width < TINY, now),
            _marks(watch.marks, low, spread, widest * width < 1, thinnest < 1),
            slope.follow(watch.trail, generation, spread, spread > 10 * RESOLUTION * abs(median)),
            widest,
            width,
        )

    def reasons(self, state: Stopping, generation: Generation) -> Mapping[Reason, Any]:
        now, watch = generation.number + 1, state.watch
        if now % self.check_every:
            return {}
        limits, ties, marks = watch.limits, watch.ties, watch.marks
        longer = where(ties.varied, (watch.width > 1e-3) * self.plateau, BLIND_EVALUATIONS)
        tied = now - ties.since >= self.patience + longer // generation.sizes.offspring
        waited = now - watch.records.since
        tiny = watch.width < TINY
        idle = (waited >= where(tiny, 5 * self.patience, self.stagnation)) & (waited >= now // 3)
        # Rounding errors can hold a distribution just above a point.
        narrow = watch.above_point < 1 + 30 * (waited >= self.patience)
        # With a variable that has no effect, the distribution never becomes a point.
        faded = marks.lately < 1e-12 * marks.thin
        # At a minimum that is flatter than quadratic, the shape runs into its largest condition.
        deep = (marks.lately < 1e-24 * marks.first) & (watch.width < 1e-3)
        deep &= now - watch.records.steady >= 3 * self.patience
        if in_any(deep):
            faded |= deep & slope.is_thin(generation.next_model)
        diverged = (watch.width > self.divergence) | (ties.level == -np.inf)
        over = now >= limits.generations
        flattened = slope.has_flattened(watch.trail, generation.next_model, ties.level)
        settled = tied | faded | flattened | narrow
        if not in_any(ended := settled | idle | diverged | over):
            return {}

        level, spread = ties.level, marks.lately
        noisy = (spread > 0.01 * marks.midway) & (abs(marks.midway_value - level) < 30 * spread)
        rounding = spread <= np.maximum(1e-11 * abs(level), where(tiny, 1e-8, 1e-16) * marks.first)
        best, _, least_spread = watch.records.least.T
        # An elitist run that wanders on the lowest plateau has seen ties, and keeps its level.
        rounding |= (least_spread == -np.inf) & (level == best)
        on_a_slope = slope.is_fading(watch.trail) | slope.kept_winning(state.wins)
        in_order = {
            why.NO_VALID_VALUE: ~(level < np.inf),
            why.CONSTANT: ~ties.varied & (level > -np.inf),
            why.DIVERGED: diverged,
            why.COLLAPSED: (settled | idle) & on_a_slope,
            why.STAGNATION: ((narrow & noisy) | idle) & ~rounding & ~tied,
            why.LOCAL_MINIMUM: tied & (level - limits.rival > 1e3 * RESOLUTION * abs(level)),
            why.X_TOLERANCE: narrow,
            why.F_TOLERANCE: settled | idle,
            why.MAX_GENERATIONS: over,
        }
        first = {}
        for reason, holds in in_order.items():
            first[reason], ended = ended & holds, ended & ~holds
        return first


def _ties(ties: Ties, low: Array, high: Array, rival: Array, now: int) -> Ties:
    """Far above an earlier start's value, small differences are not worth resolving."""
    level = ties.level
    tolerance = np.fmax(RESOLUTION * abs(low), 1e-7 * (low - rival))
    valid, was_valid = low < np.inf, level < np.inf
    level_now = high - low <= tolerance
    same = (valid & level_now & (abs(low - level) <= tolerance)) | ~(valid | was_valid)
    varied = ties.varied | (valid & ~level_now) | (was_valid & ~same)
    return Ties(where(same, level, low), where(same, ties.since, np.int64(now)), varied)


def _records(
    records: Records, low: Array, median: Array, spread: Array, tiny: Array, now: int
) -> Records:
    """A spread that halves counts too: a penalty that grows can hide the progress in values."""
    margin = where(tiny & (spread < np.inf), 3 * spread, 0)
    new = np.array([low, median, np.floor(np.log2(spread))]).T
    beaten = new < records.least - np.multiply.outer(margin, (1, 1, 0))
    since = where(beaten.any(axis=-1), np.int64(now), records.since)
    moving = beaten[..., 2] | (new[..., 2] > records.least[..., 2] + 7)
    steady = where(moving, np.int64(now), records.steady)
    return Records(np.where(beaten, new, records.least), since, steady)


def _marks(marks: Marks, low: Array, spread: Array, midway: Array, thin: Array) -> Marks:
    """`lately` falls at once and rises slowly, so that a few penalised points leave it alone."""
    lately = where(marks.lately > 0, lesser(spread, 4 * marks.lately), spread)
    first = where(marks.first > 0, marks.first, lately)
    if not in_any(midway | thin):
        return Marks(first, lately, *marks[2:])
    arrived = midway & np.isnan(marks.midway)
    return Marks(
        first,
        lately,
        where(arrived, lately, marks.midway),
        where(arrived, low, marks.midway_value),
        where(thin & np.isnan(marks.thin), lately, marks.thin),
    )
