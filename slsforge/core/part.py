"""What all parts have in common, and the decorator that makes a class one."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import attrs

from slsforge.core import register
from slsforge.core.errors import in_table
from slsforge.core.generation import Generation
from slsforge.core.model import Counts, Setup, Sizes
from slsforge.core.register import ANY_SLOT
from slsforge.core.settings import Setting, setting_of, spelled


class Need(NamedTuple):
    """A feature that the part in `slot` must give or, as a conflict, that no part may give.

    The refusal reads: "<part> <reason>, but <other part> ... <remedy>".
    """

    feature: str
    reason: str
    remedy: str
    slot: str = ""


class Features(NamedTuple):
    """All that the parts of one recipe give and read."""

    gives: frozenset[str]
    reads: frozenset[str]


class Part:
    """One answer: frozen settings, and pure functions from state to state.

    State is numbers and arrays, alone or in tuples, named tuples and dicts. In a `batched` part
    each array of the state leads with the run axis, and plain Python numbers hold for all runs.
    """

    slot: ClassVar[str]
    name: ClassVar[str]
    settings: ClassVar[dict[str, Setting]] = {}
    formula_names: ClassVar[tuple[str, ...]] = Sizes._fields

    batched: ClassVar[bool] = False
    """Whether the methods are written over `...`, for any number of runs at once.

    A class that defines a method does not inherit this.
    """
    follows_model: ClassVar[bool] = False
    """Whether it answers from a trusted metamodel, and only otherwise by the part that it wraps."""
    brings: ClassVar[Mapping[str, str]] = {}
    """For slots that a recipe leaves at their default, the parts that go with this one."""
    least: ClassVar[Counts] = Counts()
    """The population below which the part is undefined."""
    needs: ClassVar[tuple[Need, ...]] = ()
    conflicts: ClassVar[tuple[Need, ...]] = ()

    def __init_subclass__(cls) -> None:
        for kind in cls.__mro__:
            if "batched" in vars(kind):
                return
            if any(key[:2] != "__" and hasattr(m, "__get__") for key, m in vars(kind).items()):
                cls.batched = False
                return

    def init(self, setup: Setup) -> Any:
        """The state at the start of a run."""
        return None

    def update(self, state: Any, generation: Generation) -> Any:
        """The state after a generation."""
        return state

    def publish(self, state: Any) -> Mapping[Any, Any]:
        """The value of each `Signal` that it gives the other parts."""
        return {}

    def gives(self) -> Collection[str]:
        """The features that other parts may need, or conflict with."""
        return ()

    def reads(self) -> Collection[str]:
        """What it uses of the other parts' work.

        That is any of "weights", "signed-weights", "reference", "memory", "parents" and "belief".
        A built-in part also names what is else not prepared: "previous-points" and "archive".
        """
        return ()

    def all_reads(self) -> set[str]:
        """What of the recipe it reads, together with the parts that it wraps."""
        return set(self.reads()).union(*(inner.all_reads() for inner in self.inner().values()))

    def ignores(self, gives: Collection[str]) -> Collection[str]:
        """What of `reads` changes no point where the recipe's parts give these features."""
        return ()

    def no_effect(self, features: Features) -> str | None:
        """Why this answer cannot change a run of the recipe with these features, if so."""
        return None

    def idle_when(self, features: Features) -> str | None:
        """When this answer does nothing, or just what another would do, if only at times."""
        return None

    def idle_at(self, parts: Any, sizes: Sizes) -> str | None:
        """The same, where it depends on the sizes. It is asked of the running `parts`."""
        return None

    def remark(self, features: Features) -> str | None:
        """What of this answer has no effect in the recipe, where the rest of it has."""
        return None

    def suits(self, n: int, features: Features) -> Counts:
        """The smallest population with which it works well."""
        return self.least

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        """How many numbers one run holds at most, and what to use where that is too many."""
        return 0, ""

    def derived(self, sizes: Sizes) -> dict[str, float]:
        """Numbers besides the sizes that its formulas may use; see `formula_names`."""
        return {}

    def left_out(self, key: str, sizes: Sizes) -> Any:
        """What stands for a setting that is None, for `explain` to show."""
        return getattr(sizes, key, None)

    def for_dimension(self, n: int) -> "Part":
        """The part that runs in `n` dimensions."""
        return self._with({key: inner.for_dimension(n) for key, inner in self.inner().items()})

    def turning_points(self) -> Collection[int]:
        """The dimensions at which `for_dimension` changes its mind."""
        return ()

    def worked_out(self, variables: Mapping[str, float], sizes: Sizes | None = None) -> Self:
        """The same part with numbers for its formulas; each may use the settings above it."""
        known = {**variables, **(self.derived(sizes) if sizes else {})}
        changes: dict[str, Any] = {}
        for key, setting in self.settings.items():
            value = getattr(self, key)
            with in_table(key):
                if isinstance(value, Part):
                    changes[key] = value.worked_out(variables, sizes)
                elif setting.numeric and value is not None:
                    changes[key] = setting.work_out(value, known)
                    known.setdefault(key, changes[key])
        return self._with(changes)

    def inner(self) -> dict[str, "Part"]:
        """The settings that are parts."""
        return {key: value for key, value in self._items() if isinstance(value, Part)}

    def walk(self) -> Iterator["Part"]:
        """This part and all that it wraps."""
        yield self
        for inner in self.inner().values():
            yield from inner.walk()

    def replace(self, **settings: Any) -> Self:
        """The same part with some settings changed, as a table with no `part` would."""
        register.check_settings(type(self), settings)
        if self.slot != ANY_SLOT:
            settings.update(register.inner_parts(self.slot, self.settings, settings, self, 0))
        return type(self)(**{**dict(self._items()), **settings})

    def to_data(self) -> str | dict[str, Any]:
        """The part as a recipe file holds it: its name, and the settings that are not defaults."""
        changed = {
            key: value.to_data() if isinstance(value, Part) else value
            for key, value in self._changed()
        }
        return {"part": self.name, **changed} if changed else self.name

    @classmethod
    def describe(cls) -> tuple[str, str]:
        """The docstring: its one-line summary, and the formula and source below it."""
        summary, _, rest = inspect.cleandoc(cls.__doc__ or cls.name).partition("\n\n")
        return " ".join(summary.split()), rest

    def __attrs_post_init__(self) -> None:
        names = set(self.formula_names)
        for key, setting in self.settings.items():
            value = getattr(self, key)
            with in_table(key):
                if value is None and setting.optional:
                    continue
                if setting.kind != "nested":
                    value = setting.accept(value, names)
                elif setting.slot is not None:
                    default = attrs.fields_dict(type(self))[key].default  # type: ignore[arg-type]
                    table = isinstance(value, Mapping) and default is not None
                    inherited = register.build(setting.slot, default) if table else None
                    value = register.build(setting.slot, value, inherited)
            vars(self)[key] = value
            if setting.numeric:
                names.add(key)

    def _items(self) -> tuple[tuple[str, Any], ...]:
        return tuple((key, getattr(self, key)) for key in self.settings)

    def _changed(self) -> list[tuple[str, Any]]:
        default = register.unchanged(type(self))
        return [(key, value) for key, value in self._items() if value != getattr(default, key)]

    def _with(self, checked: Mapping[str, Any]) -> Self:
        # Attributes are read faster from an object whose `__dict__` nobody has asked for.
        twin = object.__new__(type(self))
        for key, value in {**vars(self), **checked}.items():
            object.__setattr__(twin, key, value)
        return twin

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other._items() == self._items()

    def __hash__(self) -> int:
        return hash((type(self), self._items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._changed())})"

    def __str__(self) -> str:
        name = getattr(self, "name", type(self).__name__)
        changed = ", ".join(f"{key} = {value}" for key, value in self._changed())
        return f"{name}({changed})" if changed else name


