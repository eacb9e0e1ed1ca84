"""The user's variables, with their bounds and whole numbers, as a space without either."""

from typing import Any

import numpy as np

from slsforge.core.model import Array
from slsforge.core.runs import in_all, in_any
from slsforge.optimize import inputs

DEFAULT_SIGMA, LEAST_SHARE = 1.0, 1e-8
"""The default deviation of a variable with no range, and its least as a share of |x0|."""
START_SHARE, WIDEST_SHARE = 1 / 4, 1 / 3
"""The default and the largest deviation of a variable, as shares of its range."""
MARGIN = 0.2
"""How far from a bound the space starts to bend, over sigma0."""


class Space:
    """A map from all of ℝᵐ, for the m free variables, onto the box.

    Away from the bounds it changes nothing. Near one it is a parabola, so that a minimum on the
    bound becomes a smooth one, and beyond that a mirror. An integer has the mirror alone, which
    gives each of its values a plateau of the same width, and is then rounded.
    """

    @np.errstate(all="ignore")
    def __init__(self, x0: Array, sigma0: Any, bounds: Any, integrality: Any) -> None:
        self.n = n = x0.shape[-1]
        low, high = inputs.box(bounds, n)
        inputs.require(
            (low <= x0) & (x0 <= high),
            "x0 is outside the bounds: variable {i} is {0}, and its bounds are ({1}, {2}).",
            *(x0, low, high),
        )
        self.integer = integer = inputs.whole_variables(integrality, n)
        self.low = np.where(integer, np.ceil(low), low) + 0.0
        self.high = np.where(integer, np.floor(high), high)
        inputs.require(
            self.low <= self.high,
            "Integer variable {i} has the bounds ({0}, {1}), with no whole number between them.",
            *(low, high),
        )
        self.x0 = self.nearest(x0)
        quarter = self.high / 4 - self.low / 4 + integer / 4
        widest = 4 * WIDEST_SHARE * quarter
        if sigma0 is None:
            sizes = np.abs(self.x0).reshape(-1, n).max(axis=0)
            unbounded = np.maximum(DEFAULT_SIGMA, LEAST_SHARE * sizes)
            sigma = np.where(quarter < np.inf, 4 * START_SHARE * quarter, unbounded)
        else:
            sigma = inputs.per_variable(sigma0, "sigma0", n)
            inputs.require(
                ((sigma > 0) & (sigma < np.inf)) | (self.low == self.high),
                "sigma0 must be above 0 and finite, but is {0} for variable {i}. "
                "To fix a variable, give it the bounds (value, value).",
                sigma,
            )
        self.sigma0 = np.where(self.low < self.high, np.minimum(sigma, widest), 0)

        self.fixed = bool((self.low == self.high).all())
        # The engine needs a variable even if none is free; the clip then undoes its moves.
        self.free = np.flatnonzero((self.low < self.high) | (self.fixed & (np.arange(n) == 0)))
        self.deviations = np.ones(1) if self.fixed else self.sigma0[self.free]
        self.widest, self.whole = widest[self.free], integer[self.free]
        self._low, self._high = self.low[self.free], self.high[self.free]
        self._margin = np.where(self.whole, 0, MARGIN * self.deviations)
        self._floor, self._ceiling = self._low - self._margin, self._high + self._margin
        self._inner = self._low + self._margin, self._high - self._margin
        self._bends = 2 * self._margin, 4 * self._margin
        self.period = 2 * (self._ceiling - self._floor)
        self.bounded = bool(np.isfinite([low, high]).any())
        self.rounded = bool(self.whole.any())
        self.open = not (self.bounded or self.rounded)

    def nearest(self, points: Array) -> Array:
        """The allowed point that is nearest to each of the user's."""
        return np.clip(np.where(self.integer, np.rint(points) + 0.0, points), self.low, self.high)

    def outward(self, free: Array, rounded: bool = True) -> Array:
        """The user's points, (..., n), for points of the unbounded space, (..., m)."""
        if self.bounded:
            free = self._folded(free)
        if self.rounded and rounded:
            free = np.where(self.whole, np.rint(free) + 0.0, free)
        if len(self.free) == self.n:
            return free
        points = np.empty((*free.shape[:-1], self.n))
        points[...] = self.low
        points[..., self.free] = free
        return points

    @np.errstate(all="ignore")
    def inward(self, points: Array, near: Array | None = None) -> Array:
        """The inverse of `outward`; of a point's mirror images, the one that is nearest `near`."""
        free = self.nearest(points)[..., self.free]
        if not self.bounded:
            return free
        root = 2 * np.sqrt(self._margin)
        free = np.select(
            [free < self._inner[0], free > self._inner[1]],
            [
                self._floor + root * np.sqrt(free - self._low),
                self._ceiling - root * np.sqrt(self._high - free),
            ],
            free,
        )
        if near is None:
            return free
        best, period = free, self.period
        for image in (free, 2 * self._floor - free, 2 * self._ceiling - free):
            image = image + np.where(period < np.inf, np.rint((near - image) / period) * period, 0)
            best = np.where(abs(image - near) < abs(best - near), image, best)
        return best

    @np.errstate(all="ignore")
    def mirrored(self, free: Array) -> Array:
        """Whether the map runs backwards, for each coordinate."""
        width = self._ceiling - self._floor
        outside = (free < self._floor) | (free > self._ceiling)
        return np.where(width < np.inf, (free - self._floor) // width % 2 == 1, outside)

    @np.errstate(all="ignore")
    def _folded(self, free: Array) -> Array:
        if in_all((free >= self._inner[0]) & (free <= self._inner[1])):
            return free
        floor, ceiling, (bend, parabola) = self._floor, self._ceiling, self._bends
        above, below = free - floor, ceiling - free
        if in_any(outside := (inside := np.minimum(above, below)) < 0):
            back = -inside % self.period
            back = np.fmin(back, self.period - back)
            free = np.where(free < floor, floor + back, np.where(outside, ceiling - back, free))
            above, below = free - floor, ceiling - free
        if in_any(near := above < bend):
            free = np.where(near, self._low + above * (above / parabola), free)
        if in_any(near := below < bend):
            free = np.where(near, self._high - below * (below / parabola), free)
        return np.fmin(np.fmax(free, self._low), self._high)
