"""Constraints by an augmented Lagrangian, whose coefficients adapt.

Each rule measures a constraint in its own spread over the recent points, so nothing depends on
the units of f or g.
"""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.domain import violations
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.population import Origin
from slsforge.core.runs import how_many, in_all, in_any
from slsforge.core.slots import Ranking

FEWEST = 5
"""The points that it takes to measure a spread."""
INSIDE = 0.3
"""How many spreads inside an inequality the search aims, so that enough points are feasible."""
SMOOTHING, FITTING, PUSH = 0.3, 0.3, 0.4
"""The rates of a constraint's offset and drift, of the fitted γ, and of ω under violation."""
JUMP_MEMORY, RARE_JUMPS = 30, 0.7
"""Once under 0.7 of the last 30 or so points have jumped to other whole numbers, those that have
are left out of the spreads, which they would swamp."""
UNDEFINED = 1e150
"""Times its violation, the key of an infeasible point at which the objective has failed."""


class Coefficients(NamedTuple):
    """γ and ω of each constraint, and the `shift` of its limit.

    `offset` and `drift` are the smoothed distance of the selected points from each limit and its
    speed, in spreads. `middle` is their mean outcome, which stands for the center's at no cost in
    evaluations. `fresh` are this generation's finite outcomes, `usual` those of them that count for
    the spreads, and `recent` the last few such. `jumps` is the share with other whole numbers.
    """

    equal: Array
    multipliers: Array
    weights: Array
    shift: Array
    offset: Array
    drift: Array
    fresh: Array
    usual: Array
    recent: Array
    jumps: float = 1.0
    middle: Array | None = None


@part("augmented-lagrangian", default=True)
class AugmentedLagrangian(Ranking):
    """Ranks by the value, and under constraints by a Lagrangian whose coefficients adapt.

    L = f + Σ γ ĝ + ω ĝ²/2, with ĝ = max(g, −γ/ω), or ĝ = g for an equality. Atamna, Auger and
    Hansen 2016, with the constants of Dufossé and Hansen 2021. Beyond that, γ moves towards the
    values that leave f + γ·g with the least variance, the ω of constraints that stay violated grow
    fast, and the search aims 0.3 deviations of g inside each inequality.
    """

    without_constraints = False

    def observe(
        self, state: Coefficients | None, points: Array, outcomes: Array, sampling: Sampling
    ) -> Coefficients:
        domain, finite = sampling.domain, _finite(outcomes)
        if state is None:
            zeros, none = np.zeros(len(domain.equal)), outcomes[:0]
            state = Coefficients(domain.equal, zeros, zeros, zeros, zeros, zeros, none, none, none)
            state = _begun(state, finite, sampling.sizes.n)
        usual, jumps = finite, state.jumps
        if domain.rounded and len(points):
            jumped = domain.jumped(points, sampling.model.center)
            jumps += min(1, len(jumped) / JUMP_MEMORY) * (float(jumped.mean()) - jumps)
            usual = _finite(outcomes[~jumped]) if jumps < RARE_JUMPS else finite
        fresh, usual = np.concatenate((state.fresh, finite)), np.concatenate((state.usual, usual))
        return state._replace(fresh=fresh, usual=usual, jumps=jumps)

    def keys(self, state: Coefficients | None, outcomes: Array) -> Array:
        return outcomes[..., 0] if state is None else _lagrangian(state, outcomes)

    def update(self, state: Coefficients, generation: Generation) -> Coefficients:
        n, fresh, shares = generation.sizes.n, state.fresh, generation.weights.positive
        window = max(len(state.usual), 2 * (len(state.equal) + FEWEST))
        recent = np.concatenate((state.recent, state.usual))[-window:]
        state = state._replace(fresh=fresh[:0], usual=fresh[:0], recent=recent)
        selected = generation.outcomes[: len(shares)]
        shares = shares * np.isfinite(selected).all(axis=1)
        if len(recent) < FEWEST or not in_any(shares):
            return state
        middle = shares @ np.where(shares[:, None], selected, 0) / shares.sum()
        if not in_all(state.weights):
            state = _begun(state, np.concatenate((recent, fresh)), n)
        if state.middle is not None and not _has_settled(state, middle):
            # A generation that is smaller than CMA-ES's knows less, and so changes less.
            ranked = how_many(generation.population.origin != Origin.SURVIVOR)
            pace = min(1, max(1, ranked) / (4 + int(3 * math.log(n))))
            state = _adapted(state, middle, state.middle, pace, n)
        return state._replace(middle=middle)


