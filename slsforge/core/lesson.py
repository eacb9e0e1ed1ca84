"""What a shape learns from: the answers to Q3, Q4 and Q8, put together."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Sizes
from slsforge.core.operators import Operator
from slsforge.core.tree import lazy


class Vectors:
    """Rows (..., k, n) as a shape sees them (`plain`) and with that shape undone (`whitened`).

    Give either or both; the other is computed when asked for.
    """

    def __init__(
        self, operator: Operator, plain: Array | None = None, whitened: Array | None = None
    ) -> None:
        self.operator = operator
        if plain is not None:
            self.plain = plain
        if whitened is not None:
            self.whitened = whitened

    @lazy
    def plain(self) -> Array:
        return self.operator.apply(self.whitened)

    @lazy
    def whitened(self) -> Array:
        return self.operator.solve(self.plain)


class Path(NamedTuple):
    """One more vector, (..., 1, n), that teaches with a `rate` of its own.

    `variance` is its expected whitened variance under random selection, per run.
    """

    vector: Vectors
    rate: float
    variance: Any = 1.0


class Lesson:
    """The weighted vectors from the reference point, and the memory that takes their estimate.

    A wrapper hands its inner shape `lesson.replace(...)`.
    """

    def __init__(
        self, generation: Generation, memory: Any, memory_state: Any, persistent: bool, eager: bool
    ) -> None:
        self.generation = generation
        self.weights: Weights = generation.weights
        self.memory, self.memory_state = memory, memory_state
        self.persistent = persistent
        """Whether the step size carries the scale, and so is divided out of the vectors."""
        self.eager = eager
        """Whether a correction must see all that is learned, so that none of it may be put off."""
        self.paths: tuple[Path, ...] = ()
        self.pace: Array | None = None
        """A factor on all the rates, per run, with which a wrapper slows its inner shape."""

    @lazy
    def steps(self) -> Vectors:
        """Each point's vector from the center that it was drawn around."""
        return self._measured(None)

    @lazy
    def vectors(self) -> Vectors:
        """Each point's vector from the reference point, best first."""
        generation = self.generation
        if generation.reference is generation.model.center:
            return self.steps
        return self._measured(generation.reference)

    def rate(self, shape: Any) -> float:
        """The share of the new shape that the estimate makes up."""
        generation = self.generation
        suggested = _suggested(shape.suggested_rate, generation.sizes)
        return self.memory.share(self.memory_state, generation, suggested)

    def blend(self, shape: Any, variances: Array, estimate: Array) -> Array:
        """The variances that the memory makes of the old ones and an estimate, one by one."""
        change = self.rate(shape) * (estimate / variances - 1)
        if self.pace is not None:
            change = change * self.pace[..., None]
        return variances * self.memory.growth(change)

    def replace(self, **changes: Any) -> "Lesson":
        twin = object.__new__(Lesson)
        twin.__dict__ = self.__dict__ | changes
        return twin

    def _measured(self, reference: Array | None) -> Vectors:
        generation = self.generation
        _, _, shape, law = generation.model
        if reference is not None:
            if reference.ndim < generation.points.ndim:
                reference = reference[..., None, :]
            steps = (generation.points - reference) / generation.step_sizes[..., None]
            vectors = Vectors(shape, steps)
        else:
            draws = generation.draws if generation.population.plain else None
            vectors = Vectors(shape, generation.steps, draws)
        # A blend assumes Gaussian lengths, and diverges on heavy tails.
        if self.memory.keeps and not law.gaussian:
            vectors = Vectors(shape, whitened=law.to_gaussian(vectors.whitened))
        if self.persistent:
            return vectors
        known = vars(vectors).items()
        inflation = generation.step_sizes[..., None]
        return Vectors(shape, **{key: inflation * rows for key, rows in known if key != "operator"})


@lru_cache(maxsize=256)
def _suggested(suggested_rate: Callable[[Sizes], float], sizes: Sizes) -> float:
    return suggested_rate(sizes)
