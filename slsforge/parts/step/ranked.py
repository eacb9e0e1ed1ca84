"""Step rules that look at ranks alone, and so suit any base, any shape and any n."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Counts, Setup
from slsforge.core.part import part
from slsforge.core.population import Offspring, Origin, Population
from slsforge.core.settings import number
from slsforge.core.slots import Step

GROWING_ABOVE = 0.5
"""The smoothed signal above which a shape's path waits (Akimoto and Hansen 2016)."""


class Smoothed(NamedTuple):
    """s, and whether this generation had a say in it. Two-point probes also need the center."""

    signal: Array
    heard: Array
    center: Array | None


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class RankRule(Step):
    """s ← (1 − c) s + c q and σ ← σ exp(s/d), for a signal q that a generation may lack."""

    batched = True
    # With fewer, there is no rank between the best and the worst to steer by.
    least = Counts(offspring=3)
    rate: float = number(0.3, "c: how fast the smoothed signal forgets.", above=0, at_most=1)
    damping: float = number(1.0, "d: how slowly the step follows the signal.", above=0)

    def signal(self, state: Smoothed, generation: Generation) -> tuple[Array, Array]:
        """q, and whether there is one, per run."""
        raise NotImplementedError

    def init(self, setup: Setup) -> Smoothed:
        zero = np.zeros(setup.batch)[()]
        return Smoothed(zero, zero > 0, None)

    def update(self, state: Smoothed, generation: Generation) -> Smoothed:
        center = None if state.center is None else generation.model.center
        if generation.previous is None:
            return Smoothed(state.signal, state.heard, center)
        signal, heard = self.signal(state, generation)
        change = self.rate * np.where(heard, signal - state.signal, 0)
        return Smoothed(state.signal + change, heard, center)

    def next_step(self, state: Smoothed, generation: Generation) -> Array:
        return generation.model.step * np.exp(state.heard * state.signal / self.damping)

    def publish(self, state: Smoothed) -> Mapping[Any, Any]:
        return {signals.STEP_IS_GROWING: state.heard & (state.signal > GROWING_ABOVE)}


@part("two-point")
class TwoPoint(RankRule):
    """Tries the center's last move again, forwards and backwards, and grows if forwards wins (TPA).

    The first two offspring are m ± σ v, with v along the last move and as long as a draw.
    r = (rank of − less rank of +)/(λ − 1), q = sign(r) √|r|, s ← (1 − c) s + c q, σ ← σ exp(s/d).
    A generation that lacks a probe leaves σ alone. But if the center stood still, as an elitist one
    does when all offspring fail, q = −1/2. Hansen 2008; Akimoto and Hansen 2016.
    """

    batched = True
    damping: float = number(
        "0.7 + 2 * ln(n) + 2 * ln(max(1, offspring - n))",
        "d: how slowly the step follows the signal.",
        above=0,
    )

    def init(self, setup: Setup) -> Smoothed:
        return super().init(setup)._replace(center=setup.center)

    def propose(self, state: Any, offspring: Offspring, sampling: Sampling) -> Offspring:
        model, draws = sampling.model, offspring.draws
        sides = np.zeros(draws.shape[:-1], dtype=int)
        if sampling.count < 2:
            return offspring.with_traits(probe=sides)
        move = model.shape.solve((model.center - state.center)[..., None, :])
        length = np.linalg.norm(move, axis=-1, keepdims=True)
        forwards = move / length * np.linalg.norm(draws[..., :1, :], axis=-1, keepdims=True)
        moved = (length > 0) & (length < np.inf)
        probes = np.where(moved, forwards * [[1], [-1]], draws[..., :2, :])
        sides[..., :2] = moved[..., 0] * [1, -1]
        draws = np.concatenate((probes, draws[..., 2:, :]), axis=-2)
        return offspring._replace(draws=draws).with_traits(probe=sides)

    def signal(self, state: Smoothed, generation: Generation) -> tuple[Array, Array]:
        population, values = generation.population, generation.values
        counted = _own(population)
        unmoved = counted & (population.origin != Origin.SHIFTED)
        sides = generation.traits.get("probe", 0) * unmoved
        if "actual" in generation.traits:
            # A foreign point takes over the mark of its row, but is a probe only if it lies as one.
            move = (generation.model.center - state.center)[..., None, :]
            lengths = np.linalg.norm(generation.steps, axis=-1) * np.linalg.norm(move, axis=-1)
            in_line = sides * np.vecdot(generation.steps, move) > 0.999 * lengths
            sides = sides * (in_line | (population.origin != Origin.FOREIGN))
        heard = ((sides > 0).sum(axis=-1) == 1) & ((sides < 0).sum(axis=-1) == 1)
        # A selection may order by more than value, and ties must not favour the first row.
        ranks = _beaten_by(values, counted, values).sum(axis=0) / 2
        lead = -np.vecdot(sides, ranks) / np.maximum(1, counted.sum(axis=-1) - 1)
        still = (generation.model.center == state.center).all(axis=-1)
        return np.where(still, -0.5, np.sign(lead) * np.sqrt(np.abs(lead))), heard | still

    def gives(self) -> Collection[str]:
        return (*super().gives(), "per-offspring")


