"""Step sizes that do not look at the points."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.part import Features, part
from slsforge.core.settings import number
from slsforge.core.slots import Step


@part("constant")
class Constant(Step):
    """Enlarges the shape by a constant, or not at all: the shape carries the scale.

    Points are drawn from N(m, c · C), so the step is √c. Yuan and Gallagher 2005; Pošík 2010,
    Question 6.
    """

    batched = True
    persistent = False
    variance_factor: float = number(1.0, "c, the factor on the covariance.", above=0)

    def init(self, setup: Setup) -> Array:
        return np.full(setup.batch, self.variance_factor)[()]

    def first_step(self, setup: Setup) -> Array:
        return np.full(setup.batch, math.sqrt(self.variance_factor))[()]

    def next_step(self, state: Any, generation: Generation) -> Array:
        return generation.model.step

    def idle_when(self, features: Features) -> str | None:
        if (
            self.variance_factor != 1
            or not {"exponential-map"} & features.gives
            or "memory" not in features.reads
        ):
            return None
        return "the exponential memory then keeps the trace, and scales as `natural-gradient` would"

    def publish(self, state: Array) -> Mapping[Any, Any]:
        return {signals.VARIANCE_FACTOR: state}


@part("scheduled")
class Scheduled(Step):
    """Shrinks the step by the same factor in every generation, whatever the values.

    σ ← factor · σ. Rudlof and Köppen 1996; Pošík 2010, Section 2.
    """

    batched = True
    factor: float = number("1 - 0.1 / n", "The factor per generation.", above=0, at_most=1)

    def next_step(self, state: Any, generation: Generation) -> Array:
        return self.factor * generation.model.step
