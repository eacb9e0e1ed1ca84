"""Full shapes that update the factor A itself, and never form the covariance matrix."""

import attrs
import numpy as np

from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.operators import (
    Dense,
    Operator,
    cholesky,
    each_matrix,
    eigh,
    per_run,
    product,
    qr,
    spectral,
)
from slsforge.core.part import Features, part
from slsforge.core.runs import at_least, where
from slsforge.core.settings import flag
from slsforge.parts.shape.axes import SMALLEST_GROWTH
from slsforge.parts.shape.estimated import Change, Estimated
from slsforge.parts.shape.full import Full


@attrs.define(eq=False, slots=False)
class WithInverse(Dense):
    """A matrix whose inverse is known."""

    inverse: Array


class _OnTheFactor(Estimated):
    def operator(self, state: Dense) -> Operator:
        return state

    def suits(self, n: int, features: Features) -> Counts:
        return Full().suits(n, features)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return Full().footprint(sizes)


@part("factored")
class Factored(_OnTheFactor):
    """Learns a full shape exactly in each generation, at a cost quadratic in n for each vector.

    A ← A M and A⁻¹ ← M⁻¹ A⁻¹, with M² = I + G the new covariance in the old shape's coordinates.
    G is a multiple of I outside the span of the few vectors that teach, so only a small matrix is
    decomposed. Suttorp, Hansen and Igel 2009, for any number of vectors.
    """

    batched = True

    def init(self, setup: Setup) -> WithInverse:
        deviations, identity = setup.deviations[..., None], np.eye(setup.n)
        return WithInverse(identity * deviations, identity / deviations)

    def adopt(self, state: WithInverse, shape: Operator, lesson: Lesson) -> WithInverse:
        dense = Dense(shape.dense())
        return WithInverse(dense.matrix, dense.inverse)

    def take(self, state: WithInverse, change: Change, lesson: Lesson) -> WithInverse:
        memory, n = lesson.memory, lesson.generation.sizes.n
        span, rows = qr(change.rows(whitened=True).mT)
        gained, mass = product(rows * change.weights[..., None, :], rows.mT), change.mass
        # LAPACK gives up on a whole batch for one NaN; the determinant carries it on instead.
        sound = abs(np.add.reduce(gained, (-2, -1))) < np.inf
        values, turn = eigh(where(per_run(sound, 2), gained, np.zeros(gained.shape)))
        if memory.keeps_volume and lesson.persistent:
            mass = np.add.reduce(values, -1) / n
        mass = where(sound, mass, np.float64("nan"))
        along = memory.growth(values - per_run(mass))
        largest = along.T[-1]
        floor = at_least(SMALLEST_GROWTH * largest, SMALLEST_GROWTH**2)
        across = largest if values.shape[-1] == n else memory.growth(-mass[..., None]).T[0]
        along = np.sqrt(np.maximum(along, per_run(floor)))[..., None, :]
        across = per_run(np.sqrt(at_least(across, floor)), 2)
        axes = product(span, turn)
        matrix = product(product(state.matrix, axes) * (along - across), axes.mT)
        matrix += across * state.matrix
        inverse = product(axes * (1 / along - 1 / across), product(axes.mT, state.inverse))
        inverse += state.inverse / across
        return WithInverse(matrix, inverse)


@part("triangular")
class Triangular(_OnTheFactor):
    """Learns a full shape as a lower triangular factor, the form of the first natural ES.

    A ← A (I + T(G)), where G = Σ w_i (z_i z_iᵀ − I) times the rate, and T keeps the lower triangle
    and lets the memory take the diagonal. Under a linear memory, A ← A · Cholesky(I + G).
    Wierstra et al. 2008; Sun et al. 2009.
    """

    batched = True
    baselines: bool = flag(
        False,
        "Under a memory that is not linear, shift the weights for each column of A by the "
        "baseline that minimises its variance: Σ w_i ‖g_i‖² / Σ ‖g_i‖², with g its gradients.",
    )

    def init(self, setup: Setup) -> Dense:
        return Dense(setup.deviations[..., None] * np.eye(setup.n))

    def adopt(self, state: Dense, shape: Operator, lesson: Lesson) -> Dense:
        factor = shape.dense()
        return Dense(each_matrix(cholesky, factor @ factor.mT, _mend))

    def take(self, state: Dense, change: Change, lesson: Lesson) -> Dense:
        memory, identity = lesson.memory, np.eye(lesson.generation.sizes.n)
        rows = change.rows(whitened=True)
        gradient = rows.mT @ (change.weights[..., None] * rows)
        gradient -= change.mass[..., None, None] * identity
        if memory.linear:
            return Dense(state.matrix @ each_matrix(cholesky, identity + gradient, _mend))
        if self.baselines:
            draws = change.vectors.whitened
            lengths = _squared_gradients(state.matrix, draws)
            taught = change.weights[..., : change.taught]
            baselines = lesson.generation.mean(lengths, taught) / (lengths.sum(axis=-2) + 1e-300)
            gradient -= (draws.mT @ draws - draws.shape[-2] * identity) * baselines[..., None, :]
        diagonal = np.linalg.diagonal(gradient)
        if memory.keeps_volume and lesson.persistent:
            diagonal = diagonal - diagonal.mean(axis=-1, keepdims=True)
        roots = np.sqrt(np.maximum(memory.growth(diagonal), SMALLEST_GROWTH))
        return Dense(state.matrix @ (np.tril(gradient, -1) + roots[..., None] * identity))


def _squared_gradients(factor: Array, draws: Array) -> Array:
    """For each draw z, (..., k, n), the squared lengths of the columns of A T(z zᵀ − I).

    Column j is z_j s_j + A_j (z_j² − 1)/2, with s_j the sum of A_k z_k over k > j.
    """
    gram = factor.mT @ factor
    own = np.linalg.diagonal(gram)[..., None, :]
    overlap = draws @ np.tril(gram, -1)
    terms = draws * (own * draws + 2 * overlap)
    tails = np.cumsum(terms[..., ::-1], axis=-1)[..., ::-1] - terms
    half = (draws**2 - 1) / 2
    return draws**2 * tails + 2 * draws * half * overlap + half**2 * own


def _mend(singular: Array) -> Array:
    """The Cholesky factor of a matrix whose eigenvalues are floored first."""
    floored = spectral(lambda v: np.maximum(v, 1e-13 * v[-1] + SMALLEST_GROWTH**2), singular)
    return np.linalg.cholesky(floored)
