"""The search of `design`: Optuna proposes recipes, and drops the weak ones early.

Most changes to a working recipe make it worse, and a recipe has dozens of parameters. So a trial
starts from one of the leaders, and Optuna's TPE chooses new values for only a few of them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slsforge.core.errors import RecipeError
from slsforge.core.recipe import Recipe
from slsforge.lab.bbob import require
from slsforge.lab.contest import Contest
from slsforge.lab.tuning import RecipeSpace

#: Trials that run side by side. It is fixed, so that the number of workers changes no result.
ROUND = 12
#: A trial that is not eliminated runs on 1, then 3, then 9 units of instances.
RUNGS = (1, 3, 9)
FINALISTS = 6


class Race:
    """`finished` holds the cost and the parameters of each recipe that passed every rung."""

    def __init__(self, contest: Contest, space: RecipeSpace, unit: int, seed: int) -> None:
        self.optuna = optuna = require("optuna", "optuna")
        self.contest, self.space, self.unit = contest, space, unit
        self.tried: set[Recipe] = set()
        self.finished: dict[Recipe, tuple[float, dict[str, Any]]] = {}
        self._generator = np.random.default_rng(seed)
        self._starts: list[Recipe] = []
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32,
            n_startup_trials=1,
            n_ei_candidates=3,
            multivariate=False,
            constant_liar=False,
        )
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        with self._quiet():
            self.tuner = optuna.create_study(sampler=sampler, pruner=pruner)

    def run(
        self, trials: int, affordable: Callable[[], int], advance: Callable[[int], None]
    ) -> None:
        """Run rounds of at most `affordable()` recipes until `trials` are tried or none is left."""
        # The baseline and the catalog go first, so that the search starts from what is known.
        baseline, *catalog = self.space.starts
        order = self._generator.permutation(len(catalog))[: trials // 2]
        self._starts = [baseline, *(catalog[index] for index in order)]
        with self._quiet():
            while entrants := self._propose(min(affordable(), trials - len(self.tried))):
                self._race(entrants)
                advance(len(entrants))

    def winner(self, baseline: Recipe, instances: range) -> Recipe:
        """The best of the leaders and the baseline on new instances: some led by luck."""
        finalists = list(dict.fromkeys([baseline, *self._leaders()[:FINALISTS]]))
        costs = list(map(self.contest.cost, self.contest.run(finalists, instances)))
        return finalists[int(np.argmin(costs))]

    def _leaders(self) -> list[Recipe]:
        return sorted(self.finished, key=lambda one: self.finished[one][0])

    def _propose(self, count: int) -> dict[Recipe, Any]:
        """Up to `count` valid recipes that are new, each with its trial."""
        entrants: dict[Recipe, Any] = {}
        for _ in range(20 * ROUND):
            if len(entrants) >= count or not (self._starts or self.finished):
                break
            self.tuner.enqueue_trial(self._kept())
            trial = self.tuner.ask()
            try:
                candidate = self.space.suggest(trial)
            except RecipeError:
                candidate = None
            if candidate is None or candidate in self.tried:
                self.tuner.tell(trial, state=self.optuna.trial.TrialState.FAIL)
            else:
                self.tried.add(candidate)
                entrants[candidate] = trial
        return entrants

    def _kept(self) -> dict[str, Any]:
        """The parameters that the next trial does not choose."""
        if self._starts:
            return self.space.parameters(self._starts.pop(0))
        leaders = self._leaders()
        _, parent = self.finished[leaders[(self._generator.geometric(0.35) - 1) % len(leaders)]]
        free = self._generator.permutation(list(parent))[: 2 + self._generator.poisson(1.0)]
        return {key: one for key, one in (self.space.neutral | parent).items() if key not in free}

    def _race(self, entrants: dict[Recipe, Any]) -> None:
        times: dict[Recipe, Any] = {}
        alive, done = list(entrants), 0
        for rung in RUNGS:
            instances, done = range(done + 1, rung * self.unit + 1), rung * self.unit
            for one, new in zip(alive, self.contest.run(alive, instances), strict=True):
                times[one] = times[one].joined(new) if one in times else new
            costs = {one: self.contest.cost(times[one]) for one in alive}
            alive = []
            # Best first, so that each is judged against the better ones of its own round too.
            for one in sorted(costs, key=costs.__getitem__):
                trial = entrants[one]
                trial.report(costs[one], rung)
                if rung == RUNGS[-1]:
                    self.finished[one] = costs[one], trial.params
                    self.tuner.tell(trial, costs[one])
                elif trial.should_prune():
                    self.tuner.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
                else:
                    alive.append(one)
            if not alive:
                break

    @contextlib.contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self.optuna.logging
        level = logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        try:
            yield
        finally:
            logging.set_verbosity(level)
