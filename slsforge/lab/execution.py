"""Runs a study into its folder, or goes on with it."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterator

import numpy as np

from slsforge.lab.report import report_html
from slsforge.lab.results import Results
from slsforge.lab.store import Store
from slsforge.lab.study import Layout, Study
from slsforge.lab.study_file import layout_of
from slsforge.lab.workers import Workers


def run_study(
    study: Study | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Results:
    """Run a study, given as an object, a name or a path, and write its tables and report to `out`.

    It runs on `workers` processes, by default one per core, or on the Dask cluster at
    `scheduler`. Batches that `out` holds already are not run again.
    """
    return run_layout(layout_of(study), out, Workers(workers, scheduler), progress)


def run_layout(
    layout: Layout, out: str | os.PathLike[str], workers: Workers, progress: bool
) -> Results:
    store, slices, outline = Store(out), layout.slices, layout.outline
    store.claim(outline, layout.identity(), len(slices))
    costs = [len(piece.cells) * outline.budgets[piece.dimension] for piece in slices]
    # In a shuffled order, the batches so far are a fair sample for the estimate of the time.
    order = np.random.default_rng(0).permutation(len(slices)).tolist()
    missing = [index for index in order if store.batch(index) is None]
    done = sum(costs) - sum(costs[index] for index in missing)
    per_recipe = math.prod(outline.shape[2:])
    with workers, progress_bar(outline.name, done, sum(costs), progress) as advance:
        for index, arrays in workers.map((one, layout.batch(slices[one])) for one in missing):
            recipe, dimension, cells = slices[index]
            first = (recipe * len(outline.dimensions) + dimension) * per_recipe
            store.save(index, arrays | {"cells": first + cells})
            advance(costs[index])
    results = store.load()
    store.publish(results, report_html)
    return results


@contextlib.contextmanager
def progress_bar(name: str, done: int, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """A bar with the time spent and the time left; it gives the function that advances it."""
    if not shown:
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    columns = (
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(max_width=24, no_wrap=True)
        ),
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        "spent,",
        progress.TimeRemainingColumn(),
        "left",
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, speed_estimate_period=86_400) as bar:
        task = bar.add_task(name, total=total, completed=done)

        def advance(amount: int) -> None:
            before = bar.tasks[0].percentage // 10
            bar.advance(task, amount)
            # A log file gets no live bar, so it gets a line for each tenth.
            if not console.is_terminal and before < bar.tasks[0].percentage // 10 < 10:
                console.print(bar.get_renderable())

        advance(0)
        yield advance
