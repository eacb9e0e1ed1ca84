"""Laws whose coordinates are independent."""

import math
from typing import Any

import numpy as np

from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.slots import Base
from slsforge.core.stream import Stream


@part("gaussian")
class Gaussian(Base):
    """The standard normal distribution.

    z ~ N(0, I). Pošík 2010, Question 1.
    """

    batched = True
    gaussian = True

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return random.normal(count, n)

    def to_gaussian(self, draws: Array) -> Array:
        return draws

    def from_gaussian(self, draws: Array) -> Array:
        return draws

    def log_density(self, draws: Array) -> Array:
        return -(draws * draws + math.log(2 * math.pi)) / 2


@part("cauchy")
class Cauchy(Base):
    """A Cauchy number for each coordinate: rare long jumps, along the axes.

    Density 1 / (π (1 + z²)) in each coordinate. Yao and Liu 1997.
    """

    batched = True

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return self.from_gaussian(random.normal(count, n))

    # Both maps go through the nearer tail, where the probabilities keep their precision.
    def to_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtri

        return np.copysign(ndtri(np.arctan2(1, np.abs(draws)) / np.pi), draws)

    def from_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtr

        return np.copysign(1 / np.tan(np.pi * ndtr(-np.abs(draws))), draws)

    def log_density(self, draws: Array) -> Array:
        return -np.log1p(draws * draws) - math.log(math.pi)
