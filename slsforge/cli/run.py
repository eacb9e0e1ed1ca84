"""The command that runs one recipe on one problem."""

import signal
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import slsforge as sf
from slsforge.cli import problem as options
from slsforge.cli.common import (
    Json,
    Plugins,
    RecipeArgument,
    load_plugins,
    print_json,
    print_table,
)

MOST_WORKERS = 1024
SHOWN_VARIABLES = 20


@options.stating_a_problem
def run(
    recipe: RecipeArgument,
    problem: options.ProblemArgument,
    *,
    stated: options.Statement,
    change: options.Changes = None,
    workers: Annotated[
        int, typer.Option(min=1, max=MOST_WORKERS, help="Evaluate in this many processes.")
    ] = 1,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the run here; the same command goes on from it."),
    ] = None,
    check_resume: Annotated[
        bool,
        typer.Option(
            help="Before going on, evaluate a stored point again to see that f is the same."
        ),
    ] = True,
    history: Annotated[
        bool, typer.Option("--history", help="Keep every generation in the checkpoint, to plot.")
    ] = False,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Minimise a test function, or your own, with a recipe."""
    from concurrent.futures import BrokenExecutor

    if stated.noise and workers > 1:
        raise ValueError(
            "--noise is one sequence of numbers, which --workers cannot share. Drop one."
        )
    if history and checkpoint is None:
        raise ValueError("--history is kept in the checkpoint: add --checkpoint FILE.")
    result = None
    try:
        with ExitStack() as stack:
            if json:
                # What the user's code prints must not end up in the JSON.
                stack.enter_context(redirect_stdout(sys.stderr))
            load_plugins(plugin)
            result = sf.minimize(
                recipe=options.changed_recipe(recipe, change),
                **options.minimize_arguments(problem, stated),
                executor=_pool(workers, json, stack) if workers > 1 else None,
                checkpoint=checkpoint,
                check_resume=check_resume,
                history=history,
                progress=sys.stderr.isatty(),
            )
    except BaseException as error:
        if (result := vars(error).get("partial_result")) is not None:
            error.__notes__ = []  # They point to that attribute, which a shell cannot reach.
        if isinstance(error, BrokenExecutor):
            raise OSError(f'A worker died while it evaluated "{problem}".') from error
        raise
    finally:
        if result is not None and result.nfev:
            _report(result, problem, json)


def _pool(workers: int, json: bool, stack: ExitStack) -> Any:
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(json,))
    stack.callback(pool.shutdown, kill_workers=True)
    return pool


def _start_worker(json: bool) -> None:
    """Ctrl-C reaches every process of the terminal; the main one deals with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if json:
        sys.stdout = sys.stderr


def _report(result: Any, problem: str, json: bool) -> None:
    names = ("x", "fun", "fun_error", "nfev", "nit", "restarts", "success", "stop", "message")
    if json:
        found = {
            name: result[name]
            for name in (*names, "recommended", "resume_checks")
            if name in result
        }
        print_json({"recipe": result.recipe.name, "problem": problem, **found})
        return
    rows = [
        ("Best value", f"{result.fun:.10g}"),
        ("Best point", _point(result.x)),
        ("Recommended", _point(result.recommended)),
        ("Evaluations", f"{result.nfev:,}"),
        *([("Resume checks", checks)] if (checks := result.get("resume_checks")) else []),
        ("Generations", f"{result.nit:,}"),
        ("Restarts", result.restarts),
        ("Success", "yes" if result.success else "no"),
        ("Stopped by", f"{', '.join(result.stop)}: {result.message}"),
    ]
    print_table([result.recipe.name, problem], rows)


def _point(point: np.ndarray) -> str:
    rest = f", ... ({len(point):,} in all; --json gives each)" * (len(point) > SHOWN_VARIABLES)
    return ", ".join(f"{value:.10g}" for value in point[:SHOWN_VARIABLES]) + rest
