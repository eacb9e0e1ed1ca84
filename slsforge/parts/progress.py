"""Signs of progress that parts of several slots watch."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.operators import per_run
from slsforge.core.runs import where


class Record(NamedTuple):
    """The best raw `outcome` so far, and whether the last generation `improved` on it."""

    outcome: Array
    improved: Array


def no_record(setup: Setup) -> Record:
    return Record(np.full((*setup.batch, 1), np.inf), np.zeros(setup.batch, dtype=bool)[()])


def challenged(record: Record, generation: Generation) -> Record:
    """The record after a generation. Neither a tie nor NaN improves on it."""
    best = generation.outcomes[..., 0, :]
    improved = (generation.rate(best) < generation.rate(record.outcome))[()]
    return Record(where(per_run(improved), best, record.outcome), improved)


def cumulated(path: Array, rate: float, move: Array) -> Array:
    """An evolution path after a move, whose variance it keeps if the moves are independent."""
    kept, gained = _shares(rate)
    return kept * path + gained * move


@lru_cache(maxsize=256)
def _shares(rate: float) -> tuple[Array, Array]:
    """As arrays, which NumPy multiplies faster than Python's numbers."""
    return np.array(1 - rate), np.array(math.sqrt(rate * (2 - rate)))


def density_correlation(distances: Array) -> Array:
    """Spearman's correlation between density and value, for ranked points along the last axis.

    Density is taken to fall with the distance from the center. The result is −1 where the
    nearest points are the best, as around an optimum, and 1 where the farthest are.
    """
    size = distances.shape[-1]
    ranks = np.arange(size) - (size - 1) / 2
    nearest_first = distances.argsort(axis=-1, kind="stable")
    return -(ranks[nearest_first] @ ranks) / max(ranks @ ranks, 0.5)
