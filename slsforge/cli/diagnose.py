"""`slsforge diagnose`: what went wrong in a run, and a changed recipe."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from slsforge.cli import problem as options
from slsforge.cli import recorded
from slsforge.cli.common import Json, Plugins, load_plugins, print_json, printable


@options.stating_a_problem
def diagnose(
    recipe: recorded.OptionalRecipe = None,
    problem: recorded.OptionalProblem = None,
    *,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Save the changed recipe, as a new file."),
    ] = None,
    retry: Annotated[
        bool, typer.Option("--try", help="Also run the changed recipe, with the same options.")
    ] = False,
    checkpoint: recorded.Checkpoint = None,
    changes: options.Changes = None,
    stated: options.Statement,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run a recipe, say what went wrong and which question to revisit, and offer a change."""
    from slsforge import teach

    recorded.check_source(recipe, problem, checkpoint, stated, changes, retry)
    if out is not None:
        recorded.check_folder(out)
        if out.exists():
            raise ValueError(f"--out {out} exists already. Choose another name, or remove it.")
    load_plugins(plugins)

    def run(one: Any) -> Any:
        assert problem is not None
        # What the objective prints must not get into the JSON.
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            return recorded.recorded_run(one, options.minimize_arguments(problem, stated)).history

    if checkpoint is not None:
        history = recorded.saved_history(checkpoint)
    else:
        history = run(options.changed_recipe(recipe or "", changes))
    found = teach.diagnose(history)
    data = {**_outcome(history), **found.to_data()}
    paragraphs = [_line(history), str(found)]
    if out is not None and found.recipe is not None:
        out.write_text(found.recipe.to_toml(), encoding="utf-8")
        paragraphs.append(f"Wrote the changed recipe to {out}")
    elif out is not None:
        paragraphs.append(f"There is no changed recipe, so {out} was not written.")
    if retry and found.recipe is not None:
        history = run(found.recipe)
        again = teach.diagnose(history)
        data["tried"] = {**_outcome(history), **again.to_data()}
        paragraphs += [_line(history), str(again)]
    if as_json:
        print_json(data)
    else:
        print(printable("\n\n".join(paragraphs)))


def _outcome(history: Any) -> dict[str, Any]:
    return {"fun": history["best_so_far"][-1], "nfev": history["evaluations"][-1]}


def _line(history: Any) -> str:
    value, evaluations = _outcome(history).values()
    return f"{history.recipe.name}: best value {value:.6g} after {evaluations:,} evaluations."
