"""Calling the objective and the constraints on a lot of points, here or through an executor."""

import queue
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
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
    """After a failure or Ctrl-C, tasks that wait are withdrawn, and the others still received."""
    from concurrent import futures

    out: dict[Any, int] = {}
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()  # `as_completed` can miss a cancellation.
    errstate = np.geterr()
    try:
        for row in rows:
            future = executor.submit(_work, problem, points[row].copy(), errstate, uuid.uuid4().hex)
            out[future] = row
            future.add_done_callback(done.put)
        while out:
            row = out.pop(future := done.get())
            if future.cancelled():
                raise RuntimeError("The executor has cancelled an evaluation: was it shut down?")
            receive(row, future.result())
    finally:
        # Dask does not say which tasks are running, and cancelling one would lose its value.
        standard = isinstance(executor, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
        if standard or any(future.running() for future in out):
            out = {future: row for future, row in out.items() if not future.cancel()}
        for future, row in out.items():
            with suppress(futures.CancelledError):
                if future.exception() is None:
                    receive(row, future.result())


def _work(problem: Problem, point: Array, errstate: Any, _unique: str) -> Outcome:
    """`_unique` keeps Dask from answering a repeated point out of its cache."""
    with np.errstate(**errstate):
        return problem.outcome(point)
