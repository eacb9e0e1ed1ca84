"""The belief of a Gaussian process."""

import math

import numpy as np

from slsforge.core.belief import Belief
from slsforge.core.model import Array
from slsforge.core.operators import eigh
from slsforge.core.tree import lazy
from slsforge.parts.metamodel import kernel

UNIT = 0.5
"""The distance, in deviations, at which the kernel's terms are of one size."""
FARTHEST_TRIAL, SHORTEST_TRIAL = 2.8, 1e-9
"""In deviations. Beyond, its quartic terms are guesswork; nearer, the point is the best one."""
FLATTEST = 0.03
"""The least curvature that is believed, as a share of the greatest."""
POINTS_PER_VARIABLE = 6
"""The Hessian of fewer points is mostly chance."""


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
    def hessian(self) -> Array:
        return self._model.derivatives[1]

    @lazy
    def curvature(self) -> tuple[Array, Array]:
        values, vectors = eigh(np.nan_to_num(self.hessian, True, 0, 0, 0))
        return np.maximum(np.abs(values), FLATTEST * np.abs(values).max() + 1e-300), vectors

    def predict(self, points: Array) -> Array:
        model = self._model
        return model.values[model.best] + model.gap * model.mean(model.chart.inward(points))

    def uncertainty(self, points: Array) -> Array:
        return self._model.variance(self._model.chart.inward(points))

    def trial(self, radius: float) -> Array | None:
        model = self._model
        step = self.step(min(radius, FARTHEST_TRIAL) / UNIT)
        if not SHORTEST_TRIAL < math.sqrt(step.dot(step)) < math.inf:
            return None
        return model.points[model.best] + model.chart.axes.dot(step)

    def step(self, radius: float) -> Array:
        """From the best point, in the kernel's units."""
        return self._model.step(radius)
