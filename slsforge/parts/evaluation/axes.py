"""A global search along each axis, for an objective that is a sum over its variables."""

from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model, Setup
from slsforge.core.part import part
from slsforge.core.population import Population, Request
from slsforge.core.settings import count, number
from slsforge.parts.evaluation.turns import TakingTurns, Turns

ENOUGH = 12
"""The points per axis after which the search ends, if no axis has shown two dips."""


class Lines(NamedTuple):
    """The best `point` and its `height`, and the trials so far, one axis after the other.

    A trial has a `place` on its axis and a `rise` in f over the start. The first n are the start.
    `gained` is the last trial that gained clearly.
    """

    point: Array
    height: float
    places: Array
    rises: Array
    gained: int


class Searching(NamedTuple):
    """It is due after `waiting` more evaluations. `deviations` are those of the start.

    `fresh` is the other part's first state, from which that part goes on after a search.
    """

    waiting: float
    deviations: Array
    fresh: Any
    lines: Lines | None = None


@part("axis-search")
class AxisSearch(TakingTurns):
    """Tests whether f is a sum over its variables, and if so searches the whole of each axis.

    The test is f(x) + f(x + a + b) = f(x + a) + f(x + b), for log₂ n ways to split a step into two
    sets of variables. The axes then take turns. Each halves the interval in which a new best
    needs the least curvature (STEP), or goes to the vertex of a parabola that promises one. The
    center moves to the result. After Baudiš and Pošík 2015.
    """

    after: int = count("25 * n", "The evaluations of a run before the test.", at_least=0)
    reach: float = number(4.0, "How many deviations it looks to each side.", above=0, at_most=1e6)
    patience: int = count(60, "The points per axis without a gain that end it.", at_most=1000)

    def begin(self, setup: Setup) -> Searching:
        waiting: float = self.after - int(setup.circumstances.evaluations)
        # A start may end in the very generation that makes the test due.
        waiting = waiting if waiting > -setup.sizes.offspring else np.inf
        return Searching(waiting, np.full(setup.n, setup.sigma), self.otherwise.init(setup))

    def witness(self, own: Searching, points: Array, values: Array) -> Searching:
        return own._replace(waiting=own.waiting - len(values))

    def open(
        self, own: Searching, offspring: Population, sampling: Sampling
    ) -> tuple[Searching, Request | None]:
        own = own._replace(lines=None)
        if own.waiting > 0:
            return own, None
        n, center = sampling.sizes.n, sampling.model.center
        halves = np.arange(n) >> np.arange((n - 1).bit_length())[:, None] & 1
        corners = np.vstack((np.zeros(n), np.ones(n), halves, 1 - halves))
        step = own.deviations * offspring.draws[-1]
        return own._replace(waiting=np.inf), Request(center + corners * step)

    def answer(
        self, own: Searching, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Searching, Request | Population | None]:
        model, n = sampling.model, sampling.sizes.n
        if own.lines is not None:
            lines = _noted(own.lines, float(values[0]))
        elif _is_additive(values):
            lines = Lines(model.center, float(values[0]), model.center, np.zeros(n), 0)
        else:
            return own, None
        turn, axis = divmod(len(lines.places), n)
        idle = len(lines.places) - lines.gained > self.patience * n
        if idle or turn > 10 * self.patience or (turn >= ENOUGH and not axis and _one_dip(lines)):
            return own._replace(lines=lines), offspring.with_values(
                np.full(offspring.size, lines.height)
            )
        point = lines.point.copy()
        if turn < 3:
            point[axis] = model.center[axis] + (-1) ** turn * self.reach * own.deviations[axis]
        else:
            point[axis] = _next_place(lines.places[axis::n], lines.rises[axis::n])
        lines = lines._replace(places=np.append(lines.places, point[axis]))
        return own._replace(lines=lines), Request(point[None])

    def update(self, state: Turns, generation: Generation) -> Turns:
        state = super().update(state, generation)
        return state._replace(other=state.own.fresh) if state.mine else state

    def steer(self, own: Searching, generation: Generation) -> Model:
        if own.lines is None:
            return generation.next_model
        model = generation.model
        step = model.step * min(1, 1e-3 * (own.deviations / model.deviations).min())
        return generation.next_model._replace(center=own.lines.point, step=step)


def _is_additive(values: Array) -> bool:
    """Up to rounding errors, which must be small beside the differences."""
    excess = np.abs(values[2:].reshape(2, -1).sum(axis=0) - values[:2].sum())
    return bool(excess.max(initial=0) < 1e-9 * np.ptp(values) < np.inf)


def _noted(lines: Lines, value: float) -> Lines:
    """With the value of the last trial. One that failed counts as the highest on its axis."""
    n, trial = len(lines.point), len(lines.rises)
    before = lines.rises[trial % n :: n]
    if not np.isfinite(value):
        return lines._replace(rises=np.append(lines.rises, before.max()))
    rises, gain = np.append(lines.rises, before.min() + value - lines.height), lines.height - value
    if gain <= 0:
        return lines._replace(rises=rises)
    point = np.where(np.arange(n) == trial % n, lines.places[-1], lines.point)
    clear = gain > 1e-3 * np.median(before - before.min())
    return Lines(point, value, lines.places, rises, trial if clear else lines.gained)


def _one_dip(lines: Lines) -> bool:
    places, rises = (each.reshape(-1, len(lines.point)) for each in (lines.places, lines.rises))
    slopes = np.diff(np.take_along_axis(rises, places.argsort(axis=0), 0), axis=0)
    noise = 1e-9 * np.ptp(rises)
    return not (np.logical_or.accumulate(slopes > noise) & (slopes < -noise)).any()


def _next_place(places: Array, rises: Array) -> float:
    order = places.argsort()
    places, rises = places[order], rises[order] - rises.min()
    widths, scale = np.diff(places), np.sort(rises)[len(rises) // 2]
    if len(places) % 2 == 0:
        slopes = np.diff(rises) / widths
        bends = np.diff(slopes) / (widths[1:] + widths[:-1])
        vertices = places[1:-1] - widths[:-1] / 2 - slopes[:-1] / (2 * bends)
        lows = rises[1:-1] - bends * (places[1:-1] - vertices) ** 2
        lows = np.where((slopes[:-1] < 0) & (slopes[1:] > 0), lows, np.inf)
        if lows[lowest := lows.argmin()] < -1e-12 * scale:
            return _safeguarded(vertices[lowest], *places[lowest : lowest + 3])
    roots = np.sqrt(rises + 1e-4 * scale)
    easiest = np.fmin((roots[:-1] + roots[1:]) / widths, np.inf).argmin()
    return float(places[easiest] + widths[easiest] / 2)


def _safeguarded(vertex: float, left: float, middle: float, right: float) -> float:
    """In a lopsided bracket, vertices creep in from the short side. So the long side is cut."""
    short, long = sorted((left - middle, right - middle), key=abs)
    creeping = abs(vertex - middle) < abs(short) < abs(long) / 3
    return float(middle - 2 * short if creeping else vertex)
