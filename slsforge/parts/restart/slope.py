"""Whether a distribution that shrinks does so on a slope, or around a minimum.

Around a minimum, the way that the center came says little about where the good points lie now.
On a slope, the point farthest ahead is among the better ones and the point farthest behind among
the worse, check after check.
"""

from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Model, Setup
from slsforge.core.runs import in_any, where

FEWEST = 20
"""A smaller population gives too little evidence: a healthy one on a ridge looks the same."""
CHANCE, CERTAIN = 0.35, 0.8
"""The share of checks that see a slope: around a minimum, and at least on a slope."""


class Trail(NamedTuple):
    """The center at the last check, and the recent share of checks that saw a slope.

    The spread of the values was `before` until the slope was seen, and `last` at the last check
    that could tell.
    """

    center: Array
    share: Array
    before: Array
    last: Array


def start(setup: Setup) -> Trail:
    return Trail(setup.center, *np.zeros((3, *setup.batch)))


def follow(trail: Trail, generation: Generation, spread: Array, telling: Array) -> Trail:
    """Add a generation's evidence, in the runs whose values are `telling`, not rounding errors."""
    model, size = generation.model, generation.population.size
    if size < FEWEST:
        return trail
    came = model.shape.solve((model.center - trail.center)[..., None, :])[..., 0, :]
    ahead = np.matvec(generation.whitened, came)
    sloping = (2 * ahead.argmax(axis=-1) < size - 1) & (2 * ahead.argmin(axis=-1) >= size)
    share = trail.share + 0.2 * telling * (sloping - trail.share)
    last = where(telling, spread, trail.last)
    return Trail(model.center, share, where(share < CHANCE, last, trail.before), last)


def is_fading(trail: Trail) -> Array:
    """On a slope with a spread that has faded: one that ends in a plateau ends abruptly."""
    return (trail.share > CERTAIN) & (trail.last < 0.01 * trail.before)


def has_flattened(trail: Trail, model: Model, level: Array) -> Array:
    """Whether the distribution has lost its extent down the slope, though not across it."""
    suspect = (trail.share > CERTAIN) & (trail.last < 1e-4 * trail.before)
    if not in_any(suspect):
        return suspect
    return suspect & (is_thin(model) | (trail.last < 1e-13 * abs(level)))


def is_thin(model: Model) -> Array:
    """Whether the shortest axis is a millionth of the longest or less, without a decomposition."""
    # A direction that is aligned with nothing is stretched as much as the thinnest axis is short.
    direction = np.sin(np.arange(1, model.center.shape[-1] + 1))
    whitened = model.shape.solve(np.broadcast_to(direction, model.center.shape)[..., None, :])
    stretch = np.abs(whitened).max(axis=(-2, -1))
    return stretch * np.sqrt(model.shape.variances.max(axis=-1)) > 1e6
