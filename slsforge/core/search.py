"""Runs of one recipe from their first start to their last stop, restarts included."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from slsforge.core.errors import RecipeError
from slsforge.core.generation import Generation
from slsforge.core.loop import Loop
from slsforge.core.model import Array, Circumstances, Sizes, Start
from slsforge.core.plan import Plan, plan
from slsforge.core.population import Population
from slsforge.core.recipe import Recipe
from slsforge.core.slots import Attempt, Reason
from slsforge.core.stream import Streams, child


class Referee:
    """Judges the starts of a run. A caller that knows more than their last values extends it."""

    def review(self, run: int, attempts: Sequence[Attempt]) -> Attempt:
        """The last of `attempts`, which has just ended, as it is kept and shown to the recipe."""
        return attempts[-1]

    def best(self, run: int, attempts: Sequence[Attempt]) -> Attempt:
        """The start that found the run's best point, with that point and its value."""
        return lowest(attempts)

    def verdict(self, run: int, attempts: Sequence[Attempt]) -> tuple[Reason, ...]:
        """The reasons of a start that converged at the best point; else of one that did not.

        The start that found the point counts, and so does any other in the same minimum.
        """
        best, last = self.best(run, attempts), attempts[-1]
        witnesses = [best, *(a for a in attempts if agree(a, best, best.start.sigma))]
        return next(filter(has_converged, witnesses), best if has_converged(last) else last).reasons


def lowest(attempts: Sequence[Attempt]) -> Attempt:
    return min(attempts, key=lambda a: a.value if a.value < np.inf else np.inf)


def agree(one: Attempt, other: Attempt, sigma: float) -> bool:
    """Whether two starts ended in one minimum, or in two that are equally deep."""
    close = np.abs(one.center - other.center).max() < 1e-4 * sigma
    return bool(close or abs(one.value - other.value) <= 1e-11 * abs(other.value) < np.inf)


def has_converged(attempt: Attempt) -> bool:
    return any(reason.converged for reason in attempt.reasons)


