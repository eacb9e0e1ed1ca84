"""What a search has found, and why it ended, in SciPy's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slsforge.core.slots import Reason
from slsforge.optimize.driver import Driver
from slsforge.parts.restart.reasons import DIVERGED, RAN_AWAY

TARGET = Reason("target", "The target was reached.", converged=True)
BUDGET = Reason("max-evals", "The budget of evaluations is spent.")
CALLBACK = Reason("callback", "The callback stopped the run.")
FAILED = Reason("exception", "An exception ended the run.")
ALL_FIXED = Reason("all-fixed", "The bounds fix every variable.", converged=True)

EARLIER = "A start had converged at the best point before that."
NO_VALUE = "No value was valid: the objective gave only NaN or +inf."
INFEASIBLE = "No feasible point was found: x is the least violating one, and misses by {:.3g}."
NOISY = "The values are noisy, so x may be a lucky sample: prefer `recommended`, the center."


class Stops(list[tuple[str, ...]]):
    """The reasons of each run. It is true once every run has one."""

    def __bool__(self) -> bool:
        return all(self)


def stops(driver: Driver) -> list[tuple[Reason, ...]]:
    if driver.space.fixed and driver.best.standing.evaluations.all():
        return [(ALL_FIXED,)] * driver.runs
    found = driver.search.stops
    if found[0] and DIVERGED not in found[0] and driver.referee.ran_away():
        return [(RAN_AWAY,)]
    return found


def _cut_short(driver: Driver, ending: Reason, target: float | None) -> tuple[Reason, ...]:
    """The caller's reason to stop a single run, and what earlier starts had established."""
    if ending not in (BUDGET, CALLBACK) or target is not None or not driver.best.standing.feasible:
        return (ending,)
    if driver.referee.ran_away():
        return ending, RAN_AWAY
    if driver.referee.probe() is not None:
        return (ending,)
    settled = [reason for reason in driver.search.interrupted(0, ending) if reason.converged]
    return ending, *(reason._replace(message=EARLIER) for reason in settled[:1])


def names(driver: Driver, reasons: Sequence[tuple[Reason, ...]]) -> Any:
    each = Stops(tuple(reason.name for reason in run) if run else () for run in reasons)
    return each if driver.search.batch else each[0]


def result(driver: Driver, ending: Reason | None = None, target: float | None = None) -> Any:
    """The result as it stands. `ending` is the caller's own reason to stop."""
    from scipy.optimize import OptimizeResult

    search, standing = driver.search, driver.best.standing
    reasons = stops(driver) if ending is None else [_cut_short(driver, ending, target)]
    noisy = any("noisy-values" in part.gives() for part in search.recipe.evaluation.walk())
    rows = zip(*(np.ravel(column).tolist() for column in standing[1:]), reasons, strict=True)
    success, messages = zip(*(_verdict(target, noisy, *row) for row in rows), strict=True)

    def each(column: Any) -> Any:
        return np.array(column) if search.batch else np.ravel(column)[0].item()

    found = OptimizeResult(
        x=standing.x.copy(),
        fun=each(np.where(standing.evaluations, standing.fun, np.inf)),
        nfev=each(standing.evaluations),
        nit=each(driver.generations()),
        success=each(success),
        message=list(messages) if search.batch else messages[0],
        stop=names(driver, reasons),
        recommended=driver.recommended().reshape(standing.x.shape),
        restarts=each([len(attempts) for attempts in search.attempts]),
        feasible=each(standing.feasible),
        maxcv=each(standing.violation),
        recipe=search.recipe,
    )
    if driver.recorder is not None:
        found.history = driver.recorder.history()
    return found


def _verdict(
    target: float | None,
    noisy: bool,
    value: float,
    violation: float,
    feasible: bool,
    evaluations: int,
    reasons: tuple[Reason, ...],
) -> tuple[bool, str]:
    if not evaluations and not reasons:
        return False, "Nothing has been evaluated yet."
    valid = value < np.inf
    sentences = [reason.message for reason in reasons] or ["The run has not stopped."]
    if not valid and evaluations and "no-valid-value" not in [reason.name for reason in reasons]:
        sentences.insert(0, NO_VALUE)
    elif valid and not feasible:
        sentences.insert(0, INFEASIBLE.format(violation))
    if target is None:
        success = valid and feasible and any(reason.converged for reason in reasons)
    elif not (success := feasible and value <= target) and reasons:
        sentences.append(f"The target {target:g} was not reached.")
    if noisy and valid:
        sentences.append(NOISY)
    return success, " ".join(sentences)
