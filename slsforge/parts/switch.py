"""Q2: whether the law of the draws changes during a run."""

from collections.abc import Sequence
from typing import Any

from slsforge.core.generation import Generation
from slsforge.core.model import Setup
from slsforge.core.part import part
from slsforge.core.settings import count, nested
from slsforge.core.slots import Base, Switch


@part("never")
class Never(Switch):
    """The base distribution holds for the whole run.

    Pošík 2010, Question 2.
    """

    batched = True

    def laws(self, state: Any) -> Sequence[tuple[Base, Any]]:
        return ()


@part("on-schedule")
class OnSchedule(Switch):
    """Changes the whole distribution after a set number of generations.

    From generation `after` on, each draw moves to the same quantile of `to`.
    Pošík 2010, Question 2.
    """

    batched = True
    to: Base = nested("cauchy", "base", "The law to change to.")
    after: int = count(10, "The generations that the base is used for.", at_least=0)

    def init(self, setup: Setup) -> int:
        return 0

    def update(self, state: int, generation: Generation) -> int:
        return state + 1

    def laws(self, state: int) -> Sequence[tuple[Base, Any]]:
        return [(self.to, True)] if state >= self.after else ()
