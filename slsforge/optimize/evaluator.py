"""Calling the objective and the constraints on a lot of points, here or through an executor."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.model import Array
from slsforge.optimize import inputs
from slsforge.optimize.constraints import Constraints

Outcome = tuple[float, list[Array]]
"""A point's value, and what each constraint gives."""
Receiver = Callable[[int, Outcome], None]


class Problem(NamedTuple):
    """All that a worker needs."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    vectorized: bool
    constraints: Constraints

    def values(self, points: Array) -> Array:
        """The values of a vectorized objective."""
        returned = self.function(points.copy(), *self.args)
        return inputs.values(returned, points.shape[:-1], "What a vectorized objective returns")

    def outcome(self, point: Array) -> Outcome:
        if self.vectorized:
            value = self.values(point[None]).item()
        else:
            value = inputs.value(self.function(point.copy(), *self.args))
        return value, self.constraints.measure(point)


def evaluate(
    problem: Problem, points: Array, rows: Sequence[int], executor: Any, receive: Receiver
) -> None:
    """Hand the outcome of each of the `rows` to `receive`, as soon as it is known."""
    if executor is not None:
        _in_parallel(problem, points, rows, executor, receive)
    elif not problem.vectorized:
        for row in rows:
            receive(row, problem.outcome(points[row]))
    elif rows:
        for row, value in zip(rows, problem.values(points[rows]).tolist(), strict=True):
            receive(row, (value, problem.constraints.measure(points[row])))


def _in_parallel(
    problem: Problem, points: Array, rows: Sequence[int], executor: Any, receive: Receiver
) -> None:
    """After a failure or Ctrl-C nothing new is started, and what is under way is still received."""
    from concurrent.futures import as_completed

    futures: dict[Any, int] = {}
    errstate = np.geterr()
    try:
        for row in rows:
            point = points[row].copy()
            futures[executor.submit(_work, problem, point, errstate, uuid.uuid4().hex)] = row
        for future in as_completed(list(futures)):
            receive(futures[future], future.result())
            del futures[future]
    finally:
        for future in as_completed([future for future in futures if not future.cancel()]):
            if future.exception() is None:
                receive(futures[future], future.result())


def _work(problem: Problem, point: Array, errstate: Any, _unique: str) -> Outcome:
    """`_unique` keeps Dask from answering a repeated point out of its cache."""
    with np.errstate(**errstate):
        return problem.outcome(point)
