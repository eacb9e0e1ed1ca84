"""What a study measured, and its tables as CSV."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from slsforge.lab import statistics
from slsforge.lab.problems import Array
from slsforge.lab.statistics import TARGETS

DECADES = range(0, len(TARGETS), 5)


@attrs.frozen
class Entrant:
    """A recipe as a study stores it: text only, so results load without the recipe's parts.

    `family` is "grid" or "sample" for recipes that vary `factors`, "path" for the mixtures on
    the way between two recipes, and "listed" for the rest.
    """

    name: str
    toml: str
    answers: dict[str, str]
    no_effect: list[str]
    family: str = "listed"
    factors: dict[str, str] = attrs.field(factory=dict)


def _numbered(recipes: dict[Any, int]) -> dict[int, int]:
    """JSON has only text for keys."""
    return {int(key): index for key, index in recipes.items()}


@attrs.frozen
class Mixtures:
    """The recipes between two: bit i of a key says that `slots[i]` has the second's answer."""

    slots: list[str]
    recipes: dict[int, int] = attrs.field(converter=_numbered)


@attrs.frozen
class Listing:
    """A problem as a study stores it. `known` is false if its least value is not."""

    name: str
    suite: str
    group: str
    known: bool


@attrs.frozen
class Outline:
    """Everything about a study that is needed to read its results."""

    name: str
    summary: str
    recipes: list[Entrant]
    problems: list[Listing]
    dimensions: list[int]
    instances: list[int]
    runs: int
    budgets: list[int]
    seed: int
    baseline: int
    paths: list[Mixtures]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Recipes, dimensions, problems and trials; a trial is one run on one instance."""
        trials = len(self.instances) * self.runs
        return len(self.recipes), len(self.dimensions), len(self.problems), trials


@attrs.frozen(slots=False, eq=False, repr=False)
class Results:
    """Arrays over (recipe, dimension, problem, trial), in the order of `outline`.

    `runtimes` has a last axis over `TARGETS`. `best` is the least noise-free value and `errors`
    its distance to the minimum. `stops` indexes `reasons`.
    """

    outline: Outline
    runtimes: Array
    evaluations: np.ndarray
    best: Array
    errors: Array
    stops: np.ndarray
    reasons: list[str]
    cpu_seconds: float

    def __repr__(self) -> str:
        return f"<Results of {self.outline.name!r}: {self.evaluations.size:,} runs>"

    @property
    def names(self) -> list[str]:
        """The recipes' names."""
        return [entrant.name for entrant in self.outline.recipes]

    @functools.cached_property
    def scores(self) -> Array:
        """Each run's area under its runtime distribution, from 0 to 1; more is better."""
        scores = np.empty(self.outline.shape)
        for recipe, dimension in np.ndindex(scores.shape[:2]):
            budget = self.outline.budgets[dimension]
            areas = statistics.area(self.runtimes[recipe, dimension], budget)
            scores[recipe, dimension] = areas.mean(axis=-1)
        return scores

    def select(
        self, recipe: str, problem: str, dimension: int, target: float = 1e-8
    ) -> tuple[Array, Array]:
        """The runtimes for one target, and the evaluations in all, of each trial."""
        outline = self.outline
        matches = np.flatnonzero(np.isclose(TARGETS, target, rtol=1e-2, atol=0))
        if not matches.size:
            raise ValueError(f"{target} is no target. They are 10^(k/5) from 100 down to 1e-8.")
        at = (
            position("recipe", recipe, self.names),
            position("dimension", dimension, outline.dimensions),
            position("problem", problem, [listing.name for listing in outline.problems]),
        )
        return self.runtimes[at][:, matches[0]].astype(float), self.evaluations[at].astype(float)

    def expected_running_time(
        self, recipe: str, problem: str, dimension: int, target: float = 1e-8
    ) -> float:
        """Evaluations spent per success; infinite if no run reached the target."""
        runs = self.select(recipe, problem, dimension, target)
        return float(statistics.expected_running_time(*runs))

    def tables(self) -> dict[str, Iterator[Sequence[Any]]]:
        """The rows of each CSV file; `results.csv` has one per run."""
        return {
            "results.csv": self._run_rows(),
            "running-times.csv": self._running_time_rows(),
            "recipes.csv": self._recipe_rows(),
        }

    def _cells(self) -> Iterator[tuple[tuple[int, ...], list[Any]]]:
        outline = self.outline
        for at in np.ndindex(outline.shape[:3]):
            recipe, problem = outline.recipes[at[0]].name, outline.problems[at[2]].name
            yield at, [_text(recipe), _text(problem), outline.dimensions[at[1]]]

    def _run_rows(self) -> Iterator[Sequence[Any]]:
        outline = self.outline
        head = "recipe problem dimension instance run evaluations best error score stop"
        yield [*head.split(), *(f"runtime_{TARGETS[index]:.0e}" for index in DECADES)]
        trials = [(one, run + 1) for one in outline.instances for run in range(outline.runs)]
        reasons = [_text(reason) for reason in self.reasons]
        for at, names in self._cells():
            columns = (self.evaluations, self.best, self.errors, self.scores, self.stops)
            for trial, runtimes, evaluations, best, error, score, stop in zip(
                trials,
                self.runtimes[at][:, DECADES].tolist(),
                *(column[at].tolist() for column in columns),
                strict=True,
            ):
                outcome = [evaluations, best, f"{error:.6g}", f"{score:.6f}", reasons[stop]]
                reached = [int(time) if time < np.inf else "" for time in runtimes]
                yield [*names, *trial, *outcome, *reached]

    def _running_time_rows(self) -> Iterator[Sequence[Any]]:
        yield ["recipe", "problem", "dimension", "target", "runs", "successes", "ert"]
        for at, names in self._cells():
            runtimes = self.runtimes[at][:, DECADES].T.astype(float)
            times = statistics.expected_running_time(runtimes, self.evaluations[at])
            successes = np.isfinite(runtimes).sum(axis=-1)
            for index, time, count in zip(DECADES, times.tolist(), successes.tolist(), strict=True):
                yield [*names, f"{TARGETS[index]:.0e}", runtimes.shape[-1], count, f"{time:.10g}"]

    def _recipe_rows(self) -> Iterator[Sequence[Any]]:
        yield ["recipe", "family", "score", *self.outline.recipes[0].answers]
        for entrant, scores in zip(self.outline.recipes, self.scores, strict=True):
            answers = map(_text, entrant.answers.values())
            yield [_text(entrant.name), entrant.family, f"{scores.mean():.6f}", *answers]


def position(kind: str, wanted: Any, among: list[Any]) -> int:
    """Where a user's choice stands among those of a study."""
    if wanted not in among:
        shown = ", ".join(map(str, among[:30])) + (", ..." if len(among) > 30 else "")
        raise ValueError(f"The study has no {kind} {wanted!r}. It has {shown}.")
    return among.index(wanted)


def _text(name: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@")) or name[:1] in "\t\r" else name
