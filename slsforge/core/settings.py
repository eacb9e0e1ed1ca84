"""The kinds of setting that a part can have, and their checks."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core import formula
from slsforge.core.errors import RecipeError, shown, unknown

LARGEST_COUNT = 10**9


class Setting(NamedTuple):
    """What a setting means and which values it takes. `kind` is the function that declared it."""

    kind: str
    doc: str = ""
    optional: bool = False
    at_least: float = -math.inf
    above: float = -math.inf
    at_most: float = math.inf
    options: tuple[str, ...] = ()
    slot: str | None = None

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "count")

    def accept(self, value: Any, names: Collection[str]) -> Any:
        """A given value in its normal form. A formula may use `names`."""
        if self.numeric:
            if not isinstance(value, str):
                return self._number(value)
            if formula.check(value, names):
                return value
            return self._number(formula.evaluate(value, {}))
        if self.kind == "choice":
            if (option := spelled(value)) not in self.options:
                raise RecipeError(unknown("choice", value, self.options))
            return option
        if self.kind == "flag":
            if not isinstance(value, bool | np.bool_):
                raise RecipeError(f"must be true or false, not {shown(value)}.")
            return bool(value)
        if self.kind == "text" and not isinstance(value, str):
            raise RecipeError(f"must be text, not {shown(value)}.")
        return value

    def work_out(self, value: Any, variables: Mapping[str, float]) -> Any:
        """The number that a formula gives, capped to the range. A count is rounded down."""
        if not (self.numeric and isinstance(value, str)):
            return value
        result = min(max(formula.evaluate(value, variables), self.at_least), self.at_most)
        return self._number(math.floor(result + 1e-9) if self.kind == "count" else result)

    def _number(self, value: Any) -> float:
        real = isinstance(value, Real) and not isinstance(value, bool)
        if not (real and abs(value) < 1e308):
            raise RecipeError(f"must be a finite number or a formula, not {shown(value)}.")
        given = float(value)
        if self.kind == "count" and not given.is_integer():
            raise RecipeError(f"must be a whole number, not {shown(value)}.")
        if not (self.at_least <= given <= self.at_most and given > self.above):
            limits = {"at least": self.at_least, "above": self.above, "at most": self.at_most}
            allowed = [
                f"{words} {limit:g}" for words, limit in limits.items() if abs(limit) < 1e308
            ]
            raise RecipeError(f"must be {' and '.join(allowed)}, not {shown(value)}.")
        return int(given) if self.kind == "count" else given


def spelled(name: Any) -> str:
    """A name as the catalog spells it: lower case, with hyphens."""
    return str(name).strip().lower().replace("_", "-")


def number(
    default: float | str | None,
    doc: str = "",
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
) -> Any:
    """A real setting. A formula may stand for it; a running part sees the number."""
    return _field(default, Setting("number", doc, default is None, at_least, above, at_most))


def count(
    default: int | str | None, doc: str = "", *, at_least: int = 1, at_most: int = LARGEST_COUNT
) -> Any:
    """A whole-number setting. A formula may stand for it; a running part sees the number."""
    return _field(default, Setting("count", doc, default is None, at_least, at_most=at_most))


def choice(default: str | None, options: tuple[str, ...], doc: str = "") -> Any:
    """One of a few words."""
    return _field(default, Setting("choice", doc, default is None, options=options))


def flag(default: bool, doc: str = "") -> Any:
    """True or false."""
    return _field(default, Setting("flag", doc))


def nested(default: Any, slot: str | None, doc: str = "") -> Any:
    """Another part, of the given slot. With no slot, it is of the slot that holds this part."""
    return _field(default, Setting("nested", doc, default is None, slot=slot))


def _field(default: Any, setting: Setting) -> Any:
    return attrs.field(default=default, metadata={Setting: setting})


def setting_of(field: "attrs.Attribute[Any]") -> Setting:
    """The setting that a field declares; a plain `name: float = 0.5` is read from its type."""
    if Setting in field.metadata:
        return field.metadata[Setting]
    kinds = {"float": "number", "int": "count", "bool": "flag", "str": "text"}
    kind = kinds.get(getattr(field.type, "__name__", str(field.type)))
    if kind is None or field.default is attrs.NOTHING:
        raise TypeError(
            f"The setting {field.name!r} needs a default and one of the types float, int, bool "
            "and str, or a declaration by number(), count(), choice(), flag() or nested()."
        )
    return Setting(kind)
