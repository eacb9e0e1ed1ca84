"""The page's menus, taken from the parts, and the recipe that a set of menus stands for."""

import math
from typing import Any

from slsforge.core.errors import RecipeError, shown, unknown
from slsforge.core.explanation import question
from slsforge.core.part import Part
from slsforge.core.plan import plan
from slsforge.core.recipe import Recipe
from slsforge.core.register import default_part, registered
from slsforge.core.settings import Setting
from slsforge.core.slots import SLOTS
from slsforge.files.recipes import recipe as find_recipe
from slsforge.files.recipes import recipe_names
from slsforge.teach import style
from slsforge.teach.figures import posik
from slsforge.teach.playground.runs import MOST_OFFSPRING, SEEDS
from slsforge.teach.playground.scene import LANDSCAPES, Scene

LARGEST_FOOTPRINT = 16e6
"""The bytes that one run may need."""
FIGURE_SEED = 20
"""With it, the runs of Figure 1 end near the median of seeds 1 to 100."""


def catalog() -> dict[str, Any]:
    """All that the page offers."""
    recipes = {name: find_recipe(name) for name in recipe_names()}
    figure = Scene("rosenbrock", 0, 0, *posik.START, posik.SIGMA, FIGURE_SEED, posik.LAST)
    return {
        "slots": {
            slot: {
                "number": question(slot)[0],
                "question": question(slot)[1],
                "parts": {name: _offer(kind) for name, kind in sorted(registered(slot).items())},
            }
            for slot in SLOTS
        },
        "recipes": {
            name: {"summary": recipe.summary, "source": recipe.source, "answers": answers(recipe)}
            for name, recipe in recipes.items()
        },
        "landscapes": {
            name: {"summary": one.summary, "start": one.start, "sigma0": one.sigma0}
            for name, one in LANDSCAPES.items()
        },
        "figure": {"scene": figure._asdict(), "recipes": list(posik.ESTIMATES)},
        "near": posik.NEAR,
        "colours": [style.BLUE, style.RED, style.GREEN, style.PURPLE],
        "highlight": style.YELLOW,
    }


def answers(recipe: Recipe) -> dict[str, Any]:
    """A recipe as the page holds it, and as `chosen` reads it."""
    return {slot: part.to_data() for slot, part in recipe.parts.items()}


def _offer(kind: type[Part]) -> dict[str, Any]:
    summary, details = kind.describe()
    try:
        default = kind()
    except RecipeError as error:  # One faulty plug-in must not take the other menus with it.
        return {"summary": summary, "details": f"Its defaults are refused: {error}", "settings": {}}
    settings = {key: _field(one, getattr(default, key)) for key, one in kind.settings.items()}
    brings = {
        slot: {"part": name, "instead_of": default_part(slot).name}
        for slot, name in kind.brings.items()
    }
    return {"summary": summary, "details": details, "settings": settings, "brings": brings}


def _field(setting: Setting, default: Any) -> dict[str, Any]:
    limits = {"at least": setting.at_least, "above": setting.above, "at most": setting.at_most}
    return {
        "kind": setting.kind,
        "doc": setting.doc,
        "optional": setting.optional,
        "options": setting.options,
        "slot": setting.slot,
        "range": ", ".join(f"{words} {x:g}" for words, x in limits.items() if math.isfinite(x)),
        "default": default.to_data() if isinstance(default, Part) else default,
    }


def chosen(name: Any, given: Any) -> Recipe:
    """A recipe of the catalog with the answers `given` in its place. No file is ever read."""
    if name not in recipe_names():
        raise RecipeError(unknown("recipe", name, recipe_names()))
    if not isinstance(given, dict):
        raise RecipeError(f"The answers must be a table, not {shown(given)}.")
    for key in given:
        if key not in SLOTS:
            raise RecipeError(unknown("slot", key, SLOTS))
    recipe = find_recipe(name).replace(**given)
    ready = plan(recipe, 2, runs=SEEDS)
    if ready.sizes.offspring > MOST_OFFSPRING:
        raise RecipeError(
            f"the playground draws at most {MOST_OFFSPRING:,} offspring, and this recipe takes "
            f"{ready.sizes.offspring:,}. Set `offspring` lower, or run it from Python.",
            "selection",
        )
    if ready.footprint > LARGEST_FOOTPRINT:
        raise RecipeError(
            f"One run of this recipe needs {ready.footprint / 1e6:,.0f} MB, and the playground "
            f"allows {LARGEST_FOOTPRINT / 1e6:.0f} MB. Lower its counts, or run it from Python."
        )
    return recipe


def notes(recipe: Recipe) -> dict[str, Any]:
    """What the parts say about themselves in this recipe, in two dimensions."""
    rows = recipe.answers(2)
    return {
        "name": recipe.name,
        "same_as": [name for name in recipe_names() if find_recipe(name) == recipe],
        "words": {row.slot: str(row.given) for row in rows},
        "remarks": {row.slot: row.remark for row in rows},
        "worked": {
            f"{row.slot}.{key}": value.rpartition(" = ")[2]
            for row in rows
            if row.given == row.part
            for key, value, _ in row.settings
        },
    }
