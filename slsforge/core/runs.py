"""NumPy's functions for one value per run: an array in a batch, and a scalar for a single run.

On scalars NumPy's own take as long as a small matrix product, and Python's next to nothing.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray


def each_run(runs: Any) -> list[tuple[tuple[int, ...], int]]:
    """For the numbers of a loop's runs: each one's index along the run axis, and its number."""
    if not runs.ndim:
        return [((), int(runs))]
    return [((row,), run) for row, run in enumerate(runs.tolist())]


def where(mask: Any, yes: Any, no: Any) -> Any:
    if type(mask) is ndarray and mask.ndim:
        return np.where(mask, yes, no)
    return yes if mask else no


def in_any(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) if type(mask) is ndarray else mask)


def in_all(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) == mask.size if type(mask) is ndarray else mask)


def identical(one: Any, other: Any) -> bool:
    """Whether two arrays hold the same numbers. Up to 10,000 are quicker to compare as bytes."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    return one.tobytes() == other.tobytes() if one.size < 10_000 else in_all(one == other)


def how_many(mask: Any) -> Any:
    """Of an array of truth values, along the last axis."""
    return mask.tobytes().count(1) if mask.ndim == 1 else mask.sum(axis=-1)


def summed(rows: Any) -> Any:
    """Along the last axis. It is meant for a few numbers per run."""
    return np.float64(sum(rows.tolist())) if rows.ndim == 1 else rows.sum(axis=-1)


@lru_cache(maxsize=64, typed=True)
def constant(shape: tuple[int, ...], value: float) -> Any:
    """`np.full`, as a read-only array that is made once."""
    array = np.full(shape, value)
    array.flags.writeable = False
    return array


def at_most(numbers: Any, limit: Any) -> Any:
    """NaN stays NaN."""
    return where(numbers > limit, limit, numbers)


def at_least(numbers: Any, limit: Any) -> Any:
    """NaN stays NaN."""
    return where(numbers < limit, limit, numbers)


def lesser(one: Any, other: Any) -> Any:
    """`np.fmin`: NaN loses."""
    return where((one < other) | (other != other), one, other)
