"""Ask and tell."""

from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.model import Array, Model
from slsforge.core.recipe import Recipe
from slsforge.core.stream import run_seeds
from slsforge.files.recipes import RecipeLike
from slsforge.files.recipes import recipe as find_recipe
from slsforge.optimize import checkpoint, inputs, result
from slsforge.optimize.checkpoint import CheckpointError, PathLike
from slsforge.optimize.constraints import Constraint, Constraints
from slsforge.optimize.driver import Driver
from slsforge.optimize.exchange import Exchange
from slsforge.optimize.history import History
from slsforge.optimize.space import Space

MOST_ASKED = 10**8
"""The most coordinates that one ask may be for."""


class Optimizer:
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
        space = Space(inputs.start(x0, runs), sigma0, bounds, integrality)
        self._constraints = Constraints(constraints, space.n)
        self._driver = Driver(recipe, space, self._constraints, run_seeds(seed, runs or 1), history)
        self._exchange = Exchange(self._driver)
        self._notes: dict[str, Any] = {}

    def ask(self, count: int | None = None) -> Array:
        """Points to evaluate: (k, n), or (runs, k, n). No point is handed out twice.

        By default they are all that the recipe wants next. More than that, with nothing out, are
        one larger generation.
        """
        if count is not None:
            count = inputs.whole(count, "count")
            if count * self._driver.space.x0.size > MOST_ASKED:
                raise ValueError(
                    f"{count:,} points are more than {MOST_ASKED:,} numbers. Ask for fewer."
                )
        return self._exchange.ask(count).copy()

    def tell(self, points: Any, values: Any, constraint_values: Any = None) -> None:
        """Take the values, (k,) or (runs, k), of any points, in any order; NaN for a failure.

        `constraint_values`, (k, m) or (runs, k, m), are what the constraints' functions give, in
        order. Without them the functions are called here. An error changes nothing.
        """
        exchange = self._exchange
        expected = type(points) is np.ndarray and exchange.is_last_ask(points)
        points = exchange.last if expected else self._points(points)
        outcomes = inputs.values(values, points.shape[:-1])[..., None]
        if self._constraints.each or constraint_values is not None:
            needed = exchange.needed if exchange.is_last_ask(points) else None
            outcomes = self._constrained(points, outcomes, constraint_values, needed)
        exchange.tell(points, outcomes)

    @property
    def recipe(self) -> Recipe:
        return self._driver.search.recipe

    @property
    def needed(self) -> Array:
        """Which rows of the last ask are real, (k,) or (runs, k). The rest are filler."""
        needed = self._exchange.needed
        return np.ones(self._exchange.last.shape[:-1], bool) if needed is None else needed.copy()

    @property
    def pending(self) -> Any:
        """This generation's points that were asked and not told: (k, n), or a list, one per run."""
        pending = self._exchange.pending()
        return pending if self._driver.search.batch else pending[0]

    @property
    def model(self) -> Model:
        """The search distribution in the user's coordinates: `center`, `step`, `covariance`."""
        search = self._driver.search
        return self._driver.frame.model(search.loops, search.batch)

    @property
    def stop(self) -> Any:
        """The names of the reasons to stop, empty while running; with `runs`, a list of those."""
        driver = self._driver
        reasons = result.stops(driver)
        return result.names(driver, reasons) if driver.search.batch or reasons[0] else ()

    @property
    def result(self) -> Any:
        """The best point so far and more, as a `scipy.optimize.OptimizeResult`."""
        return result.result(self._driver)

    @property
    def history(self) -> History | None:
        """Every generation so far, if the optimiser was made with `history=True`."""
        recorder = self._driver.recorder
        return None if recorder is None else recorder.history()

    def save(self, path: PathLike) -> None:
        """Write a checkpoint. It replaces an earlier one, and no other file."""
        checkpoint.write(path, self._snapshot())

    @classmethod
    def load(cls, path: PathLike, *, constraints: Any = ()) -> "Optimizer":
        """The optimiser in a checkpoint. No file holds functions: give `constraints` again."""
        state = checkpoint.read(path)
        given = Constraints(constraints, state["problem"]["x0"].shape[-1])
        if given.each and not same(given.limits(), state["problem"]["constraints"]):
            raise CheckpointError(f"{path} was saved with other constraints than those given.")
        return cls._restored(state, given.each)

    def __reduce__(self) -> Any:
        return _unpickled, (type(self), *checkpoint.pack(self._snapshot()), self._constraints.each)

    def __repr__(self) -> str:
        driver = self._driver
        runs = f" in {driver.runs} runs" if driver.search.batch else ""
        return (
            f"<Optimizer {self.recipe.name}: {driver.space.n} variables, "
            f"{driver.best.standing.evaluations.sum()} evaluations{runs}>"
        )

    def _points(self, given: Any) -> Array:
        points, x0 = inputs.floats(given, "points"), self._driver.space.x0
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

    def _constrained(self, points: Array, values: Array, given: Any, needed: Array | None) -> Array:
        """Each value, followed by the point's constraints."""
        constraints, shape = self._constraints, points.shape[:-1]
        if not points.size:
            return values
        if given is not None:
            rows = constraints.told(given, shape)
        else:
            needed = np.ones(shape, bool) if needed is None else needed
            inside = self._driver.space.nearest(points[needed])
            measured = [constraints.joined(constraints.measure(point)) for point in inside]
            rows = np.full((*shape, len(measured[0])), np.nan)
            rows[needed] = measured
        return np.concatenate((values, constraints.signed(rows)), axis=-1)

    def _problem(self) -> dict[str, Any]:
        space = self._driver.space
        return {
            "x0": space.x0,
            "bounds": np.stack((space.low, space.high), axis=-1),
            "integrality": space.integer,
            "sigma0": space.sigma0,
            "constraints": self._constraints.limits(),
        }

    def _snapshot(self) -> dict[str, Any]:
        return {
            "recipe": self.recipe.to_data(),
            "problem": self._problem(),
            "widths": self._constraints.widths,
            "driver": self._driver.snapshot(),
            "exchange": self._exchange.snapshot(),
            "notes": self._notes,
        }

    @classmethod
    def _restored(cls, state: dict[str, Any], given: list[Constraint]) -> "Optimizer":
        problem = state["problem"]
        self = cls.__new__(cls)
        Optimizer.__init__(
            self,
            Recipe.from_data(state["recipe"]),
            problem["x0"],
            problem["sigma0"],
            bounds=problem["bounds"],
            integrality=problem["integrality"],
            seed=0,
            runs=len(problem["x0"]) if problem["x0"].ndim == 2 else None,
        )
        each = given or [Constraint(*limits) for limits in problem["constraints"]]
        self._constraints.restore(each, state["widths"])
        self._driver.restore(state["driver"])
        self._exchange = Exchange(self._driver)
        self._exchange.restore(state["exchange"])
        self._notes = state["notes"]
        return self


def same(one: Any, other: Any) -> bool:
    """Whether two trees hold the same numbers."""
    mine, theirs = dict(tree.leaves(one)), dict(tree.leaves(other))
    return mine.keys() == theirs.keys() and all(np.array_equal(mine[k], theirs[k]) for k in mine)


def _unpickled(cls: type[Optimizer], text: str, arrays: list[Array], constraints: Any) -> Optimizer:
    return cls._restored(checkpoint.unpack(text, arrays), constraints)
