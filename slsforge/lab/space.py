"""Many recipes at once: a grid, a random sample, and the mixtures of two recipes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.core.errors import IncompatibleParts, RecipeError, shown, unknown
from slsforge.core.explanation import never_acting, question, stated
from slsforge.core.part import Part
from slsforge.core.recipe import Recipe
from slsforge.core.register import build, default_part, normal_keys, registered
from slsforge.core.slots import QUESTIONS, SLOTS
from slsforge.files.recipes import recipe as as_recipe

MOST_RECIPES = 100_000
MOST_AXES = 12
EVERY_PART = "all"

#: A recipe, and the choice on each axis that made it.
Member = tuple[Recipe, dict[str, str]]


def every_part(slot: str) -> list[Part]:
    """Each registered part of a slot, with its default settings."""
    return [
        build(slot, name) for name, kind in sorted(registered(slot).items()) if kind.slot == slot
    ]


def needs_constraints(part: Part) -> bool:
    """Whether it is a ranking that is idle on the lab's problems, which have no constraints."""
    return not getattr(part, "without_constraints", True)


def idle_slots(recipe: Recipe) -> list[str]:
    """The slots whose answer changes no run on the lab's problems."""
    never = never_acting(recipe)
    return [s for s in stated(recipe) if s in never or needs_constraints(recipe.parts[s])]


@attrs.frozen
class Grid:
    """Every valid combination of the choices in `vary`, applied to the recipe `extends`.

    A key of `vary` is a slot, or a setting such as "selection.offspring". Its value lists the
    choices; for a slot, "all" stands for every registered part.
    """

    extends: Any
    vary: Mapping[str, Any]

    def members(self, seed: int) -> list[Member]:
        axes = _Axes(self.extends, self.vary)
        if axes.size > MOST_RECIPES:
            raise RecipeError(
                f"{axes.size:,} combinations are more than the limit of {MOST_RECIPES:,}. "
                "Take a sample of them."
            )
        return axes.valid(itertools.product(*map(range, axes.shape)), axes.size)


@attrs.frozen
class Sample:
    """`count` different valid recipes, with each choice drawn uniformly.

    `vary` is as for a `Grid`. Without `extends`, a question that it leaves out takes "all".
    """

    count: int
    vary: Mapping[str, Any] = attrs.field(factory=dict)
    extends: Any = None

    def members(self, seed: int) -> list[Member]:
        if type(self.count) is not int or not 1 <= self.count <= MOST_RECIPES:
            limit = f"must be a whole number from 1 to {MOST_RECIPES:,}"
            raise RecipeError(f"{limit}, not {shown(self.count)}.", "count")
        vary = normal_keys(self.vary)
        if self.extends is None:
            vary = {question.slot: EVERY_PART for question in QUESTIONS} | vary
        axes = _Axes(self.extends, vary)
        generator = np.random.default_rng(seed)
        draws = min(axes.size, 50 * self.count + 1000)
        picks = generator.choice(min(axes.size, 2**62), draws, replace=False)
        members = axes.valid((np.unravel_index(pick, axes.shape) for pick in picks), self.count)
        if len(members) < self.count:
            raise RecipeError(
                f"only {len(members):,} of {draws:,} combinations tried are valid and different. "
                "Lower the count, or add choices.",
                "count",
            )
        return members


class _Axes:
    """The choices of a grid or sample, each checked once."""

    def __init__(self, extends: Any, vary: Mapping[str, Any]) -> None:
        self.parts = {} if extends is None else as_recipe(extends).parts
        if not 1 <= len(vary) <= MOST_AXES:
            raise RecipeError(f"vary 1 to {MOST_AXES} slots or settings, not {len(vary)}.")
        # Slots come first, so that a setting applies to the part that was chosen.
        ordered = sorted(normal_keys(vary).items(), key=lambda axis: "." in axis[0])
        self.choices = {key: self._checked(key, given) for key, given in ordered}
        self.listed = {key for key, given in ordered if not isinstance(given, str)}
        self.shape = [len(choices) for choices in self.choices.values()]
        self.size = math.prod(self.shape)

    def _checked(self, key: str, given: Any) -> list[Any]:
        slot, _, setting = key.partition(".")
        if slot not in SLOTS:
            raise RecipeError(unknown("slot", slot, SLOTS), key)
        if isinstance(given, str) and given.lower() == EVERY_PART and not setting:
            return every_part(slot)
        if isinstance(given, np.ndarray):
            given = given.tolist()
        if isinstance(given, str) or not isinstance(given, Sequence) or not given:
            raise RecipeError(f"must be a list of choices, not {shown(given)}.", key)
        try:
            return [one if setting else build(slot, one, self.parts.get(slot)) for one in given]
        except RecipeError as error:
            raise error.under(key) from None

    def valid(self, picks: Iterator[Sequence[Any]], most: int) -> list[Member]:
        """The first `most` different recipes among those picked that are not refused.

        A choice that is listed by name must be in one, if the picks are all combinations.
        """
        found: dict[Recipe, dict[str, str]] = {}
        unproven = {(key, at) for key in self.listed for at in range(len(self.choices[key]))}
        refusals: dict[tuple[str, int], IncompatibleParts] = {}
        picked = 0
        for pick in picks:
            places, picked = list(zip(self.choices, pick, strict=True)), picked + 1
            if len(found) == most and unproven.isdisjoint(places):
                continue
            chosen = {key: self.choices[key][at] for key, at in places}
            try:
                recipe = self._recipe(chosen)
            except IncompatibleParts as error:
                for place in places:
                    refusals.setdefault(place, error)
                continue
            unproven.difference_update(places)
            if len(found) < most:
                found.setdefault(recipe, {k: str(v) for k, v in chosen.items()})
        if not found:
            first = next(iter(refusals.values()))
            raise RecipeError(f"every combination is refused. The first: {first}")
        if unproven and picked == self.size:
            key, at = min(unproven)
            raise RecipeError(
                f"{self.choices[key][at]} is refused in every combination. "
                f"The first: {refusals[key, at]}",
                key,
            )
        return list(found.items())

    def _recipe(self, chosen: dict[str, Any]) -> Recipe:
        parts = dict(self.parts)
        for key, choice in chosen.items():
            slot, *path = key.split(".")
            for word in reversed(path):
                choice = {word: choice}
            try:
                parts[slot] = build(slot, choice, parts.get(slot))
            except RecipeError as error:
                raise error.under(slot) from None
        # A slot at its default is left open for what the chosen parts bring.
        left_open = {
            s
            for s in SLOTS.keys() - chosen
            if not question(s)[0] and parts.get(s) == default_part(s)
        }
        return Recipe.from_data(
            {slot: part for slot, part in parts.items() if slot not in left_open}
        )


def mixtures(first: Recipe, second: Recipe) -> tuple[list[str], dict[int, Recipe]]:
    """The slots in which two recipes differ, and each valid recipe that mixes their answers."""
    slots = list(first.diff(second))
    if not slots:
        raise RecipeError(f"{first.name} and {second.name} have the same answers.")
    found = {}
    for key in range(2 ** len(slots)):
        taken = [slot for bit, slot in enumerate(slots) if key >> bit & 1]
        name = f"{first.name} with {', '.join(taken)} of {second.name}"
        # Every slot is named, so that no part brings along an answer that was not taken.
        answers = {slot: (second if slot in taken else first).parts[slot] for slot in slots}
        try:
            found[key] = first.replace(name=name, **answers)
        except IncompatibleParts:
            continue
    return slots, found
