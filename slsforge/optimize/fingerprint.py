"""A hint as to whether two calls of `minimize` have the same functions, without calling them."""

import functools
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

DEEPEST = 6


def fingerprint(*things: Any) -> str:
    """A digest of the code, and of the data that it names or holds.

    What a function holds in lists, whole numbers and flags is passed over: it is mostly a log or a
    count of calls. Equal digests do not prove that two functions are equal.
    """
    digest = hashlib.sha256()
    for piece in _pieces(things, 0, set()):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(thing: Any, depth: int, seen: set[int]) -> Iterator[bytes]:
    if thing is None or isinstance(thing, int | float | str | bytes | np.generic):
        yield repr(thing).encode()
        return
    yield type(thing).__qualname__.encode()
    if isinstance(thing, np.ndarray):
        yield b"" if thing.dtype.hasobject else thing.tobytes()
    elif depth < DEEPEST and id(thing) not in seen:
        seen = seen | {id(thing)}
        for inner in _contents(thing):
            yield from _pieces(inner, depth + 1, seen)


def _contents(thing: Any) -> Any:
    if isinstance(thing, tuple | list):
        return thing
    if isinstance(thing, dict):
        return thing.values()
    if isinstance(thing, functools.partial):
        return thing.func, *thing.args, *thing.keywords.values()
    if isinstance(thing, types.MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, types.CodeType):
        return thing.co_code, *thing.co_names, *thing.co_consts
    if isinstance(thing, types.FunctionType):
        named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or () if _filled(cell)]
        return thing.__code__, *(thing.__defaults__ or ()), *_data(named + enclosed)
    if isinstance(thing, type | types.ModuleType) or not callable(thing):
        return _data(getattr(thing, "__dict__", {}).values(), functions=False)
    held = getattr(thing, "__dict__", {}).values()
    return getattr(thing, "__name__", None), type(thing).__call__, *_data(held)


def _data(held: Any, functions: bool = True) -> list[Any]:
    kinds = (float, tuple, np.ndarray)
    return [
        one
        for one in held
        if isinstance(one, kinds) or (functions and callable(one) and not isinstance(one, type))
    ]


def _filled(cell: types.CellType) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False
