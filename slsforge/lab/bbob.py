"""The BBOB suites, evaluated by COCO's own code (Hansen, Finck, Ros and Auger 2009)."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.lab.problems import Array

DIMENSIONS = (2, 3, 5, 10, 20, 40)
MOST_INSTANCES = 100_000
GROUPS = {
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "multimodal": range(15, 20),
    "weak-structure": range(20, 25),
    "moderate-noise": range(101, 107),
    "severe-noise": range(107, 122),
    "severe-noise-multimodal": range(122, 131),
}
SUITES = {"bbob": range(1, 25), "bbob-noisy": range(101, 131)}

# Noisy functions come in threes. The landscape under each three is a noiseless function, here
# with the weight of that one's boundary penalty and its scale. f116 to f118 differ from f10.
_TWINS = {
    101: (1, 0.0, 1.0),
    104: (8, 0.0, 1.0),
    107: (1, 0.0, 1.0),
    110: (8, 0.0, 1.0),
    113: (7, 1.0, 1.0),
    116: (10, 0.0, 1.0),
    119: (14, 0.0, 1.0),
    122: (17, 10.0, 1.0),
    125: (19, 0.0, 10.0),
    128: (21, 1.0, 1.0),
}

# COCO draws all noise from one stream per process, so threads must take turns.
_NOISE_STREAM = threading.RLock()


def require(module: str, extra: str) -> Any:
    """Import a module of an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ValueError(
            f'This needs the package "{module}". In the clone, run: pip install ".[{extra}]"'
        ) from None


@attrs.frozen
class Bbob:
    """One function of the suites `bbob` (1 to 24) or `bbob-noisy` (101 to 130)."""

    number: int
    sigma0 = 2.0

    @property
    def name(self) -> str:
        return f"bbob-f{self.number}"

    @property
    def suite(self) -> str:
        return "bbob-noisy" if self.number > 100 else "bbob"

    @property
    def group(self) -> str:
        return next(name for name, numbers in GROUPS.items() if self.number in numbers)


def selections() -> dict[str, list[Bbob]]:
    """Every name that stands for BBOB functions: a suite, a group or one function."""
    numbers: dict[str, Sequence[int]] = dict(SUITES)
    numbers |= {f"bbob-{name}": group for name, group in GROUPS.items()}
    numbers |= {f"bbob-f{number}": [number] for suite in SUITES.values() for number in suite}
    return {name: [Bbob(number) for number in chosen] for name, chosen in numbers.items()}


def suite_problem(number: int, n: int, instance: int, observer: Any = None) -> tuple[Any, Any]:
    """COCO's full problem, and the suite that must outlive it. This restarts the noise stream."""
    options = f"dimensions: {n} function_indices: {number % 100}"
    suite = require("cocoex", "bbob").Suite(Bbob(number).suite, f"instances: {instance}", options)
    return suite.get_problem(0, observer), suite


class Noiseless:
    """Evaluates a batch of runs, each on its own function and instance."""

    def __init__(self, runs: Sequence[tuple[int, int]], n: int) -> None:
        bare = require("cocoex", "bbob").BareProblem
        distinct, self._which = np.unique(runs, axis=0, return_inverse=True)
        self._functions = [bare("bbob", number, n, one) for number, one in distinct.tolist()]
        self.minimum = np.array([one.best_value() for one in self._functions])[self._which]
        self.failures: dict[int, str] = {}

    def __enter__(self) -> Noiseless:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __call__(self, runs: Any, points: Array, needed: Any) -> tuple[Array, Array]:
        """The values that the recipe sees, and the same without noise: both (runs, k)."""
        # Neighbouring runs on one instance share a call.
        which = self._which[runs]
        last = np.flatnonzero(np.append(which[1:] != which[:-1], True))
        if needed is None:
            real, ends = points.reshape(-1, points.shape[-1]), (last + 1) * points.shape[1]
        else:
            real, ends = points[needed], needed.sum(axis=1).cumsum()[last]
        # COCO takes no array that is read-only, as a user's part leaves its points.
        real, functions, cuts = (
            np.require(real, requirements=("C", "W")),
            self._functions,
            [0, *ends.tolist()],
        )
        calls = zip(which[last].tolist(), cuts, cuts[1:], strict=False)
        found = np.concatenate([functions[index](real[a:b]) for index, a, b in calls])
        if needed is None:
            values = found.reshape(points.shape[:2])
        else:
            values = np.full(points.shape[:2], np.inf)
            values[needed] = found
        return values, values


class Noisy(Noiseless):
    """Evaluates a batch on `bbob-noisy`, and finds the noise-free values that COCO judges by."""

    def __init__(self, runs: Sequence[tuple[int, int]], n: int) -> None:
        twins = [_TWINS[number - (number - 101) % 3] for number, _ in runs]
        super().__init__([(twin[0], run[1]) for twin, run in zip(twins, runs, strict=True)], n)
        _, self._penalty, self._scale = np.array(twins).T
        self._ellipsoid = np.array([twin[0] == 10 for twin in twins])
        self._runs, self._n = runs, n
        self._least = np.full(len(runs), 1e100)

    def __enter__(self) -> Noisy:
        _NOISE_STREAM.acquire()
        wanted = dict.fromkeys([*self._runs, *((118, instance) for _, instance in self._runs)])
        self._open = {run: suite_problem(run[0], self._n, run[1]) for run in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        for problem, _suite in self._open.values():
            problem.free()
        _NOISE_STREAM.release()

    def __call__(self, runs: Any, points: Array, needed: Any) -> tuple[Array, Array]:
        twin, _ = super().__call__(runs, points, needed)
        minimum = self.minimum[runs, None]
        outside = (np.maximum(np.abs(points) - 5, 0) ** 2).sum(axis=-1)
        penalty = self._penalty[runs, None] * outside
        error = (twin - minimum - penalty) / self._scale[runs, None]
        values = np.full(twin.shape, np.inf)
        for row, run in enumerate(runs.tolist()):
            asked = slice(None) if needed is None else needed[row]
            real = points[row, asked]
            values[row, asked] = list(map(self._open[self._runs[run]][0], real))
            if self._ellipsoid[run]:
                # f10 is the same sum with weights 1 to 100 times as large. That bounds the error,
                # and only points that may be the best so far need more.
                near = np.flatnonzero(error[row] < 100 * self._least[run] + 1e-8)
                outliers, _ = self._open[118, self._runs[run][1]]
                usual = np.array([_usual_value(outliers, points[row, at]) for at in near])
                penalty[row] = 100 * outside[row]
                error[row, near] = usual - 1000 - 1.01e-8 - minimum[row] - penalty[row, near]
                exact = np.maximum(error[row, near], 1e-12 * penalty[row, near])
                self._least[run] = exact.min(initial=self._least[run])
        # Far outside the box the subtraction cancels, which must not pass for a small error.
        return values, minimum + np.maximum(error, 1e-12 * penalty)


def _usual_value(function: Any, point: Array) -> float:
    """f118 adds a constant four times in five, and else a random number that does not repeat."""
    seen = set()
    while (value := function(point)) not in seen:
        seen.add(value)
    return value
