"""Adaptive encoding: a learned system of coordinates, for any shape to work in."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals, tree
from slsforge.core.coordinates import behind, proposed_behind
from slsforge.core.generation import Sampling
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.operators import Product
from slsforge.core.part import part
from slsforge.core.population import Offspring
from slsforge.core.settings import count, nested, number
from slsforge.core.slots import Shape
from slsforge.parts.shape.chain import lesson_in, published_behind
from slsforge.parts.shape.factored import WithInverse
from slsforge.parts.shape.full import SMALLEST_EIGENVALUE, Full


class Encoding(NamedTuple):
    """`turn` is the rotation that takes a draw from the last basis to this one."""

    host: Any
    basis: WithInverse
    turn: Array
    covariance: Array
    path: Array


@part("adaptive-encoding")
class AdaptiveEncoding(Shape):
    """Learns a system of coordinates, in which an axis-parallel shape no longer minds a rotation.

    A = B · host, with the columns of B the principal axes of C ← (1 − c₁ − c_μ) C + c₁ p pᵀ +
    c_μ Σ w_i a_i² y_i y_iᵀ. The path p sums the mean steps, each scaled to an encoded length of
    √n, and a_i = √n / max(l_i/2, median l) with l_i = ‖B⁻¹ y_i‖. So B learns no step size, and
    leaves the recipe's memory and reference to the host. Hansen 2008.
    """

    batched = True
    shape: Shape = nested("diagonal", "shape", "The host: the shape that works in the coordinates.")
    speed: float = number(0.2, "The factor on both rates; 2 gives those of CMA-ES.", above=0)
    cumulation: float = number("1 / sqrt(n)", "How fast the path forgets.", above=0, at_most=1)
    path_rate: float = number(
        "speed / ((n + 1.3)**2 + mu_eff)", "c₁: the rate of the path.", at_least=0, at_most=0.5
    )
    rate: float = number(
        "speed * (mu_eff - 2 + 1 / mu_eff) / ((n + 2)**2 + speed * mu_eff)",
        "c_μ: the rate of the selected steps.",
        at_least=0,
        at_most=0.5,
    )
    period: int = count("max(1, n / offspring)", "The generations between two decompositions.")

    def init(self, setup: Setup) -> Encoding:
        identity = np.tile(np.eye(setup.n), (*setup.batch, 1, 1))
        basis = WithInverse(identity, identity)
        return Encoding(self.shape.init(setup), basis, identity, identity, 0 * setup.center)

    def operator(self, state: Encoding) -> Product:
        return Product(state.basis, self.shape.operator(state.host))

    def learn(self, state: Encoding, lesson: Lesson) -> Encoding:
        generation = lesson.generation
        covariance, path = self._adapted(state, lesson)
        if (generation.number + 1) % self.period:
            basis, turn = state.basis, np.broadcast_to(np.eye(generation.sizes.n), covariance.shape)
        else:
            basis, turn = _principal_axes(covariance, state.basis)
        seen = behind(generation, self.operator(state), None if lesson.memory.keeps else basis)
        host = self.shape.learn(state.host, lesson_in(seen, lesson))
        return Encoding(host, basis, turn, covariance, path)

    def _adapted(self, state: Encoding, lesson: Lesson) -> tuple[Array, Array]:
        generation, weights = lesson.generation, lesson.weights.positive
        root_n, size = math.sqrt(generation.sizes.n), weights.shape[-1]
        steps = generation.steps[..., :size, :] * generation.step_sizes[..., :size, None]
        steps = np.concatenate((steps, generation.mean(steps, weights)[..., None, :]), axis=-2)
        lengths = np.linalg.norm(state.basis.solve(steps), axis=-1, keepdims=True)
        own, moved = lengths[..., :-1, :], lengths[..., -1, :]
        units = np.maximum(own / 2, np.median(own, axis=-2, keepdims=True))
        scaled = root_n * steps[..., :-1, :] / np.where(units > 0, units, 1)
        gain = math.sqrt(self.cumulation * (2 - self.cumulation))
        path = (1 - self.cumulation) * state.path + gain * root_n * steps[..., -1, :] / moved
        covariance = self.rate * scaled.mT @ (weights[..., None] * scaled)
        covariance += self.path_rate * path[..., None] * path[..., None, :]
        covariance += (1 - self.path_rate - self.rate) * state.covariance
        # A parent that stays where it is shows no direction.
        return tree.where(moved[..., 0] > 0, (covariance, path), (state.covariance, state.path))

    def propose(self, state: Encoding, offspring: Offspring, sampling: Sampling) -> Offspring:
        return proposed_behind(self.shape, state.host, offspring, sampling)

    def publish(self, state: Encoding) -> Mapping[Any, Any]:
        return {**published_behind(self.shape, state.host), signals.TURN: state.turn}

    def reads(self) -> Collection[str]:
        return ("weights",)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return Full().footprint(sizes)


def _principal_axes(covariance: Array, old: WithInverse) -> tuple[WithInverse, Array]:
    """The axes by length, each pointing as it did to suit the host's state, and their turn."""
    sound = np.isfinite(covariance).all(axis=(-2, -1), keepdims=True)
    values, axes = np.linalg.eigh(np.where(sound, covariance, 0))
    lengths = np.sqrt(np.maximum(values, SMALLEST_EIGENVALUE * values[..., -1:]))[..., None, :]
    axes *= np.copysign(1, np.vecdot(axes.mT, old.matrix.mT))[..., None, :]
    turn = axes.mT @ old.matrix / np.linalg.norm(old.matrix, axis=-2, keepdims=True)
    return WithInverse(axes * lengths, (axes / lengths).mT), turn
