"""Ask and tell."""

import math
import numbers
import types
from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.archive import Archive
from slsforge.core.errors import shown
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Model
from slsforge.core.recipe import Recipe
from slsforge.core.runs import in_any
from slsforge.core.search import Search
from slsforge.core.starts import Reason
from slsforge.core.stream import run_seeds
from slsforge.files.recipes import RecipeLike
from slsforge.files.recipes import recipe as find_recipe
from slsforge.optimize import checkpoint, inputs, result
from slsforge.optimize.checkpoint import CheckpointError, PathLike
from slsforge.optimize.constraints import Constraint, Constraints
from slsforge.optimize.history import History, Recorder
from slsforge.optimize.pending import Pending
from slsforge.optimize.space import Space
from slsforge.optimize.verdict import BUDGET, TARGET, Verdict

MOST_ASKED = 10**8
"""The most coordinates that one ask may be for."""


class Optimizer(tree.Stateful):
    """A recipe at work: ask for points, evaluate them, and tell their values.

    Args:
        recipe: A name, a path or a `Recipe`.
        x0: The start, (n,); with `runs`, also one per run, (runs, n).
        sigma0: The first deviation: a number, or one per variable. By default a quarter of a
            variable's range, or 1 where it has none.
        bounds: One (low, high) pair per variable, or `scipy.optimize.Bounds`.
        constraints: SciPy's `NonlinearConstraint`, `LinearConstraint` or dict, or a list of them.
        integrality: True for each variable that is a whole number.
        seed: A whole number, a `SeedSequence` or a `Generator`; with `runs`, also one per run.
        runs: How many independent runs share each ask and tell, along a first axis.
        history: Whether to record every generation in `history`.
    """

    saved = ("_archive", "_search", "_pending", "_verdict", "_recorder")

    def __init__(
        self,
        recipe: RecipeLike,
        x0: Any,
        sigma0: Any = None,
        *,
        bounds: Any = None,
        constraints: Any = (),
        integrality: Any = None,
        seed: Any = None,
        runs: int | None = None,
        history: bool = False,
    ) -> None:
        recipe = find_recipe(recipe)
        runs = None if runs is None else inputs.whole(runs, "runs")
        x0 = inputs.start(x0, runs)
        if not isinstance(constraints, Constraints):
            constraints = Constraints(constraints, x0.shape[-1])
        self._space = space = Space(x0, sigma0, bounds, integrality, constraints)
        self._archive = Archive(np.atleast_2d(space.x0), space)
        seeds, centers = run_seeds(seed, runs or 1), space.inward(space.x0)
        self._search = Search(recipe, centers, space.sigma, seeds, archive=self._archive)
        self._pending = Pending(self._search, self._archive, space)
        self._verdict = Verdict(self._search, space)
        self._recorder = Recorder(recipe, self._search.batch) if history else None
        self._pending.onlooker = self._record if history else None
        self._left: float | None = None
        """Once there is a goal, the evaluations that it leaves."""
        self._aside: Array | None = None
        """A point that was handed out, and only competes for the best."""
        self._ended = -1
        """How many starts had ended when nothing was left to evaluate aside."""

    def set_goal(self, max_evals: int | None = None, target: float | None = None) -> None:
        """Conduct a single run as `minimize` does.

        `stop` then names the budget and the target too. `ask` hands out x0 first, and probes a far
        result before it lets the run end. With neither argument, the default recipes end sooner.
        """
        if self._search.batch:
            raise ValueError("A goal is for a single run, not for an Optimizer with `runs`.")
        if not (target is None or (isinstance(target, numbers.Real) and target == target)):
            raise ValueError(f"target must be a number or None, not {shown(target)}.")
        unlimited = max_evals is None or max_evals == math.inf
        archive = self._pending.all_told()
        budget = math.inf if unlimited else inputs.whole(max_evals, "max_evals")
        self._left = budget - int(archive.counts[0])
        self._search.set_thrifty(unlimited and target is None)
        self._verdict.target = target
        self._verdict.ending = TARGET if self._verdict.is_reached(archive.best) else None

    def halt(self, reason: Reason) -> None:
        """Give the run a reason to stop of your own, which `stop` and `result` then report."""
        self._verdict.ending = reason

    def ask(self, count: int | None = None) -> Array:
        """Points to evaluate: (k, n), or (runs, k, n). No point is handed out twice.

        By default they are all that the recipe wants next. More than that, with nothing out, are
        one larger generation.
        """
        if count is not None:
            count = inputs.whole(count, "count")
            if count * self._space.x0.size > MOST_ASKED:
                raise ValueError(
                    f"{count:,} points are more than {MOST_ASKED:,} numbers. Ask for fewer."
                )
        if self._left is not None and (aside := self._point_aside()) is not None:
            self._aside = aside[None]
            return self._aside.copy()
        return self._pending.ask(1 if count is None and self._space.fixed else count).copy()

    def tell(self, points: Any, values: Any, constraint_values: Any = None) -> None:
        """Take the values, (k,) or (runs, k), of any points, in any order; NaN for a failure.

        `constraint_values`, (k, m) or (runs, k, m), are what the constraints' functions give, in
        order. Without them the functions are called here. An error changes nothing.
        """
        pending, constraints = self._pending, self._space.constraints
        expected = pending.is_last_ask(points)
        points = pending.last if expected else self._points(points)
        outcomes = inputs.values(values, points.shape[:-1])[..., None]
        if constraints.each or constraint_values is not None:
            expected = expected or pending.is_last_ask(points)
            outcomes = self._constrained(points, outcomes, constraint_values, expected)
        if self._aside is not None and np.array_equal(points, self._aside):
            self._take_aside(points, outcomes)
        elif expected or pending.is_last_ask(points):
            pending.tell_last_ask(outcomes)
        elif points.size:
            pending.tell(points, outcomes)
        if self._left is not None:
            self._left -= len(points)
            target = self._verdict.target
            if target is not None and in_any(outcomes[:, 0] <= target):
                reached = self._verdict.is_reached(pending.all_told().best)
                self._verdict.ending = TARGET if reached else self._verdict.ending

    @property
    def recipe(self) -> Recipe:
        return self._search.recipe  # type: ignore[return-value]

    @property
    def needed(self) -> Array:
        """Which rows of the last ask are real, (k,) or (runs, k). The rest are filler."""
        if self._pending.needed is not None:
            return self._pending.needed.copy()
        last = self._pending.last if self._aside is None else self._aside
        return np.ones(last.shape[:-1], bool)

    @property
    def pending(self) -> Any:
        """This generation's points that were asked and not told: (k, n), or a list, one per run."""
        return self._pending.out() if self._search.batch else self._pending.out()[0]

    @property
    def generations(self) -> Any:
        """How many generations have ended, over all starts; with `runs`, one count for each."""
        return self._search.all_generations().reshape(self._search.batch)[()]

    @property
    def model(self) -> Model:
        """The search distribution in the user's coordinates: `center`, `step`, `covariance`."""
        return self._space.model(self._search.loops)

    @property
    def stop(self) -> Any:
        """The names of the reasons to stop, empty while running; with `runs`, a list of those."""
        search, verdict = self._search, self._verdict
        spent = self._left is not None and self._left <= 0
        if not (spent or verdict.ending or any(search.stops) or self._space.fixed):
            return result.Stops([()] * len(search.stops)) if search.batch else ()
        if not self._conclude():
            return ()
        best, runs = self._pending.all_told().best, range(len(search.stops))
        names = [tuple(why.name for why in verdict.reasons(best, run)) for run in runs]
        return result.Stops(names) if search.batch else names[0]

    @property
    def result(self) -> Any:
        """The best point so far and more, as a `scipy.optimize.OptimizeResult`."""
        self._conclude()
        found = result.result(self._pending.all_told(), self._verdict)
        if self._recorder is not None:
            found.history = self._recorder.history()
        return found

    @property
    def history(self) -> History | None:
        """Every generation so far, if the optimiser was made with `history=True`."""
        return None if self._recorder is None else self._recorder.history()

    def save(self, path: PathLike) -> None:
        """Write a checkpoint. It replaces an earlier one, and no other file."""
        checkpoint.write(path, self._snapshot())

    @classmethod
    def load(cls, path: PathLike, *, constraints: Any = ()) -> "Optimizer":
        """The optimiser in a checkpoint. No file holds functions: give `constraints` again."""
        state = checkpoint.read(path)
        given = Constraints(constraints, state["problem"]["x0"].shape[-1])
        if given.each and not _same(given.limits(), state["problem"]["constraints"]):
            raise CheckpointError(f"{path} was saved with other constraints than those given.")
        return restored(cls, state, given, False)

    def differences(self, other: "Optimizer") -> list[str]:
        """The names of the arguments in which another optimiser differs, as they took effect."""
        ours, theirs = (
            {**one._problem(), "seed": tree.to_data(one._search.seeds, [])} for one in (self, other)
        )
        names = [name for name in ours if not _same(ours[name], theirs[name])]
        return names + ["recipe"] * (self.recipe != other.recipe)

    def __reduce__(self) -> Any:
        packed = checkpoint.pack(self._snapshot())
        return _unpickled, (type(self), *packed, self._space.constraints.each)

    def __repr__(self) -> str:
        counts = self._pending.all_told().counts
        runs = f" in {len(counts)} runs" if self._search.batch else ""
        sizes = f"{self._space.n} variables, {counts.sum()} evaluations{runs}"
        return f"<Optimizer {self.recipe.name}: {sizes}>"

    def _conclude(self) -> bool:
        """Name a spent budget, unless the recipe has ended the run. False while a probe is due."""
        verdict = self._verdict
        if self._left is None or verdict.ending:
            return True
        probing = bool(self._search.stops[0]) and self._point_aside() is not None
        if self._left <= 0 and (probing or not self._search.stops[0]):
            verdict.ending = BUDGET
        return not probing or self._left <= 0

    def _point_aside(self) -> Array | None:
        """x0, unless the recipe asks for it itself; and after a start, any probe of its result."""
        search, x0 = self._search, self._space.x0
        if (ended := len(search.attempts[0]) + bool(search.stops[0])) == self._ended:
            return None
        archive = self._pending.all_told()
        if not archive.counts[0] and (self._pending.prepare(None)[0] != x0).any():
            return x0
        if (probe := self._verdict.probe(archive.best)) is None:
            self._ended = ended
        return probe

    def _take_aside(self, points: Array, outcomes: Array) -> None:
        self._aside = None
        self._archive.add(np.array(0), points, outcomes)
        if self._search.attempts[0] or self._search.stops[0]:
            self._archive.end_start(0)  # A probe belongs to the start that has ended.
            self._verdict.take_probe(self._archive.best)

    def _record(self, generation: Generation) -> None:
        assert self._recorder is not None
        best = self._archive.best.outcome[:, 0]
        self._recorder.record(generation, self._archive.counts, best, self._space)

    def _points(self, given: Any) -> Array:
        points, x0 = inputs.floats(given, "points"), self._space.x0
        if points.shape == x0.shape:
            points = points[..., None, :]
        elif points.shape == (0,):
            points = np.empty((*x0.shape[:-1], 0, x0.shape[-1]))
        if points.shape[:-2] + points.shape[-1:] != x0.shape:
            shape = ", ".join(map(str, (*x0.shape[:-1], "k", x0.shape[-1])))
            raise ValueError(f"points must have the shape ({shape}), not {points.shape}.")
        message = "points must be finite, but one has {0} for variable {i}."
        inputs.require(np.isfinite(points), message, points)
        return points

    def _constrained(self, points: Array, values: Array, given: Any, expected: bool) -> Array:
        """Each value, followed by the point's constraints."""
        constraints, shape = self._space.constraints, points.shape[:-1]
        if not points.size:
            return values
        if given is not None:
            rows = constraints.told(given, shape)
        else:
            needed = self.needed if expected else np.ones(shape, bool)
            inside = self._space.nearest(points[needed])
            measured = [constraints.joined(constraints.measure(point)) for point in inside]
            rows = np.full((*shape, len(measured[0])), np.nan)
            rows[needed] = measured
        return np.concatenate((values, rows), axis=-1)

    def _problem(self) -> dict[str, Any]:
        space = self._space
        return {
            "x0": space.x0,
            "bounds": np.stack((space.low, space.high), axis=-1),
            "integrality": space.integer,
            "sigma0": space.sigma0,
            "constraints": space.constraints.limits(),
        }

    def _snapshot(self) -> dict[str, Any]:
        return {
            "recipe": self.recipe.to_data(),
            "problem": self._problem(),
            "widths": self._space.constraints.widths,
            "run": tree.branches(self),
        }


