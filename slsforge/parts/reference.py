"""Q8: the point about which the shape is estimated."""

from collections.abc import Collection
from typing import Any

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Counts
from slsforge.core.part import part
from slsforge.core.settings import choice, count
from slsforge.core.slots import Reference
from slsforge.parts.classifier import Classifying, ellipsoid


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


@part("weighted-mean")
class WeightedMean(Reference):
    """The mean of the selected points under the weights of `usage`.

    eig(X, Σ w_i x_i): with weights that fall with the rank, the weighted form of the mean of X_B.
    Pošík 2010, Section 4.
    """

    batched = True

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.mean(generation.points)

    def reads(self) -> Collection[str]:
        return ("weights",)


@part("next-center")
class NextCenter(Reference):
    """The new center, wherever that is: the shape reaches from it to the points.

    eig(X_S, m'). Teytaud and Teytaud 2009; Bosman, Grahl and Thierens 2008.
    """

    batched = True

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.next_center


@part("worst")
class Worst(Reference):
    """The worst point: the shape stretches along the way from it to the good ones.

    eig(X_S, x_λ), or eig(X_S, x_μ) among the selected. Pošík 2010, Question 8, footnote 2.
    """

    batched = True
    among: str = choice("all", ("all", "selected"), "The points that it is the worst of.")
    count: int = count(1, "Take the mean of so many of the worst.")

    def point(self, state: Any, generation: Generation) -> Array:
        points = generation.points if self.among == "all" else generation.selected
        return points[..., -self.count :, :].mean(axis=-2)


@part("discarded-mean")
class DiscardedMean(Reference):
    """The mean of the few best discarded points.

    eig(X, mean X_W), with X_W the ranks μ + 1 to μ + `count`. Pošík 2010, Section 4.
    """

    batched = True
    least = Counts(discarded=1)
    count: int = count(15, "The size of X_W, at most the number discarded.")

    def point(self, state: Any, generation: Generation) -> Array:
        # A short generation may discard nothing: then the last selected point is the nearest.
        first = min(generation.selected_count, generation.population.size - 1)
        return generation.points[..., first : first + self.count, :].mean(axis=-2)


@part("classifier")
class Classifier(Classifying, Reference):
    """The center of the ellipsoid that separates the selected points from the discarded.

    The fit is that of the shape "classifier". Pošík and Franc 2007.
    """

    batched = True

    def point(self, state: Any, generation: Generation) -> Array:
        return generation.shared(ellipsoid).center
