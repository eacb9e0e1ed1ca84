"""Whether a distribution that shrinks does so on a slope, or around a minimum.

Around a minimum, the way that the center came says little about where the good points lie now,
and the point farthest ahead overshoots. On a slope that point is among the better ones, check
after check.
"""

from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup


class Trail(NamedTuple):
    """The center at the last check, and the recent share of checks that saw a slope."""

    center: Array
    share: Array


def start(setup: Setup) -> Trail:
    return Trail(setup.center, np.zeros(setup.batch))


def follow(trail: Trail, generation: Generation, telling: Array) -> Trail:
    """Add a generation's evidence, in the runs whose values are `telling`, not rounding errors."""
    model = generation.model
    came = model.shape.solve((model.center - trail.center)[..., None, :])[..., 0, :]
    ahead = np.matvec(generation.whitened, came)
    size = ahead.shape[-1]
    sloping = (2 * ahead.argmax(axis=-1) < size - 1) & (2 * ahead.argmin(axis=-1) >= size)
    return Trail(model.center, trail.share + 0.1 * telling * (sloping - trail.share))


def is_on_slope(trail: Trail) -> Array:
    return trail.share > 0.75
