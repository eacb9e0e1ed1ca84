"""Runs of one recipe in one dimension, in lockstep across problems, instances and seeds."""

from __future__ import annotations

import time
import zlib
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.recipe import Recipe
from slsforge.core.search import Search
from slsforge.lab import bbob
from slsforge.lab.objectives import Objectives, failure
from slsforge.lab.problems import Array, Problem
from slsforge.lab.record import Record

_MOST_IDLE_ROUNDS = 10_000


class Run(NamedTuple):
    """One run: its problem, the instance of that, and which repetition it is."""

    problem: Problem | bbob.Bbob
    instance: int
    number: int


@attrs.frozen
class Batch:
    """All that a worker needs. The problems are of one suite."""

    recipe: Recipe
    n: int
    budget: int
    seed: int
    runs: list[Run]

    def execute(self, log: Array | None = None) -> dict[str, Any]:
        """Run to the last target, the budget or the recipe's own stop; see `Record.arrays`.

        `log`, of shape (runs, budget, n), receives every point that is evaluated.
        """
        began = time.thread_time()
        arrays = self._attempt(log)
        if arrays is None:
            # One run's exception ends the whole batch, so each gets its chance alone.
            alone = [
                attrs.evolve(self, runs=[run]).execute(None if log is None else log[index:])
                for index, run in enumerate(self.runs)
            ]
            for index, one in enumerate(alone):
                one["improvements"][:, 0] = index
            keys = [key for key in alone[0] if key != "seconds"]
            arrays = {key: np.concatenate([one[key] for one in alone]) for key in keys}
        return arrays | {"seconds": time.thread_time() - began}

    def _attempt(self, log: Array | None) -> dict[str, Any] | None:
        # The recipe is no part of a run's seed, so all recipes meet the same starts and draws.
        keys = [(zlib.crc32(run.problem.name.encode()), self.n, *run[1:]) for run in self.runs]
        for_problems, seeds = (
            [np.random.SeedSequence(self.seed, spawn_key=(*key, use)) for key in keys]
            for use in (0, 1)
        )
        objectives, centers = self._objectives(for_problems)
        record = Record(objectives.minimum)
        sigmas = [run.problem.sigma0 for run in self.runs]
        with objectives:
            try:
                search = Search(self.recipe, centers, sigmas, seeds, patient=True)
                self._drive(search, objectives, record, log)
            except (MemoryError, OSError):
                raise  # The machine's fault is no result of the recipe.
            except Exception as error:
                if len(self.runs) > 1:
                    return None
                record.stops[0] = record.stops[0] or failure("recipe", error)
        return record.arrays()

    def _objectives(self, seeds: list[np.random.SeedSequence]) -> tuple[Any, Array]:
        problems: list[Any] = [run.problem for run in self.runs]
        if isinstance(problems[0], Problem):
            pairs = [(one, run.instance) for one, run in zip(problems, self.runs, strict=True)]
            objectives = Objectives(pairs, self.n, seeds)
            return objectives, np.array([objectives.start(run) for run in range(len(pairs))])
        suite = bbob.Noisy if problems[0].suite == "bbob-noisy" else bbob.Noiseless
        numbers = [(one.number, run.instance) for one, run in zip(problems, self.runs, strict=True)]
        starts = [np.random.default_rng(seed).uniform(-4, 4, self.n) for seed in seeds]
        return suite(numbers, self.n), np.array(starts)

    def _drive(self, search: Search, objectives: Any, record: Record, log: Array | None) -> None:
        idle = 0
        while search.loops:
            loop = search.loops[0]
            runs, request = loop.runs.reshape(-1), loop.ask()
            points = request.points.reshape(len(runs), -1, self.n)
            needed = None if request.needed is None else request.needed.reshape(len(runs), -1)
            idle = 0 if needed is None or needed.any() else idle + 1
            left = self.budget - record.evaluations[runs]
            if left.min() < points.shape[1]:
                needed = np.ones(points.shape[:2], bool) if needed is None else needed
                needed = needed & (needed.cumsum(axis=1) <= left[:, None])

            values, clean = objectives(runs, points, needed)
            if log is not None:
                real = np.ones(values.shape, bool) if needed is None else needed
                places = record.evaluations[runs, None] + real.cumsum(axis=1) - 1
                log[runs[np.nonzero(real)[0]], places[real]] = points[real]
            record.add(runs, clean, needed)

            ended = dict.fromkeys(runs[record.evaluations[runs] >= self.budget].tolist(), "budget")
            if idle > _MOST_IDLE_ROUNDS:
                ended = dict.fromkeys(runs.tolist(), "idle")
            ended |= objectives.failures | dict.fromkeys(
                runs[record.solved(runs)].tolist(), "solved"
            )
            objectives.failures.clear()
            for run, reason in ended.items():
                record.stops[run] = reason
            if len(ended) < len(runs):
                generation = search.tell(loop, values.reshape(request.points.shape[:-1]))
                for run in runs.tolist() if generation and generation.reasons else ():
                    if search.stops[run] and run not in ended:
                        ended[run] = record.stops[run] = search.stops[run][0].name
            if ended:
                search.drop(ended)
