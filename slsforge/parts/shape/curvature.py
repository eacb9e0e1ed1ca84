"""A shape that follows the metamodel."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from slsforge.core import signals
from slsforge.core.errors import IncompatibleParts
from slsforge.core.lesson import Lesson
from slsforge.core.model import Setup
from slsforge.core.operators import Dense, Operator
from slsforge.core.part import Features, part
from slsforge.core.settings import nested, number
from slsforge.core.slots import Shape


@part("with-curvature")
class WithCurvature(Shape):
    """Moves the shape towards the inverse of a trusted metamodel's Hessian.

    A ← A H^(−rate/2), with H the Hessian in the coordinates of the draws, scaled to keep the
    volume. If the model gives up on a ridge, the shape becomes round. In any other generation the
    inner shape learns as it would alone.
    """

    batched = follows_model = True
    shape: Shape = nested("full", "shape", "The shape that is moved, and that learns otherwise.")
    rate: float = number(
        "min(0.35, 1.1 / n)",
        "The rate beside a model that passes through the values.",
        at_least=0,
        at_most=1,
    )
    smoothing_rate: float = number(
        "min(0.5, 3.8 / n**1.5)", "The rate beside a model that smooths.", at_least=0, at_most=1
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not ("takes-paths" in self.shape.gives() and self.shape.adopts):
            raise IncompatibleParts(
                f'"with-curvature" replaces a scatter, but "{self.shape.name}" has none of its '
                'own, or no adopt(). Wrap "full" or "diagonal", and put other wrappers outside.'
            )

    def init(self, setup: Setup) -> Any:
        return self.shape.init(setup)

    def learn(self, state: Any, lesson: Lesson) -> Any:
        belief, old = lesson.generation.belief, self.operator(state)
        if signals.ON_A_RIDGE.of(lesson.generation):
            n = lesson.generation.sizes.n
            return self.adopt(state, Dense(np.eye(n) * math.exp(old.log_determinant / n)), lesson)
        if belief is None or not belief.maturity:
            return self.shape.learn(state, lesson)
        curvatures, directions = belief.curvature
        rate = belief.maturity * (self.smoothing_rate if belief.best is None else self.rate)
        logs = np.log(curvatures)
        new = old.dense().dot(
            (directions * np.exp(rate / 2 * (logs.mean() - logs))).dot(directions.T)
        )
        if not (lesson.persistent or signals.STEP_IS_LED.of(lesson.generation)):
            estimated = self.operator(self.shape.learn(state, lesson))  # It alone holds the scale.
            new = new * np.exp((estimated.log_determinant - old.log_determinant) / len(new))
        return self.adopt(state, Dense(new), lesson) if np.isfinite(new).all() else state

    def adopt(self, state: Any, shape: Operator, lesson: Lesson) -> Any:
        return self.shape.adopt(state, shape, lesson)

    def operator(self, state: Any) -> Operator:
        return self.shape.operator(state)

    def freedom(self, n: int) -> float:
        return self.shape.freedom(n)

    def reads(self) -> Collection[str]:
        return ("belief",)

    def remark(self, features: Features) -> str | None:
        return None if "belief" in features.gives else "with no metamodel, there is no curvature"
