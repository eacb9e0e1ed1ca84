"""`slsforge design`: search for the best recipe for given problems."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from slsforge.cli.common import Json, Plugins, load_plugins, print_json, print_table, printable
from slsforge.cli.study import Scheduler, WorkerCount

_GAIN = "{:.2f} ({:.2f} to {:.2f})"


def design(
    problems: Annotated[
        list[str],
        typer.Argument(
            help="Names such as rosenbrock or bbob-separable, module:function, or a study's "
            "TOML file for its problems, dimensions and budget."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The winner's file.")] = Path(
        "designed.toml"
    ),
    dimension: Annotated[
        list[int] | None, typer.Option("--dimension", "-n", help="Repeatable; by default 5.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(help='Evaluations of one run; by default "1000 * n".')
    ] = None,
    trials: Annotated[int, typer.Option(help="How many recipes to try.")] = 300,
    max_evals: Annotated[
        float | None, typer.Option(metavar="COUNT", help="A limit on all evaluations, such as 2e7.")
    ] = None,
    baseline: Annotated[str, typer.Option(help="The recipe to beat.")] = "active-cma-es",
    vary: Annotated[
        list[str] | None, typer.Option(metavar="SLOT", help="Change only these; repeatable.")
    ] = None,
    test_instances: Annotated[int, typer.Option(help="Unseen instances for the gain.")] = 30,
    seed: Annotated[int, typer.Option(help="The same seed gives the same search.")] = 0,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Search the space of recipes, and write the one that needs the fewest evaluations."""
    from slsforge import lab

    load_plugins(plugin)
    settings: dict[str, Any] = {}
    entries: list[Any] = []
    with redirect_stdout(sys.stderr):  # What an objective prints must not end up in JSON.
        for given in problems:
            if given.lower().endswith(".toml"):
                study = lab.load_study(given)
                settings = {"dimensions": study.dimensions, "budget": study.budget}
                entries += study.problems
            else:
                entries.append(given)
        settings |= {
            key: one for key, one in [("dimensions", dimension), ("budget", budget)] if one
        }
        found = lab.design(
            entries,
            trials=trials,
            max_evals=max_evals,
            baseline=baseline,
            vary=vary,
            test_instances=test_instances,
            seed=seed,
            out=out,
            workers=workers,
            scheduler=scheduler,
            progress=not json,
            **settings,
        )
    if found.errors:
        said = f"Some runs ended early, and count with what they had reached: {found.errors[0]}"
        print(printable(said), file=sys.stderr)
    if json:
        print_json(
            {
                "file": out,
                "recipe": found.recipe.to_data(),
                "gain": found.gain._asdict(),
                "batched": found.batched.to_data(),
                "batched_gain": found.batched_gain._asdict(),
                "problems": [
                    one._asdict() | {"gain": one.gain._asdict()} for one in found.problems
                ],
                "trials": found.trials,
                "eliminated": found.eliminated,
                "evaluations": found.evaluations,
                "unseen_instances": list(found.unseen),
            }
        )
        return
    rows = [
        (
            one.problem,
            one.dimension,
            _GAIN.format(*one.gain),
            "{:.0%} : {:.0%}".format(*one.solved),
            f"{one.target:.0e}",
            "{:,.0f} : {:,.0f}".format(*one.running_times),
        )
        for one in found.problems
    ]
    head = ("problem", "n", "gain", "solved", "hardest shared target", "evaluations for it")
    print_table(head, rows, f"{found.recipe.name} : {found.baseline.name}, on unseen instances")
    print(printable(f"Changes from {found.baseline.name}:\n{found.baseline.diff(found.recipe)}\n"))
    if found.batched != found.recipe:
        changes = found.baseline.diff(found.batched) or "It is the baseline."
        print(
            "The winner has a slow part, which suits an objective that is expensive. The best "
            f"recipe without one gains {_GAIN.format(*found.batched_gain)}:"
        )
        print(printable(f"{changes}\n"))
    print(printable(found.recipe.summary))
    if not found.gain.low > 1:
        print("That is no clear gain: keep the baseline, or allow more trials.")
    print(
        f"Tried {found.trials:,} recipes ({found.eliminated:,} eliminated early) in "
        f"{found.evaluations:,} evaluations. Wrote {out}."
    )
