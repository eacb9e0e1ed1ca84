"""The forerunners of CMA: shapes that learn from the selected mutations, and not from a scatter."""

from collections.abc import Collection
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core import tree
from slsforge.core.generation import Generation
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Setup, Sizes, expected_length
from slsforge.core.operators import (
    Dense,
    Diagonal,
    Operator,
    each_matrix,
    per_run,
    squared_length,
)
from slsforge.core.part import part
from slsforge.core.runs import at_least
from slsforge.core.settings import count, number
from slsforge.core.slots import Shape
from slsforge.core.tree import lazy
from slsforge.parts.heredity import fresh
from slsforge.parts.progress import cumulated
from slsforge.parts.shape.full import symmetric_root


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class FromMutations(Shape):
    """A shape that learns from the mean of the selected mutations. A survivor has made none."""

    batched = True

    def take(self, state: Any, draw: Array, lesson: Lesson) -> Any:
        """The new state. `draw`, (..., n), is N(0, I) under random selection."""
        raise NotImplementedError

    def learn(self, state: Any, lesson: Lesson) -> Any:
        generation, weights = lesson.generation, lesson.weights.positive
        if "origin" in generation.traits:
            weights = weights * generation.shared(fresh)[..., : weights.shape[-1]]
        length = np.sqrt(squared_length(weights))
        draw = generation.mean(generation.gaussian, weights / per_run(at_least(length, 1e-300)))
        return tree.where(length > 0, self.take(state, draw, lesson), state)

    def operator(self, state: Any) -> Operator:
        return state.operator

    def reads(self) -> Collection[str]:
        return ("weights", "teaching")


class AxisPath(NamedTuple):
    operator: Diagonal
    path: Array


@part("derandomized")
class Derandomized(FromMutations):
    """Widens each variable whose selected mutations are long, and narrows the others.

    p ← (1 − c) p + √(c (2 − c) μ_eff) Σ w_i z_i;  d_j ← d_j exp((|p_j|/E|N(0, 1)| − 1)/damping),
    by a factor of e² at most. With c = 1 only the newest mutation counts.
    Hansen, Arnold and Auger 2015, Algorithms 3 and 4.
    """

    batched = True
    cumulation: float = number(
        "sqrt(mu_eff / (n + mu_eff))", "c: how fast the path forgets.", above=0, at_most=1
    )
    damping: float = number("3 * n", "How slowly the deviations follow the path.", above=0)

    def init(self, setup: Setup) -> AxisPath:
        return AxisPath(Diagonal(setup.deviations), np.zeros_like(setup.center))

    def take(self, state: AxisPath, draw: Array, lesson: Lesson) -> AxisPath:
        path = cumulated(state.path, self.cumulation, draw)
        change = np.minimum((np.abs(path) / expected_length(1) - 1) / self.damping, 2)
        return AxisPath(Diagonal(state.operator.deviations * np.exp(change)), path)

    def freedom(self, n: int) -> float:
        return n


@attrs.define(eq=False, slots=False)
class Stretched(Operator):
    """A = scale · √(I + v vᵀ), the symmetric root."""

    scale: Array
    vector: Array

    @lazy
    def stretch(self) -> Array:
        """How many times longer the axis along v is than the others."""
        return np.sqrt(1 + np.vecdot(self.vector, self.vector))

    def apply(self, draws: Array) -> Array:
        return self._along(draws, 1 / (1 + self.stretch)) * self.scale[..., None, None]

    def solve(self, steps: Array) -> Array:
        gain = -1 / (self.stretch * (1 + self.stretch))
        return self._along(steps, gain) / self.scale[..., None, None]

    def _along(self, rows: Array, gain: Array) -> Array:
        vector = self.vector[..., None, :]
        return rows + (gain[..., None] * np.vecdot(rows, vector))[..., None] * vector

    @lazy
    def variances(self) -> Array:
        return self.scale[..., None] ** 2 * (1 + self.vector**2)

    @lazy
    def log_determinant(self) -> Array:
        return self.vector.shape[-1] * np.log(self.scale) + np.log(self.stretch)

    def axes(self) -> Array:
        axes = np.ones_like(self.vector)
        axes[..., 0] = self.stretch
        return self.scale[..., None] * axes


