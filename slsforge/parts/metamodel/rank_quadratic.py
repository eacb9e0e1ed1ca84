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

FARTHEST = 30
"""The squared distance, per variable, beyond which a point says nothing about the center's bowl."""
LEAST_CURVATURE = 0.4
"""A fifth of the curvature of a round bowl about the center: less is a slope, seen through noise."""
MOST_EFFORT = 4
"""The factor on the points in a restart with a larger population, at most."""
PLATEAU = 1 / 3
"""The share of a generation that must tie with the best value for it to be on a plateau."""


class Smoothed(NamedTuple):
    """How many of the latest points it reads, and this generation's fit."""

    points: int
    fitted: bowl.Bowl | None = None


@part("rank-quadratic")
class RankQuadratic(Metamodel):
    """A quadratic that smooths over the ranks of many generations.

    It is a Bayesian regression that reads only the order of the values. Far points, poor ones and
    those whose rank is far from the fitted one count for less. A restart with a larger population
    keeps more points. It rests on a plateau, from whose edges it would shrink away.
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
        return Smoothed(int(self.points * min(setup.circumstances.population, MOST_EFFORT)))

    def fit(self, state: Smoothed, sampling: Sampling) -> Smoothed:
        model, n, fresh = sampling.model, sampling.sizes.n, sampling.fresh
        if not fresh:
            return Smoothed(state.points)
        points, values = sampling.latest(state.points)
        values = np.fmin(values, np.inf)  # A failure stays, as the worst: it shows where not to go.
        tied = np.sum(values[:fresh] == values.min()) > max(1, PLATEAU * fresh)
        z = model.shape.solve(model.steps_to(points))
        near = np.vecdot(z, z) < FARTHEST * n
        if tied or near.sum() < 3 or values[near].min() == values[near].max():
            return Smoothed(state.points)
        fitted = bowl.fit(z[near], values[near], n > self.most_variables)
        return Smoothed(state.points, fitted if np.isfinite(fitted.hessian).all() else None)

    def belief(self, state: Smoothed, sampling: Sampling) -> Quadratic | None:
        if state.fitted is None:
            return None
        gradient, half, variance = state.fitted
        half = half[0, 0] if sampling.sizes.n > self.most_variables else half
        return Quadratic(sampling.model, gradient, 2 * half, math.sqrt(variance), LEAST_CURVATURE)

    def update(self, state: Smoothed, generation: Generation) -> Smoothed:
        return Smoothed(state.points)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        n, settings = sizes.n, self.worked_out(sizes._asdict())
        terms = n + 2 + n * (n + 1) // 2 * (n <= settings.most_variables)
        remedy = 'Put it in "by-size", or set a smaller `metamodel.most_variables`.'
        return 4 * terms * (MOST_EFFORT * settings.points + 2 * terms), remedy