def restored(kind: Any, state: dict[str, Any], given: Constraints, history: bool) -> Any:
    """The optimiser in a stored state. It has the `given` constraints, if they are its own."""
    problem, x0 = dict(state["problem"]), state["problem"]["x0"]
    if not _same(given.limits(), problem["constraints"]):
        stored = [Constraint(*limits) for limits in problem["constraints"]]
        given = Constraints(stored, x0.shape[-1])
    if state["widths"]:
        given.know(state["widths"])
    fresh, run = kind.__new__(kind), dict(state["run"])
    problem.update(constraints=given, history=history or run["_recorder"] is not None, seed=0)
    runs = len(x0) if x0.ndim == 2 else None
    Optimizer.__init__(fresh, Recipe.from_data(state["recipe"]), runs=runs, **problem)
    run["_recorder"] = run["_recorder"] or fresh._recorder
    return tree.restore(fresh, types.SimpleNamespace(**run))


def _same(one: Any, other: Any) -> bool:
    """Whether two trees hold the same numbers."""
    mine, theirs = dict(tree.leaves(one)), dict(tree.leaves(other))
    return mine.keys() == theirs.keys() and all(np.array_equal(mine[k], theirs[k]) for k in mine)


def _unpickled(kind: Any, text: str, arrays: list[Array], constraints: Any) -> Optimizer:
    return restored(kind, checkpoint.unpack(text, arrays), Constraints(constraints, 0), False)