class Search:
    """The `loops` that hold the runs. Ask a loop, and tell its values to the search.

    `centers` is (n,) for one run or (runs, n), and `sigma` a number or one per run. Runs share a
    loop while they have the same population; with a part that is not batched, each has its own.
    A run that has stopped for good gets its `stops`, and goes on until it is dropped. If `patient`,
    a restart waits until no loop is left, so that the runs go on in large groups. For `thrifty`,
    see `Attempt`, and for `distorted`, `Circumstances`.
    """

    def __init__(
        self,
        recipe: Recipe,
        centers: Array,
        sigma: Any,
        seeds: Sequence[np.random.SeedSequence],
        patient: bool = False,
        distorted: tuple[str, ...] = (),
    ) -> None:
        self.distorted, self.thrifty, self.referee = distorted, False, Referee()
        self.recipe, self.seeds, self.patient = recipe, list(seeds), patient
        self.batch, self.n = centers.shape[:-1], centers.shape[-1]
        plan(recipe, self.n, runs=len(seeds))
        self.loops: list[Loop] = []
        self.attempts: list[list[Attempt]] = [[] for _ in seeds]
        self.stops: list[tuple[Reason, ...]] = [() for _ in seeds]
        sigmas = np.broadcast_to(sigma, len(seeds))
        self._starts = [
            Start(center, float(one))
            for center, one in zip(np.atleast_2d(centers), sigmas, strict=True)
        ]
        self._waiting = list(range(len(seeds)))
        self._evaluations = np.zeros(len(seeds), dtype=int)
        self._launch()

    def tell(self, loop: Loop, values: Array, extra: Population | None = None) -> Generation | None:
        """`loop.tell`, then stop or restart the runs that have a reason."""
        request = loop.request
        assert request is not None, "tell follows ask"
        needed = values.shape[-1] if request.needed is None else request.needed.sum(axis=-1)
        self._evaluations[loop.runs[()]] += needed
        generation = loop.tell(values, extra)
        if generation is not None and generation.reasons:
            self._stop(loop, generation)
        return generation

    @np.errstate(all="ignore")
    def learn(self, loop: Loop, offspring: Population) -> Generation:
        """As `tell`, but from any evaluated points; the loop's open request lapses."""
        self._evaluations[loop.runs] += offspring.size
        generation = loop.learn(offspring)
        if generation.reasons:
            self._stop(loop, generation)
        return generation

    def interrupted(self, run: int, reason: Reason) -> tuple[Reason, ...]:
        """The verdict on a run if `reason` ends it now."""
        if self.stops[run] or not (earlier := self.attempts[run]):
            return self.stops[run] or (reason,)
        cut = earlier[-1]._replace(reasons=(reason,), value=np.inf)
        return self.referee.verdict(run, [*earlier, cut])

    def drop(self, runs: Iterable[int]) -> None:
        """End runs for good, and take them out of their loops."""
        dropped = np.zeros(len(self.seeds), dtype=bool)
        dropped[list(runs)] = True
        self._waiting = [run for run in self._waiting if not dropped[run]]
        for loop in self.loops:
            self._remove(loop, dropped[loop.runs])
        self._launch()

    def _stop(self, loop: Loop, generation: Generation) -> None:
        runs = loop.runs.reshape(-1)
        holds = {why: np.broadcast_to(mask, runs.shape) for why, mask in generation.reasons.items()}
        restarting = np.zeros(runs.shape, dtype=bool)
        for row in np.flatnonzero(np.any(list(holds.values()), axis=0)):
            run = int(runs[row])
            if self.stops[run]:
                continue
            reasons = tuple(why for why, mask in holds.items() if mask[row])
            center = np.atleast_2d(loop.model.center)[row].copy()
            value = float(np.atleast_2d(generation.values)[row, 0])
            spent = int(self._evaluations[run])
            attempt = Attempt(
                self._starts[run], loop.sizes, spent, reasons, center, value, self.thrifty
            )
            attempt = self.referee.review(run, [*self.attempts[run], attempt])
            start = self._next_start(loop, run, attempt)
            if start is None:
                self.stops[run] = self.referee.verdict(run, [*self.attempts[run], attempt])
            else:
                self.attempts[run].append(attempt)
                self._starts[run], self._evaluations[run], restarting[row] = start, 0, True
                self._waiting.append(run)
        self._remove(loop, restarting)
        self._launch()

    def _next_start(self, loop: Loop, run: int, attempt: Attempt) -> Start | None:
        random = Streams([self._seed(run)], ())["next start"]
        start = loop.parts.restart.restart([*self.attempts[run], attempt], random)
        if start is None:
            return None
        try:
            plan(self.recipe, self.n, start.population)
        except RecipeError:  # The population has outgrown the memory limit, or a part's needs.
            return start._replace(population=attempt.start.population)
        return start

    def _remove(self, loop: Loop, leaving: Array) -> None:
        if leaving.all():
            self.loops = [other for other in self.loops if other is not loop]
        elif leaving.any():
            loop.keep(~leaving)

    def _launch(self) -> None:
        if self.patient and self.loops:
            return
        groups: dict[Any, list[int]] = {}
        populations = {self._starts[run].population for run in self._waiting}
        plans = {population: plan(self.recipe, self.n, population) for population in populations}
        for run in sorted(self._waiting):
            ready = plans[self._starts[run].population]
            alike = ready.sizes, len(self._starts[run].notes)
            groups.setdefault(alike if ready.batched else run, []).append(run)
        self.loops = self.loops + [
            self._loop(runs, plans[self._starts[runs[0]].population]) for runs in groups.values()
        ]
        self._waiting = []

    def _loop(self, runs: list[int], ready: Plan) -> Loop:
        starts = [self._starts[run] for run in runs]
        batch = (len(runs),) if self.batch and ready.batched else ()
        centers = np.array([start.center for start in starts], dtype=float).reshape(*batch, -1)
        sigmas = np.reshape([start.sigma for start in starts], batch)
        seeds = [self._seed(run) for run in runs]
        notes = np.array([start.notes for start in starts], dtype=float).reshape(*batch, -1)
        spent = np.reshape([sum(a.evaluations for a in self.attempts[run]) for run in runs], batch)
        circumstances = Circumstances(spent, starts[0].population, self.distorted)
        start = Start(centers, sigmas, notes=notes)
        return Loop(ready, start, seeds, np.reshape(runs, batch), circumstances)

    def _seed(self, run: int) -> np.random.SeedSequence:
        restarts = len(self.attempts[run])
        return child(self.seeds[run], restarts) if restarts else self.seeds[run]

    def snapshot(self) -> dict[str, Any]:
        """All but the recipe, as a tree of arrays and numbers; see `restored`."""
        return {
            "batch": self.batch,
            "patient": self.patient,
            "seeds": [(np.asarray(s.entropy, object).tolist(), s.spawn_key) for s in self.seeds],
            "attempts": self.attempts,
            "stops": self.stops,
            "starts": self._starts,
            "waiting": self._waiting,
            "evaluations": self._evaluations.copy(),
            "loops": [(loop.runs, loop.snapshot()) for loop in self.loops],
        }

    @classmethod
    def restored(
        cls, recipe: Recipe, snapshot: dict[str, Any], distorted: tuple[str, ...] = ()
    ) -> "Search":
        def reasons(stored: Any) -> tuple[Reason, ...]:
            return tuple(Reason(*reason) for reason in stored)

        search = object.__new__(cls)
        search.distorted, search.thrifty, search.referee = distorted, False, Referee()
        search.recipe, search.batch, search.patient = recipe, snapshot["batch"], snapshot["patient"]
        search.seeds = [np.random.SeedSequence(e, spawn_key=key) for e, key in snapshot["seeds"]]
        search.attempts = [
            [Attempt(Start(*a[0]), Sizes(*a[1]), a[2], reasons(a[3]), *a[4:]) for a in attempts]
            for attempts in snapshot["attempts"]
        ]
        search.stops = [reasons(stored) for stored in snapshot["stops"]]
        search._starts = [Start(*start) for start in snapshot["starts"]]
        search.n = len(search._starts[0].center)
        search._waiting = list(snapshot["waiting"])
        search._evaluations = snapshot["evaluations"].copy()
        search.loops = []
        for runs, stored in snapshot["loops"]:
            members = runs.reshape(-1).tolist()
            ready = plan(recipe, search.n, search._starts[members[0]].population)
            search.loops.append(search._loop(members, ready))
            search.loops[-1].restore(stored)
        return search
