"""The belief that the objective is a quadratic near the center."""

import math

import numpy as np

from slsforge.core.belief import Belief
from slsforge.core.model import Array, Model
from slsforge.core.operators import eigh
from slsforge.core.tree import lazy

FLATTEST = 0.08
"""The least curvature that is believed, as a share of the mean. A flat axis has no minimum."""
LONGEST_MOVE = 0.9
"""How far the minimum may be, in deviations: a quadratic holds only where its points lie."""


class Quadratic(Belief):
    """f ≈ gradient · z + zᵀ hessian z / 2, where z is the draw from which `model` makes a point.

    Without a `hessian` it is a plane, and with a number for one a round bowl. The mean curvature
    counts as at least `least`. `error` is the standard error of each entry of the gradient.
    """

    def __init__(
        self,
        model: Model,
        gradient: Array,
        hessian: Array | float = 0.0,
        error: float = 0.0,
        least: float = 0.0,
    ) -> None:
        self.model, self.gradient, self.error, self._least = model, gradient, error, least
        self.hessian, self.maturity = np.asarray(hessian), float(np.ndim(hessian) == 2)

    def predict(self, points: Array) -> Array:
        z = self.model.shape.solve(self.model.steps_to(points))
        return np.vecdot(z, self.gradient + np.dot(z, self.hessian) / 2)

    @lazy
    def curvature(self) -> tuple[Array, Array]:
        n = len(self.gradient)
        values, vectors = (
            eigh(self.hessian) if self.maturity else (np.full(n, self.hessian), np.eye(n))
        )
        # Beside this share of the slope, a curvature moves the minimum by less than a rounding
        # error.
        unseen = 1e-16 * np.abs(self.gradient).max() + 1e-300
        return np.maximum(values, FLATTEST * max(values.mean(), self._least, unseen)), vectors

    @lazy
    def minimum(self) -> Array:
        (values, vectors), model = self.curvature, self.model
        # A curvature below the fit's own error would send the center wandering.
        move = -vectors.dot(self.gradient.dot(vectors) / np.maximum(values, 2 * self.error))
        move *= LONGEST_MOVE / max(math.sqrt(move.dot(move) / len(move)), LONGEST_MOVE)
        return model.center + model.step * model.shape.apply(move[None])[0]
