"""A search on a real problem: what is done to values before, and to runs after, a generation."""

from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.generation import Generation
from slsforge.core.loop import OUT_OF_RANGE, Loop
from slsforge.core.model import Array
from slsforge.core.population import Population
from slsforge.core.recipe import Recipe
from slsforge.core.runs import each_run, in_all
from slsforge.core.search import Search
from slsforge.optimize.best import Best
from slsforge.optimize.constraints import Constraints
from slsforge.optimize.frame import Frame
from slsforge.optimize.history import Recorder
from slsforge.optimize.lagrangian import Lagrangian
from slsforge.optimize.referee import BestPointReferee
from slsforge.optimize.space import Space
from slsforge.parts.restart.reasons import DIVERGED

MERITS = ("value", "values")
"""The fields of a state that are rated again when the constraints' weights change."""
RETREAT = 0.9
"""The factor on the step after a generation with no valid value."""
RUNAWAY = 1e10
"""The deviation, over sigma0, from which a model that breaks down has diverged."""


class Driver:
    """The engine's search, with the frame that it is seen through and the records of its runs."""

    def __init__(
        self,
        recipe: Recipe,
        space: Space,
        constraints: Constraints,
        seeds: list[np.random.SeedSequence],
        history: bool,
    ) -> None:
        self.space, self.constraints, self.runs = space, constraints, len(seeds)
        self.frame = Frame(space, self.runs)
        centers = self.frame.first_centers(space.x0)
        distorted = ("rounding",) * space.rounded + ("constraints",) * bool(constraints.each)
        self.search = Search(recipe, centers, self.frame.sigma, seeds, distorted=distorted)
        self.best = Best(space.x0, constraints)
        self.referee = BestPointReferee(self.frame, self.best, constraints, self.runs)
        self.search.referee = self.referee
        self.recorder = Recorder(recipe, self.search.batch) if history else None
        self.lagrangians: dict[int, Lagrangian] = {}
        self.finished = 0
        """How many generations have ended, in any loop."""
        self._earlier = np.zeros(self.runs, dtype=int)
        self._restarts = np.zeros(self.runs, dtype=int)

    def begin_at(self, centers: Array) -> None:
        old = self.search
        centers, sigma = centers.reshape(*old.batch, -1), self.frame.sigma
        self.search = Search(old.recipe, centers, sigma, old.seeds, distorted=old.distorted)
        self.search.referee = self.referee

    def outward(self, loop: Loop, points: Array) -> Array:
        """The user's points for a loop's. The start is x0 exactly, whatever the maps round."""
        if self.frame.identity:
            return points
        mapped = self.frame.outward(loop.runs, points)
        if loop.number:
            return mapped
        x0 = np.atleast_2d(self.space.x0)[loop.runs, None]
        at_start = (points == self.frame.first_centers(x0)).all(axis=-1, keepdims=True)
        return np.where(at_start, x0, mapped)

    def values(self, loop: Loop, points: Array, outcomes: Array, needed: Any = None) -> Array:
        """What the user's points are ranked by: their value, or under constraints a merit."""
        if outcomes.shape[-1] == 1:
            return outcomes[..., 0]
        values, jumped = np.zeros(outcomes.shape[:-1]), None
        if self.space.rounded:
            center = self.frame.center(loop, rounded=True)[..., None, :]
            jumped = ((points != center) & self.space.integer).any(axis=-1)
        for row, run in each_run(loop.runs):
            if run not in self.lagrangians:
                self.lagrangians[run] = Lagrangian(self.search.n, self.constraints.equal)
            real = slice(None) if needed is None else needed[row]
            self.referee.see(run, outcomes[row][real])
            values[row][real] = self.lagrangians[run].rate(
                outcomes[row][real], None if jumped is None else jumped[row][real]
            )
        return values

    def tell(self, loop: Loop, values: Array, extra: Population | None) -> bool:
        """Answer the loop's request, and say whether that ended its generation."""
        if self.space.rounded and _is_plain(loop):
            self.frame.center_jumps(loop, values)
        if self.space.bounded and not loop.model.law.gaussian:
            self.frame.wrap(loop)
        generation = self.search.tell(loop, values, extra)
        if generation is not None:
            self._ended(loop, generation)
        return generation is not None

    def learn(self, loop: Loop, population: Population) -> None:
        self._ended(loop, self.search.learn(loop, population))

    def generations(self) -> Array:
        """How many generations each run has finished, over all its starts."""
        counts = self._earlier.copy()
        for loop in self.search.loops:
            counts[loop.runs] += loop.number
        return counts

    def recommended(self) -> Array:
        """Each run's center, in the start whose last generation was the best."""
        centers, space = np.empty((self.runs, self.space.n)), self.space
        for loop in self.search.loops:
            centers[loop.runs] = self.frame.center(loop, rounded=True)
            for row, run in each_run(loop.runs):
                least = np.inf if loop.previous is None else loop.previous.values[row][0]
                for attempt in self.search.attempts[run]:
                    if attempt.value < np.inf and not least <= attempt.value:
                        least = attempt.value
                        centers[run] = space.outward(attempt.center * self.frame.unit, True)
        return centers

    def _ended(self, loop: Loop, generation: Generation) -> None:
        self.finished += 1
        if self.recorder is not None:
            self._record(self.recorder, generation)
        if generation.reasons:
            for run in generation.runs.reshape(-1).tolist():
                if len(self.search.attempts[run]) > self._restarts[run]:
                    self._restarted(run, generation)
            if loop not in self.search.loops:
                return
            self._name_divergence(loop)
        if self.lagrangians:
            self._adapt(loop, generation)
        if not in_all(generation.values.T[0] < np.inf):
            self._retreat(loop)
        if not self.space.open:
            self.frame.confine(loop)

    def _restarted(self, run: int, generation: Generation) -> None:
        self._restarts[run] += 1
        self._earlier[run] += generation.number + 1
        self.frame.reset(run)
        self.lagrangians.pop(run, None)

    @np.errstate(all="ignore")
    def _name_divergence(self, loop: Loop) -> None:
        """A model that runs away may break down before the recipe's own rule has noticed."""
        stops, wide = self.search.stops, loop.model.deviations.max(axis=-1) / self.frame.sigma
        for run in loop.runs.reshape(-1)[np.ravel(wide > RUNAWAY)].tolist():
            if stops[run] == (OUT_OF_RANGE,):
                stops[run] = (DIVERGED, OUT_OF_RANGE)

    def _retreat(self, loop: Loop) -> None:
        """A generation with no valid value ranks by chance, and would wander off for good.

        It goes back to the best valid point, if there is one, with a somewhat smaller step.
        """
        assert loop.previous is not None
        standing, model = self.best.standing, loop.model
        lost = ~(loop.previous.values[..., 0] < np.inf)
        lost = lost & (np.atleast_1d(standing.fun)[loop.runs] < np.inf)
        best = self.frame.inward(loop, np.atleast_2d(standing.x)[loop.runs, None])[..., 0, :]
        lost = lost & (np.abs(best).max(axis=-1) < 1e100)
        loop.model = model._replace(
            center=np.where(lost[..., None], best, model.center),
            step=np.where(lost, RETREAT * model.step, model.step)[()],
        )

    def _adapt(self, loop: Loop, generation: Generation) -> None:
        """Adapt the Lagrangians, and bring the merits that the loop remembers up to date."""
        found: list[Array] = []

        def note(values: Array) -> Array:
            found.append(values)
            return values

        previous, runs = loop.previous, loop.runs
        assert previous is not None
        states = {slot: state for slot, state in loop.states.items() if slot != "restart"}
        tree.with_fields(states, MERITS, note)
        old = previous.values
        if found:
            old = np.concatenate([old, *(each.reshape(*runs.shape, -1) for each in found)], axis=-1)
        new, shares = np.empty_like(old), generation.weights.positive
        if shares.ndim > 1 and generation.runs.shape != runs.shape:
            shares = shares[np.isin(generation.runs, runs)]
        for row, run in each_run(runs):
            own = shares[row] if shares.ndim > 1 else shares
            new[row] = self.lagrangians[run].adapt(old[row], own)
        loop.previous = previous.with_values(new[..., : previous.size])
        if found:
            ends = np.cumsum([previous.size, *(each.size // runs.size for each in found)])
            pieces = iter(np.split(new, ends[:-1], axis=-1)[1:])
            rated = tree.with_fields(
                states, MERITS, lambda values: next(pieces).reshape(values.shape)[()]
            )
            loop.states = {**loop.states, **rated}

    def _record(self, recorder: Recorder, generation: Generation) -> None:
        standing, frame, runs = self.best.standing, self.frame, generation.runs
        if frame.identity:
            recorder.record(generation, standing.evaluations, standing.fun)
            return

        def to_user(points: Array) -> Array:
            rows = points.reshape(*runs.shape, -1, points.shape[-1])
            mapped = frame.outward(runs, rows, rounded=rows.ndim == points.ndim)
            return mapped.reshape(*points.shape[:-1], -1)

        units = np.zeros(self.space.n)
        units[self.space.free] = frame.unit if runs.ndim else frame.scale[runs]
        recorder.record(generation, standing.evaluations, standing.fun, to_user, units)

    def snapshot(self) -> dict[str, Any]:
        return {
            "search": self.search.snapshot(),
            "frame": self.frame.snapshot(),
            "best": self.best.standing,
            "referee": self.referee.snapshot(),
            "history": self.recorder and self.recorder.snapshot(),
            "earlier": self._earlier,
            "lagrangians": {run: dict(vars(each)) for run, each in self.lagrangians.items()},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        recipe = self.search.recipe
        self.search = Search.restored(recipe, snapshot["search"], self.search.distorted)
        self.search.referee = self.referee
        self.referee.restore(snapshot["referee"])
        self.frame.restore(snapshot["frame"])
        self.best.restore(snapshot["best"])
        self.recorder = snapshot["history"] and Recorder.restored(recipe, snapshot["history"])
        self._earlier = snapshot["earlier"]
        for run, stored in snapshot["lagrangians"].items():
            self.lagrangians[run] = Lagrangian(self.search.n, self.constraints.equal)
            vars(self.lagrangians[run]).update(stored)
        self._restarts = np.array([len(attempts) for attempts in self.search.attempts])


def _is_plain(loop: Loop) -> bool:
    """Whether the request is one value for each offspring, all drawn alike, to select several."""
    offspring, request = loop.offspring, loop.request
    assert offspring is not None
    assert request is not None
    alike = offspring.plain and not offspring.traits and loop.sizes.selected > 1
    asked, drawn = request.points, offspring.points
    return alike and (asked is drawn or np.array_equal(asked, drawn))
