"""The search of `design`: Optuna proposes recipes, and drops the weak ones early.

Most changes to a working recipe make it worse, and a recipe has dozens of parameters. So a trial
starts from one of the leaders, and Optuna's TPE chooses new values for only one or two of them.
Other trials cross two leaders, which brings their separate improvements together.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slsforge.core.errors import RecipeError
from slsforge.core.explanation import never_acting
from slsforge.core.recipe import Recipe
from slsforge.lab.bbob import require
from slsforge.lab.contest import Contest, Times
from slsforge.lab.tuning import RecipeSpace

#: Trials that run side by side. It is fixed, so that the number of workers changes no result.
ROUND = 12
#: A trial that is not eliminated runs on 1, then 3, then 9 units of instances.
RUNGS = (1, 3, 9)
FINALISTS = 6
#: A generation has a fixed cost, so a recipe with one or two offspring takes the time of dozens of
#: others. A round has few of these, and each must first beat the leader over a short distance.
_MOST_COSTLY, _SPRINT = 2, 1 / 8
_CROSSED = 0.25


class Race:
    """`finished` holds the cost and the parameters of each recipe that passed every rung."""

    def __init__(self, contest: Contest, space: RecipeSpace, unit: int, seed: int) -> None:
        self.optuna = optuna = require("optuna", "optuna")
        self.contest, self.space, self.unit = contest, space, unit
        self.tried: set[Recipe] = set()
        self.finished: dict[Recipe, tuple[float, dict[str, Any]]] = {}
        self._generator = np.random.default_rng(seed)
        self._starts: list[Recipe] = []
        self._unproven: list[dict[str, str]] = []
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
        # The search starts from what is known, and then gives each other part a try in the leader.
        baseline, *catalog = self.space.starts
        order = self._generator.permutation(len(catalog))[: trials // 3]
        self._starts = [baseline, *(catalog[index] for index in order)]
        self._unproven = self.space.unproven(self._starts, self._generator)[: trials // 5]
        with self._quiet():
            while entrants := self._propose(min(affordable(), trials - len(self.tried))):
                self._race(entrants)
                advance(len(entrants))

    def leaders(self) -> list[Recipe]:
        """The finished recipes, best first. Of those that ran exactly alike, the earliest."""
        by_cost = {cost: one for one, (cost, _) in reversed(self.finished.items())}
        return [by_cost[cost] for cost in sorted(by_cost)]

    def _is_costly(self, recipe: Recipe) -> bool:
        return self.space.offspring(recipe) < min(3, self.space.offspring(self.space.starts[0]))

    def _propose(self, count: int) -> dict[Recipe, Any]:
        """Up to `count` valid recipes that are new, each with its trial."""
        entrants: dict[Recipe, Any] = {}
        for _ in range(20 * ROUND):
            if len(entrants) >= count or not (self._starts or self.finished):
                break
            full = not self._starts and sum(map(self._is_costly, entrants)) >= _MOST_COSTLY
            self.tuner.enqueue_trial(self._kept(cheap=full))
            trial = self.tuner.ask()
            with contextlib.suppress(RecipeError):
                new = self.space.suggest(trial)
                unwanted = new in self.tried or (full and self._is_costly(new))
                if not unwanted and self.contest.admits(new):
                    self.tried.add(new)
                    entrants[new] = trial
                    continue
            self.tuner.tell(trial, state=self.optuna.trial.TrialState.FAIL)
        return entrants

    def _kept(self, cheap: bool) -> dict[str, Any]:
        """The parameters that the next trial does not choose."""
        if self._starts:
            return self.space.parameters(self._starts.pop(0))
        generator, leaders = self._generator, self.leaders()
        leaders = [one for one in leaders if not (cheap and self._is_costly(one))] or leaders
        if self._unproven:
            return self.space.neutral | self.finished[leaders[0]][1] | self._unproven.pop(0)
        first, second = (leaders[(at - 1) % len(leaders)] for at in generator.geometric(0.35, 2))
        parent = self.finished[first][1]
        kept = self.space.neutral | parent
        if generator.random() < _CROSSED:
            other = self.space.neutral | self.finished[second][1]
            slots = [slot for slot in self.space.choices if generator.random() < 0.5]
            return kept | {key: one for key, one in other.items() if key.split(".")[0] in slots}
        idle = never_acting(first)
        factors = [key for key in parent if key not in self.space.choices]
        keys = [*self.space.choices, *(key for key in factors if key.split(".")[0] not in idle)]
        free = generator.permutation(keys)[: 1 + generator.poisson(0.7)]
        return {key: one for key, one in kept.items() if key not in free}

    def _slow_starters(self, entrants: dict[Recipe, Any]) -> list[Recipe]:
        """The costly entrants that trail the leader on a share of the budget."""
        if not (costly := list(filter(self._is_costly, entrants))):
            return []
        leader = [*self.leaders(), self.space.starts[0]][0]
        times = self.contest.run([leader, *costly], range(1, self.unit + 1), _SPRINT)
        bar, *costs = map(self.contest.cost, times)
        return [one for one, cost in zip(costly, costs, strict=True) if cost > bar]

    def _race(self, entrants: dict[Recipe, Any]) -> None:
        behind = self._slow_starters(entrants)
        for one in behind:
            self.tuner.tell(entrants[one], state=self.optuna.trial.TrialState.PRUNED)
        times: dict[Recipe, Times] = {}
        alive, done = [one for one in entrants if one not in behind], 0
        for rung in RUNGS:
            instances, done = range(done + 1, rung * self.unit + 1), rung * self.unit
            costs = self.contest.go_on(times, alive, instances)
            alive, order = [], sorted(costs, key=costs.__getitem__)
            # Best first, so that each is judged against the better ones of its own round too. In
            # the first round that would leave just one, as there are no worse ones to compare with.
            spared = [] if self.finished else [self.space.starts[0], *order[: len(order) // 3]]
            for one in order:
                trial = entrants[one]
                trial.report(costs[one], rung)
                if rung == RUNGS[-1]:
                    self.finished[one] = costs[one], trial.params
                    self.tuner.tell(trial, costs[one])
                elif trial.should_prune() and one not in spared:
                    self.tuner.tell(trial, state=self.optuna.trial.TrialState.PRUNED)
                else:
                    alive.append(one)

    @contextlib.contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self.optuna.logging
        level = logging.get_verbosity()
        logging.set_verbosity(logging.ERROR)
        try:
            yield
        finally:
            logging.set_verbosity(level)
