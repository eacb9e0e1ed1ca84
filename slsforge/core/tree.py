"""State as a tree of arrays and numbers, so that one piece of code slices and saves any part's."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, overload

import attrs
import numpy as np

T = TypeVar("T")
S = TypeVar("S", bound="Stateful")
_NUMERIC = (np.ndarray, np.number, np.bool_, int, float)
WATCHER = "_watcher"
"""The attribute, if an object has it, of a function that is shown each of its lazy values."""


def _stored_name(kind: type) -> str:
    """A user's class may have the name of one of ours, and must not take its place."""
    return kind.__name__ if kind.__module__.startswith("slsforge.") else f"user.{kind.__name__}"


class Node:
    """An attrs class that may stand in a state: its fields are its branches."""

    kinds: ClassVar[dict[str, type["Node"]]] = {}

    def __init_subclass__(cls) -> None:
        Node.kinds[_stored_name(cls)] = cls


class Stateful(Node):
    """An object of the engine. Its branches are the `saved` attributes, which give the rest."""

    saved: ClassVar[tuple[str, ...]]

    def settle(self) -> None:
        """Bring the saved attributes up to date, before they are read."""

    def restored(self) -> None:
        """Derive the rest, once `restore` has set the saved attributes."""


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
        held = instance.__dict__
        value = held[self.name] = self.compute(instance)
        if WATCHER in held:
            held[WATCHER](value)
        return value


def branches(tree: Any) -> dict[Any, Any] | None:
    """The children of a tree by key, or None for a leaf."""
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, (tuple, list)):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if isinstance(tree, Node) and (fields := _fields(type(tree))) is not None:  # type: ignore[arg-type]
        if isinstance(tree, Stateful):
            tree.settle()
        return {name: getattr(tree, name) for name in fields}
    return None


@cache
def _fields(kind: Any) -> tuple[str, ...] | None:
    if issubclass(kind, Stateful):
        return kind.saved
    return tuple(field.name for field in attrs.fields(kind)) if attrs.has(kind) else None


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


def stacked_leaves(trees: Sequence[Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted path, with the numbers that the trees hold there along a new first axis.

    Trees that differ in their branches, or in the shape of a leaf, raise a `ValueError`.
    """
    kinds = set(map(type, trees))
    if all(issubclass(kind, _NUMERIC) for kind in kinds):
        yield path, np.array(trees)
        return
    if isinstance(trees[0], tuple | list):  # `zip` takes these as they are.
        keys, rows = {tuple(branches(trees[0]) or ())}, trees
    else:
        each = [branches(tree) or {} for tree in trees]
        keys, rows = set(map(tuple, each)), list(map(dict.values, each))
    if len(kinds) > 1 or len(keys) > 1:
        raise ValueError(f"The trees differ at {path!r}.")
    for key, children in zip(keys.pop(), zip(*rows, strict=True), strict=True):
        yield from stacked_leaves(children, f"{path}.{key}" if path else str(key))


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
    if not getattr(mask, "ndim", 0):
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
    if isinstance(tree, np.random.SeedSequence):
        return {"seed": [np.asarray(tree.entropy, object).tolist(), tree.spawn_key]}
    children = branches(tree)
    if children is None:
        raise TypeError(f"State must be numbers and arrays of numbers, not {type(tree).__name__}.")
    if isinstance(tree, Node):
        kind = f"node:{_stored_name(type(tree))}"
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
    if "seed" in data:
        return np.random.SeedSequence(data["seed"][0], spawn_key=data["seed"][1])
    children = {key: from_data(child, arrays) for key, child in data["items"]}
    kind = data["kind"]
    if kind == "dict":
        return children
    if kind == "record":
        return _record(tuple(children))(**children)
    if kind.startswith("node:"):
        node = Node.kinds[kind.removeprefix("node:")]
        if not issubclass(node, Stateful):
            return node(**children)
        bare = object.__new__(node)
        for name in filter(children.__contains__, node.saved):
            setattr(bare, name, children[name])
        return bare
    return {"tuple": tuple, "list": list}[kind](children.values())


def restore(fresh: S, loaded: Any) -> S:
    """Give a newly built object the state of one that `from_data` has loaded.

    An attribute that its class has gained since then stays as it is.
    """
    for name in fresh.saved:
        value = getattr(loaded, name, own := getattr(fresh, name))
        nested = isinstance(value, Stateful) and isinstance(own, Stateful)
        setattr(fresh, name, restore(own, value) if nested else retyped(value, own))
    fresh.restored()
    return fresh


def retyped(loaded: Any, template: Any) -> Any:
    """A tree from `from_data`, with the classes that the named tuples in `template` have.

    A field that such a class has gained since the tree was saved takes the template's value.
    """
    if isinstance(loaded, Stateful) or isinstance(template, Stateful):
        return loaded
    children, models = branches(loaded), branches(template)
    if children is None or models is None:
        return loaded
    named = hasattr(template, "_fields")
    if not (children.keys() <= models.keys() if named else children.keys() == models.keys()):
        return loaded
    children = {key: retyped(child, models[key]) for key, child in children.items()}
    return like(template, models | children) if named else like(loaded, children)


@cache
def _record(fields: tuple[str, ...]) -> Any:
    return namedtuple("State", fields)
