"""The shape of the separating ellipsoid."""

from collections.abc import Collection

import numpy as np

from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.operators import Dense, Operator, spectral
from slsforge.core.part import Features, part
from slsforge.core.slots import Shape
from slsforge.parts.classifier import Classifying, ellipsoid

SMALLEST_LEVEL = 1e-2
"""The least R/ρ: selected points that coincide with the reference point say nothing of size."""


@part("classifier")
class Classifier(Classifying, Shape):
    """Takes the shape of an ellipsoid that separates the selected points from the discarded.

    In whitened steps z, Q(z) = zᵀHz + bᵀz + e is fitted by a squared hinge loss, pulled towards
    the sphere ‖z‖² = ρ that holds the selected share of all draws. No curvature is left below a
    quarter of the largest. The estimate is A (R/ρ) H⁻¹ Aᵀ, with R the largest vᵀHv over the
    selected points' vectors v from the reference point. After Pošík and Franc 2007, who train a
    perceptron, which does not end on points that cannot be separated.
    """

    batched = True

    def init(self, setup: Setup) -> Dense:
        return Dense(setup.deviations[..., None] * np.eye(setup.n))

    def operator(self, state: Dense) -> Operator:
        return state

    def learn(self, state: Dense, lesson: Lesson) -> Dense:
        generation, memory = lesson.generation, lesson.memory
        fit, model = generation.shared(ellipsoid), generation.model
        reference = generation.reference
        if reference.ndim < generation.points.ndim:
            reference = reference[..., None, :]
        away = (generation.points - reference)[..., : generation.selected_count, :]
        vectors = model.shape.solve(away / (model.step * fit.unit)[..., None, None])
        reach = np.vecdot(vectors @ fit.curvature, vectors).max(axis=-1) / fit.level
        size = np.maximum(reach, SMALLEST_LEVEL)
        if not lesson.persistent:
            size = size * model.step**2

        def stretches(curvatures: Array) -> Array:
            change = lesson.rate(self) * (size[..., None] / curvatures - 1)
            if lesson.pace is not None:
                change = change * lesson.pace[..., None]
            if memory.keeps_volume and lesson.persistent:
                change = change - change.mean(axis=-1, keepdims=True)
            return np.sqrt(memory.growth(change))

        return Dense(state.matrix @ spectral(stretches, fit.curvature))

    def suggested_rate(self, sizes: Sizes) -> float:
        """All selected points count alike, whatever weights `usage` gives them."""
        return super().suggested_rate(sizes._replace(mu_eff=sizes.selected))

    def suits(self, n: int, features: Features) -> Counts:
        offspring = max(40, n * (n + 3)) if "no-memory" in features.gives else 4 * n
        return Counts(offspring, discarded=1)

    def reads(self) -> Collection[str]:
        return ("reference", "memory")