class Direction(NamedTuple):
    operator: Stretched
    path: Array


@part("main-vector")
class MainVector(FromMutations):
    """Learns one long axis, in time and memory linear in n.

    C = I + weight² v vᵀ;  p ← (1 − c) p + √(c (2 − c) μ_eff) Σ w_i y_i;
    v ← (1 − rate) sign(vᵀp) v + rate · p. Poland and Zell 2001.
    """

    batched = True
    weight: float = number(
        1.25,
        "How strongly v enters a mutation. Above 1.25, v grows under random selection.",
        above=0,
    )
    cumulation: float = number("4 / (n + 4)", "c: how fast the path forgets.", above=0, at_most=1)
    rate: float = number("2 / (n + sqrt(2))**2", "How fast v follows p.", above=0, at_most=1)

    def init(self, setup: Setup) -> Direction:
        zero = np.zeros_like(setup.center)
        return Direction(Stretched(setup.scale, zero), zero)

    def take(self, state: Direction, draw: Array, lesson: Lesson) -> Direction:
        scale, vector = state.operator.scale, state.operator.vector
        move = state.operator.apply(draw[..., None, :])[..., 0, :] / scale[..., None]
        path = cumulated(state.path, self.cumulation, move)
        sign = np.where(np.vecdot(vector, path) < 0, -1.0, 1.0)[..., None]
        vector = (1 - self.rate) * sign * vector + self.rate * self.weight * path
        return Direction(Stretched(scale, vector), path)

    def freedom(self, n: int) -> float:
        return n


class Generators(NamedTuple):
    """`vectors` has the newest first. `unfilled` places still stand for the start's variance."""

    operator: Dense
    vectors: Array
    unfilled: Array
    variance: Array


@part("generating-set")
class GeneratingSet(FromMutations):
    """Remembers the last K values of the evolution path, and mutates along a random mix of them.

    b₁ ← (1 − c) b₁ + √(c (2 − c) μ_eff) Σ w_i y_i joins the set and the oldest leaves;
    C = (1 + 1/K)² Σ b bᵀ / K. A place not yet filled stands for the shape at the start.
    Hansen, Ostermeier and Gawelczyk 1995.
    """

    batched = True
    vectors: int = count("max(20, 1.5 * n**2)", "K; more than n are kept in any case.")
    cumulation: float = number("1 / sqrt(n)", "c: how fast the path forgets.", above=0, at_most=1)

    def init(self, setup: Setup) -> Generators:
        size = max(self.vectors, setup.n + 1)
        return Generators(
            Dense(setup.deviations[..., None] * np.eye(setup.n)),
            np.zeros((*setup.batch, size, setup.n)),
            np.full(setup.batch, size)[()],
            setup.scale**2 / size,
        )

    def take(self, state: Generators, draw: Array, lesson: Lesson) -> Generators:
        *_, size, n = state.vectors.shape
        move = state.operator.apply(draw[..., None, :]) * _lengthening(lesson)[..., None, None]
        newest = cumulated(state.vectors[..., :1, :], self.cumulation, move)
        vectors = np.concatenate((newest, state.vectors[..., :-1, :]), axis=-2)
        unfilled = np.maximum(state.unfilled - 1, 0)
        covariance = (1 + 1 / size) ** 2 / size * (vectors.mT @ vectors)
        covariance += (unfilled * state.variance)[..., None, None] * np.eye(n)
        root = each_matrix(np.linalg.cholesky, covariance, symmetric_root)
        return Generators(Dense(root), vectors, unfilled, state.variance)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        size = max(self.settings["vectors"].work_out(self.vectors, sizes._asdict()), sizes.n + 1)
        return (3 * size + 6 * sizes.n) * sizes.n, 'Keep fewer `vectors`, or use "cma-es".'


def _lengthening(lesson: Lesson) -> Array:
    """The selected points' step size, over the part of it that the step rule carries on."""
    generation: Generation = lesson.generation
    steps = np.broadcast_to(generation.step_sizes, generation.values.shape)
    mean = generation.mean(steps[..., None])[..., 0]
    return mean / generation.model.step if lesson.persistent else mean
