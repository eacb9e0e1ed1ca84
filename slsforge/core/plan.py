"""A recipe made ready for one problem size: λ and μ chosen, every formula worked out."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from slsforge.core import compatibility, slots
from slsforge.core.errors import RecipeError
from slsforge.core.generation import Weights
from slsforge.core.guard import guarded, is_built_in
from slsforge.core.model import Counts, Sizes
from slsforge.core.part import Part

if TYPE_CHECKING:
    from slsforge.core.recipe import Recipe

MEMORY_LIMIT = 8 * 2**30
"""The most bytes that the arrays of one optimiser may need."""
_COPIES_OF_POPULATION = 12


@attrs.define
class Parts:
    base: slots.Base
    switch: slots.Switch
    memory: slots.Memory
    usage: slots.Usage
    center: slots.Center
    step: slots.Step
    shape: slots.Shape
    reference: slots.Reference
    selection: slots.Selection
    evaluation: slots.Evaluation
    restart: slots.Restart


class Plan(NamedTuple):
    """`footprint` is the bytes that one run needs at most.

    It `looks_back` if a part may read the coordinates of the last generation, as any user's may.
    """

    parts: Parts
    sizes: Sizes
    batched: bool
    footprint: float
    looks_back: bool


@lru_cache(maxsize=256)
def plan(recipe: "Recipe", n: int, population: float = 1.0, runs: int = 1) -> Plan:
    """Work out a recipe for `n` variables. With `runs` = 0, no size is refused."""
    parts: dict[str, Any] = compatibility.for_dimension(recipe.parts, n)
    suited = _suited(parts, n)
    counts = _worked(parts, "selection", lambda part: guarded(part).counts(n, suited, population))
    compatibility.check_counts(parts, counts)
    offspring, selected, discarded = counts
    footprint = _footprint(parts, Sizes(n, offspring, selected, selected), runs)

    variables = {"n": n, "offspring": offspring, "selected": selected, "mu_eff": selected}
    usage = _worked(parts, "usage", lambda part: guarded(part.worked_out(variables)))
    mu_eff = float(Weights(*usage.by_rank(selected + discarded, selected)).mu_eff)
    sizes = Sizes(n, offspring, selected, mu_eff)

    def work_out(part: Part) -> Part:
        return guarded(part.worked_out(sizes._asdict(), sizes))

    ready = {slot: usage if slot == "usage" else _worked(parts, slot, work_out) for slot in parts}
    every = [inner for part in parts.values() for inner in part.walk()]
    looks_back = any("previous-points" in part.reads() or not is_built_in(part) for part in every)
    return Plan(Parts(**ready), sizes, all(part.batched for part in every), footprint, looks_back)


def _worked(parts: dict[str, Any], slot: str, work: Any) -> Any:
    try:
        return work(parts[slot])
    except RecipeError as error:
        raise error.under(slot) from None


def _suited(parts: dict[str, Part], n: int) -> Counts:
    """The smallest population that suits every part, and at least that of Hansen (2016, Eq. 48)."""
    known = compatibility.features(parts)
    wishes = [inner.suits(n, known) for part in parts.values() for inner in part.walk()]
    offspring, selected, discarded = map(max, zip(*wishes, strict=True))
    offspring = max(offspring, 2 * selected, 2 * discarded, 4 + int(3 * math.log(n)))
    return Counts(offspring, offspring // 2, offspring - offspring // 2)


def _footprint(parts: dict[str, Part], sizes: Sizes, runs: int) -> float:
    points = sizes.offspring + sizes.selected
    needs = [
        (
            _COPIES_OF_POPULATION * points * sizes.n * 2 / 3,
            f"A population of {sizes.offspring:,}",
            "Set a smaller `selection.offspring`, or use parts that suit a small population.",
        )
    ]
    for slot, outer in parts.items():
        for part in outer.walk():
            numbers, remedy = part.footprint(sizes)
            needs.append((numbers, compatibility.label(slot, part), remedy))
    size = 8 * sum(need[0] for need in needs)
    if size * runs > MEMORY_LIMIT:
        _, culprit, remedy = max(needs)
        if size <= MEMORY_LIMIT:
            remedy = f"Take at most {int(MEMORY_LIMIT // size):,} runs at a time."
        raise RecipeError(
            f"{culprit} at n = {sizes.n:,}{f' in {runs:,} runs' * (runs > 1)} needs about "
            f"{size * runs / 2**30:,.0f} GB, and the limit is {MEMORY_LIMIT // 2**30} GB. {remedy}"
        )
    return size
