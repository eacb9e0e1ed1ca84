"""Searches the space of recipes for the one that needs the fewest evaluations."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Sequence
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
from slsforge.lab.bbob import require
from slsforge.lab.contest import Contest, Gain, Times, gain
from slsforge.lab.execution import progress_bar
from slsforge.lab.store import write_atomically
from slsforge.lab.study import Study, listed, under, whole
from slsforge.lab.tuning import RecipeSpace
from slsforge.lab.workers import Workers

#: Trials that run side by side. It is fixed, so that the number of workers changes no result.
_ROUND = 12
#: A trial that is not eliminated runs on 1, then 3, then 9 units of instances.
_RUNGS = (1, 3, 9)
_FINALISTS = 6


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
        seen = _RUNGS[-1] * unit
        unseen = range(2 * seen + 1, 2 * seen + 1 + test_instances)
        per_instance = int(contest.budgets.sum()) * len(contest.study.problems)
        final = per_instance * ((_FINALISTS + 1) * seen + 2 * test_instances)
        if max_evals is not None and max_evals < (least := final + 3 * seen * per_instance):
            raise ValueError(
                f"max_evals is {max_evals:,}, but trying a recipe and testing the winner may take "
                f"{least:,}. Allow more, or lower the budget of one run."
            )
        contest.calibrate(base, range(1, seen + 1))

        def affordable() -> int:
            if max_evals is None:
                return _ROUND
            return min(
                _ROUND, int(max_evals - final - contest.evaluations) // (seen * per_instance)
            )

        race = _Race(contest, RecipeSpace([base, *others], slots, study.dimensions[0]), unit, seed)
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


class _Race:
    """Optuna's TPE proposes recipes, and its successive halving drops the weak ones early."""

    def __init__(self, contest: Contest, space: RecipeSpace, unit: int, seed: int) -> None:
        self.optuna = optuna = require("optuna", "optuna")
        self.contest, self.space, self.unit = contest, space, unit
        self.tried: set[Recipe] = set()
        self.finished: dict[Recipe, Times] = {}
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32,
            n_startup_trials=1,
            n_ei_candidates=CANDIDATES,
            multivariate=MULTI,
            constant_liar=False,
        )
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        with self._quiet():
            self.tuner = optuna.create_study(sampler=sampler, pruner=pruner)

    @contextlib.contextmanager
    def _quiet(self) -> Any:
        logging = self.optuna.logging
        level = logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        try:
            yield
        finally:
            logging.set_verbosity(level)

    def run(
        self, trials: int, affordable: Callable[[], int], advance: Callable[[int], None]
    ) -> None:
        # The baseline and the catalog go first, so that the search starts from what is known.
        for start in self.space.starts[: max(1, trials // 2)]:
            self.tuner.enqueue_trial(self.space.parameters(start))
        with self._quiet():
            while entrants := self._propose(min(affordable(), trials - len(self.tried))):
                self._race(entrants)
                advance(len(entrants))

    def _propose(self, count: int) -> dict[Recipe, Any]:
        """Up to `count` valid recipes that are new, each with its trial."""
        entrants: dict[Recipe, Any] = {}
        for _ in range(10 * _ROUND):
            if len(entrants) >= count:
                break
            trial = self.tuner.ask()
            try:
                candidate = self.space.suggest(trial)
            except RecipeError:
                self.tuner.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
                continue
            if candidate in self.tried:
                self.tuner.tell(trial, state=self.optuna.trial.TrialState.FAIL)
                continue
            self.tried.add(candidate)
            entrants[candidate] = trial
        return entrants

    def _race(self, entrants: dict[Recipe, Any]) -> None:
        times: dict[Recipe, Times] = {}
        alive, done = list(entrants), 0
        for rung in _RUNGS:
            instances, done = range(done + 1, rung * self.unit + 1), rung * self.unit
            for one, new in zip(alive, self.contest.run(alive, instances), strict=True):
                times[one] = times[one].joined(new) if one in times else new
            costs = {one: self.contest.cost(times[one]) for one in alive}
            alive = []
            # Best first, so that each is judged against the better ones of its own round too.
            for one in sorted(costs, key=costs.__getitem__):
                trial = entrants[one]
                trial.report(costs[one], rung)
                if rung == _RUNGS[-1]:
                    self.tuner.tell(trial, costs[one])
                    self.finished[one] = times[one]
                elif trial.should_prune():
                    self.tuner.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
                else:
                    alive.append(one)
            if not alive:
                break

    def winner(self, baseline: Recipe, instances: range) -> Recipe:
        """The best of the leaders and the baseline on new instances: some led by luck."""
        leaders = sorted(self.finished, key=lambda one: self.contest.cost(self.finished[one]))
        finalists = list(dict.fromkeys([baseline, *leaders[:_FINALISTS]]))
        costs = list(map(self.contest.cost, self.contest.run(finalists, instances)))
        return finalists[int(np.argmin(costs))]


CANDIDATES, MULTI = 4, False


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