P = TypeVar("P", bound=Part)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def part(name: str, *, default: bool = False) -> Callable[[type[P]], type[P]]:
    """Make a class a frozen part, and register it under the name that recipes use.

    With `default`, it fills its slot wherever a recipe leaves that slot out.
    """
    if not (isinstance(name, str) and name.strip()):
        raise TypeError('Give the part a name: @part("my-name").')

    def decorate(kind: type[P]) -> type[P]:
        if not (issubclass(kind, Part) and hasattr(kind, "slot")):
            raise TypeError(f"{kind.__name__} must extend the class of a slot, such as Center.")
        if missing := sorted(m for m in dir(kind) if hasattr(getattr(kind, m), "is_required")):
            raise TypeError(f"The {kind.slot} part {name!r} must define {', '.join(missing)}().")
        if "__init__" in vars(kind):
            raise TypeError(
                f"{kind.__name__} must not define __init__(). Its settings are annotated "
                "attributes with defaults, as in `rate: float = 0.5`; init(setup) makes its state."
            )
        _annotate_declared(kind)
        kind = attrs.frozen(kind, kw_only=True, slots=False, eq=False, repr=False)
        kind.name = spelled(name)
        kind.settings = {field.name: setting_of(field) for field in attrs.fields(kind)}  # type: ignore[arg-type]
        for key in kind.settings:
            ours = any(hasattr(base, key) for base in kind.__mro__ if base.__module__ in _OURS)
            if ours or key in ("part", "name"):
                raise TypeError(
                    f"{key!r} has a meaning in every {kind.slot} part. To set it, leave its "
                    "annotation out; for a setting of your own, choose another name."
                )
        register.add(kind, default)
        return kind

    return decorate


def _annotate_declared(kind: type) -> None:
    """After one `rate = number(...)` with no annotation, attrs would skip all the plain ones."""
    annotated = inspect.get_annotations(kind)
    declared = {key for key, value in vars(kind).items() if type(value) is _DECLARATION}
    if declared.difference(annotated):
        keys = [key for key in (*vars(kind), *annotated) if key in declared or key in annotated]
        kind.__annotations__ = {key: annotated.get(key, Any) for key in keys}


_DECLARATION = type(attrs.field())
_OURS = (__name__, "slsforge.core.slots")
F = TypeVar("F", bound=Callable[..., Any])


def required(method: F) -> F:
    """Mark the method of a slot that every part in it must define."""
    method.is_required = True  # type: ignore[attr-defined]
    return method
