"""Constraints by an augmented Lagrangian: the engine ranks a merit, whose coefficients adapt."""

from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.model import Array
from slsforge.core.operators import Operator

K = dict(
    damp=5,
    k=10,
    up=0.25,
    speed=1.0,
    k2=5,
    shift=0.0,
    init=0.4,
    reg=0.0,
    window=2,
    init_g=1,
    near=1,
    act=True,
    ridge=1e-3,
)
FEWEST = 5
UNDEFINED = 1e150


class Lagrangian:
    """L = f + Σ γ ĝ + ω ĝ²/2 for one run, with ĝ = max(g, −γ/ω), or ĝ = g for an equality."""

    def __init__(self, n: int, equal: Array) -> None:
        self.n, self.equal = n, equal
        m = len(equal)
        self.multipliers, self.weights, self.shift = np.zeros(m), np.zeros(m), np.zeros(m)
        self.recent = np.empty((0, 1 + m))
        self.fresh = np.empty((0, 1 + m))
        self.kept = np.empty((0, 1 + m))
        self.middle = np.full(1 + m, np.nan)

    @np.errstate(all="ignore")
    def rate(self, outcomes: Array) -> Array:
        self.fresh = np.concatenate((self.fresh, outcomes))
        if not len(self.kept) and not self.weights.any():
            self._begin(self.fresh[np.isfinite(self.fresh).all(axis=1)])
        return self.merit(outcomes)

    def merit(self, outcomes: Array) -> Array:
        f, g = outcomes[..., 0], outcomes[..., 1:]
        least = np.where(self.equal, -np.inf, -self.multipliers / (self.weights + 1e-300))
        held = np.maximum(g + self.shift, least)
        merit = f + (held * (self.multipliers + self.weights / 2 * held)).sum(axis=-1)
        if (f < np.inf).all():
            return merit
        violation = np.where(self.equal, abs(g), g).max(axis=-1, initial=0)
        return np.where(~(f < np.inf) & (violation > 0), UNDEFINED * violation, merit)

    @np.errstate(all="ignore")
    def adapt(self, selected: Array, shares: Array, remembered: Array) -> Array:
        known = np.concatenate((self.fresh, self.kept))
        merits = self.merit(known)
        order = merits.argsort(kind="stable")
        known, merits = known[order], merits[order]

        def find(values):
            rows = np.minimum(merits.searchsorted(values), len(merits) - 1)
            return rows, merits[rows] == values

        sound = self.fresh[np.isfinite(self.fresh).all(axis=1)]
        size = max(len(sound), int(K["window"] * (len(self.equal) + 5)))
        self.recent = np.concatenate((self.recent, sound))[-size:]
        rows, found = find(selected)
        found &= np.isfinite(known[rows]).all(axis=1)
        if not found.any():
            rows, found = (
                np.arange(len(selected)) % len(known),
                np.isfinite(known[: len(selected)]).all(axis=1),
            )
        if len(self.recent) >= FEWEST and found.any():
            middle = shares[found] @ known[rows[found]] / shares[found].sum()
            self._update(middle, len(self.fresh))
            self.middle = middle
        rows, found = find(remembered)
        self.kept, self.fresh = known[np.unique(rows[found])], self.fresh[:0]
        return np.where(found, self.merit(known)[rows], remembered)

    def _begin(self, rows):
        if len(rows) < FEWEST:
            return
        spread = rows.std(axis=0)
        f, g = spread[0] or 1.0, spread[1:]
        new = (self.weights == 0) & (g > 0)
        self.weights = np.where(new, K["init"] * f / (self.n * g * g), self.weights)
        self.multipliers = np.where(
            new & ~self.equal, K["init_g"] * f / (self.n * g), self.multipliers
        )

    def _update(self, middle, count):
        if not self.weights.all():
            self._begin(self.recent)
        if np.isnan(self.middle[0]):
            return
        pace = min(1, count / (4 + int(3 * np.log(self.n))))
        g, before = middle[1:] + self.shift, self.middle[1:] + self.shift
        change = abs(self.merit(middle) - self.merit(self.middle))
        gamma, omega = self.multipliers, self.weights
        active = self.equal | (omega * g > -gamma)
        gamma = gamma + omega * g * pace / K["damp"]
        if K["reg"]:
            spread = self.recent.std(axis=0)
            near = (self.equal | (g > -K["near"] * spread[1:]) | (active & K["act"])) & (
                spread[1:] > 0
            )
            if near.any() and len(self.recent) > near.sum() + 3:
                c = self.recent - self.recent.mean(axis=0)
                A = c[:, 1:][:, near] / spread[1:][near]
                r = c[:, 0] + c[:, 1:][:, near] @ self.multipliers[near]
                d = np.linalg.solve(A.T @ A + K["ridge"] * len(A) * np.eye(near.sum()), -A.T @ r)
                gamma[near] += K["reg"] * pace * d / spread[1:][near]
        self.multipliers = np.where(self.equal, gamma, np.maximum(gamma, 0))
        kappa = 2 ** (pace * K["speed"] / np.sqrt(self.n))
        grow = (omega * g * g < K["k"] * change / self.n) | (
            K["k2"] * abs(g - before) < abs(before)
        )
        self.weights = np.where(active, omega * np.where(grow, kappa ** K["up"], 1 / kappa), omega)
        self.shift = ~self.equal * K["shift"] * self.recent[:, 1:].std(axis=0)


def with_values(state: Any, change: Any) -> Any:
    """The state with `change` applied to each array in a field named `value` or `values`."""
    if state is None or isinstance(state, np.ndarray | np.generic | float | int | Operator):
        return state
    children = tree.branches(state)
    if children is None:
        return state
    changed = {
        name: change(child)
        if name in ("value", "values") and isinstance(child, np.ndarray | np.floating)
        else with_values(child, change)
        for name, child in children.items()
    }
    if all(changed[name] is child for name, child in children.items()):
        return state
    return tree.like(state, changed)