@part("median-success")
class MedianSuccess(RankRule):
    """Grows the step while most offspring beat a good point of the last generation (MSR).

    K offspring beat the last generation's rank 1 + quantile · λ; a tie counts half.
    q = 2K/λ − 1, s ← (1 − c) s + c q, σ ← σ exp(s/d). Ait Elhara, Auger and Hansen 2013.
    """

    batched = True
    damping: float = number(
        "max(1, 2 - 2 / n)", "d: how slowly the step follows the signal.", above=0
    )
    quantile: float = number(0.3, "Where the point to beat ranked.", at_least=0, at_most=0.5)

    def signal(self, state: Smoothed, generation: Generation) -> tuple[Array, Array]:
        beaten, old, size = _against_previous(generation)
        # The better an old point, the fewer beat it, so sorting these counts ranks the points.
        successes = np.sort(np.where(old, beaten.sum(axis=0) / 2, np.inf))
        count = old.sum(axis=-1, keepdims=True)
        place = np.minimum(self.quantile * count, count - 1)
        near = np.maximum(0, 1 - np.abs(np.arange(old.shape[-1]) - place))
        success = np.vecdot(near, np.where(near > 0, successes, 0))
        return 2 * success / size - 1, (size > 0) & old.any(axis=-1)


@part("population-success")
class PopulationSuccess(RankRule):
    """Grows the step while each generation clearly outranks the one before (PSR).

    With both ranked together, q = (Σ old ranks − Σ new ranks)/λ² − target; pairs that tie have no
    part in the target. s ← (1 − c) s + c q, σ ← σ exp(s/d). Loshchilov 2014.
    """

    batched = True
    target: float = number(0.25, "The lead at which the step holds.", at_least=0, at_most=1)

    def signal(self, state: Smoothed, generation: Generation) -> tuple[Array, Array]:
        (strictly, or_tied), old, size = _against_previous(generation)
        wins, losses = np.vecdot(old, strictly), np.vecdot(old, size[..., None] - or_tied)
        pairs = size * old.sum(axis=-1)
        return (wins - losses - self.target * (wins + losses)) / pairs, pairs > 0


def _own(population: Population) -> Array:
    """The points that say something about their generation's step size.

    Foreign ones do only if no other is new: then the user has rounded or repaired them all.
    """
    new = population.origin != Origin.SURVIVOR
    drawn = new & (population.origin != Origin.FOREIGN)
    return np.where(drawn.any(axis=-1, keepdims=True), drawn, new)


def _against_previous(generation: Generation) -> tuple[Array, Array, Array]:
    """`_beaten_by` for the last generation, which of its points count, and how many new ones do."""
    assert generation.previous is not None
    new = _own(generation.population)
    beaten = _beaten_by(generation.values, new, generation.previous.values)
    return beaten, _own(generation.previous), new.sum(axis=-1)


def _beaten_by(rivals: Array, counted: Array, values: Array) -> Array:
    """How many counted rivals are better than each value, and how many as good too: (2, ..., k).

    A stable sort puts the values before the rivals that they tie with, and after them if they come
    second. NaN is worst, and ties with NaN.
    """
    size, own = values.shape[-1], np.zeros(values.shape, dtype=bool)
    order = np.stack(
        (np.concatenate((values, rivals), axis=-1), np.concatenate((rivals, values), axis=-1))
    ).argsort(kind="stable")
    marks = np.stack(
        (np.concatenate((own, counted), axis=-1), np.concatenate((counted, own), axis=-1))
    )
    ahead = np.empty(order.shape, dtype=int)
    np.put_along_axis(ahead, order, np.take_along_axis(marks, order, -1).cumsum(axis=-1), -1)
    return np.stack((ahead[0, ..., :size], ahead[1, ..., -size:]))
