"""A hint as to whether two calls of `minimize` have the same functions, without calling them."""

import functools
import hashlib
import inspect
import pickle
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

DEEPEST = 8
MOST_MARKS = 2000


def fingerprint(things: dict[str, Any], skipped: Any = ()) -> dict[str, str]:
    """A digest of each piece of code, and of the data that it names or holds, by its path.

    Equal digests do not prove that two functions are equal: they may read a file.
    """
    marks: dict[str, str] = {}
    seen: dict[int, Any] = {}
    waiting = [(name, thing, 0) for name, thing in things.items()]
    for path, thing, depth in waiting:
        if path in skipped or thing is None or len(marks) >= MOST_MARKS:
            continue
        if callable(thing) and not isinstance(thing, type):
            marks[path] = type(thing).__qualname__
            if depth < DEEPEST and id(thing) not in seen:
                seen[id(thing)] = thing
                waiting += [(f"{path}.{k}", inner, depth + 1) for k, inner in _contents(thing)]
        else:
            marks[path] = _digest(thing)
    return marks


def _contents(thing: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(thing, functools.partial):
        yield from (("func", thing.func), *enumerate(thing.args), *thing.keywords.items())
    elif isinstance(thing, types.MethodType):
        yield from (("func", thing.__func__), *_attributes(thing.__self__))
    elif isinstance(thing, types.FunctionType):
        code, names = thing.__code__, thing.__globals__
        yield "code", _code(code)
        yield from (*enumerate(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).items())
        yield from ((name, names[name]) for name in _names(code) if name in names)
        for name, cell in zip(code.co_freevars, thing.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                yield name, cell.cell_contents
    else:
        yield "name", getattr(thing, "__name__", None)
        if inspect.isfunction(call := type(thing).__call__):
            yield "call", call
        yield from _attributes(thing)


def _attributes(thing: Any) -> Iterator[tuple[str, Any]]:
    yield from getattr(thing, "__dict__", {}).items()
    for kind in type(thing).__mro__:
        for name, slot in vars(kind).items():
            if isinstance(slot, types.MemberDescriptorType):
                yield name, getattr(thing, name, None)


def _code(code: types.CodeType) -> str:
    constants = [_code(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
    return repr((code.co_code, code.co_names, constants))


def _names(code: types.CodeType) -> list[str]:
    inner = [_names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
    return sum(inner, list(code.co_names))


def _digest(data: Any) -> str:
    """The pickle is only hashed: none is stored or read."""
    digest = hashlib.sha256(type(data).__qualname__.encode())
    with suppress(Exception):  # What cannot be pickled is known by what came before the failure.
        _Pickler(types.SimpleNamespace(write=digest.update), protocol=5).dump(data)
    return digest.hexdigest()[:16]


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """A lambda or a local function among the data stands as text, since it has no pickle."""
        if isinstance(obj, types.FunctionType) and "<" in obj.__qualname__:
            return str, (_code(obj.__code__),)
        if isinstance(obj, types.ModuleType):
            return str, (obj.__name__,)
        return NotImplemented
