"""Q8: the point about which the shape is estimated."""

from typing import Any

from slsforge.core.generation import Generation
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.settings import count
from slsforge.core.slots import Reference


@part("selected-mean")
class SelectedMean(Reference):
    """The mean of the selected points: the shape is their distribution.

    eig(X_S, mean X_S), the maximum-likelihood choice. Pošík 2010, Question 8.
    """

    batched = True

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.selected.mean(axis=-2)


@part("previous-center")
class PreviousCenter(Reference):
    """The center that the points were drawn around: the shape is that of the selected steps.

    eig(X_S, previous center), the principle behind CMA-ES. Pošík 2010, Question 8.
    """

    batched = True

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.model.center


@part("best-mean")
class BestMean(Reference):
    """The mean of the few best selected points.

    eig(X, mean X_B), with X_B the `count` best. Pošík 2010, Section 4.
    """

    batched = True
    count: int = count(15, "The size of X_B, at most the number selected.")

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.selected[..., : self.count, :].mean(axis=-2)
