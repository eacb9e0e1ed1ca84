"""The first evaluations of a run, for the parts that give way after them."""

import attrs

from slsforge.core.model import Setup
from slsforge.core.settings import count


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class Allowance:
    """The settings that say how many they are."""

    evaluations: int = count("1000 * n", "How many evaluations are the first ones.", at_least=0)
    if_distorted: int = count(
        "40 * n",
        "The most with integers, and for an evaluation under constraints too.",
        at_least=0,
    )

    def left(self, setup: Setup, distorted: bool) -> int:
        """What the earlier starts have left of them."""
        allowed = min(self.evaluations, self.if_distorted) if distorted else self.evaluations
        return allowed - int(setup.circumstances.evaluations)
