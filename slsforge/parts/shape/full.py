"""The full covariance matrix, decomposed lazily."""

from typing import Any, NamedTuple

import numpy as np

from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.operators import (
    Dense,
    Operator,
    cholesky,
    each_matrix,
    per_run,
    product,
    spectral,
)
from slsforge.core.part import Features, part
from slsforge.core.runs import at_most
from slsforge.core.settings import choice, count
from slsforge.parts.shape.estimated import Change, Estimated

SMALLEST_EIGENVALUE = 1e-16
"""A singular estimate is floored at this share of its largest eigenvalue."""


class Factored(NamedTuple):
    """The factor in use, and what has been learned since it was made.

    Under a linear memory, `learned` is the covariance itself. Under any other it is the sum of
    the changes, in the coordinates of the factor.
    """

    factor: Dense
    learned: Array


@part("full")
class Full(Estimated):
    """Learns the deviations and the rotation: a full covariance matrix.

    S = Σ w_i v_i v_iᵀ, with v the vectors from the reference point, and A Aᵀ = C.
    Pošík 2010, Question 7; Hansen, Arnold and Auger 2015, Algorithm 5.
    """

    batched = True
    period: int = count(
        "max(1, 1.5 * n / offspring)",
        "The generations between two decompositions. It is shortened where the rate is high.",
    )
    factor: str | None = choice(
        None,
        ("symmetric", "cholesky"),
        "Which root of C is A. If not set: a memory that is not linear multiplies A as it goes; "
        "else the symmetric root up to n = 7, and the faster Cholesky factor above.",
    )

    def init(self, setup: Setup) -> Factored:
        factor = setup.deviations[..., None] * np.eye(setup.n)
        return Factored(Dense(factor), factor**2 if setup.memory.linear else 0 * factor)

    def operator(self, state: Factored) -> Operator:
        return state.factor

    def take(self, state: Factored, change: Change, lesson: Lesson) -> Factored:
        memory, generation = lesson.memory, lesson.generation
        linear, n = memory.linear, generation.sizes.n
        rows = change.rows(whitened=not linear)
        learned = product(rows.mT, change.weights[..., None] * rows)
        if linear:
            learned += per_run(1 - change.mass, 2) * state.learned
        else:
            learned += state.learned
            diagonal = _diagonal(learned)
            diagonal -= per_run(change.mass)
        # The shape may change by about a tenth before it is decomposed again.
        period = at_most(int(0.1 / (change.rate + 1e-12)), self.period)
        if period and not lesson.eager and (generation.number + 1) % period:
            return Factored(state.factor, learned)
        if linear:
            return Factored(Dense(self._root(learned)), learned)
        if memory.keeps_volume and lesson.persistent:
            diagonal -= per_run(np.add.reduce(diagonal, -1) / n)
        root = spectral(lambda values: _floored_roots(memory.growth(values)), learned)
        factor = product(state.factor.matrix, root)
        if self.factor is not None:
            factor = self._root(factor @ factor.mT)
        return Factored(Dense(factor), np.zeros(learned.shape))

    def adopt(self, state: Factored, shape: Operator, lesson: Lesson) -> Factored:
        factor, linear = shape.dense(), lesson.memory.linear
        covariance = product(factor, factor.mT)
        if linear or self.factor is not None:
            factor = self._root(covariance)
        return Factored(Dense(factor), covariance if linear else np.zeros(factor.shape))

    def _root(self, covariance: Array) -> Array:
        if self.factor == "cholesky" or (self.factor is None and covariance.shape[-1] > 7):
            return each_matrix(cholesky, covariance, symmetric_root)
        return symmetric_root(covariance)

    def suits(self, n: int, features: Features) -> Counts:
        # Bosman, Grahl and Thierens 2008 select 35% of 17 + 3 n^1.5 points.
        return Counts(selected=int(6 + 1.05 * n**1.5) if "no-memory" in features.gives else 1)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 8 * sizes.n**2, 'Use a recipe whose memory is linear in n, such as "sep-cma-es".'


def _diagonal(matrices: Array) -> Any:
    """A view of each diagonal of contiguous matrices, which may be written to."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]


def _floored_roots(values: Array) -> Array:
    """Of eigenvalues in rising order."""
    return np.sqrt(np.maximum(values, per_run(SMALLEST_EIGENVALUE * values.T[-1])))


def symmetric_root(covariance: Array) -> Array:
    return spectral(_floored_roots, covariance)
