"""Deviations and angles that are inherited, mutated and selected with their points."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Moment, Sampling
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.operators import Dense, Diagonal, Operator
from slsforge.core.part import Features, part
from slsforge.core.population import Offspring, Population
from slsforge.core.settings import choice, number
from slsforge.core.slots import Shape
from slsforge.parts.heredity import averaged, near, picked


class Typical(NamedTuple):
    """What stands for all the selected points: their mean deviations, and the best one's angles."""

    deviations: Array
    angles: Array
    operator: Operator


@part("self-adaptive")
class SelfAdaptive(Shape):
    """Gives each offspring deviations of its own; those of the selected points are handed on.

    d_j ← d_j exp(τ N(0, 1)) for each variable, where d is the mean over the parents. With a `turn`,
    an offspring also copies n (n − 1)/2 angles from one parent, adds turn · N(0, 1) to each, and
    rotates its step by them: correlated mutations. Schwefel 1981; Hansen, Arnold and Auger 2015,
    Algorithm 2.
    """

    batched = True
    strength: float = number(
        "1 / sqrt(2 * sqrt(n))", "τ: the spread of ln d among siblings.", above=0, at_most=5
    )
    mean: str = choice(
        "geometric",
        ("geometric", "arithmetic"),
        "The mean over the parents. The arithmetic one grows even under random selection.",
    )
    turn: float | None = number(
        None, "The spread of each angle, in radians; if not set, there is no rotation.", above=0
    )

    def init(self, setup: Setup) -> Typical:
        pairs = 0 if self.turn is None else setup.n * (setup.n - 1) // 2
        return _typical(setup.deviations, np.zeros((*setup.batch, pairs)))

    def operator(self, state: Typical) -> Operator:
        return state.operator

    def propose(self, state: Typical, offspring: Offspring, sampling: Sampling) -> Offspring:
        previous, random = sampling.previous, sampling.random
        deviations, angles = state.deviations[..., None, :], state.angles[..., None, :]
        if previous is not None and sampling.parents is not None:
            mean = partial(averaged, sampling.parents)
            deviations = self._recombined(state, previous, sampling, mean)
        deviations = deviations * np.exp(self.strength * random.normal(*offspring.draws.shape[-2:]))
        steps = deviations * offspring.draws
        if self.turn is not None and sampling.sizes.n > 1:
            if previous is not None and "angles" in previous.traits:
                angles = picked(sampling, previous.traits["angles"], 1)
            angles = angles + self.turn * random.normal(sampling.count, angles.shape[-1])
            steps, offspring = rotated(steps, angles), offspring.with_traits(angles=angles)
        return offspring._replace(steps=steps).with_traits(deviations=deviations)

    def learn(self, state: Typical, lesson: Lesson) -> Typical:
        generation = lesson.generation
        mean = partial(generation.mean, weights=lesson.weights.positive)
        deviations = self._recombined(state, generation.population, generation, mean)
        angles = generation.traits.get("angles", state.angles[..., None, :])[..., 0, :]
        return _typical(deviations, angles)

    def _recombined(
        self, state: Typical, points: Population, moment: Moment, mean: Callable[[Array], Array]
    ) -> Array:
        typical, step = state.deviations[..., None, :], moment.model.step[..., None]
        own = near(points.traits.get("deviations", typical), typical)
        own = np.broadcast_to(own, (*points.values.shape, moment.sizes.n))
        if self.mean == "geometric":
            return np.exp(mean(np.log(own)))
        # What is averaged is step size times deviation, and the step rule keeps its own share.
        steps = np.broadcast_to(near(points.traits.get("step", step), step), points.values.shape)
        return mean(steps[..., None] * own) / mean(steps[..., None])

    def freedom(self, n: int) -> float:
        return n if self.turn is None else n * (n + 1) / 2

    def suits(self, n: int, features: Features) -> Counts:
        # With fewer, the deviations drift apart (Hansen, Arnold and Auger 2015, Section 3.3).
        return Counts(offspring=5 * n)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        numbers = 6 * (sizes.offspring + sizes.selected) * self.freedom(sizes.n)
        return numbers, 'Draw fewer offspring, leave out `turn`, or use "sep-cma-es".'

    def gives(self) -> Collection[str]:
        return ("per-offspring",)

    def ignores(self, gives: Collection[str]) -> Collection[str]:
        return ("weights", "teaching") if "mates" in gives else ()

    def reads(self) -> Collection[str]:
        return ("weights", "parents", "teaching")


def _typical(deviations: Array, angles: Array) -> Typical:
    if angles.shape[-1] == 0:
        return Typical(deviations, angles, Diagonal(deviations))
    axes = deviations[..., None] * np.eye(deviations.shape[-1])
    return Typical(deviations, angles, Dense(rotated(axes, angles[..., None, :]).mT))


def rotated(rows: Array, angles: Array) -> Array:
    """Each row, turned in the planes (0, 1), (0, 2), ..., (n − 2, n − 1), one after the other."""
    n = rows.shape[-1]
    rows, cosines, sines = rows.copy(), np.cos(angles), np.sin(angles)
    # Planes (j, k) with the same j + k share no axis, and taking them together keeps the result.
    for total in range(1, 2 * n - 2):
        j = np.arange(max(0, total - n + 1), (total + 1) // 2)
        k = total - j
        plane = j * (2 * n - j - 1) // 2 + k - j - 1
        cosine, sine = cosines[..., plane], sines[..., plane]
        first, second = rows[..., j], rows[..., k]
        rows[..., j], rows[..., k] = cosine * first - sine * second, sine * first + cosine * second
    return rows
