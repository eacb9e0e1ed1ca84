"""The best point of each run so far."""

from typing import NamedTuple

import numpy as np

from slsforge.core.model import Array
from slsforge.core.operators import per_run
from slsforge.core.runs import where
from slsforge.optimize.constraints import Constraints

MOST_WAITING = 20_000
"""How many numbers may wait to be compared."""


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

    def __init__(self, x0: Array, constraints: Constraints) -> None:
        batch = x0.shape[:-1]
        unknown = np.full(batch, np.nan)
        self.restore(Standing(x0, unknown, unknown, np.zeros(batch, bool), np.zeros(batch, int)))
        self._constraints = constraints
        self._points: list[Array] = []
        self._outcomes: list[Array] = []
        self._size = 0

    def add(self, points: Array, outcomes: Array, real: Array | None = None) -> None:
        """Points with their values and signed constraints. Those outside `real` are filler."""
        if not points.size:
            return
        if real is not None:
            self._catch_up()
            self._compare(points, outcomes, real)
            return
        self._points.append(points)
        self._outcomes.append(outcomes)
        self._size += points.size + outcomes.size
        if self._size > MOST_WAITING:
            self._catch_up()

    @property
    def standing(self) -> Standing:
        self._catch_up()
        return self._standing

    def restore(self, standing: Standing) -> None:
        self._standing = Standing(*[column[()] for column in standing])

    def _catch_up(self) -> None:
        if self._size:
            points, outcomes = _joined(self._points), _joined(self._outcomes)
            self._points, self._outcomes, self._size = [], [], 0
            self._compare(points, outcomes, None)

    def _compare(self, points: Array, outcomes: Array, real: Array | None) -> None:
        values, signed = outcomes[..., 0], outcomes[..., 1:]
        if real is None and not signed.size:
            least = per_run(np.fmin.reduce(values, -1))
            x, fun = _at((values == least).argmax(-1), points, values)
            zero = np.zeros(fun.shape)[()]
            self._challenge(x, fun, zero, zero == 0, values.shape[-1])
            return
        real = np.ones(values.shape, bool) if real is None else real
        feasible = self._constraints.excess(signed) == 0
        violation = self._constraints.violation(signed)
        violation = np.where(np.isnan(violation), np.inf, violation)
        keys = (values, np.where(feasible, 0, violation), np.isnan(values), ~real)
        x, fun, violation, feasible = _at(
            np.lexsort(keys)[..., 0], points, values, violation, feasible
        )
        self._challenge(x, fun, violation, feasible, real.sum(axis=-1))

    def _challenge(
        self, x: Array, fun: Array, violation: Array, feasible: Array, count: Array | int
    ) -> None:
        old = self._standing
        excess, old_excess = where(feasible, 0, violation), where(old.feasible, 0, old.violation)
        better = where(excess == old_excess, fun < old.fun, excess < old_excess)
        valid, was_valid = fun == fun, old.fun == old.fun
        better = where(valid == was_valid, better, valid)
        better = where(old.evaluations == 0, count > 0, where(count > 0, better, False))
        self._standing = Standing(
            where(per_run(better), x, old.x).copy(),
            where(better, fun, old.fun),
            where(better, violation, old.violation),
            where(better, feasible, old.feasible),
            old.evaluations + count,
        )


def _joined(lots: list[Array]) -> Array:
    return lots[0] if len(lots) == 1 else np.concatenate(lots, axis=-2)


def _at(row: Array, *arrays: Array) -> list[Array]:
    index = (np.arange(len(row)), row) if row.ndim else int(row)
    return [array[index] for array in arrays]