def _lagrangian(state: Coefficients, outcomes: Array) -> Array:
    f, g = outcomes[..., 0], outcomes[..., 1:]
    least = -state.multipliers / (state.weights + 1e-300)
    least[state.equal] = -np.inf
    held = np.maximum(g + state.shift, least)
    keys = f + np.add.reduce(held * (state.multipliers + state.weights / 2 * held), -1)
    if in_all(f < np.inf):
        return keys
    violation = np.where(state.equal, abs(g), g).max(axis=-1, initial=0)
    return np.where(~(f < np.inf) & (violation > 0), UNDEFINED * violation, keys)


def _begun(state: Coefficients, outcomes: Array, n: int) -> Coefficients:
    """Start each constraint that has a spread at last, so that it weighs about as f does."""
    if len(outcomes) < FEWEST:
        return state
    spread = _spread(outcomes)
    slope = (spread[0] or 1.0) / (n * spread[1:])
    weights = 0.4 * slope / spread[1:]
    new = (state.weights == 0) & (weights < np.inf)
    return state._replace(
        weights=np.where(new, weights, state.weights),
        multipliers=np.where(new & ~state.equal, slope, state.multipliers),
    )


def _has_settled(state: Coefficients, middle: Array) -> bool:
    """Whether feasible points have used up the digits of L, so that the run may end."""
    recent, size = state.recent, abs(middle[0])
    return bool(
        abs(recent[:, 0] - middle[0]).max() <= 1e-8 * size
        and np.median(abs(_lagrangian(state, recent) - _lagrangian(state, middle))) <= 1e-15 * size
        and not violations(recent, state.equal).any(axis=1).all()
    )


def _adapted(
    state: Coefficients, middle: Array, before: Array, pace: float, n: int
) -> Coefficients:
    spread = _spread(state.recent[:, 1:]) + 1e-300
    g, move = middle[1:] + state.shift, middle[1:] - before[1:]
    distance, rate = _within(g / spread, 30), SMOOTHING * pace
    offset = state.offset + rate * (distance - state.offset)
    drift = state.drift + rate * (_within(move / spread / pace, 3) - state.drift)
    far = np.minimum(abs(distance), offset * np.sign(distance))
    active = state.equal | (state.weights * g > -state.multipliers)

    fitted = (active | (distance > -1)) & (far < 3) & (spread > 1e-300)
    multipliers = _multipliers(state, g, fitted, spread, pace)
    now, then = _lagrangian(state, np.array((middle, before)))
    slight = state.weights * g * g < 10 * abs(now - then) / n
    growth = _growth(slight, g, move, np.where(active, far, 0), drift)
    weights = state.weights * np.exp(active * growth * pace / math.sqrt(n))
    if not in_all(weights * g * g + abs(multipliers * g) < UNDEFINED):
        multipliers, weights = state.multipliers, state.weights
    shift = ~state.equal * INSIDE * np.where(spread > 1e-300, spread, 0)
    return Coefficients(state.equal, multipliers, weights, shift, offset, drift, *state[6:])


def _multipliers(state: Coefficients, g: Array, fitted: Array, spread: Array, pace: float) -> Array:
    """γ + ω g/5, and a step to the γ that leave f + γ·g with the least variance.

    At a solution ∇f + γ·∇g = 0, so that fit finds γ without waiting for a violation.
    """
    multipliers = state.multipliers + pace * state.weights * g / 5
    if 0 < (count := how_many(fitted)) < len(state.recent) - 3:
        centered = _centered(state.recent)
        columns = centered[:, 1:][:, fitted]
        residual = centered[:, 0] + columns @ state.multipliers[fitted]
        columns = columns / spread[fitted]
        normal = columns.T @ columns + 1e-3 * len(columns) * np.eye(count)
        if in_all(np.isfinite(normal)):
            step = np.linalg.solve(normal, -columns.T @ residual) / spread[fitted]
            multipliers[fitted] += FITTING * pace * step
    return np.where(state.equal, multipliers, np.maximum(multipliers, 0))


def _growth(slight: Array, g: Array, move: Array, far: Array, drift: Array) -> Array:
    """The growth of ln ω: up where the penalty is `slight` beside the change in L, or g is slow.

    Constraints that stay more than a spread from their limits and come no nearer grow fast,
    before the distribution collapses, and all alike, so that the valley between them stays put.
    """
    growth = math.log(2) * np.where(slight | (5 * abs(move) < abs(g - move)), 0.25, -1)
    growth *= in_any(move)  # An elitist center that stays has shown nothing.
    if in_any(out := far > 1):
        stuck = np.clip(1 + 2 * drift * np.sign(g), 0, 1)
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
