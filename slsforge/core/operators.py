"""The shape A in x = center + step · A z, as an operator on rows of shape (..., k, n)."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from slsforge.core.tree import Node, lazy

Array = NDArray[Any]
SMALL = 32
"""Up to this size, NumPy's checks around a decomposition take longer than the work itself."""


class Operator(Node):
    """An invertible linear map. It may be kept in a part's state, and caches what it derives."""

    def apply(self, draws: Array) -> Array:
        """A z for each row z."""
        raise NotImplementedError

    def solve(self, steps: Array) -> Array:
        """A⁻¹ y for each row y."""
        raise NotImplementedError

    @lazy
    def variances(self) -> Array:
        """The diagonal of A Aᵀ, (..., n)."""
        raise NotImplementedError

    @lazy
    def log_determinant(self) -> Array:
        """ln |det A|."""
        return np.linalg.slogdet(self.dense())[1]

    @lazy
    def trace(self) -> Array:
        """The sum of the variances."""
        return np.add.reduce(self.variances, axis=-1)

    def dense(self) -> Array:
        """The matrix A, (..., n, n)."""
        *batch, n = self.variances.shape
        return self.apply(np.broadcast_to(np.eye(n), (*batch, n, n))).mT

    def axes(self) -> Array:
        """The lengths of the principal axes, longest first."""
        return np.linalg.svd(self.dense(), compute_uv=False)


@attrs.define(eq=False, slots=False)
class Diagonal(Operator):
    """A = diag(deviations)."""

    deviations: Array

    def apply(self, draws: Array) -> Array:
        return draws * self.deviations[..., None, :]

    def solve(self, steps: Array) -> Array:
        return steps / self.deviations[..., None, :]

    @lazy
    def variances(self) -> Array:
        return self.deviations * self.deviations

    @lazy
    def trace(self) -> Array:
        return squared_length(self.deviations)

    @lazy
    def log_determinant(self) -> Array:
        return np.log(self.deviations).sum(axis=-1)

    def axes(self) -> Array:
        return -np.sort(-self.deviations)


@attrs.define(eq=False, slots=False)
class Dense(Operator):
    """A as a matrix. It is inverted when first needed."""

    matrix: Array

    def apply(self, draws: Array) -> Array:
        return product(draws, self.matrix.mT)

    def solve(self, steps: Array) -> Array:
        return product(steps, self.inverse.mT)

    @lazy
    def inverse(self) -> Array:
        return each_matrix(inv, self.matrix)

    @lazy
    def variances(self) -> Array:
        return np.vecdot(self.matrix, self.matrix)

    @lazy
    def trace(self) -> Array:
        matrix = self.matrix
        entries = matrix.ravel() if matrix.ndim == 2 else matrix.reshape(len(matrix), -1)
        return squared_length(entries)

    def dense(self) -> Array:
        return self.matrix


@attrs.define(eq=False, slots=False)
class Product(Operator):
    """A = outer · inner."""

    outer: Operator
    inner: Operator

    def apply(self, draws: Array) -> Array:
        return self.outer.apply(self.inner.apply(draws))

    def solve(self, steps: Array) -> Array:
        return self.inner.solve(self.outer.solve(steps))

    @lazy
    def variances(self) -> Array:
        if isinstance(self.outer, Diagonal):
            return self.outer.variances * self.inner.variances
        if isinstance(self.inner, Diagonal):
            return np.matvec(self.outer.dense() ** 2, self.inner.variances)
        return Dense(self.outer.dense() @ self.inner.dense()).variances

    @lazy
    def log_determinant(self) -> Array:
        return self.outer.log_determinant + self.inner.log_determinant


class Confined(Product):
    """A learned shape, `inner`, under the factors that keep each deviation within its limits."""


