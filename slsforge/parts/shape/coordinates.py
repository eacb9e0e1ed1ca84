"""A generation as one factor of a shape sees it: in that factor's own coordinates."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np

from slsforge.core.generation import Generation, Moment
from slsforge.core.model import Array, Model
from slsforge.core.operators import Operator
from slsforge.core.population import Population
from slsforge.core.tree import lazy

Encode = Callable[[Array], Array]
"""A linear map from rows of real displacements to rows in a factor's coordinates."""
M = TypeVar("M", bound=Moment)


def sampling_in(sampling: M, factor: Operator) -> M:
    """The same moment, with the factor in place of the whole shape."""
    center, step, _, law = sampling.model
    twin = object.__new__(type(sampling))
    twin.__dict__ = vars(sampling) | {"model": Model(center, step, factor, law)}
    return twin


class Encoded(Generation):
    """The generation whose points are `encode`d displacements from the center, which is 0.

    Its model has `factor` for a shape. `whitened` may be given where it is known already.
    """

    def __init__(
        self,
        generation: Generation,
        factor: Operator,
        encode: Encode,
        steps: Array,
        whitened: Array | None = None,
    ) -> None:
        real, population = generation.model, generation.population
        self._real, self.encode, self._shared = generation, encode, {}
        self.model = Model(np.zeros(real.center.shape), real.step, factor, real.law)
        self.steps, self.points = steps, steps * generation.step_sizes[..., None]
        plain = population.plain and whitened is not None
        self.population = Population(
            self.points, population.draws, steps, population.values, population.traits, plain
        )
        if whitened is not None:
            self.whitened = whitened

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @lazy
    def reference(self) -> Array:
        reference = self._real.reference
        return self.model.center if reference is self._real.model.center else self._at(reference)

    @lazy
    def next_center(self) -> Array:
        return self._at(self._real.next_center)

    @lazy
    def previous(self) -> Population | None:
        real = self._real.previous
        if real is None:
            return None
        return attrs.evolve(real, points=self._at(real.points), steps=self.encode(real.steps))

    def _at(self, points: Array) -> Array:
        center = self._real.model.center
        if points.ndim > center.ndim:
            return self.encode(points - center[..., None, :])
        return self.encode((points - center)[..., None, :])[..., 0, :]
