"""Whether the parts of a recipe can work together, from what each needs, gives and reads."""

from collections.abc import Mapping
from typing import Protocol

from slsforge.core.errors import IncompatibleParts, in_table
from slsforge.core.guard import guarded, is_built_in
from slsforge.core.model import Counts
from slsforge.core.part import Features, Part

Parts = Mapping[str, Part]
_HUGE = Counts(10**6, 10**6, 10**6)


class Answers(Protocol):
    """What the engine needs of a recipe."""

    @property
    def parts(self) -> dict[str, Part]: ...
    def __hash__(self) -> int: ...


def label(slot: str, part: Part) -> str:
    return f'`{slot} = "{part.name}"`'


def variants(parts: Parts) -> dict[int, Parts]:
    """The parts that run, for one dimension from each range in which they stay the same."""
    turns = {n for part in parts.values() for inner in part.walk() for n in inner.turning_points()}
    if not turns:
        return {1: parts}
    return {n: for_dimension(parts, n) for n in sorted({1, *turns})}


def for_dimension(parts: Parts, n: int) -> dict[str, Part]:
    running = {}
    for slot, part in parts.items():
        with in_table(slot):
            running[slot] = part.for_dimension(n)
    return running


def features(parts: Parts, led: bool = False) -> Features:
    """What the parts give, and what those that have an effect read; if `led`, beside a belief."""
    gives = frozenset(g for part in parts.values() for inner in part.walk() for g in inner.gives())
    reads = {
        slot: part.all_reads()
        & {r for inner in part.walk() for r in inner.reads() if r not in inner.ignores(gives)}
        for slot, part in parts.items()
        if not (led and _follows_model(part))
    }
    # A user's part may read the belief without saying so, but a metamodel is no reader of its own.
    readers = [inner for slot in reads if slot != "metamodel" for inner in parts[slot].walk()]
    if not all(map(is_built_in, readers)):
        reads["metamodel"] = {"belief"}
    everything = Features(gives, frozenset().union(*reads.values()))
    heard = [read for slot, read in reads.items() if read and not parts[slot].no_effect(everything)]
    return Features(gives, frozenset().union(*heard))


def _follows_model(part: Part) -> bool:
    inner = part.inner().values()
    return part.follows_model or (bool(inner) and all(map(_follows_model, inner)))


def check(parts: Parts) -> None:
    """Refuse parts that are undefined together."""
    for running in variants(parts).values():
        every = [(slot, inner) for slot, part in running.items() for inner in part.walk()]
        givers = {feature: (slot, part) for slot, part in every for feature in part.gives()}
        if getattr(running["shape"], "adopts", False):
            givers["adopting-shape"] = "shape", running["shape"]
        for slot, part in every:
            for need in part.needs:
                if need.feature not in givers:
                    other = label(need.slot, running[need.slot]) if need.slot else "the recipe"
                    raise IncompatibleParts(
                        f"{label(slot, part)} {need.reason}, but {other} does not give that. "
                        f"{need.remedy}"
                    )
            for need in part.conflicts:
                if need.feature in givers:
                    raise IncompatibleParts(
                        f"{label(slot, part)} {need.reason}, which {label(*givers[need.feature])} "
                        f"rules out. {need.remedy}"
                    )
        # What is too few even where every formula gives plenty is too few in any dimension.
        with in_table("selection"):
            most = max(guarded(running["selection"]).counts(n, _HUGE, 1) for n in (1, 10_000))
        check_counts(running, most)


def check_counts(parts: Parts, counts: Counts) -> None:
    """Refuse a population with which some part is undefined."""
    for slot, outer in parts.items():
        for part in outer.walk():
            for what, least, given in zip(Counts._fields, part.least, counts, strict=True):
                if given < least:
                    points = what if what == "offspring" else f"{what} point{'s' * (least > 1)}"
                    raise IncompatibleParts(
                        f"{label(slot, part)} needs at least {least} {points}, but "
                        f"`selection = {parts['selection']}` gives {given}. Change the counts, or "
                        "leave them out and they are worked out."
                    )
