"""Shapes that are a product of two factors: A = outer · inner."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.coordinates import Encoded, behind, proposed_behind, sampling_in
from slsforge.core.generation import Sampling
from slsforge.core.lesson import Lesson, Vectors
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.operators import Operator, Product
from slsforge.core.part import part
from slsforge.core.population import Offspring
from slsforge.core.settings import flag, nested
from slsforge.core.slots import Memory, Shape
from slsforge.parts.shape.full import Full


class Link(NamedTuple):
    """The state of one factor, and of its own memory if it has one."""

    shape: Any
    memory: Any


class Links(NamedTuple):
    outer: Link
    inner: Link
    pace: Array


@part("chain")
class Chain(Shape):
    """Multiplies two shapes, each of which learns in its own coordinates and at its own rates.

    A = second · first. The first, inner factor sees each step y as second⁻¹ y. The second, outer
    one sees second · z, as if it were alone, so neither learns again what the other holds. Full,
    then diagonal, is diagonal decoding: Akimoto and Hansen 2020.
    """

    batched = True
    first: Shape = nested("full", "shape", "The factor that a draw goes through first.")
    second: Shape = nested("diagonal", "shape", "The factor that a draw goes through next.")
    first_memory: Memory | None = nested(None, "memory", "If not set, the recipe's memory.")
    second_memory: Memory | None = nested(None, "memory", "If not set, the recipe's memory.")
    damped: bool = flag(
        True,
        "Where the first factor is a full matrix, divide the second's rates by max(1, √κ − 1), "
        "with κ the condition number of the first's correlations. Else a quick second factor "
        "keeps turning a narrow shape out of its valley.",
    )

    def init(self, setup: Setup) -> Links:
        def link(shape: Shape, memory: Memory | None, scale: Array) -> Link:
            own = setup._replace(scale=scale, memory=memory or setup.memory)
            return Link(shape.init(own), memory and memory.init(own))

        ones = np.ones(setup.batch)[()]
        outer = link(self.second, self.second_memory, ones)
        return Links(outer, link(self.first, self.first_memory, setup.scale), ones)

    def operator(self, state: Links) -> Product:
        return Product(
            self.second.operator(state.outer.shape), self.first.operator(state.inner.shape)
        )

    def learn(self, state: Links, lesson: Lesson) -> Links:
        generation, old = lesson.generation, self.operator(state)
        afresh = not (self.first_memory or lesson.memory).keeps
        if afresh and not (self.second_memory or lesson.memory).keeps:
            # Nothing is kept, so the outer factor fits the real steps and the inner what is left.
            seen = Encoded(generation, old.outer, lambda rows: rows, generation.steps)
        else:
            whitened = generation.whitened
            seen = Encoded(
                generation,
                old.outer,
                lambda rows: old.outer.apply(old.solve(rows)),
                old.outer.apply(whitened),
                whitened,
            )
        own = lesson_in(seen, lesson, self.second_memory, state.outer.memory)
        if self.damped and own.memory.keeps:
            own.pace = state.pace if own.pace is None else own.pace * state.pace
        outer = _learned(self.second, self.second_memory, state.outer, own)

        new_outer = self.second.operator(outer.shape) if afresh else None
        seen = behind(generation, old, new_outer)
        own = lesson_in(seen, lesson, self.first_memory, state.inner.memory)
        inner = _learned(self.first, self.first_memory, state.inner, own)
        new_inner = self.first.operator(inner.shape)
        n = generation.sizes.n
        full = self.first.freedom(n) >= super().freedom(n)
        stale = self.damped and full and new_inner is not old.inner
        return Links(outer, inner, _pace(new_inner) if stale else state.pace)

    def propose(self, state: Links, offspring: Offspring, sampling: Sampling) -> Offspring:
        operator = sampling.model.shape
        assert isinstance(operator, Product)
        offspring = proposed_behind(self.first, state.inner.shape, offspring, sampling)
        if not any("per-offspring" in part.gives() for part in self.second.walk()):
            return offspring
        if offspring.steps is None:
            halfway = operator.inner.apply(offspring.draws)
        else:
            halfway = operator.outer.solve(offspring.steps)
        fed = offspring._replace(draws=halfway, steps=None)
        made = self.second.propose(state.outer.shape, fed, sampling_in(sampling, operator.outer))
        steps = operator.outer.apply(made.draws) if made.steps is None else made.steps
        return made._replace(draws=offspring.draws, steps=steps)

    def publish(self, state: Links) -> Mapping[Any, Any]:
        return published_behind(self.first, state.inner.shape)

    def freedom(self, n: int) -> float:
        return min(super().freedom(n), self.second.freedom(n) + self.first.freedom(n))

    def reads(self) -> Collection[str]:
        return ()

    def all_reads(self) -> set[str]:
        factors = (self.second, self.second_memory), (self.first, self.first_memory)
        return {
            what
            for shape, own_memory in factors
            for what in shape.all_reads()
            if what != "memory" or own_memory is None
        }

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        # Only a diagonal outer factor gives the variances of a product without its matrix.
        outer = list(self.second.walk())
        diagonal = (
            "diagonal-operator" in outer[-1].gives() and self.second.freedom(sizes.n) <= sizes.n
        )
        linear = diagonal and not any(isinstance(part, Chain) for part in outer)
        return (4 * sizes.offspring * sizes.n, "") if linear else Full().footprint(sizes)


def lesson_in(
    seen: Encoded, lesson: Lesson, memory: Memory | None = None, memory_state: Any = None
) -> Lesson:
    """The lesson for one factor, under its own memory if it has one."""
    if memory is None:
        memory, memory_state = lesson.memory, lesson.memory_state
    own = Lesson(seen, memory, memory_state, lesson.persistent, lesson.eager)
    own.weights, own.pace = lesson.weights, lesson.pace
    own.paths = tuple(
        path._replace(vector=Vectors(seen.model.shape, plain=seen.encode(path.vector.plain)))
        for path in lesson.paths
    )
    return own


def published_behind(inner: Shape, state: Any) -> dict[str, Array]:
    """What the inner factor publishes, but for its path, which is in coordinates of its own."""
    return {
        name: array for name, array in inner.publish(state).items() if name != signals.SHAPE_PATH
    }


def _learned(shape: Shape, memory: Memory | None, link: Link, lesson: Lesson) -> Link:
    learned = shape.learn(link.shape, lesson)
    return Link(learned, memory and memory.update(link.memory, lesson.generation))


def _pace(inner: Operator) -> Array:
    """1/β of Akimoto and Hansen (2020)."""
    rows = inner.dense() / np.sqrt(inner.variances)[..., None]
    correlations = rows @ rows.mT
    values = np.linalg.eigvalsh(np.where(np.isfinite(correlations), correlations, 1))
    ratio = np.sqrt(values[..., -1] / np.maximum(values[..., 0], 1e-16))
    return 1 / np.maximum(1, ratio - 1)
