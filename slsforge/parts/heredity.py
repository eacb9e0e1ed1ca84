"""What offspring take from their parents, and how they compare with them."""

from typing import NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array
from slsforge.core.operators import per_run
from slsforge.core.population import Origin
from slsforge.core.runs import at_least, how_many, where

_SURVIVOR = np.array(Origin.SURVIVOR)
"""NumPy compares with an array in half the time that it takes for a Python number."""


def averaged(parents: Array, rows: Array, weights: Array | None = None) -> Array:
    """For each offspring, the mean of its parents' rows: (..., k, m) becomes (..., count, m).

    `weights`, (..., k), are scaled to sum 1 over each offspring's parents.
    """
    shares = np.ones(parents.shape)
    if weights is not None:
        shares = np.take_along_axis(weights[..., None, :], parents, axis=-1) + 1e-300
    shares /= shares.sum(axis=-1, keepdims=True)
    mean = np.zeros((*parents.shape[:-1], rows.shape[-1]))
    for mate in range(parents.shape[-1]):
        mean += shares[..., mate, None] * np.take_along_axis(rows, parents[..., mate, None], -2)
    return mean


def picked(sampling: Sampling, rows: Array, choices: int) -> Array:
    """For each offspring, the row of one of its parents, drawn once or anew for each column."""
    parents = sampling.parents
    mates = sampling.parent_count if parents is None else parents.shape[-1]
    ranks = sampling.random.integers(mates, sampling.count, choices)
    if parents is not None:
        ranks = np.take_along_axis(parents, ranks, axis=-1)
    return np.take_along_axis(rows, ranks, axis=-2)


def fresh(generation: Generation) -> Array:
    """Which of the ranked points are not survivors, (..., k)."""
    return generation.population.origin != _SURVIVOR


class Successes(NamedTuple):
    """Which ranked points succeeded, and the share that would if the step were far too large."""

    points: Array
    by_chance: Array


def successes(generation: Generation) -> Successes:
    """The new points that are at least as good as the middle parent; none at the start."""
    new = generation.shared(fresh)
    if generation.previous is None:
        return Successes(np.zeros_like(new), np.zeros(new.shape[:-1]))
    rank = (generation.parent_count + 1) // 2
    before = generation.previous.values.T
    parent = per_run(before[rank - 1])
    succeeded = where(parent == parent, new & (generation.values <= parent), new)
    # The parent is the rank-th best of as many samples like this one as it can outlive.
    survivors = generation.count - how_many(new)
    samples = where(survivors >= rank, signals.LIFESPAN.of(generation), 1)
    rivals = at_least(samples * at_least(len(before) - survivors, 1), rank)
    return Successes(succeeded, rank / (rivals + 1))


def near(traits: Array, typical: Array) -> Array:
    """Positive traits, with `typical` for a point that has none.

    They stay within a fixed factor of it, and so stay finite when the model stops following them.
    """
    return np.where(
        traits > 0, np.minimum(np.maximum(traits, typical / 1e30), typical * 1e30), typical
    )
