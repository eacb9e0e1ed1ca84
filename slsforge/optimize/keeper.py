"""The checkpoint of `minimize`: a saved optimiser, and a journal of the evaluations since."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from slsforge.core.model import Array
from slsforge.optimize import checkpoint
from slsforge.optimize.checkpoint import CheckpointError, PathLike
from slsforge.optimize.evaluator import Outcome, Problem, evaluate
from slsforge.optimize.fingerprint import differ, fingerprint
from slsforge.optimize.history import Recorder
from slsforge.optimize.ledger import key
from slsforge.optimize.optimizer import Optimizer, same

PATIENCE = 20
"""The time between two saves, at least, over the time that one takes."""
NOISY_SAMPLES = 5
"""The calls that check a changed objective, if it proves to be noisy."""


class Keeper:
    """Keeps every finished evaluation on disk, at the cost of one appended line.

    A run is repeatable, so the saved optimiser asks for the same points again, and the journal
    answers for those that were evaluated. Its numbers leave out the `_checks` of a changed
    objective. Hold `checkpoint.reserved(path)` while it lives. A stored recipe whose name is in
    `as_good` goes on in place of the fresh one.
    """

    def __init__(
        self,
        path: PathLike,
        fresh: Optimizer,
        problem: Problem,
        seeded: bool,
        budget: float,
        executor: Any,
        as_good: tuple[str, ...],
    ) -> None:
        self.path = checkpoint.located(path)
        self.journal = self.path.with_name(self.path.name + ".journal")
        self.optimizer = fresh
        self._known: dict[tuple[int, str], Outcome] = {}
        self._sound, self._due = True, 0.0
        self._saves = self._checks = 0
        self._functions: dict[str, Any] = {"fun": problem.function}
        self._functions.update({f"args{i}": arg for i, arg in enumerate(problem.args)})
        for i, one in enumerate(problem.constraints.each):
            self._functions.update(
                {f"constraint{i}": one.function, f"constraint{i}-args": one.args}
            )
        self._marks = fingerprint(self._functions)
        self._restless: set[str] = set()
        """The paths of what changes as the functions run: a log, a count, a random generator."""
        if checkpoint.is_taken(self.path):
            self._resume(seeded, as_good)
            notes = self.optimizer._notes
            self._restless, self._checks = set(notes.get("restless", ())), notes.get("checks", 0)
            if differ(notes.get("functions", {}), self._marks, self._restless):
                self._verify(problem, budget, executor)
        self._note_functions()

    def __enter__(self) -> Self:
        if checkpoint.is_taken(self.journal) and not self._is_journal():
            raise CheckpointError(f"{self.journal} is in the way: give another checkpoint path.")
        if not self._known:
            self.journal.unlink(missing_ok=True)
        self.optimizer.save(self.path)
        checkpoint.remove_drafts(self.path)
        self._file = self.journal.open("ab", buffering=0)
        return self

    def __exit__(self, *_: Any) -> None:
        with self._file:
            if self._sound:
                self._watch_functions()
                self._save()
        if self._sound and not self._known:
            self.journal.unlink(missing_ok=True)

    def recall(self, first: int, points: Array) -> dict[int, Outcome]:
        """The outcomes in the journal, by row, of points that are evaluations `first` and on."""
        if not self._known:
            return {}
        first -= self._checks
        names = ((first + row, key(0, point).hex()) for row, point in enumerate(points))
        return {name[0] - first: self._known[name] for name in names if name in self._known}

    def note(self, number: int, point: Array, outcome: Outcome) -> None:
        (value, measured), number = outcome, number - self._checks
        rest = json.dumps([each.tolist() for each in measured]) if measured else "[]"
        entry = f'["slsforge", {number}, "{key(0, point).hex()}", "{value}", {rest}]'
        # The line break comes first, so that a line that a kill has cut spoils no other.
        self._file.write(b"\n" + entry.encode())

    @contextmanager
    def changing(self) -> Iterator[None]:
        """An optimiser that is interrupted in here is half changed, and so is not saved."""
        self._sound = False
        yield
        self._sound = True

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._saves += 1
            if self._saves in (1, 2, 10, 100):
                self._watch_functions()
            self._save()

    def _watch_functions(self) -> None:
        now = fingerprint(self._functions, self._restless)
        self._restless |= differ(self._marks, now, self._restless)
        self._note_functions()

    def _note_functions(self) -> None:
        self.optimizer._notes.update(
            functions=self._marks, restless=sorted(self._restless), checks=self._checks
        )

    def _save(self) -> None:
        began = time.monotonic()
        if self._ahead():
            return  # The journal is still ahead, and its numbers count from the file as it is.
        self.optimizer.save(self.path)
        self._file.truncate(0)
        self._known = {}
        self._due = began + PATIENCE * (time.monotonic() - began)

    def _ahead(self) -> int:
        """How many evaluations the journal has, and the optimiser has not."""
        spent = self.optimizer._driver.best.standing.evaluations - self._checks
        return sum(bool(number >= spent) for number, _ in self._known)

    def _is_journal(self) -> bool:
        opening = b'\n["slsforge"'
        with self.journal.open("rb") as file:
            return opening.startswith(file.read(len(opening)).rstrip(b"\0"))

    def _resume(self, seeded: bool, as_good: tuple[str, ...]) -> None:
        state, fresh = checkpoint.read(self.path), self.optimizer
        for name, given in fresh._problem().items():
            if name == "x0" and given.shape != state["problem"]["x0"].shape:
                self._refuse("another number of variables or runs")
            if not same(given, state["problem"][name]):
                self._refuse(f"a different `{name}`")
        saved = Optimizer._restored(state, given=fresh._constraints.each)
        if saved.recipe != fresh.recipe and saved.recipe.name not in as_good:
            slots = ", ".join(
                s for s, p in saved.recipe.parts.items() if p != fresh.recipe.parts[s]
            )
            self._refuse(f'another recipe, "{saved.recipe.name}", which differs in {slots}')
        if (
            seeded
            and fresh._driver.search.snapshot()["seeds"] != state["driver"]["search"]["seeds"]
        ):
            self._refuse("a different `seed`")
        if fresh._driver.recorder is not None and saved._driver.recorder is None:
            saved._driver.recorder = Recorder(saved.recipe)
        self.optimizer = saved
        if self.journal.exists():
            for line in self.journal.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    _, number, name, value, measured = json.loads(line)
                    self._known[number, name] = float(value), [np.array(m, float) for m in measured]

    def _verify(self, problem: Problem, budget: float, executor: Any) -> None:
        """The code or its data has changed: the best point shows whether the problem has."""
        optimizer = self.optimizer
        best, constraints = optimizer._driver.best.standing, optimizer._constraints
        if not best.evaluations:
            self._known = {}
            return
        spent = int(best.evaluations) + self._ahead()
        before, samples, outcomes = np.array([best.fun, best.violation]), [], []

        def receive(_: int, outcome: Outcome) -> None:
            value, measured = outcome
            if measured and constraints.widths != tuple(map(len, measured)):
                self._refuse("a different `constraints`")
            signed = constraints.signed(constraints.joined(measured)) if measured else np.empty(0)
            violation = constraints.violation(signed) if measured else 0
            samples.append(np.array([value, np.inf if np.isnan(violation) else violation]))
            outcomes.append([value, *signed])

        def measure(count: int) -> None:
            if spent + len(samples) + count > budget:
                raise CheckpointError(
                    f"{self.path} may be the checkpoint of another problem: the functions or their "
                    f"data have changed, and with {spent} evaluations spent, max_evals leaves too "
                    f"few to check that. It is left as it is: raise max_evals by {NOISY_SAMPLES}, "
                    "read Optimizer.load(path).result, or give another path."
                )
            evaluate(problem, best.x[None], [0] * count, executor, receive)

        measure(1)
        if not _agree(before, samples).all() and spent + 1 < budget:
            measure(1)
            if not _agree(samples[0], samples[1:]).all():
                measure(NOISY_SAMPLES - 2)
        for i in np.flatnonzero(~_agree(before, samples)):
            self._refuse(
                f"another problem: at its best point the {('value', 'violation')[i]} was "
                f"{float(before[i])!r}, and is now {float(samples[0][i])!r}"
            )
        optimizer._driver.best.add(np.tile(best.x, (len(outcomes), 1)), np.array(outcomes))
        self._checks += len(outcomes)

    def _refuse(self, what: str) -> None:
        raise CheckpointError(
            f"{self.path} is the checkpoint of a run with {what}. It is left as it is: "
            "repeat that run's call, give another path, or delete it to start afresh."
        )


@np.errstate(all="ignore")
def _agree(before: Array, samples: list[Array]) -> Array:
    """Whether each number is what the samples give, up to rounding and to their own scatter."""
    close = np.isclose(before, samples, rtol=1e-9, atol=0, equal_nan=True).any(axis=0)
    return close | (abs(before - np.mean(samples, axis=0)) < 10 * np.ptp(samples, axis=0))
