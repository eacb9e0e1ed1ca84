"""The user's variables, with their bounds and whole numbers, as a space without either."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.core.domain import Domain
from slsforge.core.loop import Loop
from slsforge.core.model import Array, Model, Sizes
from slsforge.core.operators import Operator, per_run
from slsforge.core.population import Population
from slsforge.core.runs import in_all, in_any
from slsforge.core.tree import lazy
from slsforge.optimize import inputs
from slsforge.optimize.constraints import Constraints

DEFAULT_SIGMA, LEAST_SHARE = 1.0, 1e-8
"""The default deviation of a variable with no range, and its least as a share of |x0|."""
START_SHARE, WIDEST_SHARE = 1 / 4, 1 / 3
"""The default and the largest deviation of a variable, as shares of its range."""
MARGIN = 0.2
"""How far from a bound the space starts to bend, over sigma0."""
LEAST_DEVIATION = 0.2
"""Of an integer variable, in steps of 1; it is less where μ_eff/n is (Marty et al. 2024)."""
RETREAT = 0.9
"""The factor on the step after a generation with no valid value."""
LOOKING = (1, 0.5, 1, 0.1, 1, 2, 1, 0.01, 1)
"""The factors on the step, one generation after the other, while no value at all has been valid."""
LOOSE = 1e8
"""Bounds that are this many times as wide as x0 is large, such as ±1e20, stand for no bounds."""


class Space(Domain):
    """A map from all of ℝᵐ, for the m free variables, onto the box.

    It first gives each variable its `unit`, so that the search has one `sigma` for all of them.
    Away from the bounds it changes no more. Near one it is a parabola, so that a minimum on the
    bound becomes a smooth one, and beyond that a mirror. An integer has the mirror alone, which
    gives each of its values a plateau of the same width, and is then rounded.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        x0: Array,
        sigma0: Any,
        bounds: Any,
        integrality: Any,
        constraints: Constraints,
        periodic: Any = None,
        idle: Any = False,
    ) -> None:
        self.constraints, self.constrained = constraints, bool(constraints.each)
        self.n = n = x0.shape[-1]
        low, high = inputs.box(bounds, n)
        self.periodic = inputs.flags(periodic, "periodic", n) & (low < high)
        inputs.require(
            ~self.periodic | np.isfinite(high - low),
            "Variable {i} is periodic, so its bounds are its period, but they are ({0}, {1}).",
            *(low, high),
        )
        inputs.require(
            ((low <= x0) & (x0 <= high)) | self.periodic,
            "x0 is outside the bounds: variable {i} is {0}, and its bounds are ({1}, {2}).",
            *(x0, low, high),
        )
        self.integer = integer = inputs.flags(integrality, "integrality", n)
        self.low = np.where(integer, np.ceil(low), low) + 0.0
        self.high = np.where(integer, np.floor(high), high)
        inputs.require(
            self.low <= self.high,
            "Integer variable {i} has the bounds ({0}, {1}), with no whole number between them.",
            *(low, high),
        )
        self.x0 = self.nearest(x0)
        self.quarter = quarter = self.high / 4 - self.low / 4 + integer / 4
        widest = 4 * WIDEST_SHARE * quarter
        sizes = np.abs(self.x0).reshape(-1, n).max(axis=0)
        self.loose = (quarter < np.inf) & (quarter > LOOSE * np.maximum(1, sizes)) & ~self.periodic
        if sigma0 is None:
            sigma = self._default_sigma(self.loose)
        else:
            sigma = inputs.per_variable(sigma0, "sigma0", n)
            inputs.require(
                ((sigma > 0) & (sigma < np.inf)) | (self.low == self.high) | idle,
                "sigma0 must be above 0 and finite, but is {0} for variable {i}. "
                "To fix a variable, give it the bounds (value, value).",
                sigma,
            )
        self.sigma0 = np.where(self.low < self.high, np.minimum(sigma, widest), 0)

        self.fixed = bool((self.low == self.high).all())
        # The engine needs a variable even if none is free; the clip then undoes its moves.
        self.free = np.flatnonzero((self.sigma0 > 0) | (self.fixed & (np.arange(n) == 0)))
        self.deviations = np.ones(1) if self.fixed else self.sigma0[self.free]
        self.widest, self.whole = widest[self.free], integer[self.free]
        self._low, self._high = self.low[self.free], self.high[self.free]
        self._wrapped = self.periodic[self.free]
        self._margin = np.where(self.whole | self._wrapped, 0, MARGIN * self.deviations)
        self._floor, self._ceiling = self._low - self._margin, self._high + self._margin
        self._inner = self._low + self._margin, self._high - self._margin
        self._bends = 2 * self._margin, 4 * self._margin
        width = self._ceiling - self._floor
        self.period = np.where(self._wrapped, width + self.whole, 2 * width)
        self.size = (
            math.prod((self.high - self.low + 1).tolist())
            if (integer | (self.low == self.high)).all()
            else math.inf
        )
        """How many points it has."""
        self.bounded = bool(np.isfinite([low, high]).any())
        self.rounded = bool(self.whole.any())
        self.confined = self.bounded or self.rounded
        largest = float(self.deviations.max())
        self.sigma = largest if 1e-60 < largest < 1e60 else 1.0
        self.unit = self.deviations / self.sigma
        self.identity = not self.confined and len(self.free) == n and bool((self.unit == 1).all())

    def _default_sigma(self, ignored: Any) -> Array:
        sizes = np.abs(self.x0).reshape(-1, self.n).max(axis=0)
        unbounded = np.maximum(DEFAULT_SIGMA, LEAST_SHARE * sizes)
        ranged = (self.quarter < np.inf) & ~ignored
        return np.where(ranged, 4 * START_SHARE * self.quarter, unbounded)

    def spans_loose_bounds(self) -> bool:
        """Whether sigma0 is the default of format 1, which took loose bounds for a range too."""
        return np.array_equal(self.sigma0, self._default_sigma(np.False_))

    def reframed(self, start: Array, steps: Array | None, last: "Space") -> "Space":
        """The same variables, from another start. One whose step is 0 stays where it is."""
        bounds = np.stack((self.low, self.high), axis=-1)
        idle = steps is not None and steps == 0
        space = Space(start, steps, bounds, self.integer, self.constraints, self.periodic, idle)
        space.thrifty, space.noisy = last.thrifty, last.noisy
        return space

    def every_point(self) -> Array:
        """Of a space whose `size` is small."""
        counts = (self.high - self.low + 1).astype(int)
        return (
            self.low
            + np.indices(counts[counts > 1].tolist()).reshape(-1, int(self.size)).T
            @ np.eye(self.n)[counts > 1]
        )

    def violation(self, outcomes: Array) -> Array:
        return self.constraints.violation(outcomes)

    @property
    def equal(self) -> Array:
        return self.constraints.equal

    def signed(self, outcomes: Array) -> Array:
        return self.constraints.signed(outcomes) if self.constrained else outcomes

    def allows(self, points: Array) -> Array:
        return (self.nearest(points) == points).all(axis=-1)

    def nearest(self, points: Array) -> Array:
        """The allowed point that is nearest to each of the user's."""
        rounded = np.where(self.integer, np.rint(points) + 0.0, points)
        return np.clip(self.wrapped(rounded), self.low, self.high)

    def wrapped(self, points: Array) -> Array:
        """The user's points, with each periodic variable moved into its bounds by whole periods."""
        if not self.periodic.any():
            return points
        outside = self.periodic & ((points < self.low) | (points > self.high))
        with np.errstate(all="ignore"):
            turned = (points - self.low) % (self.high - self.low + self.integer)
            return np.where(outside, self.low + turned, points)

    def shown(self, places: Array, loop: Loop) -> Array:
        """The user's points for a loop's places. The start is x0 exactly, despite any rounding."""
        if self.identity:
            return places
        if loop.number:
            return self.outward(places)
        x0 = np.atleast_2d(self.x0)[loop.runs, None]
        return np.where(
            (places == self.inward(x0)).all(-1, keepdims=True), x0, self.outward(places)
        )

    @np.errstate(all="ignore")
    def outward(self, places: Array, rounded: bool = True) -> Array:
        free = places * self.unit
        if self._wrapped.any():
            floor = self._low - self.whole / 2
            free = np.where(self._wrapped, floor + (free - floor) % self.period, free)
            free = np.where(self._wrapped, np.clip(free, self._low, self._high), free)
        if self.bounded:
            free = self._folded(free)
        if self.rounded and rounded:
            free = np.where(self.whole, np.rint(free) + 0.0, free)
        if len(self.free) == self.n:
            return free
        points = np.empty((*free.shape[:-1], self.n))
        points[...] = np.atleast_2d(self.x0)[0]
        points[..., self.free] = free
        return points

    @np.errstate(all="ignore")
    def inward(self, points: Array, near: Array | None = None) -> Array:
        free = self.nearest(points)[..., self.free]
        if self.bounded:
            free = self._unfolded(free, None if near is None else near * self.unit)
        return np.nan_to_num(free / self.unit)

    def jumped(self, places: Array, center: Array) -> Array:
        return ((self.outward(places) != self.outward(center)) & self.integer).any(axis=-1)

    def stretch(self, model: Model, stretch: Array | None, sizes: Sizes) -> Array | None:
        """An integer would freeze below its least deviation (Hansen 2011), and a deviation that is
        much wider than the box would see its mirror images as noise."""
        new, deviations = 1.0 if stretch is None else stretch, model.deviations
        if self.rounded:
            least = self.whole * min(LEAST_DEVIATION, sizes.mu_eff / sizes.n) / self.unit
            # A greater stretch would make steps out of rounding errors.
            new = np.fmax(new, least / np.maximum(deviations, 1e-14 * np.abs(model.center)))
        if self.bounded:
            new = np.fmin(new, self.widest / (self.unit * deviations))
        old = 1.0 if stretch is None else stretch
        return np.where((new > 0) & (new < np.inf), new, old) if in_any(new != old) else stretch

    def retreat(
        self, model: Model, first: Any, lost: Array, best: Array, number: int
    ) -> tuple[Array, Array]:
        """Such a generation ranks by chance, and would wander off for good. It goes back to the
        best point with a somewhat smaller step or, if there is none, looks round where it was."""
        blind = np.isnan(best[..., 0])
        best = np.where(blind[..., None], first[0], self.inward(np.nan_to_num(best), model.center))
        lost = lost & (np.abs(best).max(axis=-1) < 1e100)
        step = np.where(blind, LOOKING[number % len(LOOKING)] * first[1], RETREAT * model.step)
        return np.where(lost[..., None], best, model.center), np.where(lost, step, model.step)[()]

    def moved(self, offspring: Population, model: Model, sizes: Sizes, plain: bool) -> Population:
        if (
            self.rounded
            and plain
            and offspring.plain
            and not offspring.traits
            and sizes.selected > 1
        ):
            offspring = self._centered(offspring, model, sizes)
        if model.law.gaussian or not self.bounded:
            return offspring
        # A heavy tail that lands on a far mirror image of a good point would teach a huge step.
        period = self.period / self.unit
        turns = np.rint((offspring.points - model.center[..., None, :]) / period)
        points = np.where(turns == 0, offspring.points, offspring.points - turns * period)
        return (
            attrs.evolve(offspring, points=points).measured(model) if in_any(turns) else offspring
        )

    def _centered(self, offspring: Population, model: Model, sizes: Sizes) -> Population:
        """Move good offspring that have left the center's whole number to the middle of their own.

        Most land just over the edge, and would hardly move the center. The other good ones make up
        for that shift, as far as they can by moving to their own middle (Marty et al. 2024). No
        value changes, and no draw becomes much longer than a usual one.
        """
        places, home = offspring.points * self.unit, np.rint(model.center * self.unit)[..., None, :]
        if not in_any(left := (np.rint(places) != home) & self.whole):
            return offspring
        ranks = offspring.values.argsort(kind="stable").argsort()
        good = (ranks * sizes.offspring < sizes.selected * offspring.size)[..., None]
        if not in_any(jumped := good & left):
            return offspring
        to_middle = np.rint(places) - places
        shift = (jumped * to_middle).sum(axis=-2, keepdims=True)
        room = (good & self.whole & ~jumped & (to_middle * shift < 0)) * to_middle
        share = np.fmin(1, abs(shift / room.sum(axis=-2, keepdims=True)))
        moves = (jumped * to_middle + share * room) / self.unit
        steps = moves / per_run(model.step, 2)
        draws = offspring.draws + model.shape.solve(steps)
        before, after = (np.sqrt(np.vecdot(z, z))[..., None] for z in (offspring.draws, draws))
        mild = after <= np.maximum(before, sizes.n**0.5) + 2
        return attrs.evolve(
            offspring,
            points=np.where(mild, offspring.points + moves, offspring.points),
            steps=np.where(mild, offspring.steps + steps, offspring.steps),
            draws=np.where(mild, draws, offspring.draws),
        )

    @np.errstate(all="ignore")
    def model(self, loops: Sequence[Loop]) -> Model:
        """The models of all runs as one, in the user's coordinates."""
        batch, runs = self.x0.shape[:-1], len(np.atleast_2d(self.x0))
        center, step = np.empty((runs, len(self.free))), np.empty(runs)
        for loop in loops:
            center[loop.runs], step[loop.runs] = loop.center, loop.step
        free, width = center * self.unit, self._ceiling - self._floor
        outside = (free < self._floor) | (free > self._ceiling)
        mirrored = np.where(width < np.inf, (free - self._floor) // width % 2 == 1, outside)
        scale = np.where(mirrored & ~self._wrapped, -1, 1) * self.unit * (not self.fixed)
        shape = InUserUnits([(loop.runs, loop.model.shape) for loop in loops], scale, self)
        center = self.outward(center, rounded=False).reshape(*batch, -1)
        return Model(center, step.reshape(batch)[()], shape, loops[0].model.law)

    def _unfolded(self, free: Array, near: Array | None) -> Array:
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
        for mirrored in (free, 2 * self._floor - free, 2 * self._ceiling - free):
            image = np.where(self._wrapped, free, mirrored)
            image = image + np.where(period < np.inf, np.rint((near - image) / period) * period, 0)
            best = np.where(abs(image - near) < abs(best - near), image, best)
        return best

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


class InUserUnits(Operator):
    """The shapes of several loops, scaled, with a row and a column of zeros per fixed variable."""

    def __init__(
        self, shapes: Sequence[tuple[Array, Operator]], scale: Array, space: Space
    ) -> None:
        self._shapes, self._scale, self._batch = shapes, scale, space.x0.shape[:-1]
        self._free, self._n = space.free, space.n

    def apply(self, draws: Array) -> Array:
        return self._each(draws, lambda shape, scale, rows: scale * shape.apply(rows))

    def solve(self, steps: Array) -> Array:
        return self._each(steps, lambda shape, scale, rows: shape.solve(rows / scale))

    @lazy
    def variances(self) -> Array:
        def scaled(shape: Operator, scale: Array, _: Array) -> Array:
            return scale**2 * shape.variances[..., None, :]

        return self._each(np.zeros((1, self._n)), scaled)[..., 0, :]

    def _each(self, rows: Array, change: Any) -> Array:
        rows = np.broadcast_to(rows, (len(self._scale), *np.shape(rows)[-2:]))
        result = np.zeros(rows.shape)
        changed = result[..., self._free]
        for runs, shape in self._shapes:
            changed[runs] = change(shape, self._scale[runs, None], rows[runs][..., self._free])
        result[..., self._free] = changed
        return result.reshape(*self._batch, *rows.shape[1:])
