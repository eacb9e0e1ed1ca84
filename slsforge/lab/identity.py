"""Digests that change when the code or data behind a study does."""

from __future__ import annotations

import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, Path, np.generic)


def digest(thing: object) -> str:
    """Follows functions into their code, defaults, closures and globals, and objects into
    their fields. Installed packages count by name, and files that a function reads not at all.
    """
    total = hashlib.sha256()
    for piece in _pieces(thing, {}):
        total.update(piece if isinstance(piece, bytes) else repr(piece).encode())
        total.update(b"\0")
    return total.hexdigest()[:32]


@functools.cache
def engine_digest() -> str:
    """A digest of the code in slsforge that decides a run. Clones of one version may differ."""
    package = Path(__file__).parents[1]
    patterns = ["core/*.py", "parts/**/*.py"]
    patterns += [f"lab/{name}.py" for name in ("batch", "bbob", "objectives", "problems", "record")]
    return digest({file.read_text("utf-8") for one in patterns for file in package.glob(one)})


def is_users(module_name: str | None) -> bool:
    """Whether a module is neither slsforge nor an installed package."""
    package = (module_name or "__main__").partition(".")[0]
    if package == "slsforge" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return not (file.startswith(_INSTALLED) or "site-packages" in file)


def _names(code: types.CodeType) -> list[str]:
    nested = [one for one in code.co_consts if isinstance(one, types.CodeType)]
    return [*code.co_names, *(name for one in nested for name in _names(one))]


def _pieces(thing: Any, seen: dict[int, Any]) -> Iterator[object]:
    if isinstance(thing, _PLAIN):
        yield thing
    elif id(thing) not in seen:
        seen[id(thing)] = thing
        yield type(thing).__qualname__
        for child in _children(thing):
            yield from _pieces(child, seen)
        # What two things share counts for both; only code is too widely shared for that.
        if not isinstance(thing, type | types.FunctionType | types.ModuleType):
            del seen[id(thing)]


def _children(thing: Any) -> list[Any]:
    """What a thing is made of, as far as it can change a result."""
    if isinstance(thing, np.ndarray):
        data = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        return [str(thing.dtype), thing.shape, data]
    if isinstance(thing, dict):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(map(digest, thing))
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, types.CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, types.ModuleType):
        file = getattr(thing, "__file__", None)
        return [Path(file).read_bytes() if file and is_users(thing.__name__) else thing.__name__]
    if isinstance(thing, types.FunctionType):
        if not is_users(thing.__module__):
            return [thing.__module__, thing.__qualname__]
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used]
    if isinstance(thing, type):
        members = [
            (name, member)
            for kind in thing.__mro__
            if is_users(kind.__module__)
            for name, member in vars(kind).items()
            if name == "__call__" or not name.startswith(("__", "_abc"))
        ]
        return [thing.__qualname__, members]
    if hasattr(thing, "__wrapped__"):
        return [thing.__wrapped__]
    kind = type(thing)
    if attrs.has(kind):
        return [kind, [getattr(thing, field.name, None) for field in attrs.fields(kind)]]
    if is_users(kind.__module__):
        return [kind, getattr(thing, "__dict__", None)]
    if hasattr(kind, "__array__"):
        return [np.asarray(thing)]
    return [getattr(thing, "__name__", None)]
