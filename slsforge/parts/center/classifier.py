"""The center of the separating ellipsoid."""

from typing import Any

from slsforge.core.generation import Generation
from slsforge.core.model import Array
from slsforge.core.part import part
from slsforge.core.settings import number
from slsforge.core.slots import Center
from slsforge.parts.classifier import Classifying, ellipsoid


@part("classifier")
class Classifier(Classifying, Center):
    """The center of the ellipsoid that separates the selected points from the discarded.

    m ← m + rate · step · A u, with u = −H⁻¹b/2 from the fit of the shape "classifier", shortened
    to a length of √ρ at most. Where n or fewer points are selected, the fit and u start from their
    mean in place of m. Pošík and Franc 2007.
    """

    batched = True
    rate: float = number(1.0, "The share of the way that the center goes.", above=0)

    def next_center(self, state: Any, generation: Generation) -> Array:
        center = generation.model.center
        return center + self.rate * (generation.shared(ellipsoid).center - center)
