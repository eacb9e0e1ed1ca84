"""Evaluation with nothing in between."""

from slsforge.core.part import part
from slsforge.core.slots import Evaluation


@part("direct", default=True)
class Direct(Evaluation):
    """Evaluates each offspring once.

    Pošík 2010, Algorithm 1, line 10.
    """

    batched = True
