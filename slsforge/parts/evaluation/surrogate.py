"""Ranking the offspring by the metamodel, for as long as it agrees with the objective."""

import math
from collections.abc import Collection
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from slsforge.core.belief import Belief
from slsforge.core.generation import Sampling
from slsforge.core.model import Array
from slsforge.core.part import Features, part
from slsforge.core.population import Population, Request
from slsforge.core.slots import Evaluation

FIRST_LOT, FIRST_SHARE = 5, 0.02
"""A start's first evaluations, from which a model is made; and the share of the offspring that
every generation evaluates besides the most promising one (Hansen 2019)."""


class Screening(NamedTuple):
    """The offspring's true `values` where they are `known`, and the rows that are `asked` now."""

    offspring: Population
    values: Array
    known: Array
    asked: Array


@part("surrogate")
class Surrogate(Evaluation):
    """Evaluates the most promising offspring until the metamodel is trusted, and predicts the rest.

    Each round has half as many again. Then all the offspring are ranked by the metamodel, whose
    least value is moved to the least real one. Its trial point joins the offspring, except under
    constraints. Hansen 2019.
    """

    brings = MappingProxyType({"metamodel": "linear-quadratic"})

    def request(
        self, state: None, offspring: Population, sampling: Sampling
    ) -> tuple[Screening, Request]:
        size, belief = offspring.size, sampling.belief
        # A lone offspring is left to explore. Under constraints no smooth model fits the keys: its
        # false optimum would yet rank first by that same model, and drive up the step.
        injects = belief is not None and size > 1 and not sampling.domain.constrained
        if belief and injects and (trial := belief.trial(math.inf)) is not None:
            trials = np.broadcast_to(trial, offspring.points.shape)
            offspring = offspring.injected(sampling.model, trials, np.arange(size) == size - 1)
        nothing = Screening(
            offspring, np.full(size, np.nan), np.zeros(size, bool), np.empty(0, int)
        )
        if belief is None:
            return _ask(nothing, belief, size if sampling.evaluations else FIRST_LOT)
        return _ask(nothing, belief, int(1 + FIRST_SHARE * size))

    def receive(
        self, state: Screening, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Screening | None, Request | Population]:
        offspring, true, known = state.offspring, state.values.copy(), state.known.copy()
        true[state.asked], known[state.asked] = values, True
        if known.all():
            return None, offspring.with_values(true)
        belief = sampling.belief
        if belief is None or not (belief.trusted and np.isfinite(true[known]).all()):
            going = state._replace(values=true, known=known)
            return _ask(going, belief, math.ceil(known.sum() / 2) if belief else offspring.size)
        predicted = belief.predict(offspring.actual_points)
        predicted = predicted - predicted.min() + true[known].min()
        return None, offspring.with_values(predicted).with_traits(predicted=predicted != true)

    def reads(self) -> Collection[str]:
        return ("belief",)

    def no_effect(self, features: Features) -> str | None:
        return None if "belief" in features.gives else "there is no metamodel"


def _ask(state: Screening, belief: Belief | None, count: int) -> tuple[Screening, Request]:
    """Request the `count` most promising offspring that have no value yet."""
    points, rows = state.offspring.actual_points, np.flatnonzero(~state.known)
    if belief is not None:
        rows = rows[np.argsort(belief.predict(points[rows]), kind="stable")]
    return state._replace(asked=rows[:count]), Request(points[rows[:count]])
