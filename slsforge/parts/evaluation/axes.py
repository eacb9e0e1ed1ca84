"""A global search along each axis, for an objective that is a sum over its variables."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Sampling
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.population import Population, Request
from slsforge.core.settings import count, number
from slsforge.parts.evaluation.turns import PASS, TakingTurns

FIRST_TURNS = 3
"""An axis has its start and its two ends before any point is placed between them."""
ENOUGH = 12
"""The points per axis after which the search ends, if no axis has shown two dips."""
LONGEST = 10
"""The search lasts at most this many times its `patience`."""
CLEAR_GAIN = 1e-3
"""A gain that renews the patience, as a share of the median rise on its axis."""


class Lines(NamedTuple):
    """The best `point` and its `value`, and the trials so far, one axis after the other.

    A trial has a `place` on its axis and a `rise` in f over the start. The first n are the start.
    `gained` is the last trial that gained clearly. The point is `due` while it has no real value.
    """

    point: Array
    value: float
    places: Array
    rises: Array
    gained: int = 0
    due: bool = False


class Searching(NamedTuple):
    """The test is `due` after so many evaluations of this start, whose `deviations` it uses.

    `corners` are the values so far of a test that is under way.
    """

    due: float
    deviations: Array
    corners: Array | None = None
    lines: Lines | None = None
    found: bool = False


@part("axis-search")
class AxisSearch(TakingTurns):
    """Tests whether f is a sum over its variables, and if so searches the whole of each axis.

    The test is f(x) + f(x + a + b) = f(x + a) + f(x + b), for log₂ n ways to split a step into two
    sets of variables. Each generation then tries up to λ axes. A trial halves the interval in which
    a new best needs the least curvature (STEP), or goes to the vertex of a parabola that promises
    one. The points go to the archive and teach nothing. A `portfolio` then starts again from the
    best. After Baudiš and Pošík 2015.
    """

    after: int = count("25 * n", "The evaluations of a run before the test.", at_least=0)
    reach: float = number(4.0, "How many deviations it looks to each side.", above=0, at_most=1e6)
    patience: int = count(60, "The points per axis without a gain that end it.", at_most=1000)

    def begin(self, setup: Setup) -> Searching:
        due: float = self.after - int(setup.circumstances.evaluations)
        # A start may end in the very generation that makes the test due.
        due = due if due > -setup.sizes.offspring else math.inf
        return Searching(due, np.full(setup.n, setup.sigma))

    def open(
        self, own: Searching, offspring: Population, sampling: Sampling
    ) -> tuple[Searching, Request]:
        if sampling.domain.noisy or sampling.domain.constrained:
            return own, PASS
        if own.lines is not None:
            return self._trials(own, own.lines, offspring.size)
        if sampling.evaluations < own.due:
            return own, PASS
        # Most functions fail at the first split, which so is tried alone.
        return own._replace(due=math.inf, corners=None), Request(
            _corners(own, offspring, sampling)[:4]
        )

    def answer(
        self, own: Searching, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Searching, Request | None]:
        center, n = sampling.model.center, sampling.sizes.n
        if own.lines is None:
            values = values if own.corners is None else np.append(own.corners, values)
            if not _is_additive(values):
                return own._replace(corners=None), None
            if len(rest := _corners(own, offspring, sampling)[len(values) :]):
                return own._replace(corners=values), Request(rest)
            start = Lines(center, float(values[0]), center, np.zeros(n))
            return own._replace(corners=None, lines=start), None
        if not own.lines.due:
            lines = _noted(own.lines, values)
            if lines.due:
                return own._replace(lines=lines), Request(lines.point[None])
        elif values[0] <= own.lines.value:
            lines = own.lines._replace(value=float(values[0]), due=False)
        else:  # The gains do not add up here, or are lost in rounding errors.
            return own._replace(lines=None, found=True), None
        turn, axis = divmod(len(lines.places), n)
        idle = len(lines.places) - lines.gained > self.patience * n
        if (
            idle
            or turn > LONGEST * self.patience
            or (turn >= ENOUGH and not axis and _one_dip(lines))
        ):
            return own._replace(lines=None, found=bool(lines.rises.min() < 0)), None
        return own._replace(lines=lines), None

    def shares(self, own: Searching) -> Mapping[Any, Any]:
        return {signals.AXES_SEARCHED: own.found}

    def _trials(self, own: Searching, lines: Lines, most: int) -> tuple[Searching, Request]:
        """One trial on each of the next axes, all from the best point."""
        n = len(lines.point)
        lines = lines._replace(places=lines.places[: len(lines.rises)], due=False)
        turn, first = divmod(len(lines.places), n)
        axes = np.arange(first, min(n, first + most))
        if turn < FIRST_TURNS:
            places = lines.places[axes] + (-1) ** turn * self.reach * own.deviations[axes]
        else:
            places = np.array([_next_place(lines.places[a::n], lines.rises[a::n]) for a in axes])
        points = np.tile(lines.point, (len(axes), 1))
        points[np.arange(len(axes)), axes] = places
        lines = lines._replace(places=np.append(lines.places, places))
        return own._replace(lines=lines), Request(points)


def _corners(own: Searching, offspring: Population, sampling: Sampling) -> Array:
    """x and x + a + b, and then x + a and x + b for each way to split the step."""
    n = sampling.sizes.n
    halves = np.arange(n) >> np.arange((n - 1).bit_length())[:, None] & 1
    corners = np.vstack((np.zeros(n), np.ones(n), np.stack((halves, 1 - halves), 1).reshape(-1, n)))
    return sampling.model.center + corners * own.deviations * offspring.draws[-1]


def _is_additive(values: Array) -> bool:
    """Up to rounding errors, which must be small beside the differences."""
    excess = np.abs(values[2:].reshape(-1, 2).sum(axis=1) - values[:2].sum())
    return bool(excess.max(initial=0) < 1e-9 * np.ptp(values) < np.inf)


def _noted(lines: Lines, values: Array) -> Lines:
    """With the values of the last trials. One that failed counts as the highest on its axis."""
    n, point, rises, gained = len(lines.point), lines.point.copy(), [], lines.gained
    gains = np.where(np.isfinite(values), lines.value - values, np.nan)
    for trial, gain in enumerate(gains, len(lines.rises)):
        before = lines.rises[trial % n :: n]
        rises.append(before.min() - gain if gain == gain else before.max())
        if gain > 0:
            point[trial % n] = lines.places[trial]
            gained = trial if gain > CLEAR_GAIN * np.median(before - before.min()) else gained
    value, several = float(values[gains > 0].min(initial=lines.value)), bool((gains > 0).sum() > 1)
    return Lines(point, value, lines.places, np.append(lines.rises, rises), gained, several)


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
