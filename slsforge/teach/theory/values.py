"""What the formulas take and give."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# A float for a number that went in, an array for an array.
Values = Any


class OperatingPoint(NamedTuple):
    """A step size, and the progress per generation that it gives."""

    step: Values
    progress: Values


def at_least(lowest: float, name: str, value: ArrayLike) -> Values:
    """Give `value` as floats, or refuse it if any is below `lowest` or not finite."""
    numbers = np.asarray(value, dtype=float)
    wrong = numbers[~(np.isfinite(numbers) & (numbers >= lowest))]
    if wrong.size:
        raise ValueError(f"`{name}` must be finite and at least {lowest:g}, but is {wrong[0]:g}.")
    return numbers[()]


def whole(lowest: int, name: str, value: Any) -> int:
    """Give `value` as an int, or refuse it if it is not a whole number from `lowest` on."""
    if not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError(f"`{name}` must be an integer of at least {lowest}, but is {value!r}.")
    return int(value)
