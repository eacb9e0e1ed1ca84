"""The errors that a recipe or a part can cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

ALSO_CALLED = {
    "lambda": "offspring",
    "λ": "offspring",
    "popsize": "offspring",
    "population": "offspring",
    "mu": "selected",
    "μ": "selected",
}
"""What papers and other libraries call a name of ours: no spelling would suggest it."""


class RecipeError(ValueError):
    """A recipe, or one of its settings, is not valid.

    `key` is the path to the fault, such as `shape.shape.period`, and `file` where it was read.
    """

    def __init__(self, reason: str, key: str = "", file: str = "") -> None:
        super().__init__(reason)
        self.reason, self.key, self.file = reason, key, file

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.file, self.key, self.reason)))

    def under(self, key: str) -> "RecipeError":
        """The same error, seen from the table that holds `key`."""
        return type(self)(self.reason, ".".join(filter(None, (key, self.key))), self.file)


@contextmanager
def in_table(key: str) -> Iterator[None]:
    """Put `key` before the path of a `RecipeError`."""
    try:
        yield
    except RecipeError as error:
        raise error.under(key) from None


class IncompatibleParts(RecipeError):
    """Two answers cannot work together."""


class PartError(RuntimeError):
    """A part raised, or returned something that its slot does not allow."""


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    names = sorted(valid)
    if not names:
        return f"unknown {kind} {shown(name)}: there are none."
    typed = str(name)[:100].lower()
    if (nearest := ALSO_CALLED.get(typed)) not in names:
        nearest = get_close_matches(typed, names, n=1, cutoff=0)[0]
    listed = f" Valid: {', '.join(names)}." if 1 < len(names) <= 20 else ""
    return f"unknown {kind} {shown(name)}. Did you mean {nearest!r}?{listed}"
