"""The rules that end a run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.settings import number
from slsforge.core.slots import Reason, Restart

CHECK_EVERY = 5
NARROW = Reason("x-tolerance", "The distribution has shrunk to a point.", converged=True)
DIVERGED = Reason("diverged", "The search diverged: the objective may have no lower bound.")


@part("never", default=True)
class Never(Restart):
    """Stops a run that has converged or diverged, and never starts it again.

    Hansen 2016, Appendix B.3.
    """

    batched = True
    x_tolerance: float = number(1e-12, "The deviation, over sigma0, that is a point.", at_least=0)

    def init(self, setup: Setup) -> Array:
        return setup.sigma

    def reasons(self, state: Array, generation: Generation) -> Mapping[Reason, Any]:
        if (generation.number + 1) % CHECK_EVERY:
            return {}
        model = generation.next_model
        largest = model.deviations.max(axis=-1)
        resolution = 4e-16 * np.abs(model.center).max(axis=-1)
        return {
            NARROW: largest < np.maximum(self.x_tolerance * state, resolution),
            DIVERGED: largest > 1e20 * state,
        }
