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


@part("laplace")
class Laplace(Base):
    """A Laplace number for each coordinate: a sharper peak and longer tails than the normal.

    Density exp(−√2 |z|) / √2 in each coordinate, which has variance 1. Pošík 2010, Question 1.
    """

    batched = True

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return self.from_gaussian(random.normal(count, n))

    def to_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtri_exp

        return np.copysign(ndtri_exp(-math.sqrt(2) * np.abs(draws) - math.log(2)), draws)

    def from_gaussian(self, draws: Array) -> Array:
        from scipy.special import log_ndtr

        return np.copysign((log_ndtr(-np.abs(draws)) + math.log(2)) / math.sqrt(2), draws)

    def log_density(self, draws: Array) -> Array:
        return -math.sqrt(2) * np.abs(draws) - math.log(2) / 2


@part("uniform")
class Uniform(Base):
    """A uniform number for each coordinate: a box, with no tails at all.

    Each coordinate lies between −√3 and √3, which gives variance 1. Pošík 2010, Question 1.
    """

    batched = True

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return self.from_gaussian(random.normal(count, n))

    def to_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtri

        # A survivor or a told point can lie outside the box: it counts as one on the very edge.
        tail = np.maximum((1 - np.abs(draws) / math.sqrt(3)) / 2, 1e-6)
        return np.copysign(ndtri(tail), draws)

    def from_gaussian(self, draws: Array) -> Array:
        from scipy.special import erf

        return math.sqrt(3) * erf(draws / math.sqrt(2))

    def log_density(self, draws: Array) -> Array:
        return np.where(np.abs(draws) <= math.sqrt(3), -math.log(12) / 2, -np.inf)
