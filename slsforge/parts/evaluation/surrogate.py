"""Ranking the offspring with a regression model, for as long as it agrees with the objective."""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Sampling
from slsforge.core.loop import LARGEST
from slsforge.core.model import Array, Model, Setup, Sizes
from slsforge.core.part import part
from slsforge.core.population import Population, Request
from slsforge.core.settings import count, number
from slsforge.core.slots import Evaluation

KEPT_SHARE = 0.75
"""The share of the archive, the best, that a model is fitted to."""


class Archive(NamedTuple):
    """Evaluated points with finite values, newest first.

    Under constraints, a field named `values` is rated again, so old and new ones fit one model.
    """

    points: Array
    values: Array


def added(archive: Archive, points: Array, values: Array, size: int) -> Archive:
    """The archive with the finite ones of these in front, the best first."""
    order = np.argsort(values, kind="stable")
    order = order[np.isfinite(values[order])]
    return Archive(
        np.concatenate((points[order], archive.points))[:size],
        np.concatenate((values[order], archive.values))[:size],
    )


def agreement(first: Array, second: Array) -> float:
    """Kendall's τ-b; 0 for fewer than three pairs of values, or a constant."""
    ours, theirs = (np.sign(values[:, None] - values).ravel() for values in (first, second))
    pairs = (ours @ ours) * (theirs @ theirs)
    return float(ours @ theirs / math.sqrt(pairs)) if len(first) > 2 and pairs > 0 else 0.0


def terms(n: int) -> tuple[int, int, int]:
    """The coefficients of a linear, a diagonal quadratic and a full quadratic model."""
    return n + 1, 2 * n + 1, (n + 1) * (n + 2) // 2


class Quadratic:
    """A weighted least-squares fit with as many terms as the archive can carry."""

    def __init__(self, archive: Archive, model: Model, most_terms: int) -> None:
        from scipy.linalg import lstsq

        size, n = archive.points.shape
        carried = [d for d in terms(n) if 1.1 * d <= KEPT_SHARE * size and d <= most_terms]
        self.terms, self.model = max(carried, default=n + 1), model
        self.full = self.terms > 2 * n + 1
        best = np.argsort(archive.values, kind="stable")
        best = best[: int(max(self.terms + 2, KEPT_SHARE * (size + 1)))]
        weights = np.linspace(20, 1, len(best))
        features = weights[:, None] * self._features(archive.points[best])
        values = weights * (archive.values[best] - archive.values[best[0]])
        self.coefficients = np.zeros(self.terms)
        if np.isfinite(features).all() and np.isfinite(values).all():
            self.coefficients = lstsq(features, values, 1e-13, lapack_driver="gelsy")[0]

    def __call__(self, points: Array) -> Array:
        return self._features(points) @ self.coefficients

    def optimum(self, newest: Array) -> Array:
        """The stationary point or, for a linear model, a point downhill from `newest`."""
        n = len(newest)
        gradient, curvature = self.coefficients[1 : n + 1], self.coefficients[n + 1 :]
        if not len(curvature):
            length = 2 * math.sqrt(n) / max(float(np.linalg.norm(gradient)), 1e-300)
            return newest - length * gradient * self.model.deviations
        if not self.full:
            move = np.where(curvature != 0, -gradient / (2 * curvature), 0)
            return self.model.center + move * self.model.deviations
        hessian = np.zeros((n, n))
        hessian[np.triu_indices(n)] = curvature
        move = -np.linalg.lstsq(hessian + hessian.T, gradient)[0]
        return self.model.center + self.model.step * self.model.shape.apply(move[None])[0]

    def _features(self, points: Array) -> Array:
        """In the model's own coordinates, which keep the fit well conditioned late in a run."""
        if self.full:
            x = self.model.shape.solve(self.model.steps_to(points))
            rows, columns = np.triu_indices(x.shape[1])
            squares = x[:, rows] * x[:, columns]
        else:
            x = (points - self.model.center) / self.model.deviations
            squares = x * x
        return np.hstack((np.ones((len(x), 1)), x, squares))[:, : self.terms]


class Round(NamedTuple):
    """The offspring's true `values` where they are `known`, and the rows that are `asked` now."""

    offspring: Population
    values: Array
    known: Array
    asked: Array


