"""`slsforge plot`: a picture or an animation of runs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from slsforge.cli import problem as options
from slsforge.cli import recorded
from slsforge.cli.common import Plugins, load_plugins, printable

STILL, MOVING = (".png", ".svg", ".pdf", ".jpg"), (".gif", ".html")


class Kind(StrEnum):
    run = "run"
    progress = "progress"
    trajectory = "trajectory"
    animation = "animation"


@options.stating_a_problem
def plot(
    recipe: recorded.OptionalRecipe = None,
    problem: recorded.OptionalProblem = None,
    *,
    out: Annotated[
        Path,
        typer.Option(
            "--out", "-o", metavar="FILE", help="A .png, .svg, .pdf, .jpg, .gif or .html file."
        ),
    ],
    kind: Annotated[
        Kind | None,
        typer.Option(
            case_sensitive=False,
            show_default=False,
            help="If left out: an animation for .gif and .html, the progress of several runs, or "
            "the four panels of one.",
        ),
    ] = None,
    versus: Annotated[
        list[str] | None,
        typer.Option(metavar="RECIPE", help="A recipe to compare, without --set; repeatable."),
    ] = None,
    runs: Annotated[int, typer.Option(min=1, max=1000, help="Runs per recipe, for progress.")] = 1,
    variables: Annotated[
        tuple[int, int], typer.Option(help="The plane of a trajectory or an animation.")
    ] = (0, 1),
    contours: Annotated[
        bool | None,
        typer.Option(
            show_default=False,
            help="Draw level lines, at 2,500 evaluations a view. If left out: for test functions.",
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Zoom with the distribution.")] = False,
    frames: Annotated[int, typer.Option(min=1, max=1000, help="The most frames.")] = 40,
    checkpoint: recorded.Checkpoint = None,
    changes: options.Changes = None,
    stated: options.Statement,
    plugins: Plugins = None,
) -> None:
    """Draw a run: four panels, progress, a trajectory, or an animation side by side."""
    from slsforge import teach
    from slsforge.lab import problems
    from slsforge.teach.trajectory import check_variables

    recorded.check_source(recipe, problem, checkpoint, stated, changes, versus, contours, runs > 1)
    recorded.check_folder(out)
    load_plugins(plugins)
    function, vectorized, minimum = None, False, None
    if checkpoint is not None:
        history = recorded.saved_history(checkpoint)
        kind = _kind(kind, out, 1, len(history.runs))
        drawn: dict[str, Any] = {history.recipe.name: history}
    else:
        assert recipe is not None
        assert problem is not None
        recipes = [options.changed_recipe(recipe, changes)]
        recipes += [options.changed_recipe(name, None) for name in versus or ()]
        kind, built_in = _kind(kind, out, len(recipes), runs), ":" not in problem
        from_above = kind in (Kind.trajectory, Kind.animation)
        if from_above and built_in and stated.dimension is None and not stated.lists_variables():
            stated = stated._replace(dimension=2)
        clean = options.minimize_arguments(problem, stated._replace(noise=0.0))
        if from_above:
            check_variables(len(clean["x0"]), variables)
        if built_in if contours is None else contours:
            function, vectorized = _within(clean), clean["vectorized"]
        minimum = None if stated.noise else problems.problem(problem).minimum
        if (first := stated.seed) is None:
            first = int(np.random.SeedSequence().generate_state(1)[0])
        drawn = {}
        for one in recipes:
            label = one.name if one.name not in drawn else f"{one.name} ({len(drawn) + 1})"
            drawn[label] = [
                recorded.recorded_run(
                    one, options.minimize_arguments(problem, stated._replace(seed=each))
                )
                for each in range(first, first + runs)
            ]

    view = {"vectorized": vectorized, "variables": variables}
    if kind is Kind.animation:
        teach.animate(drawn, function, follow=follow, frames=frames, **view).save(out)
    elif kind is Kind.trajectory:
        teach.plot_trajectory(drawn, function, **view).savefig(out)
    elif kind is Kind.progress:
        teach.plot_progress(drawn, minimum=minimum).savefig(out)
    else:
        teach.plot_run(*drawn.values(), minimum=minimum).savefig(out)
    print(f"Wrote {printable(out)}")


def _kind(kind: Kind | None, out: Path, recipes: int, runs: int) -> Kind:
    """The kind of picture, which must suit the file and the number of runs."""
    suffix = out.suffix.lower()
    if kind is None:
        still = Kind.progress if recipes * runs > 1 else Kind.run
        kind = Kind.animation if suffix in MOVING else still
        allowed: tuple[str, ...] = STILL + MOVING
    else:
        allowed = MOVING if kind is Kind.animation else STILL
    if suffix not in allowed:
        raise ValueError(f"--out {out} must end in one of {', '.join(allowed)} for this picture.")
    if kind is not Kind.progress and runs > 1:
        raise ValueError(f"Only --kind progress draws {runs} runs of a recipe, not --kind {kind}.")
    if kind is Kind.run and recipes > 1:
        raise ValueError("The four panels show one run. Leave out --versus, or choose a --kind.")
    return kind


def _within(arguments: dict[str, Any]) -> Any:
    """The objective for level lines: it is never called outside its bounds."""
    function, box = arguments["fun"], arguments["bounds"]
    if box is None:
        return function

    def bounded(points: np.ndarray) -> Any:
        clipped = np.clip(points, *box.T)
        inside = (clipped == points).all(axis=-1)
        return np.where(inside, function(clipped), np.nan) if inside.any() else inside * np.nan

    return bounded
