"""The change of units between the engine, which has one step size, and the user's variables."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.core import tree
from slsforge.core.loop import Loop
from slsforge.core.model import Array, Model
from slsforge.core.operators import Operator, per_run
from slsforge.core.runs import in_any
from slsforge.core.tree import lazy
from slsforge.optimize.space import Space

LEAST_DEVIATION = 0.2
"""Of an integer variable, in steps of 1; it is less where μ_eff/n is (Marty et al. 2024)."""


class Frame:
    """Takes the engine's y to anchor + scale · (y − pivot), and from there into the box.

    Each run has its own three vectors. The scale starts as the ratio of the variables' sigma0.
    """

    def __init__(self, space: Space, runs: int) -> None:
        self.space = space
        largest = float(space.deviations.max())
        self.sigma = largest if 1e-60 < largest < 1e60 else 1.0
        self.unit = space.deviations / self.sigma
        self.scale = np.tile(self.unit, (runs, 1))
        self.anchor, self.pivot = np.zeros_like(self.scale), np.zeros_like(self.scale)
        self.identity = space.open and bool((self.unit == 1).all())

    def first_centers(self, x0: Array) -> Array:
        return self.space.inward(x0) / self.unit

    @np.errstate(all="ignore")
    def outward(self, runs: Array, points: Array, rounded: bool = True) -> Array:
        """The user's points for the engine's, (..., k, m)."""
        if self.identity:
            return points
        return self.space.outward(self._unfolded(runs, points), rounded)

    @np.errstate(all="ignore")
    def inward(self, loop: Loop, points: Array) -> Array:
        """The engine's points for the user's, on the center's side of every mirror."""
        if self.identity:
            return points
        runs, near = loop.runs, self._unfolded(loop.runs, loop.model.center[..., None, :])
        away = self.space.inward(points, near) - self.anchor[runs, None]
        return np.nan_to_num(self.pivot[runs, None] + away / self.scale[runs, None])

    def center(self, loop: Loop, rounded: bool) -> Array:
        return self.outward(loop.runs, loop.model.center[..., None, :], rounded)[..., 0, :]

    @np.errstate(all="ignore")
    def confine(self, loop: Loop) -> None:
        """Stretch the frame about the center, so that each deviation keeps within its limits.

        An integer would freeze below its limit (Hansen 2011), and a deviation much wider than the
        box would see its mirror images as noise.
        """
        space, runs, model = self.space, loop.runs, loop.model
        new = scale = self.scale.take(runs, 0)
        deviations = model.deviations
        if space.rounded:
            least = space.whole * min(LEAST_DEVIATION, loop.sizes.mu_eff / loop.sizes.n)
            # A frame that is stretched further would make steps out of rounding errors.
            new = np.fmax(new, least / np.maximum(deviations, 1e-14 * np.abs(model.center)))
        if space.bounded:
            new = np.fmin(new, space.widest / deviations)
        if not in_any(changed := new != scale):
            return
        changed &= (new > 0) & (new < np.inf)
        center = model.center[..., None, :]
        unfolded = self._unfolded(runs, center)[..., 0, :]
        row = runs[()]
        self.anchor[row] = np.where(changed, unfolded, self.anchor[row])
        self.pivot[row] = np.where(changed, model.center, self.pivot[row])
        self.scale[row] = np.where(changed, new, scale)

        def kept(points: Array) -> Array:
            if not points.size:
                return points
            moved = center + (points - center) * (scale / new)[..., None, :]
            return np.where(changed[..., None, :], moved, points)

        # Survivors and archives have to stay the points that their values belong to.
        remembered = loop.previous, loop.states["evaluation"]
        loop.previous, evaluation = tree.with_fields(remembered, ("points",), kept)
        loop.states = {**loop.states, "evaluation": evaluation}

    @np.errstate(all="ignore")
    def wrap(self, loop: Loop) -> None:
        """Move each offspring by whole periods of the mirrors, to be as near the center as it can.

        Else a heavy tail that lands on a far image of a good point teaches a huge step.
        """
        offspring, period = (
            loop.offspring,
            (self.space.period / self.scale[loop.runs])[..., None, :],
        )
        assert offspring is not None
        turns = np.rint((offspring.points - loop.model.center[..., None, :]) / period)
        if in_any(turns):
            points = np.where(turns == 0, offspring.points, offspring.points - turns * period)
            loop.offspring = attrs.evolve(offspring, points=points).measured(loop.model)

    @np.errstate(all="ignore")
    def center_jumps(self, loop: Loop, values: Array) -> None:
        """Move good offspring that have left the center's whole number to the middle of their own.

        Most land just over the edge, and would hardly move the center. The other good ones make up
        for that shift, as far as they can by moving to their own middle (Marty et al. 2024). No
        value changes, and no draw becomes much longer than a usual one.
        """
        offspring, model, n = loop.offspring, loop.model, loop.sizes.n
        assert offspring is not None
        places = self._unfolded(loop.runs, offspring.points)
        home = np.rint(self._unfolded(loop.runs, model.center[..., None, :]))
        middles = np.rint(places)
        if not in_any(left := (middles != home) & self.space.whole):
            return
        ranks = values.argsort(kind="stable").argsort()
        good = (ranks * loop.sizes.offspring < loop.sizes.selected * offspring.size)[..., None]
        if not in_any(jumped := good & left):
            return
        to_middle = middles - places
        jumps = jumped * to_middle
        shift = jumps.sum(axis=-2, keepdims=True)
        room = (good & self.space.whole & ~jumped & (to_middle * shift < 0)) * to_middle
        share = np.fmin(1, abs(shift / room.sum(axis=-2, keepdims=True)))
        moves = (jumps + share * room) / self.scale[loop.runs[()], None]
        steps = moves / per_run(model.step, 2)
        draws = offspring.draws + model.shape.solve(steps)
        before, after = (np.sqrt(np.vecdot(z, z))[..., None] for z in (offspring.draws, draws))
        mild = after <= np.maximum(before, n**0.5) + 2
        loop.offspring = attrs.evolve(
            offspring,
            points=np.where(mild, offspring.points + moves, offspring.points),
            steps=np.where(mild, offspring.steps + steps, offspring.steps),
            draws=np.where(mild, draws, offspring.draws),
        )

    def reset(self, run: int) -> None:
        self.scale[run], self.anchor[run], self.pivot[run] = self.unit, 0, 0

    @np.errstate(all="ignore")
    def model(self, loops: Sequence[Loop], batch: tuple[int, ...]) -> Model:
        """The models of all runs as one, in the user's coordinates."""
        space, runs = self.space, len(self.scale)
        center, step = np.empty((runs, space.n)), np.empty(runs)
        scale = np.zeros((runs, len(space.free)))
        for loop in loops:
            center[loop.runs], step[loop.runs] = self.center(loop, False), loop.model.step
            unfolded = self._unfolded(loop.runs, loop.model.center[..., None, :])[..., 0, :]
            sign = np.where(space.mirrored(unfolded), -1, 1) * (not space.fixed)
            scale[loop.runs] = sign * self.scale[loop.runs]
        shapes = [(loop.runs, loop.model.shape) for loop in loops]
        shape = InUserUnits(shapes, scale, space, batch)
        return Model(center.reshape(*batch, -1), step.reshape(batch)[()], shape, loops[0].model.law)

    def snapshot(self) -> dict[str, Array]:
        return {"scale": self.scale, "anchor": self.anchor, "pivot": self.pivot}

    def restore(self, snapshot: dict[str, Array]) -> None:
        self.scale, self.anchor, self.pivot = (snapshot[key] for key in self.snapshot())

    def _unfolded(self, runs: Array, points: Array) -> Array:
        place = runs[()], None
        return self.anchor[place] + self.scale[place] * (points - self.pivot[place])


class InUserUnits(Operator):
    """The shapes of several loops, scaled, with a row and a column of zeros per fixed variable."""

    def __init__(
        self, shapes: Sequence[tuple[Array, Operator]], scale: Array, space: Space, batch: Any
    ) -> None:
        self._shapes, self._scale, self._batch = shapes, scale, batch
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
