"""Arithmetic without NumPy's warnings: the engine finds overflow and NaN in the results."""

from collections.abc import Callable
from contextvars import Context
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# NumPy keeps its error handling in a context variable, so one context can hold it for good.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")


def quietly(function: F) -> F:
    """`np.errstate(all="ignore")` as a decorator, for code that runs in every generation.

    It takes a third of the time. The function does not see the caller's context variables.
    """

    @wraps(function)
    def quiet(*arguments: Any, **named: Any) -> Any:
        return _QUIET.copy().run(function, *arguments, **named)

    return cast(F, quiet)
