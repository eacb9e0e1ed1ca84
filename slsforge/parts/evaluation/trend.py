"""Following the bowl that lies under ripples, steps or noise."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model, Setup, Sizes
from slsforge.core.operators import eigh
from slsforge.core.part import Counts, part
from slsforge.core.population import Origin, Population
from slsforge.core.settings import count, number
from slsforge.core.slots import Evaluation
from slsforge.parts.evaluation import bowl
from slsforge.parts.evaluation.guide import Guide, axes_towards, followed, published
from slsforge.parts.evaluation.surrogate import Archive
from slsforge.parts.progress import cumulated

FARTHEST, LONGEST_MOVE = 30, 0.9
"""The squared distance of a point that is kept, and the length of a move, per variable."""
FLATTEST = 0.08
"""The least curvature that is believed, as a share of the mean."""
PER_ERROR, PER_MOVE, PER_PATH = 2.6, 1.7, 0.3
"""How the step size follows the minimum's standard error, the move, and moves that line up."""
WITHOUT_SIGNAL = 0.72
"""The share of the step that is aimed at where the fit sees nothing, so that a run ends."""
STRAIGHT = 0.85
"""The length of the path, over that of a straight one, from which the step does not shrink."""
MOST_EFFORT = 4
"""The factor on the points in a restart with a larger population, at most."""


class Following(NamedTuple):
    """The `path` of the moves' directions. The `guide` is `fresh` until it has been followed."""

    archive: Archive
    path: Array
    effort: float
    guide: Guide | None = None
    fresh: bool = False


@part("trend")
class Trend(Evaluation):
    """Leads the search by a quadratic that smooths over the ranks of many generations.

    All offspring are evaluated. The center goes to the quadratic's minimum, and the shape
    `with-curvature` takes its Hessian. The step size aims at a multiple of that minimum's standard
    error and of the move, so it stays wide for as long as ripples hide the bowl. A restart with a
    larger population keeps more points, and narrows more slowly.
    """

    least = Counts(offspring=4)
    points: int = count(
        "min(1800, 3.5 * (n + 1) * (n + 2) + 140)",
        "The most points in the model.",
        at_least=3,
        at_most=20_000,
    )
    most_variables: int = count(
        20, "Above this n the quadratic is round, and the shape learns alone.", at_most=100
    )
    step_rate: float = number(
        "min(0.6, 0.65 / sqrt(n))", "How closely the step follows its aim.", at_least=0, at_most=1
    )
    shape_rate: float = number(
        "min(0.5, 3.8 / n**1.5)",
        "How closely the shape follows the fit.",
        at_least=0,
        at_most=1,
    )

    def init(self, setup: Setup) -> Following:
        archive = Archive(np.empty((0, setup.n)), np.empty(0))
        return Following(archive, np.zeros(setup.n), setup.circumstances.population)

    def receive(
        self, state: Following, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Following, Population]:
        model, n = sampling.model, sampling.sizes.n
        points, known = self._added(state, offspring.points, values)
        z = model.shape.solve(model.steps_to(points))
        near = np.vecdot(z, z) < FARTHEST * n
        state = state._replace(archive=Archive(points[near], known[near]), guide=None)
        # On a plateau the fit would shrink away from its edges, beyond which it may go down.
        tied = np.sum(values == known.min(initial=np.inf)) > max(1, len(values) / 3)
        if not tied and near.sum() >= 3 and known[near].min() < known[near].max():
            fitted = bowl.fit(z[near], known[near], n > self.most_variables)
            if np.isfinite(fitted.hessian).all():
                state = self._guided(state, fitted, model)
        return state, offspring.with_values(values)

    def update(self, state: Following, generation: Generation) -> Following:
        population, archive = generation.population, state.archive
        if (told := population.origin == Origin.FOREIGN).any():
            archive = self._added(state, population.actual_points[told], population.values[told])
        guide = state.guide._replace(axes=None) if state.guide and state.fresh else None
        return state._replace(archive=archive, guide=guide, fresh=False)

    def revise(self, state: Following, generation: Generation) -> Model:
        return followed(state.guide, generation)

    def publish(self, state: Following) -> Mapping[str, Any]:
        return published(state.guide)

    def gives(self) -> Collection[str]:
        return ("model-axes",)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        n, settings = sizes.n, self.worked_out(sizes._asdict())
        terms = n + 2 + n * (n + 1) // 2 * (n <= settings.most_variables)
        remedy = 'Put it in "by-size", or set a smaller `evaluation.most_variables`.'
        return 4 * terms * (MOST_EFFORT * settings.points + 2 * terms), remedy

    def _added(self, state: Following, points: Array, values: Array) -> Archive:
        """An invalid value stays, as the worst: it shows where not to go."""
        size = int(self.points * min(state.effort, MOST_EFFORT))
        return Archive(
            np.concatenate((points, state.archive.points))[:size],
            np.concatenate((np.fmin(values, np.inf), state.archive.values))[:size],
        )

    def _guided(self, state: Following, fitted: bowl.Bowl, model: Model) -> Following:
        (gradient, hessian, variance), n = fitted, len(model.center)
        round_ = n > self.most_variables
        curvatures, directions = (hessian.diagonal(), np.eye(n)) if round_ else eigh(hessian)
        curvatures = np.maximum(curvatures, FLATTEST * max(curvatures.mean(), 0.2))
        # A curvature below the fit's own error would send the center wandering.
        damped = np.maximum(curvatures, math.sqrt(variance))
        move = directions.dot(gradient.dot(directions) / damped) / -2
        length = math.sqrt(move.dot(move) / n) + 1e-300
        heading, length, rate = move / length, min(length, LONGEST_MOVE), 2 / (n + 4)
        path = cumulated(state.path, rate, heading)

        error = math.sqrt(variance) / 2 / math.exp(np.log(curvatures).mean())
        # The part of the gradient that chance does not explain.
        real = max(0, 1 - n * variance / (gradient.dot(gradient) + 1e-300))
        cover = min(PER_ERROR * error, WITHOUT_SIGNAL ** (1 / state.effort))
        aim = min(max(math.hypot(cover, PER_MOVE * length * math.sqrt(real)), 0.1), 1.5)
        lined_up = math.sqrt(path.dot(path) / n)
        # Down a slope the points lie behind the center, and their ranks pass for a bowl.
        if lined_up > STRAIGHT * math.sqrt(2 / rate - 1):
            aim = max(aim, 1)
        guide = Guide(
            model.center + model.step * length * model.shape.apply(heading[None])[0],
            model.step * aim**self.step_rate * math.exp(PER_PATH * rate * (lined_up - 1)),
            None if round_ else axes_towards(curvatures, directions, self.shape_rate, model),
        )
        return state._replace(path=path, guide=guide, fresh=True)
