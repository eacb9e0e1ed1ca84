"""A problem with a target and a budget, on which recipes are tried and exercises are checked."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from slsforge.core.model import Array
from slsforge.core.recipe import check_key
from slsforge.files.recipes import RecipeLike
from slsforge.files.recipes import recipe as find_recipe
from slsforge.optimize.history import History
from slsforge.optimize.inputs import whole
from slsforge.optimize.optimizer import Optimizer
from slsforge.teach.diagnosis import diagnose

PASS_MARK = 0.7


def _budget(given: Any) -> int:
    return whole(given, "max_evals")


@attrs.frozen(eq=False, repr=False)
class Trial:
    """The runs of one recipe on a task. It is true if at least 70% of them solved it.

    `values` holds each run's least value, and `costs` its evaluations to the target, or infinity.
    """

    history: History
    values: Array
    costs: Array
    report: str

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.costs).mean() >= PASS_MARK)

    def __repr__(self) -> str:
        return self.report

    @property
    def typical(self) -> History:
        """The history of the median run."""
        order = np.lexsort((self.values, self.costs))
        return self.history.run(int(order[len(order) // 2]))


@attrs.frozen(eq=False)
class Task:
    """Reach `target` on `function`, which takes one point per row, within `max_evals`."""

    function: Callable[[Array], Any]
    x0: Any
    sigma0: Any = 1.0
    max_evals: int = attrs.field(kw_only=True, converter=_budget)
    target: float = attrs.field(default=1e-8, kw_only=True)
    runs: int = attrs.field(default=11, kw_only=True)
    seed: int = attrs.field(default=1, kw_only=True)

    def run(self, recipe: RecipeLike) -> Trial:
        """Run a recipe `runs` times. A generation that would overrun the budget does not count."""
        optimizer = Optimizer(
            recipe, self.x0, self.sigma0, seed=self.seed, runs=self.runs, history=True
        )
        going = np.ones(self.runs, dtype=bool)
        spent, values = np.zeros(self.runs, dtype=int), np.full(self.runs, np.inf)
        while going.any():
            points = optimizer.ask()
            rows = points.reshape(-1, points.shape[-1])
            optimizer.tell(points, np.reshape(self.function(rows), points.shape[:-1]))
            result = optimizer.result
            going &= result.nfev <= self.max_evals
            spent, values = np.where(going, result.nfev, spent), np.where(going, result.fun, values)
            going &= ~(values <= self.target) & [not reasons for reasons in optimizer.stop]
        history = optimizer.history
        assert history is not None
        history = history.where(history["evaluations"] <= spent[history["run"]])
        solved = values <= self.target
        report = f"{solved.sum()} of {self.runs} runs reached {self.target:g}"
        if solved.mean() > 0.5:
            report += (
                f", typically after {np.median(np.where(solved, spent, np.inf)):,.0f} evaluations."
            )
        else:
            report += (
                f" in {self.max_evals:,} evaluations; the median best is {np.median(values):.2g}."
            )
        return Trial(history, values, np.where(solved, spent, np.inf), report)

    def exercise(self, start: RecipeLike, *slots: str) -> Callable[[RecipeLike], bool]:
        """A check for answers that may differ from `start` in `slots` only.

        It prints its verdict, with a diagnosis as a hint, and returns whether the answer passes.
        """
        start = find_recipe(start)
        for slot in slots:
            check_key(slot)

        def check(answer: RecipeLike) -> bool:
            if others := [slot for slot in start.diff(answer) if slot not in slots]:
                print(f"Not yet: change only {' and '.join(slots)}, not {', '.join(others)}.")
                return False
            trial = self.run(answer)
            print(f"{'Passed' if trial else 'Not yet'}: {trial}")
            if not trial and len(trial.history.runs) == self.runs:
                found = diagnose(trial.typical)
                if found.cause:
                    print(f"Hint: {found.summary}")
            return bool(trial)

        return check
