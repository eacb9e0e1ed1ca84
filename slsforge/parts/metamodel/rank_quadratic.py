"""The bowl that lies under ripples, steps or noise."""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Setup, Sizes
from slsforge.core.part import part
from slsforge.core.settings import count
from slsforge.core.slots import Metamodel
from slsforge.parts.metamodel import bowl
from slsforge.parts.metamodel.quadratic import Quadratic
from slsforge.parts.noise import Standstill

FARTHEST = 30
"""The squared distance, per variable, beyond which a point says nothing about the center's bowl."""
LEAST_CURVATURE = 0.4
"""A fifth of the curvature of a round bowl about the center: less is a slope, seen through
noise."""
MOST_EFFORT = 4
"""The factor on the points in a restart with a larger population, at most."""

PER_STANDSTILL = 1.3
"""Under noise, the points that it reads for each evaluation that the search has stood still."""
PLATEAU = 1 / 3
"""The share of a generation that must tie with the best value for it to be on a plateau."""


class Smoothed(NamedTuple):
    """How many of the latest points it reads, and this generation's fit."""

    points: int
    standstill: Standstill
    fitted: bowl.Bowl | None = None


@part("rank-quadratic")
class RankQuadratic(Metamodel):
    """A quadratic that smooths over the ranks of many generations.

    It is a Bayesian regression that reads only the order of the values. Far points, poor ones and
    those whose rank is far from the fitted one count for less. A restart with a larger population
    keeps more points. Under noise it reads more the longer the search stands still, up to 10,000.
    Without, it rests on a plateau, from whose edges it would shrink away.
    """

    points: int = count(
        "min(1800, 3.5 * (n + 1) * (n + 2) + 140)",
        "The most points in the model.",
        at_least=3,
        at_most=20_000,
    )
    most_variables: int = count(
        20, "Above this n the quadratic is round, and offers no curvature.", at_most=100
    )

    def init(self, setup: Setup) -> Smoothed:
        return Smoothed(
            int(self.points * min(setup.circumstances.population, MOST_EFFORT)),
            Standstill(setup.center),
        )

    def fit(self, state: Smoothed, sampling: Sampling) -> Smoothed:
        model, n, fresh = sampling.model, sampling.sizes.n, sampling.fresh
        noisy = sampling.domain.noisy
        if not fresh or sampling.domain.constrained:
            return state._replace(fitted=None)
        points, values = sampling.latest(
            int(max(state.points, PER_STANDSTILL * state.standstill.evaluations))
        )
        values = np.fmin(values, np.inf)  # A failure stays, as the worst: it shows where not to go.
        tied = not noisy and np.sum(values[:fresh] == values.min()) > max(1, PLATEAU * fresh)
        z = model.shape.solve(model.steps_to(points))
        near = np.vecdot(z, z) < FARTHEST * n
        if tied or near.sum() < 3 or values[near].min() == values[near].max():
            return state._replace(fitted=None)
        fitted = bowl.fit(z[near], values[near], n > self.most_variables)
        return state._replace(fitted=fitted if np.isfinite(fitted.hessian).all() else None)

    def belief(self, state: Smoothed, sampling: Sampling) -> Quadratic | None:
        if state.fitted is None:
            return None
        gradient, half, variance, misfit, disorder = state.fitted
        half = half[0, 0] if sampling.sizes.n > self.most_variables else half
        belief = Quadratic(sampling.model, gradient, 2 * half, math.sqrt(variance), LEAST_CURVATURE)
        belief.misfit, belief.disorder = misfit, disorder
        return belief

    def update(self, state: Smoothed, generation: Generation) -> Smoothed:
        return Smoothed(state.points, state.standstill.after(generation))

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        n, settings = sizes.n, self.worked_out(sizes._asdict())
        terms = n + 2 + n * (n + 1) // 2 * (n <= settings.most_variables)
        remedy = 'Put it in "by-size", or set a smaller `metamodel.most_variables`.'
        return 4 * terms * (MOST_EFFORT * settings.points + 2 * terms), remedy
