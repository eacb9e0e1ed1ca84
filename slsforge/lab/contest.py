"""Recipes measured in memory on chosen instances, and the gain of one over another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.errors import RecipeError
from slsforge.core.recipe import Recipe
from slsforge.lab import statistics
from slsforge.lab.batch import Batch
from slsforge.lab.problems import Array, Objective, Problem
from slsforge.lab.statistics import TARGETS
from slsforge.lab.study import Layout, Slice, Study
from slsforge.lab.workers import Workers


class Times(NamedTuple):
    """One recipe's runs, as (dimension, problem, target, instance); `spent` has one target."""

    runtimes: Array
    spent: Array

    def joined(self, other: Times) -> Times:
        return Times(*(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True)))


class Gain(NamedTuple):
    """How many times fewer evaluations, with its 95% interval. NaN if no target was reached."""

    factor: float
    low: float
    high: float


@attrs.frozen
class _Rescaled:
    """A function on the scale of `record.relative_runtimes`."""

    function: Objective
    least: float
    unit: float

    def __call__(self, x: Any) -> Any:
        return (np.asarray(self.function(x)) - self.least) / self.unit


class Contest:
    """Runs recipes on the problems of `study`, and counts the evaluations."""

    def __init__(self, study: Study, workers: Workers) -> None:
        self._layout = layout = Layout(study)
        self.study, self.workers = attrs.evolve(study, problems=layout.problems), workers
        self.budgets = np.reshape(layout.outline.budgets, (-1, 1, 1))
        self.evaluations = 0
        self.stops: set[str] = set()

    def admits(self, recipe: Recipe) -> bool:
        """Whether a run of the recipe fits into the study's memory, in every dimension."""
        try:
            return all(self._layout.largest_batch(recipe, n) for n in self._layout.dimensions)
        except RecipeError:
            return False

    def calibrate(self, recipe: Recipe, instances: range) -> None:
        """Where a minimum is unknown, let the best value that `recipe` finds stand in for it."""
        problems = list(self.study.problems)
        for index, problem in enumerate(problems):
            if not isinstance(problem, Problem) or problem.minimum is not None:
                continue
            if len(self.study.dimensions) > 1:
                raise ValueError(f"{problem.name} has no known minimum: take one dimension.")
            pilot = attrs.evolve(self.study, recipes=[recipe], problems=[problem])
            firsts, least = [], np.inf
            for _, arrays in self._execute(Layout(attrs.evolve(pilot, instances=instances))):
                runs, _, values = arrays["improvements"].T
                firsts += values[np.unique(runs, return_index=True)[1]].tolist()
                least = values.min(initial=least)
            if not (np.isfinite(least) and np.median(firsts) > least):
                raise ValueError(
                    f"{recipe.name} finds no finite improvement on {problem.name}, so there is "
                    f"nothing to measure. Its runs ended with: {', '.join(sorted(self.stops))}"
                )
            unit = float(np.median(firsts) - least) / TARGETS[0]
            function = _Rescaled(problem.function, float(least), unit)
            noise = problem.noise / unit
            problems[index] = attrs.evolve(problem, function=function, minimum=0.0, noise=noise)
        self.study = attrs.evolve(self.study, problems=problems)

    def run(self, recipes: Sequence[Recipe], instances: range, share: float = 1.0) -> list[Times]:
        """One run of each recipe on each instance of each problem, with a share of the budget."""
        if not recipes:
            return []
        named = [attrs.evolve(one, name=str(index)) for index, one in enumerate(recipes)]
        layout = Layout(attrs.evolve(self.study, recipes=named, instances=instances))
        shape = layout.outline.shape
        runtimes = np.empty((*shape[:2], shape[2] * shape[3], len(TARGETS)))
        spent = np.empty((*runtimes.shape[:-1], 1))
        for at, arrays in self._execute(layout, share):
            runtimes[at] = np.where(arrays["runtimes"] > 0, arrays["runtimes"], np.inf)
            spent[at] = arrays["evaluations"][:, None]
        arranged = (one.reshape(*shape, -1).swapaxes(-1, -2) for one in (runtimes, spent))
        return [Times(*pair) for pair in zip(*arranged, strict=True)]

    def go_on(
        self, times: dict[Recipe, Times], recipes: Sequence[Recipe], instances: range
    ) -> dict[Recipe, float]:
        """Add runs on further instances to the recipes' `times`, and give the cost of each."""
        for one, new in zip(recipes, self.run(recipes, instances), strict=True):
            times[one] = times[one].joined(new) if one in times else new
        return {one: self.cost(times[one]) for one in recipes}

    def _execute(self, layout: Layout, share: float = 1.0) -> list[tuple[Any, dict[str, Any]]]:
        def work(piece: Slice) -> tuple[Slice, Batch]:
            batch = layout.batch(piece)
            return piece, attrs.evolve(batch, budget=math.ceil(share * batch.budget))

        done = list(self.workers.map(map(work, layout.slices)))
        for _, arrays in done:
            self.evaluations += int(arrays["evaluations"].sum())
            self.stops.update(arrays["stops"].tolist())
        return done

    def cost(self, times: Times) -> float:
        """The mean logarithm of the expected running time; a miss costs all runs' budgets."""
        most = self.budgets * times.runtimes.shape[-1]
        return float(np.log(np.minimum(statistics.expected_running_time(*times), most)).mean())


def gain(winner: Times, baseline: Times, budgets: Array) -> Gain:
    """The geometric mean of the baseline's expected running time over the winner's.

    It covers each target that either reached. Doubt counts against the winner: where the baseline
    missed a target, its next evaluation would have hit it; where the winner did, it used up every
    run's budget first.
    """
    count = winner.runtimes.shape[-1]

    def statistic(weights: Array) -> Array:
        (ours, our_hits), (theirs, their_hits) = (
            (np.where(runtimes < np.inf, runtimes, spent) @ weights, (runtimes < np.inf) @ weights)
            for runtimes, spent in (winner, baseline)
        )
        ours = np.where(our_hits > 0, ours / np.maximum(our_hits, 1), budgets[..., None] * count)
        ratios = np.log(np.maximum(theirs, 1) / np.maximum(their_hits, 1) / ours)
        counted = our_hits + their_hits > 0
        with np.errstate(invalid="ignore"):
            return np.exp((ratios * counted).sum(axis=(0, 1, 2)) / counted.sum(axis=(0, 1, 2)))

    low, high = statistics.bootstrap_interval(statistic, count)
    return Gain(float(statistic(np.ones((count, 1)))[0]), float(low), float(high))
