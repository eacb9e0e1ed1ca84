"""Searches the space of recipes for the one that needs the fewest evaluations."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.errors import RecipeError, unknown
from slsforge.core.recipe import Recipe
from slsforge.core.settings import spelled
from slsforge.core.slots import SLOTS
from slsforge.files.recipes import RecipeLike, recipe, recipe_names
from slsforge.lab import statistics
from slsforge.lab.contest import Contest, Gain, Times, gain
from slsforge.lab.execution import progress_bar
from slsforge.lab.race import FINALISTS, ROUND, RUNGS, Race
from slsforge.lab.store import write_atomically
from slsforge.lab.study import Study, listed, under, whole
from slsforge.lab.tuning import RecipeSpace
from slsforge.lab.workers import Workers


class Comparison(NamedTuple):
    """One problem on the unseen instances. Pairs hold the winner's figure, then the baseline's.

    `running_times` are the expected ones, for the hardest `target` that both reached.
    """

    problem: str
    dimension: int
    gain: Gain
    solved: tuple[float, float]
    target: float
    running_times: tuple[float, float]


@attrs.frozen
class Design:
    """The winner, and its `gain` over the baseline on the `unseen` instances.

    `evaluations` counts the whole search and test; `used` are the instances that chose the winner.
    """

    recipe: Recipe
    baseline: Recipe
    gain: Gain
    problems: list[Comparison]
    trials: int
    eliminated: int
    evaluations: int
    used: range
    unseen: range


def design(
    problems: Any,
    *,
    dimensions: int | Sequence[int] = 5,
    budget: int | str = "1000 * n",
    trials: int = 300,
    max_evals: int | None = None,
    baseline: RecipeLike = "active-cma-es",
    vary: Sequence[str] | None = None,
    test_instances: int = 30,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Design:
    """Find a recipe for `problems`, which are given as in a `Study`, and write it to `out`.

    `budget` is the evaluations of one run. The search ends after `trials` recipes, or before the
    evaluations of search and test together could exceed `max_evals`. `vary` names the slots that
    may differ from the baseline's; by default all.
    """
    base, slots = recipe(baseline), [spelled(slot) for slot in listed(vary or tuple(SLOTS))]
    for slot in slots:
        if slot not in SLOTS:
            raise RecipeError(unknown("slot", slot, SLOTS), "vary")
    for key, value in {"trials": trials, "test_instances": test_instances}.items():
        with under(key):
            whole(value, 2, 10_000)
    if out is not None and (Path(out).exists() or not Path(out).parent.is_dir()):
        raise ValueError(f"{out} exists already, or its folder does not. Choose another file.")
    study = Study(
        recipes=[base], problems=problems, dimensions=dimensions, budget=budget, seed=seed
    )
    others = [recipe(name) for name in recipe_names()]

    with (
        Workers(workers, scheduler) as pool,
        progress_bar("design", 0, trials, progress) as advance,
    ):
        contest = Contest(study, pool)
        cases = len(contest.study.problems) * len(study.dimensions)
        unit = max(2, math.ceil(12 / cases))
        seen = RUNGS[-1] * unit
        unseen = range(2 * seen + 1, 2 * seen + 1 + test_instances)
        per_instance = int(contest.budgets.sum()) * len(contest.study.problems)
        final = per_instance * ((FINALISTS + 1) * seen + 2 * test_instances)
        if max_evals is not None and max_evals < (least := final + 3 * seen * per_instance):
            raise ValueError(
                f"max_evals is {max_evals:,}, but trying a recipe and testing the winner may take "
                f"{least:,}. Allow more, or lower the budget of one run."
            )
        contest.calibrate(base, range(1, seen + 1))

        def affordable() -> int:
            if max_evals is None:
                return ROUND
            return min(ROUND, int(max_evals - final - contest.evaluations) // (seen * per_instance))

        race = Race(contest, RecipeSpace([base, *others], slots, study.dimensions[0]), unit, seed)
        race.run(trials, affordable, advance)
        winner = race.winner(base, range(seen + 1, 2 * seen + 1))
        ours, theirs = contest.run([winner, base], unseen)

    overall = gain(ours, theirs, contest.budgets)
    if math.isnan(overall.factor):
        raise ValueError(
            "No recipe reached any target. Raise the budget, or check the problems. "
            f"The runs ended with: {', '.join(sorted(contest.stops))}"
        )
    names = [problem.name for problem in contest.study.problems]
    summary = (
        f"Designed for {', '.join(names)} at n = {', '.join(map(str, study.dimensions))}. Gain in "
        f"evaluations over {base.name} on {test_instances} unseen instances: {overall.factor:.2f} "
        f"(95% interval {overall.low:.2f} to {overall.high:.2f})."
    )
    name = "designed" if out is None else Path(out).stem
    winner = attrs.evolve(winner, name=name, summary=summary, source="slsforge design")
    if out is not None:
        write_atomically(Path(out), lambda file: file.write(winner.to_toml().encode()))
    comparisons = [
        _compare(name, n, (ours, theirs), (row, column), contest.budgets[[row]])
        for row, n in enumerate(study.dimensions)
        for column, name in enumerate(names)
    ]
    counts = (len(race.tried), len(race.tried) - len(race.finished), contest.evaluations)
    return Design(winner, base, overall, comparisons, *counts, range(1, 2 * seen + 1), unseen)


def _compare(
    name: str, n: int, both: tuple[Times, Times], at: tuple[int, int], budgets: Any
) -> Comparison:
    ours, theirs = (Times(*(array[at][None, None] for array in times)) for times in both)
    times = np.array([statistics.expected_running_time(*one)[0, 0] for one in (ours, theirs)])
    hardest = max(0, int(np.isfinite(times).all(axis=0).sum()) - 1)
    solved = [float(np.isfinite(one.runtimes[0, 0, -1]).mean()) for one in (ours, theirs)]
    return Comparison(
        name,
        n,
        gain(ours, theirs, budgets),
        (solved[0], solved[1]),
        float(statistics.TARGETS[hardest]),
        (float(times[0, hardest]), float(times[1, hardest])),
    )
