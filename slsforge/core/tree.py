"""State as a tree of arrays and numbers, so that one piece of code slices and saves any part's."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, overload

import attrs
import numpy as np

T = TypeVar("T")


class Node:
    """An attrs class that may stand in a state: its fields are its branches."""

    kinds: ClassVar[dict[str, type["Node"]]] = {}

    def __init_subclass__(cls) -> None:
        Node.kinds[cls.__name__] = cls


class lazy(Generic[T]):
    """`functools.cached_property` without the lock, which costs more than most values here."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: Any) -> "lazy[T]": ...
    @overload
    def __get__(self, instance: object, owner: Any) -> T: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.name] = self.compute(instance)
        return value


def branches(tree: Any) -> dict[Any, Any] | None:
    """The children of a tree by key, or None for a leaf."""
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if isinstance(tree, Node):
        return {field.name: getattr(tree, field.name) for field in attrs.fields(type(tree))}  # type: ignore[arg-type]
    return None


def like(tree: Any, children: dict[Any, Any]) -> Any:
    if isinstance(tree, dict):
        return children
    if isinstance(tree, Node) or hasattr(tree, "_fields"):
        return type(tree)(**children)
    return type(tree)(children.values())


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its dotted path."""
    children = branches(tree)
    if children is None:
        yield path, tree
    else:
        for key, child in children.items():
            yield from leaves(child, f"{path}.{key}" if path else str(key))


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """The tree with `function` applied to each array."""
    if isinstance(tree, np.ndarray):
        return function(tree)
    children = branches(tree)
    if children is None:
        return tree
    return like(tree, {key: map_arrays(function, child) for key, child in children.items()})


def take_runs(tree: Any, runs: Any) -> Any:
    """The tree of some runs of a batch."""
    return map_arrays(lambda array: array[runs], tree)


def where(mask: Any, new: Any, old: Any) -> Any:
    """`new` for the runs in `mask` and `old` for the others, as far as the two trees agree."""
    if np.ndim(mask) == 0:
        return new if mask else old
    if new is old:
        return new
    if isinstance(new, np.ndarray):
        if np.shape(old) != new.shape:
            return new
        return np.where(mask.reshape(mask.shape + (1,) * (new.ndim - 1)), new, old)
    children, before = branches(new), branches(old)
    if children is None or before is None:
        return new
    return like(new, {k: where(mask, c, before.get(k, c)) for k, c in children.items()})


def to_data(tree: Any, arrays: list[Any]) -> Any:
    """The tree as JSON data; its arrays are appended to `arrays`, and stand there by index."""
    if isinstance(tree, np.ndarray | np.generic) and tree.dtype.kind in "biuf":
        arrays.append(np.asarray(tree))
        return {"array" if isinstance(tree, np.ndarray) else "scalar": len(arrays) - 1}
    if tree is None or isinstance(tree, bool | int | float | str):
        return tree
    children = branches(tree)
    if children is None:
        raise TypeError(f"State must be numbers and arrays of numbers, not {type(tree).__name__}.")
    if isinstance(tree, Node):
        kind = f"node:{type(tree).__name__}"
    elif hasattr(tree, "_fields"):
        kind = "record"
    else:
        kind = next(base.__name__ for base in (dict, tuple, list) if isinstance(tree, base))
    return {"kind": kind, "items": [[k, to_data(c, arrays)] for k, c in children.items()]}


def from_data(data: Any, arrays: Any) -> Any:
    """The inverse of `to_data`. It imports nothing: a named tuple returns as a plain one."""
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return arrays[data["array"]]
    if "scalar" in data:
        return arrays[data["scalar"]][()]
    children = {key: from_data(child, arrays) for key, child in data["items"]}
    kind = data["kind"]
    if kind == "dict":
        return children
    if kind == "record":
        return _record(tuple(children))(**children)
    if kind.startswith("node:"):
        return Node.kinds[kind.removeprefix("node:")](**children)
    return {"tuple": tuple, "list": list}[kind](children.values())


@cache
def _record(fields: tuple[str, ...]) -> Any:
    from collections import namedtuple

    return namedtuple("State", fields)
