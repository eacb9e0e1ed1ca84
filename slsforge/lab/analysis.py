"""Rankings, attribution and paths for one suite in one dimension."""

from __future__ import annotations

import functools
import itertools

import attrs
import numpy as np

from slsforge.lab import statistics
from slsforge.lab.attribution import Attribution, attribute
from slsforge.lab.problems import Array
from slsforge.lab.results import Mixtures, Results, position

ALL = "all"
SIGNIFICANCE = 0.05


@attrs.frozen
class Standing:
    """One recipe's place in a ranking.

    `low` and `high` bound its score at 95%; with one run on each problem they are NaN. `solved` is
    the share of runs that reached the last target. `verdict` is "better", "worse" or "unclear"
    against the baseline, with `p` corrected over all recipes. `wins` and `losses` count problems,
    corrected over the problems.
    """

    index: int
    name: str
    score: float
    low: float
    high: float
    solved: float
    verdict: str
    p: float
    wins: int
    losses: int


@attrs.frozen
class Step:
    """One change on the way from one recipe to another, and what it adds to the score.

    `changes` maps a slot to its old and new answer; it has several only where no valid recipe
    lies between. `average` is the same change's mean gain in all mixtures of the two recipes.
    """

    changes: dict[str, tuple[str, str]]
    recipe: str
    score: float
    gain: float
    low: float
    high: float
    average: float


@attrs.frozen(slots=False, eq=False)
class View:
    """The results on one suite in one dimension."""

    results: Results
    suite: str
    dimension: int

    @property
    def title(self) -> str:
        return f"{self.suite}, n = {self.dimension}"

    @property
    def column(self) -> int:
        """This dimension's index in the arrays of the results."""
        return self.results.outline.dimensions.index(self.dimension)

    @functools.cached_property
    def groups(self) -> dict[str, list[int]]:
        """Problem indices: under "all" and, if there are several groups, under each."""
        groups: dict[str, list[int]] = {ALL: []}
        for index, listing in enumerate(self.results.outline.problems):
            if listing.suite == self.suite:
                for name in {ALL, listing.group}:
                    groups.setdefault(name, []).append(index)
        return groups if len(groups) > 2 else {ALL: groups[ALL]}

    def scores(self, group: str = ALL) -> Array:
        """Scores as (recipes, problems, trials)."""
        if group not in self.groups:
            raise ValueError(f'There is no group "{group}" here, only {", ".join(self.groups)}.')
        return self.results.scores[:, self.column, self.groups[group]]

    def distribution(
        self, recipe: int, budgets: Array, group: str = ALL, *, restarts: bool = False
    ) -> Array:
        """The share of (run, target) pairs reached within each budget.

        With `restarts`, a run that misses a target is followed by others, as in COCO's plots.
        """
        at = (recipe, self.column, self.groups[group])
        runtimes = self.results.runtimes[at]
        if restarts:
            generator = np.random.default_rng(0)
            runtimes = np.array(
                [
                    statistics.simulated_restarts(target, spent, 100, generator)
                    for problem, spent in zip(runtimes, self.results.evaluations[at], strict=True)
                    for target in problem.T
                ]
            )
        return statistics.runtime_distribution(runtimes, budgets)

    def ranking(self, group: str = ALL, baseline: str | None = None) -> list[Standing]:
        """All recipes, best first, each tested against the baseline."""
        results, scores = self.results, self.scores(group)
        base = results.outline.baseline
        if baseline is not None:
            base = position("recipe", baseline, results.names)
        others = np.arange(len(scores)) != base
        means = scores.mean(axis=(1, 2))
        low, high = np.clip(statistics.mean_interval(scores), 0, 1)
        solved = np.isfinite(results.runtimes[..., -1][:, self.column, self.groups[group]])
        # All recipes share instances, starts and seeds, so their runs pair up.
        sides, p = statistics.signed_rank_test((scores - scores[base]).reshape(len(scores), -1))
        p[others] = statistics.holm(p[others])
        leads, by_problem = statistics.rank_sum_test(scores, scores[base])
        leads = leads * (statistics.holm(by_problem) < SIGNIFICANCE)
        verdicts = np.full(len(scores), "unclear", object)
        verdicts[(p < SIGNIFICANCE) & (sides > 0) & (means > means[base])] = "better"
        verdicts[(p < SIGNIFICANCE) & (sides < 0) & (means < means[base])] = "worse"
        verdicts[base] = "baseline"
        return [
            Standing(
                index,
                results.outline.recipes[index].name,
                score=float(means[index]),
                low=float(low[index]),
                high=float(high[index]),
                solved=float(solved[index].mean()),
                verdict=verdicts[index],
                p=float(p[index]),
                wins=int((leads[index] > 0).sum()),
                losses=int((leads[index] < 0).sum()),
            )
            for index in np.argsort(-means, kind="stable").tolist()
        ]

    def attribution(self, group: str = ALL, family: str | None = None) -> Attribution | None:
        """What each question and pair explains among the recipes of the sample or the grid.

        Listed recipes take no part: people chose their answers together, so no answer's effect
        can be told from the others'.
        """
        recipes = self.results.outline.recipes
        family = family or next((one.family for one in reversed(recipes) if one.factors), None)
        members = [at for at, one in enumerate(recipes) if one.factors and one.family == family]
        if len(members) < 2:
            return None
        answers = {
            question: [recipes[member].factors[question] for member in members]
            for question in recipes[members[0]].factors
        }
        return attribute(answers, self.scores(group)[members])

    def path(self, index: int = 0, group: str = ALL) -> list[Step]:
        """The study's path of that index, in the order of changes that scores best on the way."""
        mixtures, scores = self.results.outline.paths[index], self.scores(group)
        entrants = {
            key: self.results.outline.recipes[recipe] for key, recipe in mixtures.recipes.items()
        }
        means = {key: float(scores[recipe].mean()) for key, recipe in mixtures.recipes.items()}
        steps = []
        for old, new in itertools.pairwise(_best_order(mixtures, means)):
            change = old ^ new
            low, high = statistics.mean_interval(
                scores[mixtures.recipes[new]] - scores[mixtures.recipes[old]]
            )
            gains = [
                means[key | change] - means[key]
                for key in means
                if not key & change and key | change in means
            ]
            changes = {
                slot: (entrants[old].answers[slot], entrants[new].answers[slot])
                for bit, slot in enumerate(mixtures.slots)
                if change >> bit & 1
            }
            gain, average = means[new] - means[old], float(np.mean(gains))
            name = entrants[new].name
            steps.append(Step(changes, name, means[new], gain, float(low), float(high), average))
        return steps


def _best_order(mixtures: Mixtures, means: dict[int, float]) -> list[int]:
    """The chain of mixtures with the most steps and, among those, the largest sum of scores."""
    chains: dict[int, tuple[int, float, list[int]]] = {0: (0, 0.0, [0])}
    for key in sorted(means)[1:]:
        length, total, chain = max(best for old, best in chains.items() if old & key == old)
        chains[key] = (length + 1, total + means[key], [*chain, key])
    return chains[2 ** len(mixtures.slots) - 1][2]


def views(results: Results) -> list[View]:
    """One view for each suite and dimension of a study."""
    suites = dict.fromkeys(listing.suite for listing in results.outline.problems)
    return [View(results, suite, n) for suite in suites for n in results.outline.dimensions]
