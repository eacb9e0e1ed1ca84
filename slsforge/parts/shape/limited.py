"""A shape of a few long directions, whose memory is linear in n."""

import math
from collections.abc import Collection

import attrs
import numpy as np

from slsforge.core import signals
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.operators import Operator, each_matrix
from slsforge.core.part import part
from slsforge.core.settings import count, number
from slsforge.core.slots import Shape
from slsforge.core.tree import lazy


@attrs.define(eq=False, slots=False)
class Stretches(Operator):
    """A = scale · the product of (1 − a_j) I + a_j v_j v_jᵀ, the first j applied first.

    `paths` holds the v, (..., K, n), and `shares` the a. All K factors are applied at once, as
    A = s (I + Vᵀ T V) with a small triangular T.
    """

    paths: Array
    shares: Array
    scale: Array

    def apply(self, draws: Array) -> Array:
        return self._across[..., None] * self._through(self._mixing, draws)

    def solve(self, steps: Array) -> Array:
        return self._through(self._unmixing, steps) / self._across[..., None]

    @lazy
    def variances(self) -> Array:
        added = np.einsum("...kn,...kn->...n", self.paths, self._outer @ self.paths)
        return self._across**2 * (1 + added)

    @lazy
    def trace(self) -> Array:
        added = (self._outer * self._gram).sum(axis=(-2, -1))
        return self._across[..., 0] ** 2 * (self.paths.shape[-1] + added)

    @lazy
    def log_determinant(self) -> Array:
        along = np.log1p(self._gains * np.linalg.diagonal(self._gram)).sum(axis=-1)
        return along + self.paths.shape[-1] * np.log(self._across[..., 0])

    def _through(self, mixing: Array, rows: Array) -> Array:
        return rows + rows @ self.paths.mT @ mixing.mT @ self.paths

    @lazy
    def _across(self) -> Array:
        """s, (..., 1): the deviation at right angles to all the paths."""
        return (self.scale * np.prod(1 - self.shares, axis=-1))[..., None]

    @lazy
    def _gains(self) -> Array:
        return self.shares / (1 - self.shares)

    @lazy
    def _gram(self) -> Array:
        return self.paths @ self.paths.mT

    @lazy
    def _mixing(self) -> Array:
        earlier = self._gains[..., None] * np.tril(self._gram, -1)
        return self._inverse_of_one_plus(-earlier) * self._gains[..., None, :]

    @lazy
    def _unmixing(self) -> Array:
        """The T of the inverse, which undoes the last factor first."""
        later = self._gains[..., None] * np.triu(self._gram)
        return self._inverse_of_one_plus(later) * -self._gains[..., None, :]

    @lazy
    def _outer(self) -> Array:
        """The T of A Aᵀ."""
        mixing = self._mixing
        return mixing + mixing.mT + mixing @ self._gram @ mixing.mT

    @staticmethod
    def _inverse_of_one_plus(matrix: Array) -> Array:
        return each_matrix(np.linalg.inv, np.eye(matrix.shape[-1]) + matrix)


@part("limited-memory")
class LimitedMemory(Shape):
    """Stretches a sphere along a few paths, each of which remembers longer than the one before.

    v_j ← (1 − b_j) v_j + √(b_j (2 − b_j) μ_eff) Σ w_i z_i, and a draw goes through
    y ← (1 − a_j) y + a_j v_j (v_jᵀ y) for each j in turn, one more in each generation;
    a_j = share / 1.5^j and b_j = cumulation / 4^j. Loshchilov, Glasmachers and Beyer 2019.
    """

    batched = True
    paths: int = count("4 + 3 * ln(n)", "K, the number of paths.", at_most=500)
    share: float = number(
        "1 / max(n, 4)", "a₀: how far the first path stretches.", above=0, at_most=0.9
    )
    cumulation: float = number(
        "offspring / n", "b₀: how fast the first path forgets.", above=0, at_most=1
    )

    def init(self, setup: Setup) -> Stretches:
        shares = np.zeros((*setup.batch, self.paths))
        return Stretches(np.zeros((*shares.shape, setup.n)), shares, setup.scale)

    def operator(self, state: Stretches) -> Operator:
        return state

    def learn(self, state: Stretches, lesson: Lesson) -> Stretches:
        generation, order = lesson.generation, np.arange(self.paths)
        if (weights := signals.CENTER_WEIGHTS.of(generation)) is None:
            weights = lesson.weights.unit
        move = generation.mean(generation.gaussian, weights)
        rates = self.cumulation * 0.25 ** order[:, None]
        paths = (1 - rates) * state.paths
        paths += np.sqrt(rates * (2 - rates)) * move[..., None, :]
        shares = self.share / 1.5**order * (order <= generation.number)
        return Stretches(paths, shares + np.zeros_like(state.shares), state.scale)

    def freedom(self, n: int) -> float:
        return n * min((n + 1) / 2, 4 + 3 * math.log(n))

    def reads(self) -> Collection[str]:
        return ("weights",)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        paths = self.settings["paths"].work_out(self.paths, sizes._asdict() | self.derived(sizes))
        return 4 * paths * (sizes.n + 2 * paths), 'Set fewer `paths`, or use "sep-cma-es".'
