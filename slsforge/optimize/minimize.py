"""A whole run in one call."""

import numbers
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np

from slsforge.core.errors import shown
from slsforge.core.model import Array
from slsforge.core.slots import Reason
from slsforge.files.recipes import RecipeLike
from slsforge.optimize import inputs, result
from slsforge.optimize.checkpoint import PathLike, reserved
from slsforge.optimize.evaluator import Outcome, Problem, evaluate
from slsforge.optimize.optimizer import Optimizer

Tell = Callable[[Array, Array], None]
"""What takes points and their outcomes."""
DEFAULTS = ("auto", "auto-parallel")


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    sigma0: Any = None,
    *,
    recipe: RecipeLike | None = None,
    bounds: Any = None,
    constraints: Any = (),
    integrality: Any = None,
    args: Any = (),
    max_evals: int | None = None,
    target: float | None = None,
    seed: Any = None,
    vectorized: bool = False,
    executor: Any = None,
    callback: Callable[[Any], Any] | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    history: bool = False,
) -> Any:
    """Minimise `fun(x, *args)` from `x0`, and return a `scipy.optimize.OptimizeResult`.

    Args:
        fun: The objective. It returns one number, and NaN where it fails.
        x0: The start, which is the first point evaluated.
        sigma0: The first deviation: a number, or one per variable. By default a quarter of a
            variable's range; where it has none, 1 or 1e-8 |x0|, whichever is larger.
        recipe: A name, a path or a `Recipe`. By default `auto`, or `auto-parallel` with an
            `executor` or a `vectorized` objective.
        bounds: One (low, high) pair per variable, or `scipy.optimize.Bounds`.
        constraints: SciPy's `NonlinearConstraint`, `LinearConstraint` or dict, or a list of them.
        integrality: True for each variable that is a whole number.
        args: Further arguments of `fun`.
        max_evals: The most evaluations, over all restarts.
        target: Stop after the generation in which a feasible point has this value or less.
        seed: A whole number, a `SeedSequence` or a `Generator`. None is unseeded.
        vectorized: Whether `fun` takes one point per row, and returns one value for each.
        executor: A `concurrent.futures.Executor` that evaluates the points.
        callback: Called with the result after each generation; may raise `StopIteration`.
        checkpoint: A file that keeps the run. The same call again goes on from it.
        progress: Whether to show a progress bar.
        history: Whether to record every generation in the result's `history`.

    An exception in `fun` reaches the caller, with the result so far as its `partial_result`.
    """
    _check(fun, target, executor, callback)
    unlimited = max_evals is None or max_evals == np.inf
    budget = np.inf if unlimited else inputs.whole(max_evals, "max_evals")
    optimizer = Optimizer(
        default_recipe(vectorized, executor) if recipe is None else recipe,
        x0,
        sigma0,
        bounds=bounds,
        constraints=constraints,
        integrality=integrality,
        seed=seed,
        history=history,
    )
    args = args if isinstance(args, tuple) else (args,)
    problem = Problem(fun, args, vectorized, optimizer._constraints)
    with ExitStack() as stack:
        keeper = bar = None
        if checkpoint is not None:
            from slsforge.optimize.keeper import Keeper

            stack.enter_context(reserved(checkpoint))
            seeded, as_good = seed is not None, DEFAULTS if recipe is None else ()
            keeper = Keeper(checkpoint, optimizer, problem, seeded, budget, executor, as_good)
            stack.enter_context(keeper)
            optimizer = keeper.optimizer
            problem = problem._replace(constraints=optimizer._constraints)
        if progress:
            from slsforge.optimize.progress import Bar

            bar = stack.enter_context(Bar(optimizer._driver, budget))
        run = _Run(optimizer, problem, executor, keeper, bar, budget, target)
        try:
            ending = run.to_the_end(callback)
        except BaseException as error:
            _attach(error, result.result(optimizer._driver, result.FAILED, target))
            raise
    return result.result(optimizer._driver, ending, target)


def default_recipe(vectorized: bool, executor: Any) -> str:
    return DEFAULTS[bool(vectorized) or executor is not None]


