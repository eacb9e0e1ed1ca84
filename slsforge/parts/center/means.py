"""Centers that are made of this generation's points."""

from collections.abc import Collection
from typing import Any

from slsforge.core.generation import Generation
from slsforge.core.model import Array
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

    def next_center(self, state: Any, generation: Generation) -> Array:
        center = generation.model.center
        return center + self.rate * (generation.selected.mean(axis=-2) - center)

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

    def next_center(self, state: Any, generation: Generation) -> Array:
        if self.weights == "positive" and self.rate == 1:
            return generation.mean(generation.points)
        center = generation.model.center
        weights = getattr(generation.weights, self.weights)
        return center + self.rate * generation.mean(
            generation.points - center[..., None, :], weights
        )

    def reads(self) -> Collection[str]:
        return ("weights",) if self.weights == "positive" else ("signed-weights",)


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
