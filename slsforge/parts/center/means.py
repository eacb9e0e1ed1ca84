"""Centers that are means of points, or single points."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Setup
from slsforge.core.part import part
from slsforge.core.settings import choice, number
from slsforge.core.slots import Center


@part("mean")
class Mean(Center):
    """The plain mean of the selected points.

    m ← m + rate · (mean X_S − m). Pošík 2010, Question 5.
    """

    batched = True
    rate: float = number(1.0, "The share of the way that the center goes.", above=0)
    best_below: float | None = number(
        None,
        "While the step rule's variance factor is below this, the best point stands for the mean, "
        "as in AMaLGaM.",
        above=0,
    )

    def next_center(self, state: Any, generation: Generation) -> Array:
        center, goal = generation.model.center, generation.selected.mean(axis=-2)
        if (
            self.best_below is not None
            and (factor := signals.VARIANCE_FACTOR.of(generation)) is not None
        ):
            narrow = factor < self.best_below
            goal = np.where(narrow[..., None], generation.points[..., 0, :], goal)
        return center + self.rate * (goal - center)

    def reads(self) -> Collection[str]:
        return ()


@part("weighted-mean")
class WeightedMean(Center):
    """The mean of the points under the weights of `usage`.

    m ← m + rate · Σ w_i (x_i − m). With the signed weights this is a step along the natural
    gradient. Hansen, Arnold and Auger 2015, Algorithms 5 and 6.
    """

    batched = True
    weights: str = choice("positive", ("positive", "signed"), "Which weights of `usage`.")
    rate: float = number(1.0, "The share of the way that the center goes.", above=0)

    def init(self, setup: Setup) -> Array | None:
        signed = self.weights == "signed"
        return np.zeros((*setup.batch, setup.sizes.offspring)) if signed else None

    def update(self, state: Array | None, generation: Generation) -> Array | None:
        if state is None:
            return None
        unit = generation.weights.shared(_at_unit_length)
        return unit if unit.ndim == state.ndim else np.tile(unit, (len(state), 1))

    def publish(self, state: Array) -> Mapping[Any, Any]:
        """The weights of the move, at unit length, so that a shape's path can follow the center."""
        return {signals.CENTER_WEIGHTS: state}

    def next_center(self, state: Any, generation: Generation) -> Array:
        if self.weights == "positive" and self.rate == 1:
            return generation.mean(generation.points)
        center, _, shape, law = generation.model
        moves = generation.points - center[..., None, :]
        weights = getattr(generation.weights, self.weights)
        if self.weights == "signed" and not law.gaussian:
            # A long jump ranks last, and its negative weight would throw the center far back.
            tamed = generation.step_sizes[..., None] * shape.apply(generation.gaussian)
            taught = np.s_[..., : weights.shape[-1], :]
            moves = np.where(weights[..., None] < 0, tamed[taught], moves[taught])
        return center + self.rate * generation.mean(moves, weights)

    def reads(self) -> Collection[str]:
        return ("weights",) if self.weights == "positive" else ("signed-weights",)


def _at_unit_length(weights: Weights) -> Array:
    signed = weights.signed
    return signed / np.maximum(np.sqrt(np.vecdot(signed, signed))[..., None], 1e-150)


@part("best")
class Best(Center):
    """The best point of the generation.

    m ← x_1. Pošík 2010, Question 5.
    """

    batched = True

    def next_center(self, state: Any, generation: Generation) -> Array:
        return generation.points[..., 0, :]

    def reads(self) -> Collection[str]:
        return ()


class Incumbent(NamedTuple):
    point: Array
    outcome: Array


@part("best-so-far")
class BestSoFar(Center):
    """The best point since the start, whether or not it survives selection.

    m ← x_1 if f(x_1) ≤ f(m): a tie moves it, so that it crosses plateaus. Pošík 2010, Question 5.
    """

    batched = True

    def init(self, setup: Setup) -> Incumbent:
        return Incumbent(setup.center, np.full((*setup.batch, 1), np.inf))

    def update(self, state: Incumbent, generation: Generation) -> Incumbent:
        # The value belongs to the point that was told, not to its clipped stand-in.
        point, outcome = (
            generation.population.actual_points[..., 0, :],
            generation.outcomes[..., 0, :],
        )
        moves = (generation.rate(outcome) <= generation.rate(state.outcome))[..., None]
        return Incumbent(
            np.where(moves, point, state.point), np.where(moves, outcome, state.outcome)
        )

    def next_center(self, state: Incumbent, generation: Generation) -> Array:
        return state.point

    def reads(self) -> Collection[str]:
        return ()
