"""A ranking that follows the metamodel."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.population import Population
from slsforge.core.settings import nested, number
from slsforge.core.slots import Ranking

FIRST_POINTS = 20
"""The latest evaluations from whose spreads the first weights come."""
URGENCY, MOST_WEIGHT = 2.0, 1e100
"""The factor per generation on the weight of an inequality that no point has met, up to a limit
that keeps the keys finite. Far from a steep constraint its multiplier says too little."""


class Penalties(NamedTuple):
    """Each constraint's weight, or None while `otherwise` ranks, which begins afresh each time.

    `met` says whether some point has met each inequality.
    """

    otherwise: Any
    fresh: Any
    weights: Array | None = None
    equal: Array | None = None
    met: Any = False


@part("model-penalty")
class ModelPenalty(Ranking):
    """Ranks by an exact penalty, while a metamodel of the constraints says what each one costs.

    key = f + Σ μ v, with v the violations. μ ← max(p, (μ + p)/2), where p is `margin` times the
    model's multiplier (Powell 1978). The minimum of the keys is then the constrained one, and the
    model's steps lead downhill in them. A constraint that is not active keeps its μ, and that of
    an inequality doubles each generation until a point has met it.
    """

    without_constraints = False
    otherwise: Ranking = nested("augmented-lagrangian", "ranking", "The ranking while it rests.")
    margin: float = number(2.0, "How many times its multiplier a violation costs.", at_least=1)

    def init(self, setup: Setup) -> Penalties:
        return Penalties(first := self.otherwise.init(setup), first)

    def observe(
        self, state: Penalties, points: Array, outcomes: Array, sampling: Sampling
    ) -> Penalties:
        if not signals.MODELS_CONSTRAINTS.of(sampling):
            inner = self.otherwise.observe(state.otherwise, points, outcomes, sampling)
            return Penalties(inner, state.fresh)
        met = state.met | sampling.domain.equal | (outcomes[:, 1:] <= 0).any(axis=0)
        if state.weights is not None:
            return state._replace(met=met)
        # Until the model knows better, a violation of its own spread outweighs the values' spread.
        known = np.vstack((outcomes, sampling.latest_outcomes(FIRST_POINTS)[1]))
        known = np.ma.masked_invalid(known)
        spreads = np.ma.median(abs(known - np.ma.median(known, axis=0)), axis=0).filled(0)
        weights = self.margin * (spreads[0] or 1) / np.where(spreads[1:] > 0, spreads[1:], 1)
        return Penalties(state.fresh, state.fresh, weights, sampling.domain.equal, met)

    def keys(self, state: Penalties, outcomes: Array) -> Array:
        if state.weights is None or state.equal is None:
            return self.otherwise.keys(state.otherwise, outcomes)
        missed = np.where(state.equal, abs(outcomes[..., 1:]), np.maximum(outcomes[..., 1:], 0))
        return outcomes[..., 0] + missed.dot(state.weights)

    def reorder(self, state: Penalties, ranked: Population, sampling: Sampling) -> Population:
        if state.weights is not None:
            return ranked
        return self.otherwise.reorder(state.otherwise, ranked, sampling)

    def update(self, state: Penalties, generation: Generation) -> Penalties:
        if state.weights is None:
            return state._replace(otherwise=self.otherwise.update(state.otherwise, generation))
        if generation.belief is None or (prices := generation.belief.prices) is None:
            return state
        wanted = self.margin * prices
        weights = np.maximum(wanted, (state.weights + wanted) / 2)
        weights = np.where((wanted > 0) & (wanted < np.inf), weights, state.weights)
        urged = np.where(state.met, 0, np.minimum(URGENCY * state.weights, MOST_WEIGHT))
        return state._replace(weights=np.maximum(weights, urged))

    def reads(self) -> Collection[str]:
        return ("belief",)
