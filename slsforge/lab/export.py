"""Exports a study's BBOB runs through COCO's own observer, for `cocopp`."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from slsforge.core.errors import unknown
from slsforge.lab import bbob
from slsforge.lab.store import Store
from slsforge.lab.study import Layout, Slice, Study
from slsforge.lab.study_file import layout_of

SAME_RUNS = ("problems", "dimensions", "instances", "runs", "budget", "seed")
"""What a stored study must share with the given one. Its code may differ, since each run that is
exported is checked against its stored result."""


def export_coco(
    study: Study | str | Path, out: str | Path, recipes: Sequence[str] | None = None
) -> list[Path]:
    """Write `out/coco/SUITE/RECIPE` for the named recipes of a finished study, by default all.

    The observer follows one run at a time. So each batch runs again with its points logged, is
    checked against the stored results, and its runs are then played to the observer in turn.
    """
    return export_layout(layout_of(study), Path(out), recipes)


def chosen_recipes(layout: Layout, recipes: Sequence[str] | None) -> list[int]:
    """The indices of the recipes to export."""
    names = [entrant.name for entrant in layout.outline.recipes]
    if not any(isinstance(problem, bbob.Bbob) for problem in layout.problems):
        raise ValueError("Only BBOB problems can be exported to COCO, and this study has none.")
    for name in recipes or ():
        if name not in names:
            raise ValueError(f"Cannot export: {unknown('recipe of this study', name, names)}")
    return [index for index, name in enumerate(names) if not recipes or name in recipes]


def export_layout(layout: Layout, out: Path, recipes: Sequence[str] | None) -> list[Path]:
    chosen, store = chosen_recipes(layout, recipes), Store(out)
    stored = [entrant.name for entrant in store.load().outline.recipes]
    identity = layout.identity()
    store.require({key: identity[key] for key in SAME_RUNS})
    for name in (layout.outline.recipes[recipe].name for recipe in chosen):
        if name not in stored:
            raise ValueError(f"Cannot export: {unknown(f'recipe in {out}', name, stored)}")
    bbob.require("cocoex", "bbob").log_level("warning")
    suites = {listing.suite for listing in layout.outline.problems} & set(bbob.SUITES)
    # COCO's options are words parted by spaces, and cocopp writes the names into LaTeX and HTML.
    words = [re.sub(r"[^A-Za-z0-9]+", "-", one.name).strip("-")[:60] for one in layout.recipes]
    folded = [word.lower() for word in words]
    written = []
    for recipe, suite in itertools.product(chosen, sorted(suites)):
        plain = words[recipe] and folded.count(folded[recipe]) == 1
        name = words[recipe] if plain else f"{words[recipe]}_{recipe}"
        folder = out / "coco" / suite / name
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _observe(layout, store, recipe, suite, Path(scratch), name).rename(folder)
        written.append(folder)
    return written


def _observe(layout: Layout, store: Store, recipe: int, suite: str, at: Path, name: str) -> Path:
    cocoex = bbob.require("cocoex", "bbob")
    outer = at.resolve()
    if not str(outer).isascii() or '"' in str(outer):
        raise ValueError(f"COCO writes only to paths of ASCII characters without quotes: {outer}")
    options = f'outer_folder: "{outer}" result_folder: data algorithm_name: {name}'
    observer = cocoex.Observer("bbob", options)
    for piece, runtimes in _stored_batches(layout, store, recipe):
        batch = layout.batch(piece)
        if getattr(batch.runs[0].problem, "suite", None) != suite:
            continue
        with tempfile.TemporaryFile(dir=at) as file, threadpool_limits(1):
            log = np.memmap(file, float, "w+", shape=(len(batch.runs), batch.budget, batch.n))
            again = batch.execute(log)
            if not np.array_equal(again["runtimes"], runtimes):
                raise ValueError(
                    f"{batch.recipe.name} does not repeat its stored runs here. "
                    + _advice(store.differences(layout.identity()))
                )
            for run, points, count in zip(batch.runs, log, again["evaluations"], strict=True):
                number = run.problem.number  # type: ignore[union-attr]
                problem, _suite = bbob.suite_problem(number, batch.n, run.instance, observer)
                for point in np.array(points[:count]):
                    problem(point)
                problem.free()
    return outer / "data"


def _stored_batches(
    layout: Layout, store: Store, recipe: int
) -> Iterator[tuple[Slice, np.ndarray]]:
    """A recipe's batches as they were run, which another version may have cut otherwise, and
    their running times."""
    outline = store.load().outline
    wanted = layout.outline.recipes[recipe].name
    for batch in store.batches():
        entrant, dimension, *cells = np.unravel_index(batch["cells"], outline.shape)
        if outline.recipes[entrant[0]].name == wanted:
            runs = np.ravel_multi_index(cells, outline.shape[2:])
            yield Slice(recipe, int(dimension[0]), runs), batch["runtimes"]


def _advice(differences: list[str]) -> str:
    if "the version of slsforge" in differences:
        return (
            "Another version of slsforge ran the study, and the recipe's runs have changed since. "
            "Export it with that version, or run the study again in another folder."
        )
    if changed := [name for name in differences if name in ("recipes", "the code of parts")]:
        return f"The stored study differs in: {', '.join(changed)}. Run it again in another folder."
    return "Export on the kind of machine, and with the libraries, that ran the study."
