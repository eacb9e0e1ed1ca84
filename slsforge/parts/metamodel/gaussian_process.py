"""A local model that passes through the values near the best point."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.belief import Belief
from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.operators import eigh
from slsforge.core.part import part
from slsforge.core.settings import count
from slsforge.core.slots import Metamodel
from slsforge.core.tree import lazy
from slsforge.parts.failures import failed
from slsforge.parts.metamodel import kernel, trust
from slsforge.parts.noise import JITTER

UNIT = 0.5
"""The distance, in deviations, at which the kernel's terms are of one size."""
FARTHEST_TRIAL, SHORTEST_TRIAL = 2.8, 1e-9
"""In deviations. Beyond, its quartic terms are guesswork; nearer, the point is the best one."""
FLATTEST = 0.03
"""The least curvature that is believed, as a share of the greatest."""
POINTS_PER_VARIABLE = 6
"""The Hessian of fewer points is mostly chance."""
CHOICE = 3
"""The nearest points are chosen from this many times as many of the latest."""


class Local(NamedTuple):
    """`regression` holds the first `seen` evaluations of generation `number`, and the earlier ones.

    `error` is its rank error on the first lot that it had not seen.
    """

    variances: Array
    trust: trust.Trust
    working: bool
    number: int = -1
    regression: kernel.Regression | None = None
    seen: int = 0
    error: float | None = None


class Interpolation(Belief):
    """The belief of a regression. Its derivatives are those at the best point."""

    def __init__(self, regression: kernel.Regression) -> None:
        self._model, row = regression, regression.best
        self.best = regression.points[row], float(regression.values[row])
        self.minimum = self.best[0]
        self.maturity = min(1, len(regression.values) / (POINTS_PER_VARIABLE * len(self.best[0])))

    @lazy
    def gradient(self) -> Array:
        return self._model.derivatives[0] * (UNIT * len(self.minimum) ** 0.5)

    @lazy
    def curvature(self) -> tuple[Array, Array]:
        values, vectors = eigh(np.nan_to_num(self._model.derivatives[1], True, 0, 0, 0))
        return np.maximum(np.abs(values), FLATTEST * np.abs(values).max() + 1e-300), vectors

    def predict(self, points: Array) -> Array:
        model = self._model
        return model.values[model.best] + model.gap * model.mean(model.chart.inward(points))

    def uncertainty(self, points: Array) -> Array:
        return self._model.variance(self._model.chart.inward(points))

    def trial(self, radius: float) -> Array | None:
        model = self._model
        step = model.step(min(radius, FARTHEST_TRIAL) / UNIT)
        if not SHORTEST_TRIAL < math.sqrt(step.dot(step)) < math.inf:
            return None
        return model.points[model.best] + model.chart.axes.dot(step)


@part("gaussian-process")
class GaussianProcess(Metamodel):
    """A Gaussian process with polynomial terms, on the points that are nearest to the best one.

    The marginal likelihood gives each term its variance, and picks a power of f to fit. It rests
    when its predictions rank little better than chance or a new point ties with the best, each
    time for twice as long. It rests for good under noise, on a ridge, and in a restart with a
    larger population, which is there to look past local minima.
    """

    points: int = count(
        "min(200, 15 * n, 1.5 * (n + 1) * (n + 2))",
        "The most points in the model. A fit costs their cube.",
        at_least=3,
        at_most=2000,
    )

    def init(self, setup: Setup) -> Local:
        local = setup.circumstances.population <= 1
        return Local(kernel.FIRST, trust.Trust(np.empty(0), 0 if local else math.inf), local)

    def fit(self, state: Local, sampling: Sampling) -> Local:
        if not state.working:
            return state
        fresh = sampling.fresh
        if state.regression is None or state.number != sampling.number:
            state = self._refitted(state, sampling)
        if state.regression is None or state.seen == fresh:
            return state
        return self._extended(state, *sampling.latest(fresh - state.seen))._replace(seen=fresh)

    def belief(self, state: Local, sampling: Sampling) -> Interpolation | None:
        return None if state.regression is None else Interpolation(state.regression)

    def update(self, state: Local, generation: Generation) -> Local:
        judged = state.trust
        if judged.useful_step is not None:
            judged = judged._replace(useful_step=None, on_a_ridge=False)
        if (model := state.regression) is not None:
            gained = bool(model.squares[model.best] > 0)
            judged = trust.judge(judged, state.error or 0.0, gained, model.gap, generation)
        if generation.domain.noisy and judged.rests:
            judged = judged._replace(resumes=math.inf)
        return Local(state.variances, judged, generation.number + 1 >= judged.resumes)

    def publish(self, state: Local) -> Mapping[Any, Any]:
        model = state.regression
        doubtful = model is not None and trust.suspects_noise(state.trust)
        return {
            signals.WANTS_PROBES: state.working,
            signals.DOUBTFUL_POINT: model.points[model.best] if model and doubtful else None,
            signals.SAW_NOISE: bool(state.trust.noise),
            signals.USEFUL_STEP: state.trust.useful_step,
            signals.ON_A_RIDGE: state.trust.on_a_ridge,
        }

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        rows = self.worked_out(sizes._asdict()).points + sizes.offspring
        remedy = 'Put it in "by-size", or set a smaller `metamodel.points` or population.'
        return 16 * rows**2 + 10 * sizes.n * (sizes.n + rows), remedy

    def _refitted(self, state: Local, sampling: Sampling) -> Local:
        """A new fit. It leaves out this generation's points where it can, to be tested on them."""
        fresh, model = sampling.fresh, sampling.model
        points, values = sampling.latest(CHOICE * self.points + fresh)
        if len(values) < kernel.FEWEST:
            return state
        usable, seen = ~failed(values), fresh
        if usable[fresh:].sum() >= kernel.FEWEST:
            usable[:fresh], seen = False, 0
        points, values = points[usable], values[usable]
        axes = model.shape.dense() * (model.step * UNIT * len(model.center) ** 0.5)
        if fitted := kernel.fit(axes, points, values, state.variances, self.points):
            return Local(fitted[1], state.trust, True, sampling.number, fitted[0], seen)
        return Local(state.variances, trust.resting(state.trust, sampling), False)

    def _extended(self, state: Local, points: Array, values: Array) -> Local:
        """With new points. A second value of the best point measures the noise."""
        model, judged, error = state.regression, state.trust, state.error
        assert model is not None
        values = np.where(failed(np.append(values, model.values))[: len(values)], np.nan, values)
        again = (points == model.points[model.best]).all(axis=1)
        if again.any():
            change = np.nan_to_num(values[again] - model.values[model.best], posinf=0, neginf=0)
            noise = float(np.abs(change).max())
            judged = judged._replace(noise=noise * (noise > JITTER * abs(model.values[model.best])))
            points, values = points[~again], values[~again]
        z = model.chart.inward(points)
        if error is None and len(values):
            error = trust.rank_error(model, model.mean(z), values)
        near = np.isfinite(values) & (np.vecdot(z, z) < kernel.FARTHEST**2)
        for row in values.argsort(kind="stable")[: self.points]:
            if near[row]:
                model = model.with_point(points[row], values[row])
        return state._replace(trust=judged, regression=model, error=error)