def per_run(numbers: Any, axes: int = 1) -> Any:
    """One number per run, ready to broadcast over `axes` more axes.

    A single run's number stays a scalar, which NumPy multiplies twice as fast as an array.
    """
    return numbers[(..., *(None,) * axes)] if type(numbers) is np.ndarray else numbers


def product(left: Array, right: Array) -> Array:
    """`left @ right`. For a single run `dot` takes a third of the time; it knows no run axis."""
    return left.dot(right) if left.ndim == right.ndim == 2 else left @ right


def squared_length(vectors: Array) -> Array:
    """Of one vector per run."""
    return vectors.dot(vectors) if vectors.ndim == 1 else np.vecdot(vectors, vectors)


def each_matrix(
    function: Callable[[Array], Array],
    matrices: Array,
    repair: Callable[[Array], Array] | None = None,
) -> Array:
    """Apply a matrix function to a stack, so that a matrix on which it fails harms no other.

    That matrix gets `repair`'s result or else NaN, which ends its run with a reason.
    """
    try:
        return function(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim > 2:
            return np.stack([each_matrix(function, matrix, repair) for matrix in matrices])
        return each_matrix(repair, matrices) if repair else np.full_like(matrices, np.nan)


def cholesky(matrices: Array) -> Array:
    """`np.linalg.cholesky`, with a shorter way to LAPACK for one small matrix."""
    if matrices.ndim == 2 and len(matrices) <= SMALL:
        upper, failed = lapack().dpotrf(matrices.T)  # LAPACK's matrices are transposed.
        if not failed:
            return upper.T
    return np.linalg.cholesky(matrices)


def inv(matrices: Array) -> Array:
    """`np.linalg.inv`, with a shorter way to LAPACK for one small matrix."""
    if matrices.ndim == 2 and len(matrices) <= SMALL:
        _, _, inverse, singular = lapack().dgesv(matrices, _identity(len(matrices)))
        if not singular:
            return np.ascontiguousarray(inverse)
    return np.linalg.inv(matrices)


def eigh(matrices: Array) -> tuple[Array, Array]:
    """`np.linalg.eigh`, with a shorter way to LAPACK for one small matrix."""
    if matrices.ndim == 2 and len(matrices) <= SMALL:
        values, vectors, failed = lapack().dsyevd(matrices, 1, 1)
        if not failed:
            return values, vectors
    return np.linalg.eigh(matrices)


def qr(matrices: Array) -> tuple[Array, Array]:
    """`np.linalg.qr`, with a shorter way to LAPACK for one matrix of a few columns."""
    if matrices.ndim > 2 or matrices.shape[1] > min(SMALL, len(matrices)):
        return np.linalg.qr(matrices)
    packed, reflections, _, _ = lapack().dgeqrf(matrices)
    upper = packed[: len(reflections)] * _upper(len(reflections))
    return lapack().dorgqr(packed, reflections)[0], upper


_identity = cache(np.eye)


@cache
def _upper(size: int) -> Array:
    return np.triu(np.ones((size, size)))


@cache
def lapack() -> Any:
    import scipy.linalg

    return scipy.linalg.lapack


@cache
def _pools() -> tuple[Any, threading.RLock]:
    from threadpoolctl import ThreadpoolController

    lapack()
    return ThreadpoolController().select(user_api="blas"), threading.RLock()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a pool of threads that spin while they wait for work.

    On matrices of a few hundred rows the two pools take the cores from each other, and on a busy
    machine that costs twenty times the work. The lock keeps two runs from restoring each other's 1.
    """
    pools, lock = _pools()
    with lock, pools.limit(limits=1):
        yield


def spectral(function: Callable[[Array], Array], matrices: Array) -> Array:
    """A function of symmetric matrices, applied to their eigenvalues (in rising order)."""

    def through_eigenvalues(symmetric: Array) -> Array:
        values, vectors = eigh(symmetric)
        return product(vectors * function(values)[..., None, :], vectors.mT)

    return each_matrix(through_eigenvalues, matrices)
