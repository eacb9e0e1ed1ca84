"""Constraints by an augmented Lagrangian: the engine ranks a merit whose coefficients adapt.

The merit and the rules of `_multipliers` and `_weights` start from Atamna, Auger and Hansen 2016,
with the constants of Dufossé and Hansen 2021. All else measures a constraint in its own spread
over the recent points, so nothing depends on the units of f or g.
"""

import math

import numpy as np

from slsforge.core.model import Array
from slsforge.core.runs import how_many, in_all, in_any
from slsforge.optimize.constraints import holds

FEWEST = 5
"""The points that it takes to measure a spread."""
INSIDE = 0.3
"""How many spreads inside an inequality the search aims, so that enough points are feasible."""
SMOOTHING, FITTING, PUSH = 0.3, 0.3, 0.4
UNDEFINED = 1e150
"""Times its violation, the merit of an infeasible point at which the objective has failed."""


class Lagrangian:
    """L = f + Σ γ ĝ + ω ĝ²/2 for one run, with ĝ = max(g, −γ/ω), or ĝ = g for an equality.

    An outcome is a row (f, g₁, …, g_m). `fresh` are this generation's, `recent` the last few
    that were finite and `usual`, and `kept` those whose merits the engine remembers. `middle` is
    the mean outcome of the selected points, which stands for the center's at no cost in
    evaluations. `offset` and `drift` are its smoothed distance from each limit and its speed, in
    spreads.
    """

    def __init__(self, n: int, equal: Array) -> None:
        self.n, self.equal, m = n, equal, len(equal)
        self.multipliers, self.weights, self.shift, self.offset, self.drift = np.zeros((5, m))
        self.jumps = 1.0
        self.fresh = self.usual = self.recent = self.kept = np.empty((0, 1 + m))
        self.middle: Array | None = None

    @np.errstate(all="ignore")
    def rate(self, outcomes: Array, jumped: Array | None = None) -> Array:
        """The merits of newly evaluated points. Some have `jumped` to other whole numbers.

        Once jumps are the exception, they are left out of the spreads, which they would swamp.
        """
        if not (len(self.fresh) or len(self.kept) or in_any(self.weights)):
            self._begin(_finite(outcomes))
        self.fresh = np.concatenate((self.fresh, outcomes))
        usual = outcomes
        if jumped is not None and len(jumped):
            self.jumps += min(1, len(jumped) / 30) * (jumped.mean() - self.jumps)
            usual = outcomes[~jumped] if self.jumps < 0.7 else outcomes
        self.usual = np.concatenate((self.usual, _finite(usual)))
        return self._merit(outcomes)

    @np.errstate(all="ignore")
    def adapt(self, remembered: Array, shares: Array) -> Array:
        """End a generation, and return the `remembered` merits under the new coefficients.

        The first of them belong to the selected points, whose weights are `shares`.
        """
        known = np.concatenate((self.fresh, self.kept))
        if not len(known):
            return remembered
        merits = self._merit(known)
        order = merits.argsort(kind="stable")
        known, merits = known.take(order, 0), merits[order]
        rows = np.minimum(merits.searchsorted(remembered), len(merits) - 1)
        found = merits[rows] == remembered

        # A merit that a part has averaged or predicted is not found; its neighbour stands in.
        guessed = ~found & np.isfinite(remembered)
        selected = known.take(rows[: len(shares)], 0)
        shares = shares * np.isfinite(selected).all(axis=1)
        window = max(len(self.usual), 2 * (len(self.equal) + FEWEST))
        self.recent = np.concatenate((self.recent, self.usual))[-window:]
        if len(self.recent) >= FEWEST and in_any(shares):
            middle = shares @ np.where(shares[:, None], selected, 0) / shares.sum()
            if not in_all(self.weights):
                self._begin(np.concatenate((self.recent, _finite(self.fresh))))
            if self.middle is not None and not self._settled(middle):
                self._update(middle, self.middle, len(self.fresh) + how_many(guessed))
            self.middle = middle
        self.kept = known[np.bincount(rows[found], minlength=len(known)) > 0]
        self.fresh = self.usual = self.fresh[:0]
        new = self._merit(known)[rows]
        if in_all(found):
            return new
        moved = remembered + (new - merits[rows])
        return np.where(found, new, np.where(np.isfinite(moved), moved, remembered))

    def _merit(self, outcomes: Array) -> Array:
        f, g = outcomes[..., 0], outcomes[..., 1:]
        least = -self.multipliers / (self.weights + 1e-300)
        least[self.equal] = -np.inf
        held = np.maximum(g + self.shift, least)
        merit = f + np.add.reduce(held * (self.multipliers + self.weights / 2 * held), -1)
        if in_all(f < np.inf):
            return merit
        violation = np.where(self.equal, abs(g), g).max(axis=-1)
        return np.where(~(f < np.inf) & (violation > 0), UNDEFINED * violation, merit)

    def _begin(self, outcomes: Array) -> None:
        """Start each constraint that has a spread at last, so that it weighs about as f does."""
        if len(outcomes) < FEWEST:
            return
        spread = _spread(outcomes)
        slope = (spread[0] or 1.0) / (self.n * spread[1:])
        weights = 0.4 * slope / spread[1:]
        new = (self.weights == 0) & (weights < np.inf)
        self.weights = np.where(new, weights, self.weights)
        self.multipliers = np.where(new & ~self.equal, slope, self.multipliers)

    def _settled(self, middle: Array) -> bool:
        """Whether feasible points have used up the digits of L, so that the run may end."""
        f, g, size = self.recent[:, 0], self.recent[:, 1:], abs(middle[0])
        return bool(
            abs(f - middle[0]).max() <= 1e-8 * size
            and np.median(abs(self._merit(self.recent) - self._merit(middle))) <= 1e-15 * size
            and holds(g, self.equal).any()
        )

    def _update(self, middle: Array, before: Array, ranked: int) -> None:
        # A generation that is smaller than CMA-ES's knows less, and so changes less. Points
        # that a model has `ranked` count too: they move the search as fast as evaluated ones.
        pace = min(1, max(1, ranked) / (4 + int(3 * math.log(self.n))))
        spread = _spread(self.recent[:, 1:]) + 1e-300
        g, move = middle[1:] + self.shift, middle[1:] - before[1:]
        distance = _within(g / spread, 30)
        rate = SMOOTHING * pace
        self.offset = self.offset + rate * (distance - self.offset)
        self.drift = self.drift + rate * (_within(move / spread / pace, 3) - self.drift)
        far = np.minimum(abs(distance), self.offset * np.sign(distance))
        active = self.equal | (self.weights * g > -self.multipliers)

        fitted = (active | (distance > -1)) & (far < 3) & (spread > 1e-300)
        multipliers = self._multipliers(g, fitted, spread, pace)
        now, then = self._merit(np.array((middle, before)))
        growth = self._weights(g, move, abs(now - then), np.where(active, far, 0))
        weights = self.weights * np.exp(active * growth * pace / math.sqrt(self.n))
        if in_all(weights * g * g + abs(multipliers * g) < UNDEFINED):
            self.multipliers, self.weights = multipliers, weights
        self.shift = ~self.equal * INSIDE * np.where(spread > 1e-300, spread, 0)

    def _multipliers(self, g: Array, fitted: Array, spread: Array, pace: float) -> Array:
        """γ + ω g/5, and a step to the γ that leave f + γ·g with the least variance.

        At a solution ∇f + γ·∇g = 0, so that fit finds γ without waiting for a violation.
        """
        multipliers = self.multipliers + pace * self.weights * g / 5
        if 0 < (count := how_many(fitted)) < len(self.recent) - 3:
            centered = _centered(self.recent)
            columns = centered[:, 1:][:, fitted]
            residual = centered[:, 0] + columns @ self.multipliers[fitted]
            columns = columns / spread[fitted]
            normal = columns.T @ columns + 1e-3 * len(columns) * np.eye(count)
            if in_all(np.isfinite(normal)):
                step = np.linalg.solve(normal, -columns.T @ residual) / spread[fitted]
                multipliers[fitted] += FITTING * pace * step
        return np.where(self.equal, multipliers, np.maximum(multipliers, 0))

    def _weights(self, g: Array, move: Array, change: Array, far: Array) -> Array:
        """The growth of ln ω: up where the penalty is small beside the change in L, or g is slow.

        Constraints that stay more than a spread from their limits and come no nearer grow fast,
        before the distribution collapses, and all alike, so that the valley between them stays put.
        """
        slight = self.weights * g * g < 10 * change / self.n
        growth = math.log(2) * np.where(slight | (5 * abs(move) < abs(g - move)), 0.25, -1)
        growth *= in_any(move)  # An elitist center that stays has shown nothing.
        if in_any(out := far > 1):
            stuck = np.clip(1 + 2 * self.drift * np.sign(g), 0, 1)
            growth[out] = PUSH * (np.log(far[out]) * stuck[out]).mean()
        return growth


def _centered(rows: Array) -> Array:
    return rows - np.add.reduce(rows) / len(rows)


def _spread(rows: Array) -> Array:
    """`rows.std(axis=0)`, in a third of its time."""
    return np.sqrt(np.add.reduce(_centered(rows) ** 2) / len(rows))


def _within(numbers: Array, limit: float) -> Array:
    return np.minimum(np.maximum(numbers, -limit), limit)


def _finite(outcomes: Array) -> Array:
    finite = np.isfinite(outcomes)
    return outcomes if in_all(finite) else outcomes[finite.all(axis=1)]
