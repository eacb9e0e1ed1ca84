"""The best point of each run so far."""

from typing import NamedTuple

import numpy as np

from slsforge.core.model import Array

MOST_WAITING = 20_000
"""How many coordinates may wait to be compared."""


class Standing(NamedTuple):
    """Per run: the point, its value, its largest violation, and whether that is allowed."""

    x: Array
    fun: Array
    violation: Array
    feasible: Array
    evaluations: Array


class Best:
    """A valid value beats NaN; then a feasible point wins, or the less violating; then the value.

    Of equal points the first stays. Lots are compared many at a time, which costs far less.
    """

    def __init__(self, x0: Array) -> None:
        batch = x0.shape[:-1]
        unknown = np.full(batch, np.nan)
        self._standing = Standing(x0, unknown, unknown, np.zeros(batch, bool), np.zeros(batch, int))
        self._points: list[Array] = []
        self._values: list[Array] = []
        self._size = 0

    def add(self, points: Array, values: Array) -> None:
        """Feasible points, all of which count."""
        self._points.append(points)
        self._values.append(values)
        self._size += points.size
        if self._size > MOST_WAITING:
            self._catch_up()

    def add_judged(
        self, points: Array, values: Array, violation: Array, feasible: Array, real: Array
    ) -> None:
        """Any points. Those outside `real` are filler."""
        self._catch_up()
        violation = np.where(np.isnan(violation), np.inf, violation)
        keys = (values, np.where(feasible, 0, violation), np.isnan(values), ~real)
        row = np.lexsort(keys)[..., 0]
        x, fun, violation, feasible = _at(row, points, values, violation, feasible)
        self._challenge(x, fun, violation, feasible, real.sum(axis=-1))

    @property
    def standing(self) -> Standing:
        self._catch_up()
        return self._standing

    def restore(self, standing: Standing) -> None:
        self._standing = Standing(*standing)

    def _catch_up(self) -> None:
        if not self._size:
            return
        points, values = _joined(self._points, -2), _joined(self._values, -1)
        self._points, self._values, self._size = [], [], 0
        least = np.fmin.reduce(values, axis=-1, keepdims=True)
        x, fun = _at((values == least).argmax(axis=-1), points, values)
        self._challenge(x, fun, np.zeros(fun.shape), np.ones(fun.shape, bool), values.shape[-1])

    def _challenge(
        self, x: Array, fun: Array, violation: Array, feasible: Array, count: Array | int
    ) -> None:
        old = self._standing
        excess, old_excess = (
            np.where(feasible, 0, violation),
            np.where(old.feasible, 0, old.violation),
        )
        better = (excess < old_excess) | ((excess == old_excess) & (fun < old.fun))
        better = np.where(np.isnan(fun) == np.isnan(old.fun), better, np.isnan(old.fun))
        better = (better | (old.evaluations == 0)) & (count > 0)
        self._standing = Standing(
            np.where(better[..., None], x, old.x),
            np.where(better, fun, old.fun),
            np.where(better, violation, old.violation),
            np.where(better, feasible, old.feasible),
            np.asarray(old.evaluations + count),
        )


def _joined(arrays: list[Array], axis: int) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _at(row: Array, *arrays: Array) -> list[Array]:
    index = (np.arange(len(row)), row) if row.ndim else row
    return [np.asarray(array[index]) for array in arrays]
