"""Laws that are the same in every direction, and differ in the law of the length."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.settings import flag, nested, number
from slsforge.core.slots import Base
from slsforge.core.stream import Stream

TINY = 1e-300


def _with_lengths(rows: Array, change: Callable[[Array], Array]) -> Array:
    """Each row in its own direction, with its length changed."""
    lengths = np.sqrt(np.vecdot(rows, rows))[..., None]
    return rows * (change(lengths) / np.maximum(lengths, TINY))


def _gaussian_tail(lengths: Array, n: int) -> Array:
    """The share of N(0, I) draws that are longer."""
    from scipy.special import chdtrc

    return np.maximum(chdtrc(n, lengths * lengths), TINY)


def _gaussian_length(tail: Array, n: int) -> Array:
    from scipy.special import chdtri

    return np.sqrt(chdtri(n, np.maximum(tail, TINY)))


@part("isotropic")
class Isotropic(Base):
    """A uniform direction, with a length from a law of one variable: the same at any n.

    z = length · (r/q) · g/‖g‖, with g ~ N(0, I), r one number from `radius`, and q its
    (1 + inside)/2 quantile, so that the share `inside` of all z is shorter than `length`.
    Pošík 2008; Pošík 2010, Question 1.
    """

    batched = True
    radius: Base = nested("cauchy", "base", "The law of r.")
    inside: float = number(
        "min(0.5, selected / offspring)",
        "The share of the draws that are shorter than `length`.",
        at_least=0.001,
        at_most=0.999,
    )
    length: float = number("sqrt(n)", "The length at that quantile.", above=0)

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return self.from_gaussian(random.normal(count, n))

    def to_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtr

        def change(lengths: Array) -> Array:
            tail = 2 * ndtr(-np.abs(self.radius.to_gaussian(lengths / _stretch(self))))
            return _gaussian_length(tail, draws.shape[-1])

        return _with_lengths(draws, change)

    def from_gaussian(self, draws: Array) -> Array:
        from scipy.special import ndtri

        def change(lengths: Array) -> Array:
            normal = -ndtri(_gaussian_tail(lengths, draws.shape[-1]) / 2)
            return _stretch(self) * self.radius.from_gaussian(normal)

        return _with_lengths(draws, change)

    def log_density(self, draws: Array) -> Array:
        n, stretch = draws.shape[-1], _stretch(self)
        lengths = np.maximum(np.linalg.norm(draws, axis=-1, keepdims=True), TINY)
        half_sphere = n / 2 * math.log(math.pi) - math.lgamma(n / 2) + (n - 1) * np.log(lengths)
        total = self.radius.log_density(lengths / stretch) - math.log(stretch) - half_sphere
        return np.broadcast_to(total / n, draws.shape)


@lru_cache(maxsize=64)
def _stretch(base: Isotropic) -> float:
    """length / q."""
    from scipy.special import ndtri

    quantile = base.radius.from_gaussian(np.full((1, 1), ndtri((1 + base.inside) / 2)))
    return base.length / quantile.item()


@part("student-t")
class StudentT(Base):
    """Student's t: tails between the Cauchy's (1 degree of freedom) and the normal's (many).

    z = g / √(χ²_ν / ν), with g ~ N(0, I) and ν the `degrees`. One divisor for all coordinates
    keeps the law the same in every direction; one for each sends the long jumps along the axes.
    Schaul, Glasmachers and Schmidhuber 2011.
    """

    batched = True
    degrees: float = number(3.0, "ν, the degrees of freedom.", at_least=1, at_most=1e6)
    independent: bool = flag(False, "Give each coordinate a divisor of its own.")

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        return self.from_gaussian(random.normal(count, n))

    # ν / (ν + ‖z‖²) has the beta distribution with parameters ν/2 and n/2.
    def to_gaussian(self, draws: Array) -> Array:
        from scipy.special import betainc

        rows = self._rows(draws)
        n, degrees = rows.shape[-1], self.degrees

        def change(lengths: Array) -> Array:
            share = degrees / (degrees + lengths * lengths)
            return _gaussian_length(betainc(degrees / 2, n / 2, share), n)

        return _with_lengths(rows, change).reshape(draws.shape)

    def from_gaussian(self, draws: Array) -> Array:
        from scipy.special import betaincinv

        rows = self._rows(draws)
        n, degrees = rows.shape[-1], self.degrees

        def change(lengths: Array) -> Array:
            share = betaincinv(degrees / 2, n / 2, _gaussian_tail(lengths, n))
            return np.sqrt(degrees * (1 / np.maximum(share, TINY) - 1))

        return _with_lengths(rows, change).reshape(draws.shape)

    def log_density(self, draws: Array) -> Array:
        rows = self._rows(draws)
        n, degrees = rows.shape[-1], self.degrees
        power = (degrees + n) / 2
        peak = math.lgamma(power) - math.lgamma(degrees / 2) - n / 2 * math.log(degrees * math.pi)
        total = peak - power * np.log1p(np.vecdot(rows, rows) / degrees)
        return total if self.independent else np.broadcast_to(total[..., None] / n, draws.shape)

    def _rows(self, draws: Array) -> Array:
        """The groups of coordinates that share a divisor."""
        return draws[..., None] if self.independent else draws
