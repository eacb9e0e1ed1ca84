"""A choice between two parts by the number of variables, for any slot."""

from collections.abc import Collection

from slsforge.core.errors import RecipeError
from slsforge.core.part import Part, part
from slsforge.core.register import ANY_SLOT
from slsforge.core.settings import count, nested


@part("by-size")
class BySize(Part):
    """Picks one of two parts by the number of variables n.

    `small` runs where n ≤ `up_to`, and `large` above. Nest it for more than two.
    """

    slot = ANY_SLOT
    formula_names = ()
    up_to: int = count(100, "The largest n for `small`.")
    small: Part = nested(None, None, "The part for few variables.")
    large: Part = nested(None, None, "The part for many variables.")

    def for_dimension(self, n: int) -> Part:
        if self.small is None or self.large is None:
            raise RecipeError('"by-size" needs both `small` and `large`.')
        return (self.small if n <= self.up_to else self.large).for_dimension(n)

    def turning_points(self) -> Collection[int]:
        return (self.up_to + 1,)
