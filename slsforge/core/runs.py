"""NumPy's functions for one value per run: an array in a batch, and a scalar for a single run.

On scalars NumPy's own take as long as a small matrix product, and Python's next to nothing.
"""

from typing import Any

import numpy as np
from numpy import ndarray


def each_run(runs: Any) -> list[tuple[tuple[int, ...], int]]:
    """For the numbers of a loop's runs: each one's index along the run axis, and its number."""
    return (
        [((row,), run) for row, run in enumerate(runs.tolist())] if runs.ndim else [((), int(runs))]
    )


def where(mask: Any, yes: Any, no: Any) -> Any:
    if type(mask) is ndarray and mask.ndim:
        return np.where(mask, yes, no)
    return yes if mask else no


def in_any(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) if type(mask) is ndarray else mask)


def in_all(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) == mask.size if type(mask) is ndarray else mask)


def how_many(mask: Any) -> Any:
    """Along the last axis."""
    return int(np.count_nonzero(mask)) if mask.ndim == 1 else mask.sum(axis=-1)


def at_most(numbers: Any, limit: Any) -> Any:
    """NaN stays NaN."""
    return where(numbers > limit, limit, numbers)


def at_least(numbers: Any, limit: Any) -> Any:
    """NaN stays NaN."""
    return where(numbers < limit, limit, numbers)


def lesser(one: Any, other: Any) -> Any:
    """`np.fmin`: NaN loses."""
    return where((one < other) | (other != other), one, other)
