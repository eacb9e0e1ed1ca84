"""What is kept of a batch of runs: when each reached each target, and how it ended."""

from __future__ import annotations

import numpy as np

from slsforge.lab.problems import Array
from slsforge.lab.statistics import TARGETS

_RISING = TARGETS[::-1].copy()


def targets_reached(errors: Array) -> np.ndarray:
    """How many targets each error reaches. NaN reaches none."""
    return len(TARGETS) - np.searchsorted(_RISING, errors)


def fill_runtimes(first: Array) -> Array:
    """A point that reaches a target reaches the easier ones too."""
    return np.minimum.accumulate(first[..., ::-1], axis=-1)[..., ::-1]


class Record:
    """Follows a batch's values. Where the minimum is NaN, every improvement is kept instead."""

    def __init__(self, minimum: Array) -> None:
        count = len(minimum)
        self.minimum = minimum
        self.evaluations = np.zeros(count, np.int64)
        self.best = np.full(count, np.inf)
        self.stops = [""] * count
        self._first = np.full((count, len(TARGETS) + 1), np.inf)
        self._unknown = np.isnan(minimum)
        self._improvements = [np.empty((0, 3))]

    def add(self, runs: np.ndarray, values: Array, needed: np.ndarray | None) -> None:
        """Count one round of noise-free values (runs, k), in order; skipped ones are infinite."""
        before = self.best[runs]
        rows, columns = np.nonzero(values < before[:, None])
        if rows.size:
            improved, who = values[rows, columns], runs[rows]
            order = columns + 1 if needed is None else needed.cumsum(axis=1)[rows, columns]
            when = (self.evaluations[who] + order).astype(float)
            np.minimum.at(self.best, who, improved)
            np.minimum.at(self._first, (who, targets_reached(improved - self.minimum[who])), when)
            if (unknown := self._unknown[who]).any():
                self._improvements.append(np.column_stack([who, when, improved])[unknown])
        self.evaluations[runs] += values.shape[1] if needed is None else needed.sum(axis=1)

    def solved(self, runs: np.ndarray) -> np.ndarray:
        """Which runs have reached the last target."""
        return self._first[runs, -1] < np.inf

    def arrays(self) -> dict[str, np.ndarray]:
        """The record as it is stored. A runtime of 0 stands for never."""
        runtimes = np.nan_to_num(fill_runtimes(self._first[:, 1:]), posinf=0)
        return {
            "runtimes": runtimes.astype(np.int64),
            "evaluations": self.evaluations,
            "best": self.best,
            "minimum": self.minimum,
            "stops": np.array(self.stops),
            "improvements": np.concatenate(self._improvements),
        }


def relative_runtimes(traces: list[Array]) -> tuple[Array, Array]:
    """Runtimes and errors on a problem whose minimum is unknown, from every run's improvements.

    The least finite value that any run found stands in for the minimum, and errors are in percent
    of its distance to the median first value. Each trace has rows of (evaluations, value).
    """
    first = np.full((len(traces), len(TARGETS) + 1), np.inf)
    errors = np.full(len(traces), np.inf)
    finite = [trace[np.isfinite(trace[:, 1]), 1] for trace in traces]
    found = [values for values in finite if len(values)] or [np.zeros(1)]
    least = min(values.min() for values in found)
    gap = np.median([values[0] / 2 for values in found]) - least / 2 or 1.0
    for index, trace in enumerate(traces):
        with np.errstate(over="ignore"):
            scaled = (trace[:, 1] / 2 - least / 2) / gap * TARGETS[0]
        np.minimum.at(first[index], targets_reached(scaled), trace[:, 0])
        errors[index] = max(0.0, scaled.min(initial=np.inf))
    return fill_runtimes(first[:, 1:]), errors
