"""A center for each offspring, made of its parents."""

from collections.abc import Collection

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.population import Offspring
from slsforge.core.settings import choice
from slsforge.core.slots import Center
from slsforge.parts.heredity import averaged, picked


@part("recombined")
class Recombined(Center):
    """Draws each offspring around its own parents, as many as the selection's `mates`.

    "discrete" takes each variable from a random one of them, "intermediate" takes their mean, and
    "weighted" their mean under the weights of `usage`. One parent is copied. An offspring's step
    is its mutation alone, and the model's center is the mean of all the selected points.
    Hansen, Arnold and Auger 2015, Section 2.3.
    """

    batched = True
    recombination: str = choice(
        "discrete", ("discrete", "intermediate", "weighted"), "How the parents become one point."
    )

    def init(self, setup: Setup) -> Array:
        """The state is the weight of each parent."""
        return np.ones((*setup.batch, setup.sizes.selected))

    def update(self, state: Array, generation: Generation) -> Array:
        positive = generation.weights.positive
        weights = positive if self.recombination == "weighted" else np.ones(positive.shape[-1])
        return np.broadcast_to(weights, (*state.shape[:-1], positive.shape[-1]))

    def next_center(self, state: Array, generation: Generation) -> Array:
        if self.recombination == "weighted":
            return generation.mean(generation.points)
        return generation.selected.mean(axis=-2)

    def propose(self, state: Array, offspring: Offspring, sampling: Sampling) -> Offspring:
        if sampling.previous is None:
            return offspring
        points = sampling.previous.points
        if self.recombination == "discrete":
            centers = picked(sampling, points, sampling.sizes.n)
        elif sampling.parents is not None:
            centers = averaged(sampling.parents, points, state)
        else:
            return offspring
        return offspring._replace(offsets=centers - sampling.model.center[..., None, :])

    def gives(self) -> Collection[str]:
        return ("per-offspring",)

    def ignores(self, gives: Collection[str]) -> Collection[str]:
        return ("weights",) if "one-mate" in gives else ()

    def reads(self) -> Collection[str]:
        return ("parents", "previous-points") + ("weights",) * (self.recombination == "weighted")
