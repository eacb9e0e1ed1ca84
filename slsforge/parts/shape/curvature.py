"""A shape that follows the curvature of a model of the objective."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from slsforge.core.errors import IncompatibleParts
from slsforge.core.generation import Weights
from slsforge.core.lesson import Lesson, Vectors
from slsforge.core.model import Setup
from slsforge.core.operators import Operator
from slsforge.core.part import Features, part
from slsforge.core.settings import nested
from slsforge.core.slots import Shape


class Whole(Lesson):
    """A lesson whose estimate replaces the old shape."""

    def rate(self, shape: Shape) -> float:
        return 1.0


@part("with-curvature")
class WithCurvature(Shape):
    """Takes the shape from the Hessian of a model of the objective, while there is one.

    `descent` and `trend` publish the axes a_i that their Hessian suggests, and C ← Σ a_i a_iᵀ.
    In any other generation the inner shape learns as it would alone.
    """

    batched = True
    shape: Shape = nested("full", "shape", "The shape that takes the axes.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if "takes-paths" not in self.shape.gives():
            raise IncompatibleParts(
                f'"with-curvature" replaces a scatter, but "{self.shape.name}" has none of its '
                'own. Wrap "full" or "diagonal", and put other wrappers outside.'
            )

    def init(self, setup: Setup) -> Any:
        return self.shape.init(setup)

    def learn(self, state: Any, lesson: Lesson) -> Any:
        axes = lesson.generation.published.get("model_axes")
        if axes is not None:
            equal = np.full(len(axes), 1 / len(axes))
            lesson = Whole(lesson.generation, lesson.memory, lesson.memory_state, lesson.persistent)
            vectors = Vectors(self.operator(state), plain=axes * math.sqrt(len(axes)))
            vars(lesson).update(vectors=vectors, weights=Weights(equal, equal))
        return self.shape.learn(state, lesson)

    def operator(self, state: Any) -> Operator:
        return self.shape.operator(state)

    def freedom(self, n: int) -> float:
        return self.shape.freedom(n)

    def reads(self) -> Collection[str]:
        return ()

    def remark(self, features: Features) -> str | None:
        if "model-axes" in features.gives:
            return None
        return "the curvature has no effect here: it comes from the evaluation `descent` or `trend`"