class Screening(NamedTuple):
    """The archive before this generation, and the optimum of the last model if it `injects`."""

    archive: Archive
    optimum: Array | None = None
    round: Round | None = None
    injects: bool = True


@part("surrogate")
class Surrogate(Evaluation):
    """Ranks the offspring by a linear or quadratic model, and evaluates them until it is trusted.

    The most promising are evaluated first, half as many again in each round, until Kendall's τ
    between model and objective on the newest 15 points reaches `agreement`. The model's optimum
    joins the next offspring, except under constraints. Hansen 2019.
    """

    agreement: float = number(0.85, "The τ from which a model is trusted.", above=0, at_most=1)
    most_terms: int = count(
        1000,
        "The most coefficients of a model. The full quadratic has (n + 1)(n + 2)/2; where not "
        "even a linear one fits, all offspring are evaluated.",
        at_most=10_000,
    )

    def init(self, setup: Setup) -> Screening:
        # No quadratic fits the kinks of a merit. Its false optimum would yet rank first by the same
        # model, generation after generation, and drive up the step and the penalties.
        injects = "constraints" not in setup.circumstances.distorted
        return Screening(Archive(np.empty((0, setup.n)), np.empty(0)), injects=injects)

    def request(
        self, state: Screening, offspring: Population, sampling: Sampling
    ) -> tuple[Screening, Request]:
        size = offspring.size
        if sampling.sizes.n >= self.most_terms:
            return state, Request(offspring.actual_points)
        # A lone offspring is left to explore.
        if state.optimum is not None and size > 1:
            last = np.arange(size) == size - 1
            optimum = np.broadcast_to(state.optimum, offspring.points.shape)
            offspring = offspring.injected(sampling.model, optimum, last)
        nothing = Round(offspring, np.full(size, np.nan), np.zeros(size, bool), np.empty(0, int))
        first = int(1 + max(0.02 * size, 4 - len(state.archive.values)))
        return self._ask(state, nothing, self._fit(state.archive, sampling), first)

    def receive(
        self, state: Screening, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Screening, Request | Population]:
        if state.round is None:
            return state, offspring.with_values(values)
        offspring, true, known, asked = state.round
        points, true, known = offspring.actual_points, true.copy(), known.copy()
        true[asked], known[asked] = values, True
        size = max(offspring.size, 2 * self._terms(sampling.sizes.n))
        archive = added(state.archive, points[known], true[known], size)
        model, spent = self._fit(archive, sampling), int(known.sum())
        if spent < offspring.size:
            newest = int(max(15, min(1.2 * spent, 0.75 * offspring.size)))
            if (
                model is None
                or not np.isfinite(true[known]).all()
                or agreement(model(archive.points[:newest]), archive.values[:newest])
                < self.agreement
            ):
                going = Round(offspring, true, known, asked)
                return self._ask(state, going, model, math.ceil(spent / 2))
            predicted = model(points)
            true = predicted - predicted.min() + true[known].min()
        optimum = model.optimum(archive.points[0]) if model and state.injects else None
        if optimum is not None and not np.abs(optimum).max() < LARGEST:
            optimum = None
        return Screening(archive, optimum, None, state.injects), offspring.with_values(true)

    def _ask(
        self, state: Screening, going: Round, model: Quadratic | None, count: int
    ) -> tuple[Screening, Request]:
        """Request the `count` most promising offspring that have no value yet."""
        points, rows = going.offspring.actual_points, np.flatnonzero(~going.known)
        if model is not None:
            rows = rows[np.argsort(model(points[rows]), kind="stable")]
        return state._replace(round=going._replace(asked=rows[:count])), Request(
            points[rows[:count]]
        )

    def _fit(self, archive: Archive, sampling: Sampling) -> Quadratic | None:
        enough = len(archive.values) >= 3
        return Quadratic(archive, sampling.model, self.most_terms) if enough else None

    def _terms(self, n: int) -> int:
        return max((d for d in terms(n) if d <= self.most_terms), default=0)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 8 * self._terms(sizes.n) ** 2, "Set a smaller `evaluation.most_terms`."
