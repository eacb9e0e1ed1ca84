"""The space of recipes as Optuna sees it: a choice for each slot, and factors on its settings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from slsforge.core.part import Part
from slsforge.core.plan import plan
from slsforge.core.recipe import Recipe
from slsforge.core.slots import SLOTS
from slsforge.lab.identity import is_users
from slsforge.lab.space import every_part

#: A setting is multiplied by 2^(k/3), from an eighth to eight times its value.
_STEPS, _PER_DOUBLING = 9, 3
_USUAL_OFFSPRING = "(4 + 3 * ln(n))"


class RecipeSpace:
    """Each slot in `vary` takes a registered part or an answer of one of the `starts`.

    The other slots stay as in the first of the `starts`.
    """

    def __init__(self, starts: Sequence[Recipe], vary: Sequence[str], n: int) -> None:
        self.starts = starts = [starts[0], *(s for s in starts[1:] if _quick(*s.parts.values()))]
        self.n = n
        self.choices = {
            slot: {
                str(p): p
                for p in (*(one.parts[slot] for one in starts), *filter(_quick, every_part(slot)))
            }
            for slot in SLOTS
            if slot in vary
        }
        #: Every factor at the value that leaves its setting as it is.
        self.neutral = {
            name: 0
            for slot, choices in self.choices.items()
            for part in choices.values()
            for name, *_ in _numbers(slot, part)
        }

    def parameters(self, start: Recipe) -> dict[str, Any]:
        """The parameters that give the answers of one of the `starts`."""
        return self.neutral | {slot: str(start.parts[slot]) for slot in self.choices}

    def suggest(self, trial: Any) -> Recipe:
        """The recipe of an Optuna trial. One that cannot work raises a `RecipeError`."""
        chosen = {
            slot: choices[trial.suggest_categorical(slot, list(choices))]
            for slot, choices in self.choices.items()
        }
        factors = {
            name: 2 ** (trial.suggest_int(name, -_STEPS, _STEPS) / _PER_DOUBLING)
            for slot, part in chosen.items()
            for name, *_ in _numbers(slot, part)
        }
        recipe = self.starts[0].replace(**chosen)
        sizes = plan(recipe, self.n).sizes
        usual = sizes.offspring / (4 + 3 * math.log(self.n))
        worked_out = {
            "offspring": (usual, _USUAL_OFFSPRING),
            "selected": (sizes.selected / sizes.offspring, "offspring"),
        }
        changes: dict[str, Any] = {}
        for slot, outer in chosen.items():
            for name, path, part in _numbers(slot, outer):
                if factors[name] != 1:
                    table = changes.setdefault(slot, {})
                    for key in path[:-1]:
                        table = table.setdefault(key, {})
                    table[path[-1]] = _scaled(part, path[-1], factors[name], worked_out)
        recipe = recipe.replace(**changes)
        plan(recipe, self.n)
        return recipe


def _quick(*parts: Part) -> bool:
    """A built-in part that is not batched would make the search hundreds of times as slow."""
    every = [inner for part in parts for inner in part.walk()]
    return all(inner.batched or is_users(type(inner).__module__) for inner in every)


def _numbers(
    slot: str, part: Part, path: tuple[str, ...] = ()
) -> Iterator[tuple[str, tuple[str, ...], Part]]:
    """The settings that a factor can change: a name for Optuna, the path, and the part."""
    for key, setting in part.settings.items():
        value = getattr(part, key)
        if isinstance(value, Part):
            yield from _numbers(slot, value, (*path, key))
        elif setting.numeric and slot != "restart":
            sized = slot == "selection" and key in ("offspring", "selected")
            if value or (value is None and sized):
                yield ".".join((slot, *path, part.name, key)), (*path, key), part


def _scaled(part: Part, key: str, factor: float, worked_out: dict[str, tuple[float, str]]) -> Any:
    setting, value = part.settings[key], getattr(part, key)
    if value is None:
        share, formula = worked_out[key]
        value = f"{share * factor:.3g} * {formula}"
    elif isinstance(value, str):
        value = f"{factor:.3g} * ({value})"
    else:
        value = min(max(float(f"{value * factor:.3g}"), setting.at_least), setting.at_most)
        return round(value) if setting.kind == "count" else value
    return f"min({value}, offspring)" if key == "selected" else value
