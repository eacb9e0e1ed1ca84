"""Digests that change when the code or data behind a study does."""

from __future__ import annotations

import argparse
import collections
import contextlib
import dis
import functools
import hashlib
import importlib.util
import io
import pickle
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


def digest(thing: object, *, member: bool = False) -> str:
    """Follows functions into their code, defaults, closures, globals and imports, and objects
    into their fields. Of installed packages, functions count by name and objects by their arrays.
    Files that a function reads do not count.

    A set has no order to follow, so each `member` gets a digest of its own. That leaves out the
    objects in further sets, which may lead back.
    """
    total, waiting = hashlib.sha256(), [thing]
    seen: dict[int, tuple[int, object]] = {}
    while waiting:
        piece = thing = waiting.pop()
        if isinstance(thing, set | frozenset):
            followed = (one for one in thing if not member or isinstance(one, _PLAIN))
            piece = sorted(digest(one, member=True) for one in followed)
        elif id(thing) in seen:
            piece = ["again", seen[id(thing)][0]]
        elif not isinstance(thing, _PLAIN):
            # Whether equal constants are one object is up to the compiler.
            if not isinstance(thing, tuple | types.CodeType):
                seen[id(thing)] = len(seen), thing
            children = _children(thing)
            piece = [type(thing).__qualname__, len(children)]
            waiting += children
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
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    return _is_users(module_name or "__main__", file)


def _is_users(module_name: str, file: str | None) -> bool:
    package = module_name.partition(".")[0]
    if package == "slsforge" or package in sys.stdlib_module_names:
        return False
    return not (file and (file.startswith(_INSTALLED) or "site-packages" in file))


def _codes(code: types.CodeType) -> list[types.CodeType]:
    nested = [one for one in code.co_consts if isinstance(one, types.CodeType)]
    return [code, *(inner for one in nested for inner in _codes(one))]


def _imports(code: types.CodeType, package: str | None) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports in its body. This imports them."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            # An import that fails is for the objective to handle, or to fail on.
            with contextlib.suppress(Exception):
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                top = importlib.util.find_spec(name.partition(".")[0])
                if top and _is_users(name, top.origin):
                    __import__(name, fromlist=names.argval)
                    yield sys.modules[name]


def _used(function: types.FunctionType) -> list[Any]:
    """What a function can name: its globals, its imports, and their members if they are users'."""
    codes, space = _codes(function.__code__), function.__globals__
    names = list(dict.fromkeys(name for code in codes for name in code.co_names))
    used = [space.get(name) for name in names]
    used += [module for code in codes for module in _imports(code, space.get("__package__"))]
    opened = set()
    for one in used:  # The list grows on the way, so that `package.module.function` is reached.
        if isinstance(one, types.ModuleType) and is_users(one.__name__) and one not in opened:
            opened.add(one)
            used.extend(vars(one).get(name) for name in names)
    return used


class _ArrayFinder(pickle.Pickler):
    """Collects the arrays in an object, such as a spline, a sparse matrix or a fitted model.

    Its other fields may be clocks, handles or random states, which differ at every start.
    """

    def __init__(self, thing: object) -> None:
        super().__init__(io.BytesIO())
        self.found: list[np.ndarray] = []
        with contextlib.suppress(Exception):  # What cannot be pickled counts up to there.
            self.dump(thing)

    def persistent_id(self, obj: Any) -> int | None:
        if isinstance(obj, np.ndarray):
            self.found.append(obj)
        closed = np.ndarray, np.random.RandomState, np.random.Generator, types.FunctionType
        return 0 if isinstance(obj, closed) else None


def _children(thing: Any) -> list[Any]:
    """What a thing is made of, as far as it can change a result."""
    if isinstance(thing, np.ndarray):
        data = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        return [str(thing.dtype), thing.shape, data]
    if isinstance(thing, dict):
        return list(thing.items())
    if isinstance(thing, list | tuple | collections.deque):
        return list(thing)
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
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, _used(thing)]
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
    if is_users(kind.__module__) or kind in (types.SimpleNamespace, argparse.Namespace):
        return [kind, object.__getstate__(thing)]
    if hasattr(kind, "__array__"):
        return [np.asarray(thing)]
    return [getattr(thing, "__name__", None), *_ArrayFinder(thing).found]
