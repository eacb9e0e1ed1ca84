"""A generation as one factor of a shape sees it: in that factor's own coordinates."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model
from slsforge.core.operators import Operator
from slsforge.core.population import Offspring, Population
from slsforge.core.tree import lazy

Encode = Callable[[Array], Array]
"""A linear map from rows of real displacements to rows in a factor's coordinates."""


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
        if real is None or not real.points.size:
            return real
        return attrs.evolve(real, points=self._at(real.points), steps=self.encode(real.steps))

    def _at(self, points: Array) -> Array:
        center = self._real.model.center
        if points.ndim > center.ndim:
            return self.encode(points - center[..., None, :])
        return self.encode((points - center)[..., None, :])[..., 0, :]


def behind(generation: Generation, old: Any, new_outer: Operator | None = None) -> Encoded:
    """The generation as the inner factor of the product `old` sees it.

    A factor that is estimated from scratch must fit what the `new_outer` leaves over.
    """
    outer = new_outer or old.outer
    whitened = generation.whitened if new_outer is None else None
    return Encoded(generation, old.inner, outer.solve, outer.solve(generation.steps), whitened)


def sampling_in(sampling: Sampling, factor: Operator) -> Sampling:
    """The same moment, with the factor in place of the whole shape."""
    twin = object.__new__(Sampling)
    twin.__dict__ = vars(sampling) | {"model": sampling.model._replace(shape=factor)}
    return twin


def proposed_behind(inner: Any, state: Any, offspring: Offspring, sampling: Sampling) -> Offspring:
    """What the shape's inner factor proposes, with its steps sent through the outer one."""
    product: Any = sampling.model.shape
    made = inner.propose(state, offspring, sampling_in(sampling, product.inner))
    if made.steps is None or made.steps is offspring.steps:
        return made
    return made._replace(steps=product.outer.apply(made.steps))
