"""`slsforge study`: run a study, or go on with it."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import attrs
import typer

from slsforge.cli.common import Json, Plugins, load_plugins, print_json, print_table, printable

WorkerCount = Annotated[
    int | None, typer.Option("--workers", min=1, help="Processes; by default one per core.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
_SHOWN = 10


def study(
    name_or_file: Annotated[
        str,
        typer.Argument(
            help="quick, eight-questions, published, beyond-rosenbrock, or a TOML file."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default the study's name + '-results'.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    coco: Annotated[
        list[str] | None,
        typer.Option(metavar="RECIPE", help="Export a recipe's runs for cocopp, or 'all'."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check and size it.")] = False,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Compare recipes on problems, and write a report. Run it again to go on after a break."""
    from slsforge.lab.execution import run_layout
    from slsforge.lab.export import chosen_recipes, export_layout
    from slsforge.lab.report.sentences import digests, failures, findings
    from slsforge.lab.study_file import layout_of
    from slsforge.lab.workers import Workers

    load_plugins(plugin)
    with redirect_stdout(sys.stderr):  # What an objective prints must not end up in JSON.
        layout = layout_of(name_or_file)
    outline, out = layout.outline, out or Path(f"{Path(name_or_file).stem}-results")
    exported = None if coco is None or "all" in coco else coco
    if coco:
        chosen_recipes(layout, exported)
    runs = math.prod(outline.shape)
    size = {
        **dict(zip(("recipes", "dimensions", "problems"), outline.shape, strict=False)),
        "runs": runs,
        "batches": len(layout.slices),
        "most_evaluations": runs // len(outline.dimensions) * sum(outline.budgets),
    }
    words = ", ".join(f"{key.replace('_', ' ')}: {value:,}" for key, value in size.items())
    if dry_run:
        print_json(size) if json else print(words)
        return
    print(words, file=sys.stderr)
    try:
        with redirect_stdout(sys.stderr):
            results = run_layout(layout, out, Workers(workers, scheduler), progress=not json)
    except KeyboardInterrupt:
        print(f"Stopped. The same command goes on from what {out} holds.", file=sys.stderr)
        raise typer.Exit(130) from None
    folders = export_layout(layout, out, exported) if coco else []

    if json:
        rankings = {
            digest.view.title: [attrs.asdict(standing) for standing in digest.ranking]
            for digest in digests(results)
        }
        spent = {"evaluations": results.evaluations.sum(), "cpu_seconds": results.cpu_seconds}
        files = {"report": out / "report.html", "coco": folders}
        print_json(size | spent | files | {"findings": findings(results), "rankings": rankings})
    else:
        for digest in digests(results):
            rows = [
                (place, one.name, f"{one.score:.3f}", f"{one.solved:.0%}", one.verdict)
                for place, one in enumerate(digest.ranking, 1)
                if place <= _SHOWN or one.verdict == "baseline"
            ]
            head = ("#", "recipe", "score", "solved", "against baseline")
            print_table(head, rows, digest.view.title)
        for title, sentences in findings(results).items():
            print(printable("\n- ".join([f"{title}:", *sentences])))
        print(f"\nReport: {out / 'report.html'}", *(f"COCO: {one}" for one in folders), sep="\n")
    if failures(results).total() == runs:
        raise typer.Exit(1)
