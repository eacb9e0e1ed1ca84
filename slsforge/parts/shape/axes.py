"""Shapes whose axes are the coordinate axes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from slsforge.core import operators
from slsforge.core.lesson import Lesson
from slsforge.core.model import Array, Counts, Setup
from slsforge.core.operators import per_run
from slsforge.core.part import Features, part
from slsforge.core.slots import Shape
from slsforge.parts.shape.estimated import Change, Estimated

SMALLEST_GROWTH = 1e-16
"""A variance that is estimated as zero is floored at this share of the old one."""


@part("fixed")
class Fixed(Shape):
    """Learns nothing: the shape stays as it starts, a sphere in units of `sigma0`.

    A = I. Hansen, Arnold and Auger 2015, Section 2.4.
    """

    batched = True

    def init(self, setup: Setup) -> operators.Diagonal:
        return operators.Diagonal(setup.deviations)

    def operator(self, state: operators.Diagonal) -> operators.Operator:
        return state

    def adopt(self, state: Any, shape: operators.Operator, lesson: Lesson) -> operators.Diagonal:
        return operators.Diagonal(np.sqrt(shape.variances))

    def freedom(self, n: int) -> float:
        return 0

    def gives(self) -> Collection[str]:
        return ("diagonal-operator",)

    def reads(self) -> Collection[str]:
        return ()


@part("diagonal")
class Diagonal(Estimated):
    """Learns one deviation for each variable, and no rotation.

    S = diag Σ w_i v_i v_iᵀ, with v the vectors from the reference point. Larrañaga et al. 1999;
    Ros and Hansen 2008.
    """

    batched = True

    def init(self, setup: Setup) -> operators.Diagonal:
        return operators.Diagonal(setup.deviations)

    def operator(self, state: operators.Diagonal) -> operators.Operator:
        return state

    def take(self, state: operators.Diagonal, change: Change, lesson: Lesson) -> operators.Diagonal:
        rows = change.rows(whitened=True)
        squares = np.square(rows, rows if change.paths else None)  # With paths, a copy already.
        relative = self.pooled(lesson.generation.mean(squares, change.weights))
        relative = relative - per_run(change.mass)
        if lesson.memory.keeps_volume and lesson.persistent:
            relative = relative - per_run(np.add.reduce(relative, -1) / relative.shape[-1])
        growth = np.maximum(lesson.memory.growth(relative), SMALLEST_GROWTH)
        return operators.Diagonal(state.deviations * np.sqrt(growth))

    def adopt(self, state: Any, shape: operators.Operator, lesson: Lesson) -> operators.Diagonal:
        return operators.Diagonal(
            np.sqrt(self.pooled(shape.variances)) * np.ones(lesson.generation.sizes.n)
        )

    def pooled(self, variances: Array) -> Array:
        return variances

    def freedom(self, n: int) -> float:
        return n

    def gives(self) -> Collection[str]:
        return (*super().gives(), "diagonal-operator")

    def suits(self, n: int, features: Features) -> Counts:
        return Counts(selected=int(5 * n**0.5) + 10 if "no-memory" in features.gives else 1)


@part("isotropic")
class Isotropic(Diagonal):
    """Learns one deviation for all variables.

    S = (Σ w_i ‖v_i‖² / n) I, with v the vectors from the reference point. Pošík 2010, Question 7.
    """

    batched = True

    def pooled(self, variances: Array) -> Array:
        return variances.mean(axis=-1, keepdims=True)

    def freedom(self, n: int) -> float:
        return 1
