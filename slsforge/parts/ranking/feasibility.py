"""Rankings that weigh no violation against the value."""

from typing import Any, NamedTuple

import numpy as np

from slsforge.core.domain import violations
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.population import Population
from slsforge.core.settings import number
from slsforge.core.slots import Ranking

FEWEST_DIGITS = 1e-12
"""The least span of the keys, as a share of their size, so that violations keep their order."""


@part("by-value")
class ByValue(Ranking):
    """Ranks by the objective alone. Constraints then decide only which point is the result.

    key = f. Pošík 2010, Algorithm 1.
    """

    without_constraints = False

    def keys(self, state: Any, outcomes: Array) -> Array:
        return outcomes[..., 0]


class Scale(NamedTuple):
    """The `top` and the `span` of the recent values, and the largest recent `violation`.

    They leave the order as it is, and keep the keys at the size of the values.
    """

    equal: Array
    top: float = 0.0
    span: float = 1.0
    violation: float = 1.0


@part("feasibility-first")
class FeasibilityFirst(Ranking):
    """Puts every feasible point before every infeasible one.

    Feasible points are ranked by their value, and the others by the sum of their violations. It has
    nothing to adapt, but the search stalls where several constraints meet. Deb 2000.
    """

    without_constraints = False

    def observe(self, state: Any, points: Array, outcomes: Array, sampling: Sampling) -> Scale:
        return state or _rescaled(Scale(sampling.domain.equal), outcomes)

    def update(self, state: Scale, generation: Generation) -> Scale:
        return _rescaled(state, generation.outcomes)

    def keys(self, state: Scale | None, outcomes: Array) -> Array:
        values = outcomes[..., 0]
        if state is None:
            return values
        equal, top, span, violation = state
        above = np.where(values < np.inf, top + span - span / (1 + (values - top) / span), values)
        missed = violations(outcomes, equal).sum(axis=-1)
        feasible = np.where(values > top, above, values)
        return np.where(missed > 0, top + span * (2 + missed / violation), feasible)


@part("stochastic")
class StochasticRanking(FeasibilityFirst):
    """Sorts by comparing neighbours, by their value now and then even if one is infeasible.

    A bubble sort from a random order, with as many sweeps as points. Two feasible points are
    compared by value, and so are any others with the given `chance`; else by their violation.
    Runarsson and Yao 2000.
    """

    chance: float = number(0.45, "P_f: how often the value decides.", at_least=0, at_most=1)

    def reorder(self, state: Scale, ranked: Population, sampling: Sampling) -> Population:
        outcomes, random = ranked.traits["outcomes"], sampling.random
        values = np.fmin(outcomes[:, 0], np.inf).tolist()
        keys = np.fmin(ranked.values, np.inf).tolist()
        order = random.normal(ranked.size).argsort().tolist()
        for _ in range(ranked.size):
            before = order.copy()
            for at, draw in enumerate(random.uniform(ranked.size).tolist()[1:]):
                by, (one, other) = values if draw < self.chance else keys, order[at : at + 2]
                if by[one] > by[other]:
                    order[at : at + 2] = other, one
            if order == before:
                break
        return ranked.take(np.array(order))


def _rescaled(scale: Scale, outcomes: Array) -> Scale:
    values, missed = outcomes[:, 0], violations(outcomes, scale.equal).sum(axis=-1)
    if len(values := values[np.isfinite(values)]):
        top, span = float(values.max()), float(np.ptp(values))
        span = max(span, FEWEST_DIGITS * abs(top)) if span else max(scale.span, abs(top))
        scale = scale._replace(top=top, span=span)
    return scale._replace(
        violation=float(missed[missed < np.inf].max(initial=0)) or scale.violation
    )
