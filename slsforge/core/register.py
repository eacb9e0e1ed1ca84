"""The parts by name, and the way from a name or a table of settings to a part."""

import os
import sys
from collections.abc import Collection, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from slsforge.core.errors import RecipeError, in_table, shown, unknown
from slsforge.core.settings import Setting, spelled

Part = Any
"""A part builds the parts that it wraps through this module, which so cannot import its class."""
ANY_SLOT = "any"
BUILT_IN = ENTRY_POINTS = "slsforge.parts"
DEEPEST = 12
MOVED: dict[tuple[str, str, str | None], str] = {}
"""The upgrade step for a part, or a setting, that is gone: by slot, part and setting or None."""

_registered: dict[str, dict[str, type[Part]]] = {}
_slot_defaults: dict[str, str] = {}
_unchanged: dict[type[Part], Part] = {}


def add(kind: type[Part], default: bool) -> None:
    import_module(BUILT_IN)
    known = _registered.setdefault(kind.slot, {})
    taken = known.get(kind.name) or _registered.get(ANY_SLOT, {}).get(kind.name)
    if taken and not _same_source(taken, kind):
        raise ValueError(
            f"The {kind.slot} part {kind.name!r} exists already, as {taken.__module__}."
            f"{taken.__name__}. Choose another name."
        )
    known[kind.name] = kind
    if default:
        _slot_defaults[kind.slot] = kind.name


def _same_source(first: type, second: type) -> bool:
    """Whether one class was defined again: by a notebook's cell, or a file run under two names."""

    def source(kind: type) -> str:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return os.path.realpath(file) if file else kind.__module__

    return first.__name__ == second.__name__ and source(first) == source(second)


def unchanged(kind: type[Part]) -> Part:
    """The part with all its default settings."""
    if kind not in _unchanged:
        _unchanged[kind] = kind()
    return _unchanged[kind]


@cache
def load_entry_points() -> None:
    """Import the built-in parts, and the modules that installed packages list as entry points."""
    from importlib.metadata import entry_points

    import_module(BUILT_IN)
    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()


def registered(slot: str) -> dict[str, type[Part]]:
    """The parts that can fill a slot, by name."""
    load_entry_points()
    return {**_registered.get(slot, {}), **_registered.get(ANY_SLOT, {})}


@cache
def default_part(slot: str) -> Part:
    import_module(BUILT_IN)
    return build(slot, _slot_defaults[slot])


def build(slot: str, given: Any, inherited: Part | None = None, depth: int = 0) -> Part:
    """The part that a name, a table of settings or a part stands for in a slot.

    A table with no `part` key changes the settings of `inherited`.
    """
    if depth > DEEPEST:
        raise RecipeError(f"parts may be nested {DEEPEST} deep at most.")
    if hasattr(given, "worked_out"):  # A part, or the class of one.
        given = given() if isinstance(given, type) else given
        if "name" not in vars(type(given)):
            raise RecipeError(f'{type(given).__name__} is not registered: add @part("a-name").')
        if given.slot not in (slot, ANY_SLOT):
            raise RecipeError(f"{given.name!r} answers {given.slot}, not {slot}.")
        open_slots = [k for k, s in given.settings.items() if s.kind == "nested" and not s.slot]
        table = {key: getattr(given, key) for key in open_slots}
        return given._with(inner_parts(slot, given.settings, table, None, depth))
    if isinstance(given, str):
        given = {"part": given}
    if not isinstance(given, Mapping):
        raise RecipeError(f"must be a part's name or a table of settings, not {shown(given)}.")
    table = normal_keys(given)
    if "part" in table:
        kind, inherited = find(slot, table.pop("part")), None
    elif inherited is None:
        raise RecipeError('the table does not say which part: add part = "a-name".')
    else:
        kind = type(inherited)
    check_settings(kind, table)
    table.update(inner_parts(slot, kind.settings, table, inherited or unchanged(kind), depth))
    return build(slot, inherited.replace(**table) if inherited else kind(**table), depth=depth)


def check_settings(kind: type[Part], keys: Collection[str]) -> None:
    for key in keys:
        if key not in kind.settings:
            if upgrade := MOVED.get((kind.slot, kind.name, key)):
                raise RecipeError(upgrade, key)
            hint = f" The slot {key} goes at the top: in a file, above the first [table]."
            message = unknown(f"setting of {kind.name!r}", key, kind.settings)
            raise RecipeError(message + hint * (key in _registered), key)


def inner_parts(
    slot: str, settings: Mapping[str, Setting], table: dict[str, Any], outer: Any, depth: int
) -> dict[str, Part]:
    parts = {}
    for key, value in table.items():
        setting = settings[key]
        if setting.kind == "nested" and not (value is None and setting.optional):
            inherited = getattr(outer, key, None)
            with in_table(key):
                parts[key] = build(setting.slot or slot, value, inherited, depth + 1)
    return parts


def normal_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    """A table with its keys in lower case, with underscores."""
    normal: dict[str, Any] = {}
    for key, value in table.items():
        name = spelled(key).replace("-", "_")
        if name in normal:
            raise RecipeError(f"given twice, the second time as {shown(key)}. Keep one.", name)
        normal[name] = value
    return normal


def find(slot: str, name: Any) -> type[Part]:
    """The class of the part with that name."""
    key = spelled(name)
    # Entry points take time to scan, so they wait until a name is not built in.
    if kind := _registered.get(slot, {}).get(key) or registered(slot).get(key):
        return kind
    if upgrade := MOVED.get((slot, key, None)):
        raise RecipeError(upgrade)
    elsewhere = [other for other, parts in _registered.items() if key in parts]
    hint = f" {key!r} answers {' and '.join(elsewhere)}." if elsewhere else ""
    raise RecipeError(unknown("part", name, registered(slot)) + hint)
