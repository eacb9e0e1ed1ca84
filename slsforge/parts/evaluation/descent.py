"""Spending evaluations where a local model is least sure, and where it is lowest."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model, Setup, Sizes
from slsforge.core.operators import eigh
from slsforge.core.part import part
from slsforge.core.population import Origin, Population, Request
from slsforge.core.settings import count, flag, number
from slsforge.parts.evaluation import kernel, trust
from slsforge.parts.evaluation.guide import Guide, axes_towards, followed, published
from slsforge.parts.evaluation.surrogate import Archive, added
from slsforge.parts.evaluation.turns import TakingTurns

PROBE = 0.5
"""The distance of a probe, as a share of an offspring's. It is the unit of all lengths here."""
RADIUS, LEAST_RADIUS, MOST_RADIUS = 1.4, 0.7, 5.6
"""How far a Newton step may go."""
SHORT, MOST_STEPS = 0.3, 3
"""The Newton steps of a generation end with one that fails or is short, or after so many."""
STEADY_MOVE = 0.55
"""The move of the center that leaves the step size as it is."""
FLATTEST = 0.03
"""The least curvature that the shape believes, as a share of the greatest."""


class Round(NamedTuple):
    """An open generation: its model, and the `lengths` of its Newton steps so far.

    `guesses` are the model's values for the probes among the `asked`, and `error` their rank error.
    """

    model: kernel.Regression
    asked: Array
    guesses: Array
    error: float = 0.0
    lengths: tuple[float, ...] = ()


class Descending(NamedTuple):
    archive: Archive
    variances: Array
    radius: float
    trust: trust.Trust
    round: Round | None = None
    guide: Guide | None = None


@part("descent")
class Descent(TakingTurns):
    """Leads the search by a local model, with two to four evaluations in a generation.

    The model is a Gaussian process with polynomial terms, fitted to the nearest points in the
    shape's coordinates. Of the offspring's directions, the one that it knows least is probed. Then
    come Newton steps on the model, while they succeed. The center goes to the best point, the step
    size follows the length of that move, and the shape `with-curvature` takes the Hessian. Where
    the model ranks badly, on a plateau, under noise and in a restart with a larger population, the
    generation is left to `otherwise` and to the recipe's own answers. If it fails far below its
    widest step, they get a wider step and a round shape to go on with.
    """

    together: bool = flag(False, "Ask for λ points at once: λ − 1 probes and one Newton step.")
    points: int = count(
        "min(200, 15 * n, 1.5 * (n + 1) * (n + 2))",
        "The most points in the model. A fit costs their cube.",
        at_least=3,
        at_most=2000,
    )
    step_rate: float = number(
        "min(0.45, 1.1 / n)", "How closely the step size follows the move.", at_least=0, at_most=1
    )
    shape_rate: float = number(
        "min(0.35, 1.1 / n)", "How closely the shape follows the Hessian.", at_least=0, at_most=1
    )

    def begin(self, setup: Setup) -> Descending:
        archive = Archive(np.empty((0, setup.n)), np.empty(0))
        resumes = 0 if setup.circumstances.population <= 1 else math.inf
        return Descending(archive, kernel.FIRST, RADIUS, trust.Trust(np.empty(0), resumes))

    def witness(self, own: Descending, points: Array, values: Array) -> Descending:
        if own.trust.resumes == math.inf:
            return own
        return own._replace(archive=added(own.archive, points, values, 3 * self.points))

    def open(
        self, own: Descending, offspring: Population, sampling: Sampling
    ) -> tuple[Descending, Request | None]:
        own, (points, values) = own._replace(round=None, guide=None), own.archive
        if sampling.number < own.trust.resumes:
            return own, None
        if trust.suspects_noise(own.trust):
            # The rest of a whole generation is better spent on offspring than on waiting.
            more = offspring.actual_points[1:] if self.together else points[:0]
            return own, Request(np.vstack((points[values.argmin()], more)))
        if own.trust.rests or len(values):
            return self._probe(own, offspring, sampling)
        center, directions = sampling.model.center, _directions(offspring)
        directions = directions[:-1] if self.together else directions[::2][: min(4, len(center))]
        return own, Request(np.vstack((center, _chart(center, sampling).outward(directions))))

    def answer(
        self, own: Descending, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Descending, Request | Population | None]:
        if own.round is None:
            if trust.suspects_noise(own.trust):
                own = _repeated(own, values)
            return self._probe(own, offspring, sampling)
        model, asked, guesses, error, lengths = own.round
        gained, radius = values[-1] < model.heights[model.best], own.radius
        if len(guesses):
            error = trust.rank_error(model, guesses, values[: len(guesses)])
        for row in values.argsort(kind="stable")[: self.points]:
            if math.isfinite(values[row]):
                model = model.with_point(asked[row], values[row])
        if lengths:
            radius = max(radius, 3 * lengths[-1]) if gained else radius / 2
            own = own._replace(radius=min(max(radius, LEAST_RADIUS), MOST_RADIUS))
        going = not lengths or (gained and lengths[-1] > SHORT and len(lengths) < MOST_STEPS)
        if going and not self.together and (step := _newton(model, own.radius)):
            stepping = Round(model, step[0], guesses[:0], error, (*lengths, step[1]))
            return own._replace(round=stepping), Request(step[0])
        own = self._finish(own, model, error, lengths[0] if lengths else 0.0, sampling)
        return own, offspring.with_values(_predicted(model, offspring))

    def close(self, own: Descending, generation: Generation) -> Descending:
        # The user's own points, which are all there is if the open request has lapsed.
        population = generation.population
        if (told := (population.origin == Origin.FOREIGN) | (own.guide is None)).any():
            own = self.witness(own, population.actual_points[told], population.values[told])
        return own._replace(round=None, guide=own.guide and own.guide._replace(axes=None))

    def steer(self, own: Descending, generation: Generation) -> Model:
        return followed(own.guide, generation)

    def shares(self, own: Descending) -> Mapping[str, Any]:
        return published(own.guide)

    def gives(self) -> Collection[str]:
        return ("model-axes",)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        rows = self.worked_out(sizes._asdict()).points + sizes.offspring
        remedy = 'Put it in "by-size", or set a smaller `evaluation.points` or population.'
        return 16 * rows**2 + 10 * sizes.n * (sizes.n + rows), remedy

    def _probe(
        self, own: Descending, offspring: Population, sampling: Sampling
    ) -> tuple[Descending, Request | None]:
        points, values = own.archive
        best = points[values.argmin()] if len(values) else sampling.model.center
        fitted = kernel.fit(_chart(best, sampling), points, values, own.variances, self.points)
        if fitted is None:
            return own._replace(trust=trust.resting(own.trust, sampling)), None
        (model, variances), directions = fitted, _directions(offspring)
        step = _newton(model, own.radius) if self.together else None
        mean, variance = model.predict(directions)
        probes = offspring.size - bool(step) if self.together else 1
        rows = np.argsort(-variance, kind="stable")[:probes]
        asked = model.chart.outward(directions[rows])
        probing = Round(model, asked, mean[rows])
        if step:
            probing = Round(model, np.vstack((asked, step[0])), mean[rows], lengths=(step[1],))
        return own._replace(variances=variances, round=probing), Request(probing.asked)

    def _finish(
        self,
        own: Descending,
        model: kernel.Regression,
        error: float,
        length: float,
        sampling: Sampling,
    ) -> Descending:
        """A Newton step of some `length` that has failed still counts for a little."""
        best, step = model.z[model.best], sampling.model.step
        move = math.sqrt(best.dot(best))
        step = step * min(max(max(move, 0.15 * length) / STEADY_MOVE, 0.15), 3) ** self.step_rate
        judged, step = trust.judge(own.trust, error, move > 0, model.gap, step, sampling)

        # The Hessian of the first few points is mostly chance.
        rate = self.shape_rate * min(1, len(model.heights) / (6 * len(best)))
        curvatures, directions = eigh(np.nan_to_num(model.expansion(best)[1], False, 0, 0, 0))
        sizes = np.maximum(np.abs(curvatures), FLATTEST * np.abs(curvatures).max() + 1e-300)
        axes = axes_towards(sizes, directions, rate, sampling.model)
        if judged.lost:
            axes = np.eye(len(best)) * math.exp(sampling.model.shape.log_determinant / len(best))
        guide = Guide(model.points[model.best], step, axes)
        return own._replace(trust=judged, round=None, guide=guide)


