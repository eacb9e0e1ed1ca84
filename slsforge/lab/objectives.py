"""Evaluates a batch of runs on Python functions: the built-in problems, and users' own."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from slsforge.lab.problems import Array, Problem, rotation

#: Runs that end in an exception have a reason that starts so.
FAILED = "error in the"
#: An objective that wraps a script may give up with `sys.exit`.
_RAISED = (Exception, SystemExit)


def instance_of(problem: Problem, n: int, instance: int) -> tuple[Array, Array | None]:
    """The offset and the rotation Q of an instance, which is x ↦ f(Q (x − offset))."""
    generator = np.random.default_rng([zlib.crc32(problem.name.encode()), n, instance])
    offset = problem.shift * generator.uniform(-1, 1, n)
    return offset, rotation(n, int(generator.integers(2**63))) if problem.rotate else None


def failure(where: str, error: BaseException) -> str:
    """An exception as a run's reason to stop."""
    said = " ".join(f"{FAILED} {where}: {type(error).__name__}: {error}".split())[:300]
    # A program's output or a file's name may hold bytes that are no text, and no file can take.
    return said.encode(errors="backslashreplace").decode()


class Objectives:
    """As `bbob.Noiseless`. A run whose objective raises gets an entry in `failures`."""

    def __init__(
        self, runs: Sequence[tuple[Problem, int]], n: int, seeds: Sequence[np.random.SeedSequence]
    ) -> None:
        distinct = {id(problem): problem for problem, _ in runs}
        self._problems = list(distinct.values())
        self._which = np.array([list(distinct).index(id(problem)) for problem, _ in runs])
        self._instances = [instance_of(problem, n, instance) for problem, instance in runs]
        self._offsets = np.array([offset for offset, _ in self._instances])
        self._noise = [np.random.default_rng(seed) for seed in seeds]
        self.minimum = np.array([problem.minimum for problem, _ in runs], float)
        self.failures: dict[int, str] = {}

    def __enter__(self) -> Objectives:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def start(self, run: int) -> Array:
        """A run's start point."""
        center = self._problems[self._which[run]].x0(self._offsets.shape[1])
        _, turn = self._instances[run]
        return center if turn is None else center @ turn

    def __call__(self, runs: Any, points: Array, needed: Any) -> tuple[Array, Array]:
        needed = np.ones(points.shape[:2], bool) if needed is None else needed
        points = points - self._offsets[runs, None]
        clean, noise = np.full(needed.shape, np.inf), np.zeros(needed.shape)
        which = self._which[runs]
        for index in np.unique(which).tolist():
            problem, rows = self._problems[index], np.flatnonzero(which == index)
            for row in rows.tolist() if problem.rotate or problem.noise else ():
                if (turn := self._instances[runs[row]][1]) is not None:
                    points[row] = points[row] @ turn.T
                if problem.noise:
                    draws = self._noise[runs[row]].standard_normal(needed[row].sum())
                    noise[row, needed[row]] = problem.noise * draws
            self._evaluate(problem, runs, points, needed & (which == index)[:, None], clean)
        return clean + noise, clean

    def _evaluate(self, problem: Problem, runs: Any, points: Array, mask: Any, out: Array) -> None:
        if problem.vectorized:
            try:
                if mask.any():
                    out[mask] = _numbers(problem.function(points[mask]), mask.sum())
                return
            except _RAISED:  # Whose fault it is shows point by point.
                pass
        for row, column in np.argwhere(mask).tolist():
            if (run := int(runs[row])) in self.failures:
                continue
            point = points[row, column].copy()
            try:
                value = problem.function(point[None] if problem.vectorized else point)
                out[row, column] = value if isinstance(value, float) else _numbers(value, 1)[0]
            except _RAISED as error:
                self.failures[run] = failure("objective", error)


def _numbers(returned: Any, count: int) -> Array:
    values = np.asarray(returned)
    if values.dtype.kind not in "fiub":
        raise TypeError(f"it must return numbers, but returned {type(returned).__name__}.")
    if values.size != count:
        raise ValueError(f"it must return one number a point, but returned shape {values.shape}.")
    return values.reshape(count)
