"""Variance scaling along single axes, as a wrapper that any shape can wear."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Sampling
from slsforge.core.lesson import Lesson, Vectors
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.operators import Dense, Diagonal, Operator, Product, each_matrix
from slsforge.core.part import Features, part
from slsforge.core.population import Offspring
from slsforge.core.settings import nested, number
from slsforge.core.slots import Shape
from slsforge.parts.progress import Record, challenged, density_correlation, no_record


class Stretched(NamedTuple):
    inner: Any
    record: Record
    factor: Array
    stretch: Operator


@part("axis-scaling")
class AxisScaling(Shape):
    """Enlarges a shape along those of its main axes that lie on a slope: a trigger per axis.

    c ← η c after an improvement, and else c/η, between 1 and `ceiling`. An axis has its variance
    multiplied by c while the rank correlation between the selected points' values and their
    density along that axis is above the threshold. The axes are the variables if the shape learns
    at most n numbers. Pošík 2010, Section 2, after Grahl, Bosman and Rothlauf 2006.
    """

    batched = True
    shape: Shape = nested("full", "shape", "The shape that is enlarged.")
    threshold: float = number(
        0.0,
        "The correlation that shows a slope. Around an optimum it tends to 0 as n grows.",
        at_least=-1,
        at_most=1,
    )
    growth: float = number(1 / 0.9, "η, the change of c in one generation.", at_least=1)
    ceiling: float = number(10.0, "The largest c, and the first.", at_least=1)

    def init(self, setup: Setup) -> Stretched:
        ones = np.ones_like(setup.center)
        rotates = self._rotates(setup.n)
        stretch = Dense(ones[..., None] * np.eye(setup.n)) if rotates else Diagonal(ones)
        # From c = 1 the axis along a slope collapses before c has grown, and improvements end.
        factor = np.full(setup.batch, self.ceiling)[()]
        return Stretched(self.shape.init(setup), no_record(setup), factor, stretch)

    def learn(self, state: Stretched, lesson: Lesson) -> Stretched:
        generation = lesson.generation
        inner = self.shape.learn(state.inner, _seen_by(self.shape.operator(state.inner), lesson))
        record = challenged(state.record, generation)
        change = np.where(record.improved, self.growth, 1 / self.growth)
        factor = np.clip(state.factor * change, 1, self.ceiling)
        steps = generation.steps[..., : max(3, generation.selected_count), :]

        def lengths(along_axes: Array) -> Array:
            on_slope = density_correlation(np.abs(along_axes).mT) > self.threshold
            return np.where(on_slope, np.sqrt(factor)[..., None], 1.0)

        if not self._rotates(generation.sizes.n):
            return Stretched(inner, record, factor, Diagonal(lengths(steps)))
        root = self.shape.operator(inner).dense()
        axes = each_matrix(lambda matrix: np.linalg.eigh(matrix)[1], root @ root.mT)
        stretch = (axes * lengths(steps @ axes)[..., None, :]) @ axes.mT
        return Stretched(inner, record, factor, Dense(stretch))

    def operator(self, state: Stretched) -> Operator:
        return Product(state.stretch, self.shape.operator(state.inner))

    def propose(self, state: Stretched, offspring: Offspring, sampling: Sampling) -> Offspring:
        proposed = self.shape.propose(state.inner, offspring, sampling)
        if proposed.steps is None or proposed.steps is offspring.steps:
            return proposed
        return proposed._replace(steps=state.stretch.apply(proposed.steps))

    def publish(self, state: Stretched) -> Mapping[Any, Any]:
        return self.shape.publish(state.inner)

    def freedom(self, n: int) -> float:
        return self.shape.freedom(n)

    def suits(self, n: int, features: Features) -> Counts:
        return Counts(selected=10)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 6 * sizes.n**2 * self._rotates(sizes.n), 'Wrap the shape "diagonal".'

    def reads(self) -> Collection[str]:
        return ()

    def _rotates(self, n: int) -> bool:
        return self.shape.freedom(n) > n


def _seen_by(operator: Operator, lesson: Lesson) -> Lesson:
    """The same vectors, to be whitened by the inner shape: like AVS, the stretch stays in them."""
    paths = (
        path._replace(vector=Vectors(operator, plain=path.vector.plain)) for path in lesson.paths
    )
    return lesson.replace(
        steps=Vectors(operator, plain=lesson.steps.plain),
        vectors=Vectors(operator, plain=lesson.vectors.plain),
        paths=tuple(paths),
    )