def _chart(origin: Array, sampling: Sampling) -> kernel.Chart:
    model = sampling.model
    return kernel.Chart(origin, model.shape.dense() * (model.step * PROBE * len(origin) ** 0.5))


def _directions(offspring: Population) -> Array:
    draws = offspring.draws
    return draws / (np.sqrt(np.vecdot(draws, draws))[:, None] + 1e-300)


def _newton(model: kernel.Regression, radius: float) -> tuple[Array, float] | None:
    """The point of a step, as one row, and the step's length; None if the model offers none."""
    step = model.step(radius)
    length = math.sqrt(step.dot(step))
    point = model.points[model.best] + step[None].dot(model.chart.axes.T)
    return (point, length) if 1e-9 < length < math.inf else None


def _repeated(own: Descending, values: Array) -> Descending:
    """After a second value of the best point, which a model that interpolates cannot hold."""
    points, known = own.archive
    rows = np.arange(len(known))
    earlier = known[rows >= np.isfinite(values).sum()].min(initial=np.inf)
    again = (known == values[0]) & (rows < len(values))
    noise = float(np.nan_to_num(abs(values[0] - earlier), posinf=0))
    archive = Archive(points[~again], known[~again])
    return own._replace(archive=archive, trust=own.trust._replace(noise=noise))


def _predicted(model: kernel.Regression, offspring: Population) -> Array:
    """The model's order, from the best true value, and with the true gap at the median."""
    draws = offspring.draws * (PROBE / offspring.draws.shape[1] ** 0.5)
    rises = np.nan_to_num(model.mean(model.z[model.best] + draws))
    rises -= rises.min()
    return model.heights[model.best] + model.gap * rises / (np.sort(rises)[len(rises) // 2] or 1)
