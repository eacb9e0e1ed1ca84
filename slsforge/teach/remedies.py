"""For each cause, the changes to a recipe that may cure it, the smallest first.

The first change that gives a new recipe whose parts fit together is offered.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from slsforge.core.compatibility import for_dimension
from slsforge.core.errors import RecipeError
from slsforge.core.explanation import never_acting
from slsforge.core.plan import plan
from slsforge.core.recipe import Recipe

LARGEST_FULL_SHAPE = 300
PATH_AND_BLEND = {"step": "cumulative", "memory": "incremental", "reference": "previous-center"}


class Remedy(NamedTuple):
    """Changes for `Recipe.replace`. The first of them names the question to revisit."""

    why: str
    changes: dict[str, Any]


def choose(recipe: Recipe, n: int, remedies: Iterator[Remedy]) -> tuple[str, str, Recipe] | None:
    """The slot to revisit, the reason and the changed recipe."""
    for why, changes in remedies:
        try:
            changed = recipe.replace(**changes)
            plan(changed, n)
        except RecipeError:
            continue
        if differing := recipe.diff(changed):
            return next(slot for slot in changes if slot in differing), why, changed
    return None


def for_collapse(recipe: Recipe, n: int) -> Iterator[Remedy]:
    parts = _running(recipe, n)
    if parts["step"].persistent:
        yield from _sound_steps(recipe, n)
    else:
        if not parts["memory"].keeps and plan(recipe, n).sizes.selected < 3 * n:
            why = "Too few points are selected for a shape from scratch: blend, and adapt the step."
            yield Remedy(why, {"memory": "incremental", **PATH_AND_BLEND})
        why = "Measured from the previous center, the shape stretches along the slope."
        grows = "A step that grows while the values improve makes up for what selection takes."
        both = {"reference": "previous-center", "step": "variance-scaling"}
        if "reference" not in never_acting(recipe) and parts["reference"].name != "previous-center":
            scaled = getattr(parts["step"], "variance_factor", 1) != 1
            if n <= 4 and not scaled and not parts["memory"].keeps:
                yield Remedy(why, {"reference": "previous-center"})
            if not parts["memory"].keeps:
                yield Remedy(f"{why} {grows}", both)
        elif parts["shape"].freedom(n) and not parts["memory"].keeps:
            yield Remedy(grows, {"step": "variance-scaling"})
        why = "A step that follows the path grows on a slope, whatever the shape does."
        yield Remedy(why, PATH_AND_BLEND)
        yield from _sound_steps(recipe, n)
    yield _more_points(recipe, n, "More points keep the shape from degenerating by chance.")


def for_step(recipe: Recipe, n: int) -> Iterator[Remedy]:
    parts = _running(recipe, n)
    if not parts["step"].persistent and not parts["memory"].keeps:
        changes = {"step": "variance-scaling", "reference": "previous-center"}
        why = "This step enlarges the shape only while the values improve, and measured from the "
        why += "previous center the shape does not collapse instead."
        if not parts["base"].gaussian:
            changes = {"base": "gaussian", **changes}
            why = f"A few far points of a heavy tail blow up an estimate from scratch. {why}"
        yield Remedy(why, changes)
    yield from _sound_steps(recipe, n)
    why = "Blending in the selected steps changes the shape slowly, and leaves the scale alone."
    yield Remedy(why, {"memory": "incremental", "reference": "previous-center"})


def for_shape(recipe: Recipe, n: int) -> Iterator[Remedy]:
    parts = _running(recipe, n)
    if n > LARGEST_FULL_SHAPE:
        why = "This shape learns the longest directions, at a cost that suits many variables."
        yield Remedy(why, {"shape": "limited-memory"})
        return
    if freedom(recipe, n) >= n * (n + 1) / 2 and parts["memory"].keeps:
        why = "The shape can fit this landscape, if it learns at the rate that it suggests."
        yield Remedy(why, {"memory": parts["memory"].name})
    why = "A full shape learns scales and rotations; the path finds a long valley quickly."
    if not parts["memory"].keeps and not parts["step"].persistent:
        yield Remedy("A full shape learns the rotation as well as the scales.", {"shape": "full"})
    shape = {"part": "with-path", "shape": "full"}
    memory = parts["memory"].name if parts["memory"].keeps else "incremental"
    changes = {"shape": shape, "memory": memory, "reference": "previous-center"}
    yield Remedy(why, changes)
    yield Remedy(why, {**changes, "step": "cumulative"})


def for_noise(recipe: Recipe, n: int) -> Iterator[Remedy]:
    why = "Evaluating some points twice measures the noise, and more points then average it out."
    why += " That takes a larger budget."
    handled = {"evaluation": "noise-handling"}
    if _running(recipe, n)["metamodel"].name != "none":
        why += " A metamodel would take the noise for the landscape, so none is used."
        handled["metamodel"] = "none"
    if _keeps_survivors(recipe, n):
        why += " A survivor with a lucky value would block all progress, so none survives."
        yield Remedy(
            why,
            {
                **handled,
                "selection": "comma",
                "usage": "selected",
                "center": "weighted-mean",
                **PATH_AND_BLEND,
            },
        )
    yield Remedy(why, handled)
    yield _more_points(recipe, n, "The mean of more points averages more of the noise out.")


def freedom(recipe: Recipe, n: int) -> float:
    """How many numbers the shape learns."""
    return _running(recipe, n)["shape"].freedom(n)


def _running(recipe: Recipe, n: int) -> dict[str, Any]:
    return for_dimension(recipe.parts, n)


def _keeps_survivors(recipe: Recipe, n: int) -> bool:
    return _running(recipe, n)["selection"].name == "plus"


def _sound_steps(recipe: Recipe, n: int) -> Iterator[Remedy]:
    if _keeps_survivors(recipe, n):
        why = "The one-fifth rule grows the step on a slope, and shrinks it when most points fail."
        yield Remedy(why, {"step": "success-rule"})
    else:
        why = "This step grows while successive moves agree, and shrinks while they cancel."
        yield Remedy(why, {"step": "cumulative"})


def _more_points(recipe: Recipe, n: int, why: str) -> Remedy:
    sizes = plan(recipe, n).sizes
    counts = {"offspring": 4 * sizes.offspring, "selected": 4 * sizes.selected}
    return Remedy(why, {"selection": counts})
