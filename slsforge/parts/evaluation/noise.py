"""Evaluation under noise: measure how much it changes the ranks, and spend more where it does."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.part import part
from slsforge.core.population import Population, Request
from slsforge.core.settings import choice, count, number
from slsforge.core.slots import Evaluation

PURE_NOISE = 1 / 3
"""The mean share of the other points that a point passes, if the values are all noise."""


class Effort(NamedTuple):
    """`level` is s, and `factor` the effort; `change` is what the effort was last multiplied by.

    `drawn` holds the offspring beyond λ, from their request to their values.
    """

    level: Array
    factor: Array
    change: Array
    drawn: Population | None = None


@part("noise-handling")
class NoiseHandling(Evaluation):
    """Evaluates some offspring twice, and spends more while noise changes their ranks.

    Δ is the share of the other offspring that lie between a point's two values, 1/3 under pure
    noise, and s ← (1 − c) s + c (mean Δ − Δ₀). The effort e is multiplied by `growth` while s > 0
    and else divided by its root; the correction `noise-widening` follows it. With e λ offspring,
    1/3 − Δ₀ = (1/3 − tolerance) / e; with e repeats, Δ₀ = tolerance.
    After Hansen, Niederberger, Guzzella and Koumoutsakos 2009.
    """

    least = Counts(offspring=2)
    resizes = False  # Further offspring only make up for the noise, and justify no higher rates.
    brings = MappingProxyType({"correction": "noise-widening"})
    answer: str = choice(
        "population",
        ("population", "repeats"),
        "What the effort buys: more offspring, or more evaluations of each, which are averaged.",
    )
    remeasured: int = count("2 + offspring / 20", "The offspring, of λ, that are evaluated twice.")
    tolerance: float = number(0.1, "The Δ that needs no effort.", at_least=0, at_most=PURE_NOISE)
    smoothing: float = number(0.3, "c: how fast s forgets.", above=0, at_most=1)
    growth: float = number("1 + 2 / (n + 10)", "The factor on the effort.", at_least=1, at_most=10)
    most: int = count("max(2, min(100, 1e6 / n))", "The largest effort.", at_most=10**6)

    @property
    def batched(self) -> bool:  # type: ignore[override]
        """The runs of a batch must have equally many offspring."""
        return self.answer == "repeats"

    def init(self, setup: Setup) -> Effort:
        ones = np.ones(setup.batch)
        return Effort(np.zeros(setup.batch), ones, ones)

    def request(
        self, state: Effort, offspring: Population, sampling: Sampling
    ) -> tuple[Effort, Request]:
        if self.answer == "population":
            # An even number keeps mirrored pairs together.
            pairs = int(offspring.size * (state.factor - 1) / 2)
            state = state._replace(drawn=sampling.sample(2 * pairs) if pairs else None)
        points = _all(offspring, state).actual_points
        size = points.shape[-2]
        repeats, twice = self._repeats(state), self._twice(state, size, sampling)
        # A round is the offspring, and the first of them again. A run needs `repeats` rounds.
        one_round = np.concatenate((points, points[..., : twice.max(), :]), axis=-2)
        in_round = np.arange(one_round.shape[-2]) < size + twice[..., None]
        needed = _first(repeats)[..., None] & in_round[..., None, :]
        return state, Request(
            np.tile(one_round, (repeats.max(), 1)),
            None if needed.all() else needed.reshape(*repeats.shape, -1),
        )

    def receive(
        self, state: Effort, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Effort, Population]:
        offspring = _all(offspring, state)
        repeats, twice = self._repeats(state), self._twice(state, offspring.size, sampling)
        means = _valid_mean(values.reshape(*repeats.shape, repeats.max(), -1), _first(repeats))
        first, second = np.split(means, [offspring.size], axis=-1)
        level = state.level
        if (measured := twice > 0).any():
            excess = _rank_change(first, second) - self._tolerated(state)
            level = np.where(measured, level + self.smoothing * (excess - level), level)
            remeasured = first[..., : second.shape[-1]]
            taken = np.stack((np.ones_like(measured), measured), axis=-1)
            remeasured[...] = _valid_mean(np.stack((remeasured, second), axis=-2), taken)
        return state._replace(level=level, drawn=None), offspring.with_values(first)

    def update(self, state: Effort, generation: Generation) -> Effort:
        wanted = state.factor * np.where(state.level > 0, self.growth, self.growth**-0.5)
        factor = np.minimum(np.maximum(wanted, 1), self.most)
        return state._replace(factor=factor, change=factor / state.factor)

    def publish(self, state: Effort) -> Mapping[Any, Any]:
        return {signals.EFFORT_CHANGE: state.change}

    def gives(self) -> Collection[str]:
        return ("noisy-values",)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        copies = 3 if self.answer == "repeats" else 8
        most = self.worked_out(sizes._asdict()).most
        return copies * most * sizes.offspring * sizes.n, "Set a smaller `evaluation.most`."

    def _tolerated(self, state: Effort) -> Array | float:
        """Repeats lessen the rank changes. A larger population does not, but it bears more."""
        if self.answer == "repeats":
            return self.tolerance
        return PURE_NOISE - (PURE_NOISE - self.tolerance) / state.factor

    def _repeats(self, state: Effort) -> Array:
        return np.asarray(state.factor ** (self.answer == "repeats")).astype(int)

    def _twice(self, state: Effort, size: int, sampling: Sampling) -> Array:
        """How many offspring are evaluated twice. While the ranks hold, mostly none."""
        due = (state.level > -0.6 * self.tolerance) | (sampling.number % 4 == 0)
        beyond = max(0, size - sampling.sizes.offspring)
        return np.asarray(due * min(size, self.remeasured + beyond // 20))


def _all(offspring: Population, state: Effort) -> Population:
    return offspring if state.drawn is None else offspring.join(state.drawn)


def _first(counts: Array) -> Array:
    """For each run, a mask of its first `counts` places."""
    return np.arange(counts.max()) < counts[..., None]


def _valid_mean(rounds: Array, taken: Array) -> Array:
    """Each point's mean over the rounds that its run has `taken`, without failed evaluations."""
    valid = taken[..., None] & ~np.isnan(rounds)
    # A running sum adds in one order, so a run gets the same bits alone as in a batch.
    return np.where(valid, rounds, 0).cumsum(axis=-2)[..., -1, :] / valid.sum(axis=-2)


def _rank_change(first: Array, second: Array) -> Array:
    """The mean share of the other points that a point passes; one that it ties with is half."""
    size, twice = first.shape[-1], second.shape[-1]
    first, second = (np.where(np.isnan(values), np.inf, values) for values in (first, second))
    passed = np.zeros(first.shape[:-1])
    for point in range(twice):
        before, after = first[..., point, None], second[..., point, None]
        crossed = ((first < before) != (first < after), (first > before) != (first > after))
        # The point has left its own first value, which is no other point.
        passed += np.sum(crossed, axis=(0, -1)) - (before != after)[..., 0]
    return passed / (2 * twice * max(1, size - 1))
