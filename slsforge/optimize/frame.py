"""The change of units between the engine, which has one step size, and the user's variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slsforge.core.loop import Loop
from slsforge.core.model import Array, Model
from slsforge.core.operators import Operator
from slsforge.core.tree import lazy
from slsforge.optimize.space import Space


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

    def reset(self, run: int) -> None:
        self.scale[run], self.anchor[run], self.pivot[run] = self.unit, 0, 0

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

    @np.errstate(all="ignore")
    def _unfolded(self, runs: Array, points: Array) -> Array:
        return self.anchor[runs, None] + self.scale[runs, None] * (points - self.pivot[runs, None])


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