class _Run:
    """The loop of ask, evaluate and tell, within a budget."""

    def __init__(
        self,
        optimizer: Optimizer,
        problem: Problem,
        executor: Any,
        keeper: Any,
        bar: Any,
        budget: float,
        target: float | None,
    ) -> None:
        self.optimizer, self.driver, self.problem = optimizer, optimizer._driver, problem
        self.executor, self.keeper, self.bar = executor, keeper, bar
        self.budget, self.target = budget, target
        self.driver.search.thrifty = budget == np.inf and target is None
        self.spent = int(self.driver.best.standing.evaluations)
        self.reached = self._target_holds()
        self.watched = not (executor is keeper is bar is None) or bool(problem.constraints.each)

    def to_the_end(self, callback: Callable[[Any], Any] | None) -> Reason | None:
        """The reason to stop, or None if it is the recipe's."""
        driver, points, tell = self.driver, self.optimizer.pending, self.optimizer._exchange.tell
        if not self.spent:
            points = points if len(points) else self._ask()
            # An elitist recipe asks for x0 itself. For any other, x0 only competes for the best.
            if (points[0] != driver.space.x0).any():
                self._evaluate(driver.space.x0[None], driver.best.add)
        while True:
            if self.reached:
                return result.TARGET
            probe = driver.referee.probe()
            if probe is None and result.stops(driver)[0]:
                return None
            if (left := self.budget - self.spent) <= 0:
                return result.BUDGET
            if probe is not None:
                self._evaluate(probe[None], self._count_probe)
                continue
            if points is None or not len(points):
                points = self._ask()
            finished = driver.finished
            self._evaluate(points if len(points) <= left else points[: int(left)], tell)
            points = None
            if callback is not None and driver.finished > finished:
                try:
                    callback(result.result(driver, None, self.target))
                except StopIteration:
                    return result.CALLBACK

    def _evaluate(self, points: Array, tell: Tell) -> None:
        """Evaluate points and tell them: all that were finished, if one of them raises."""
        values: Any
        if self.watched:
            values = self._watch(points, tell)
        elif self.problem.vectorized:
            tell(points, (values := self.problem.values(points))[:, None])
        else:
            (function, args, _, _), values = self.problem, []
            try:
                # Long points are copied one by one, while each is in the cache.
                for point in points.copy() if points.shape[-1] < 1000 else map(np.copy, points):
                    value = function(point, *args) if args else function(point)
                    values.append(value if isinstance(value, float) else inputs.value(value))
            finally:
                done = points if len(values) == len(points) else points[: len(values)]
                tell(done, np.array(values, float)[:, None])
        self.spent += len(points)
        if self.target is not None and np.fmin.reduce(values) <= self.target:
            self.reached = self._target_holds()

    def _watch(self, points: Array, tell: Tell) -> list[float]:
        keeper, bar, constraints = self.keeper, self.bar, self.problem.constraints
        known: dict[int, Outcome] = {} if keeper is None else keeper.recall(self.spent, points)

        def receive(row: int, outcome: Outcome) -> None:
            if constraints.each:
                constraints.joined(outcome[1])
            known[row] = outcome
            if keeper is not None:
                keeper.note(self.spent + row, points[row], outcome)
            if bar is not None:
                bar.show(self.spent + len(known))

        try:
            missing = [row for row in range(len(points)) if row not in known]
            evaluate(self.problem, points, missing, self.executor, receive)
        finally:
            rows = sorted(known)
            values = [known[row][0] for row in rows]
            outcomes = np.array(values, float)[:, None]
            if constraints.each and rows:
                measured = np.array([constraints.joined(known[row][1]) for row in rows])
                outcomes = np.concatenate((outcomes, constraints.signed(measured)), -1)
            with self._changing():
                tell(points if len(rows) == len(points) else points[rows], outcomes)
        if keeper is not None:
            keeper.save_if_due()
        return values

    def _ask(self) -> Array:
        """The exchange's own array, which it knows at a glance. The objective gets copies."""
        if self.keeper is None:
            return self.optimizer._exchange.ask(None)
        with self._changing():
            return self.optimizer._exchange.ask(None)

    def _changing(self) -> Any:
        return nullcontext() if self.keeper is None else self.keeper.changing()

    def _count_probe(self, points: Array, outcomes: Array) -> None:
        if len(points):
            self.driver.best.add(points, outcomes)
            self.driver.referee.probed()

    def _target_holds(self) -> bool:
        standing = self.driver.best.standing
        return self.target is not None and bool(standing.feasible & (standing.fun <= self.target))


def _check(fun: Any, target: Any, executor: Any, callback: Any) -> None:
    if not callable(fun):
        raise TypeError(f"fun must be a function, not {shown(fun)}.")
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function of the result, not {shown(callback)}.")
    if not (target is None or (isinstance(target, numbers.Real) and target == target)):
        raise ValueError(f"target must be a number or None, not {shown(target)}.")
    if hasattr(executor, "get_executor"):
        raise TypeError("executor is a Dask client. Give client.get_executor().")
    if not (executor is None or hasattr(executor, "submit")) or isinstance(executor, type):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(4), "
            f"not {shown(executor)}."
        )


def _attach(error: BaseException, partial: Any) -> None:
    vars(error)["partial_result"] = partial
    if partial.nfev:
        BaseException.add_note(
            error,
            f"slsforge: the best of {partial.nfev} evaluations, with the value {partial.fun:g}, "
            "is in this exception's `partial_result`.",
        )
