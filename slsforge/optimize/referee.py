"""What the starts of a run have shown about its best point, on a real problem."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slsforge.core.model import Array
from slsforge.core.search import Referee, agree, has_converged
from slsforge.core.slots import Attempt
from slsforge.optimize.best import Best
from slsforge.optimize.constraints import Constraints
from slsforge.optimize.frame import Frame
from slsforge.optimize.lagrangian import UNDEFINED
from slsforge.parts.restart.reasons import DIVERGED, MISLED

FAR = 1e3
"""The distance from x0, over sigma0, from which a best point is probed."""
PROBES = (1e-4, 1e-3, 1e-2)
"""How much further out each probe lies, as a share of that distance."""
TRUSTED = -1
ALIKE = 1.01
"""The ratio of two violations that count as the same."""


class BestPointReferee(Referee):
    """Judges a run by the best point that was evaluated, since that is the one reported.

    For each run, `finder` is the start that found it, as of the last stop, and `record` its value
    and violation. `downhill` counts the probes that have beaten it, unless it is `TRUSTED`.
    Under constraints, the present start has seen the least violation `missed` and, with integers,
    the least feasible value `low`.
    """

    STATE = ("finder", "record", "downhill", "missed", "low")

    def __init__(self, frame: Frame, best: Best, constraints: Constraints, runs: int) -> None:
        self._frame, self._best, self._constraints = frame, best, constraints
        self.finder, self.record = np.zeros(runs, int), np.full((runs, 2), np.nan)
        self.downhill, self.missed = np.full(runs, TRUSTED), np.full(runs, np.inf)
        self.low = np.full(runs, np.inf)

    def see(self, run: int, outcomes: Array) -> None:
        """Note newly evaluated points of a problem with constraints."""
        if self.missed[run] or self._frame.space.rounded:
            excess = self._constraints.excess(outcomes[..., 1:])
            self.missed[run] = np.fmin.reduce(excess, initial=self.missed[run])
            self.low[run] = np.fmin.reduce(outcomes[excess == 0, 0], initial=self.low[run])

    @np.errstate(all="ignore")
    def review(self, run: int, attempts: Sequence[Attempt]) -> Attempt:
        """The last attempt in terms that all starts share, whatever their frames and merits."""
        attempt, frame = attempts[-1], self._frame
        if improved := self._has_improved(run):
            self._credit(run, len(attempts) - 1, 0)
        elif self.low[run] == self.record[run, 0] and has_converged(attempt):
            # With integers, a start can find the best feasible point again and settle beside it.
            self.finder[run] = len(attempts) - 1
        if not frame.identity:
            center = frame.outward(np.array(run), attempt.center[None])[0]
            attempt = attempt._replace(center=frame.first_centers(center))
        if improved and MISLED in attempt.reasons:
            # It was cut short, so later starts have to match its best point, or go on from there.
            attempt = self.best(run, attempts)
        elif improved and not self._constraints.each:
            best = self.best(run, attempts)
            if best.value < attempt.value and not agree(best, attempt, attempt.start.sigma):
                attempt = attempt._replace(overlooked=best.center)
        if self.record[run, 0] == -np.inf and self._best.standing.feasible.flat[run]:
            attempt = attempt._replace(reasons=(DIVERGED,))
        missed, self.missed[run], self.low[run] = self.missed[run], np.inf, np.inf
        if 0 < missed < np.inf and attempt.value < np.inf:
            # The merit of an infeasible start says only how far its penalties have grown.
            value = float(UNDEFINED * missed)
            alike = (a.value for a in attempts[:-1] if value / ALIKE < a.value < value * ALIKE)
            attempt = attempt._replace(value=next(alike, value))
        return attempt

    def ran_away(self) -> bool:
        """Whether every probe has beaten a single run's best point."""
        return bool(self.downhill[0] == len(PROBES)) and not self._has_improved(0)

    def best(self, run: int, attempts: Sequence[Attempt]) -> Attempt:
        finder = attempts[-1 if self._has_improved(run) else self.finder[run]]
        center = self._frame.first_centers(np.atleast_2d(self._best.standing.x)[run])
        return finder._replace(center=center, value=float(self._standing(run)[0]))

    def probe(self) -> Array | None:
        """A point further out than a single run's best one, if that is far from x0 and in doubt.

        On a slope that flattens, floats give out long before the deviations pass any limit, and
        the start stops as it would at a minimum. Only values from further out tell the two apart.
        """
        if not 0 <= self.downhill[0] < len(PROBES):
            return None
        space, best = self._frame.space, self._best.standing
        with np.errstate(all="ignore"):
            way = best.x - space.x0
            unbounded = np.isinf(np.where(way > 0, space.high, space.low))
            far = unbounded & (abs(way) > FAR * space.sigma0)
            point = space.nearest(best.x + PROBES[self.downhill[0]] * far * way)
        if best.feasible and np.isfinite([best.fun, *point]).all() and (point != best.x).any():
            return point
        self.downhill[0] = TRUSTED
        return None

    def probed(self) -> None:
        """Take note of the probe, which has competed for the best point."""
        downhill = self.downhill[0] + 1 if self._has_improved(0) else TRUSTED
        self._credit(0, self.finder[0], downhill)

    def _credit(self, run: int, start: int, downhill: int) -> None:
        self.finder[run], self.downhill[run] = start, downhill
        self.record[run] = self._standing(run)

    def _has_improved(self, run: int) -> bool:
        return not np.array_equal(self._standing(run), self.record[run], equal_nan=True)

    def _standing(self, run: int) -> Array:
        standing = self._best.standing
        return np.array([standing.fun.flat[run], standing.violation.flat[run]])

    def snapshot(self) -> dict[str, Array]:
        return {name: getattr(self, name).copy() for name in self.STATE}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in self.STATE:
            setattr(self, name, snapshot[name])
