"""What the shapes that are estimated from a scatter have in common: the weights of that scatter."""

from collections.abc import Collection
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.generation import Weights
from slsforge.core.lesson import Lesson, Path, Vectors
from slsforge.core.model import Array
from slsforge.core.settings import choice
from slsforge.core.slots import Shape

NEGATIVE_SHARE = 0.5
"""The most that negative weights take from any direction of a shape that was just estimated."""
_LEAST_SQUARE = np.array(1e-100)
"""Keeps a squared length above 0. NumPy adds an array in half the time of a Python number."""


class Change(NamedTuple):
    """The update C ← (1 − mass) C + Σ weights_i v_i v_iᵀ, with the rates in the weights.

    The v are the first `taught` rows of `vectors`, then each of the `paths`. `rate` is the sum
    of their rates.
    """

    vectors: Vectors
    taught: int
    paths: tuple[Path, ...]
    weights: Array
    mass: Array
    rate: float

    def rows(self, whitened: bool) -> Array:
        """The vectors v, (..., m, n): as they are, or with the old shape undone."""
        rows = (self.vectors.whitened if whitened else self.vectors.plain)[..., : self.taught, :]
        for vector, _, _ in self.paths:
            rows = np.concatenate((rows, vector.whitened if whitened else vector.plain), -2)
        return rows


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class Estimated(Shape):
    """A shape that learns the weighted scatter of the lesson's vectors."""

    batched = True
    divisor: str = choice(
        "points",
        ("points", "points-1"),
        "Divide the scatter by the number of points, or by one less, as Pošík's eig does.",
    )

    def take(self, state: Any, change: Change, lesson: Lesson) -> Any:
        """The state after the memory has taken the change."""
        raise NotImplementedError

    def learn(self, state: Any, lesson: Lesson) -> Any:
        memory, vectors, paths = lesson.memory, lesson.vectors, lesson.paths
        keeps, n = memory.keeps, lesson.generation.sizes.n
        rates = [lesson.rate(self)]
        for path in paths:
            rates.append(path.rate)
        weights, bounded, mass = lesson.weights.shared(
            _rated, n, keeps, memory.linear, self.divisor == "points-1", *rates
        )
        count, total = lesson.weights.signed.shape[-1], sum(rates)
        for _, rate, variance in paths:
            mass = mass + rate * variance
        if bounded is not None and keeps:
            weights = weights - bounded / _squared_lengths(vectors, weights)
        if lesson.pace is not None:
            weights, mass = weights * lesson.pace[..., None], mass * lesson.pace
        state = self.take(state, Change(vectors, count, paths, weights, mass, total), lesson)
        if bounded is None or keeps:
            return state
        # Nothing is left of the old shape to take the negative weights, so the new one does.
        vectors = Vectors(self.operator(state), vectors.plain)
        weights = -(bounded / _squared_lengths(vectors, weights))[..., :count]
        mass = -bounded.sum(axis=-1) / n
        return self.take(state, Change(vectors, count, (), weights, mass, total), lesson)

    def gives(self) -> Collection[str]:
        return ("takes-paths",)


class _Rated(NamedTuple):
    """Weights with their rates, the paths' last. `bounded` is to be divided by squared lengths."""

    weights: Array
    bounded: Array | None
    mass: Array


def _rated(
    weights: Weights, n: int, keeps: bool, linear: bool, unbiased: bool, rate: float, *paths: float
) -> _Rated:
    """Apply the rates, and bound the negative weights (Hansen 2016, Eqs. 46 and 50 to 53)."""
    gain, loss = np.maximum(weights.signed, 0), np.maximum(-weights.signed, 0)
    gained, lost = (np.maximum(side.sum(axis=-1, keepdims=True), 1e-300) for side in (gain, loss))
    free = max(0.0, 1 - sum(paths))
    if linear:
        gain = gain / gained * (np.minimum(rate * gained, free) if keeps else free)
    else:
        gain = gain * rate
    added = gain.sum(axis=-1, keepdims=True)
    # Negative weights may balance the positive ones, or, where there are none, stand alone.
    room = np.where(added > 0, added + sum(paths), np.inf)
    if linear:
        room = np.minimum(room, (free - added) / n) if keeps else np.array(NEGATIVE_SHARE / n)
    loss = loss / lost * np.clip(room, 0, rate * lost)
    mass = (gain - loss * keeps).sum(axis=-1)
    if unbiased:
        rest = 1 - np.vecdot(gain, gain)[..., None] / np.maximum(added, 1e-150) ** 2
        gain = gain / np.where(rest > 1e-9, rest, 1)
    tail = np.broadcast_to(paths, (*gain.shape[:-1], len(paths)))
    if not (linear and loss.any()):
        return _Rated(np.concatenate((gain - loss, tail), axis=-1), None, mass)
    bounded = np.concatenate((n * loss, 0 * tail), axis=-1)
    return _Rated(np.concatenate((gain, tail), axis=-1), bounded, mass)


def _squared_lengths(vectors: Vectors, weights: Array) -> Array:
    """Of the whitened vectors, never 0, and cut or padded to the length of `weights`."""
    whitened, size = vectors.whitened, weights.shape[-1]
    whitened = whitened[..., :size, :]
    lengths = np.zeros((*whitened.shape[:-2], size))
    np.vecdot(whitened, whitened, lengths[..., : whitened.shape[-2]])
    return lengths + _LEAST_SQUARE
