"""A hint as to whether two calls of `minimize` have the same functions, without calling them."""

import functools
import hashlib
import inspect
import pickle
import types
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from slsforge.optimize.essence import code_text, essence

DEEPEST = 8
MOST_MARKS = 2000
MOST_FIELDS = 50
"""A dict or an object with more entries has one digest for all."""

Contents = Iterable[tuple[Any, Any]]


def fingerprint(things: dict[str, Any], skipped: Any = ()) -> dict[str, str]:
    """A digest of each piece of code, and of the data that it names or holds, by its path.

    The outermost functions count without their bookkeeping. Equal digests do not prove that two
    functions are equal: they may read a file.
    """
    marks: dict[str, str] = {}
    seen: dict[int, Any] = {}
    waiting = [(name, thing, 0) for name, thing in things.items()]
    for path, thing, depth in waiting:
        if path in skipped:
            continue
        contents = None if depth else _essential(thing)
        marks[path] = type(thing).__qualname__ if contents is None else "function"
        room = depth < DEEPEST and len(waiting) < MOST_MARKS
        if contents is None and (room or callable(thing)):
            contents = _contents(thing)
        if contents is None:
            marks[path] = _digest(thing)
        elif room and not (depth and id(thing) in seen):
            seen.update({id(thing): thing} if depth else {})
            waiting += [(f"{path}.{key}", inner, depth + 1) for key, inner in contents]
    return marks


def differ(one: dict[str, str], other: dict[str, str], skipped: Collection[str]) -> set[str]:
    """The paths at which two fingerprints differ, but for those in or below `skipped`."""
    below = tuple(f"{path}." for path in skipped)
    changed = {path for path, _ in one.items() ^ other.items()}
    return {path for path in changed if not f"{path}.".startswith(below)}


def _essential(thing: Any, depth: int = 0) -> Contents | None:
    """The contents of a function that bear on its value; for a mere wrapper, the inner one's."""
    function, owner = thing, None
    if isinstance(thing, types.MethodType):
        function, owner = thing.__func__, thing.__self__
    elif callable(thing) and not inspect.isfunction(thing):
        function, owner = type(thing).__call__, thing
    if not inspect.isfunction(function):
        return None
    code, bound = function.__code__, owner is not None
    if (left := essence(code, bound)) is None or (bound and code.co_varnames[:1] != ("self",)):
        return None
    names = {mention.partition(".")[0] for mention in left.mentions}
    held = {name: value for name, value in _named(function) if name in names}
    if bound:
        own = {f"self.{name}": value for name, value in _attributes(owner)}
        used = {mention for mention in left.mentions if mention.partition(".")[0] == "self"}
        # A method that is called, or whoever is handed the object, may read any attribute.
        if used <= own.keys() and "super" not in names:
            held |= {name: own[name] for name in used}
        else:
            held |= {f"self.{name}": value for name, value in _members(owner, code)}
            held["whole code"] = code_text(code)
    if left.wrapped in held and len(held) == 1 and depth < DEEPEST:
        inner = held[left.wrapped]
        if (contents := _essential(inner, depth + 1)) is not None:
            return contents
        return [("wrapped", inner)]
    return [("code", left.text), *sorted(held.items())]


def _contents(thing: Any) -> Contents | None:
    """The pieces of a thing, so that a counter among them hides no change in the others."""
    if isinstance(thing, functools.partial):
        return [("func", thing.func), *enumerate(thing.args), *thing.keywords.items()]
    if isinstance(thing, types.MethodType):
        code = getattr(thing.__func__, "__code__", None)
        return [("func", thing.__func__), *_members(thing.__self__, code)]
    if isinstance(thing, types.FunctionType):
        return [("code", code_text(thing.__code__)), *_named(thing)]
    if isinstance(thing, type | types.ModuleType):
        return None
    if callable(thing):
        call = call if inspect.isfunction(call := type(thing).__call__) else None
        members = _members(thing, call and call.__code__)
        return [("name", getattr(thing, "__name__", None)), ("call", call), *members]
    # Only a class that is written in Python throughout keeps all of itself in its attributes.
    plain = type(thing).__new__ is object.__new__ or type(thing) is types.SimpleNamespace
    fields = thing if type(thing) is dict else dict(_attributes(thing)) if plain else None
    if fields is None or len(fields) > MOST_FIELDS or not all(type(key) is str for key in fields):
        return None
    return list(fields.items())


def _named(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """The defaults of a function, and what it names outside itself."""
    code, names = function.__code__, function.__globals__
    parameters = reversed(code.co_varnames[: code.co_argcount])
    yield from zip(parameters, reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    yield from ((name, names[name]) for name in _names(code) if name in names)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            yield name, cell.cell_contents


def _members(thing: Any, code: types.CodeType | None) -> Contents:
    """An object's attributes, and those of its class that `code` names, at any remove."""
    members, names = dict(_attributes(thing)), _names(code) if code else []
    for name in names:
        if name not in members and (one := inspect.getattr_static(thing, name, None)) is not None:
            members[name] = one = getattr(one, "fget", None) or getattr(one, "__func__", one)
            names += _names(one.__code__) if inspect.isfunction(one) else []
    return members.items()


def _attributes(thing: Any) -> Iterator[tuple[str, Any]]:
    yield from getattr(thing, "__dict__", {}).items()
    for kind in type(thing).__mro__:
        for name, slot in vars(kind).items():
            if isinstance(slot, types.MemberDescriptorType):
                yield name, getattr(thing, name, None)


def _names(code: types.CodeType) -> list[str]:
    inner = [_names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
    return sum(inner, list(code.co_names))


def _digest(data: Any) -> str:
    """The pickle is only hashed: none is stored or read."""
    digest = hashlib.sha256(type(data).__qualname__.encode())
    if isinstance(data, set | frozenset):  # Its order differs from process to process.
        data = sorted(map(_digest, data))
    with suppress(Exception):  # What cannot be pickled is known by what came before the failure.
        _Pickler(types.SimpleNamespace(write=digest.update), protocol=5).dump(data)
    return digest.hexdigest()[:16]


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """A lambda or a local function among the data stands as text, since it has no pickle."""
        if isinstance(obj, types.FunctionType) and "<" in obj.__qualname__:
            return str, (code_text(obj.__code__),)
        if isinstance(obj, types.ModuleType):
            return str, (obj.__name__,)
        return NotImplemented
