"""Where `plot` and `diagnose` get a history: from a new run, or from a checkpoint."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slsforge as sf
from slsforge.cli.problem import Statement

OptionalRecipe = Annotated[
    str | None, typer.Argument(help="A built-in recipe's name, or a TOML file.", show_default=False)
]
OptionalProblem = Annotated[
    str | None,
    typer.Argument(
        help="A test function such as rosenbrock, module:function or file.py:function.",
        show_default=False,
    ),
]
Checkpoint = Annotated[
    Path | None,
    typer.Option(
        "--checkpoint",
        metavar="FILE",
        help="Read the history in this checkpoint, and run nothing. The file is not changed.",
        show_default=False,
    ),
]


def check_source(
    recipe: str | None, problem: str | None, saved: Path | None, stated: Statement, *options: Any
) -> None:
    """Refuse all but a recipe with a problem, or a checkpoint with no `options` of a new run."""
    if saved is None and problem is None:
        raise ValueError(
            "Give a recipe and a problem, as in `ml-eda sphere`, or --checkpoint FILE."
        )
    if saved is not None and (recipe or stated != Statement() or any(options)):
        raise ValueError(
            "--checkpoint reads a finished history and runs nothing. "
            "Leave out the recipe, the problem and their options."
        )


def check_folder(out: Path) -> None:
    """Refuse a path that cannot be written, before any evaluation is spent."""
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder. Name a file.")
    if not out.parent.is_dir():
        raise ValueError(f"--out {out}: there is no folder {out.parent}.")


def saved_history(path: Path) -> Any:
    if (history := sf.Optimizer.load(path).history) is None:
        raise ValueError(f"{path} holds no history. Make the run with --history, or history=True.")
    return history


def recorded_run(recipe: "sf.Recipe", arguments: dict[str, Any]) -> Any:
    """The result of `minimize`, with its history."""
    try:
        return sf.minimize(recipe=recipe, history=True, **arguments)
    except BaseException as error:
        if hasattr(error, "partial_result"):
            error.__notes__ = []  # They point to that attribute, which a shell cannot reach.
        raise
