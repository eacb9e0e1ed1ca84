"""A study's findings in plain sentences."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from slsforge.lab.analysis import ALL, SIGNIFICANCE, Standing, Step, View, views
from slsforge.lab.attribution import Attribution
from slsforge.lab.objectives import FAILED
from slsforge.lab.results import Results


@attrs.frozen
class Digest:
    """The statistics of one view, worked out once for the sentences and the tables."""

    view: View
    ranking: list[Standing]
    attributions: dict[str, dict[str, Attribution]]
    paths: list[list[Step]]


@functools.lru_cache(maxsize=1)
def digests(results: Results) -> list[Digest]:
    """The digest of each suite and dimension."""
    families = dict.fromkeys(one.family for one in results.outline.recipes if one.factors)
    return [
        Digest(
            view,
            view.ranking(),
            {
                family: {
                    group: found
                    for group in view.groups
                    if (found := view.attribution(group, family))
                }
                for family in families
            },
            [view.path(index) for index in range(len(results.outline.paths))],
        )
        for view in views(results)
    ]


def findings(results: Results) -> dict[str, list[str]]:
    """Sentences, under the suite and dimension that they are about."""
    found = {
        digest.view.title: [*_ranking(digest), *_attribution(digest), *_paths(digest)]
        for digest in digests(results)
    }
    if failed := failures(results):
        (name, reason), _ = failed.most_common(1)[0]
        found["failures"] = [
            f"{failed.total():,} of {results.stops.size:,} runs ended in an error, and count with "
            f"what they had reached. The most frequent, in {name}: {reason}"
        ]
    return found


def failures(results: Results) -> collections.Counter[tuple[str, str]]:
    """How many runs of each recipe ended in each exception."""
    failed = np.array([reason.startswith(FAILED) for reason in results.reasons])
    return collections.Counter(
        (entrant.name, results.reasons[stop])
        for entrant, stops in zip(results.outline.recipes, results.stops, strict=True)
        for stop in stops[failed[stops]].tolist()
    )


def p_text(p: float) -> str:
    """A p-value to two digits."""
    return "< 0.001" if p < 0.001 else f"{p:.2g}"


def interval_text(one: Standing | Step, sign: str = "") -> str:
    """The two ends of a 95% interval."""
    return "unknown" if np.isnan(one.low) else f"{one.low:{sign}z.3f} to {one.high:{sign}z.3f}"


def _ranking(digest: Digest) -> Iterator[str]:
    view, ranking = digest.view, digest.ranking
    best = ranking[0]
    if best.score == 0:
        yield "No run reached any target. Raise the budget, or check the problems' minimum."
        return
    lead = f"has the highest score of {len(ranking):,} recipes," if ranking[1:] else "scores"
    yield (
        f"{best.name} {lead} {best.score:.3f} (95% interval {interval_text(best)}), "
        f"and reaches the last target in {best.solved:.0%} of its runs."
    )
    if len(ranking) == 1:
        return
    place, base = next(pair for pair in enumerate(ranking, 1) if pair[1].verdict == "baseline")
    verdicts = collections.Counter(standing.verdict for standing in ranking)
    yield (
        f"The baseline, {base.name}, is in place {place:,} with {base.score:.3f}. Significantly "
        f"better: {verdicts['better']:,}; worse: {verdicts['worse']:,}; "
        f"no clear difference: {verdicts['unclear']:,}."
    )
    # The signed-rank test's least p is 2 / 2^pairs, before the correction over the recipes.
    needed = math.floor(math.log2(2 * (len(ranking) - 1) / SIGNIFICANCE)) + 1
    if (pairs := view.scores()[0].size) < needed:
        yield (
            f"No difference can be significant with so few runs: each recipe has {pairs}, "
            f"and the test needs at least {needed}."
        )
    leaders = collections.defaultdict(list)
    for group in list(view.groups)[1:]:
        means = view.scores(group).mean(axis=(1, 2))
        if means.max() > 0:
            leaders[view.results.names[int(means.argmax())]].append(group)
    if leaders:
        parts = (f"{name} on {', '.join(groups)}" for name, groups in leaders.items())
        yield f"Highest score by group: {'; '.join(parts)}."


def _attribution(digest: Digest) -> Iterator[str]:
    for family, by_group in digest.attributions.items():
        if ALL not in by_group:
            yield f"The {family} has too few recipes or runs to say which questions matter."
            continue
        found = by_group[ALL]
        clear = [share for share in found.questions if share.p < SIGNIFICANCE]
        if clear:
            top = clear[0].questions[0]
            effects = list(found.effects[top])
            rest = ", ".join(f"{one.questions[0]} ({one.share:.0%})" for one in clear[1:3])
            yield (
                f"In the {family}, {top} matters most: it explains {clear[0].share:.0%} of the "
                f"variance between recipes{f', ahead of {rest}' if rest else ''}. On average its "
                f"best answer is {effects[0]} and its worst {effects[-1]}."
            )
        else:
            yield f"In the {family}, no question explains more than chance would."
        if pairs := [share for share in found.pairs if share.p < SIGNIFICANCE]:
            first, second = pairs[0].questions
            yield (
                f"The answers to {first} and {second} depend most on each other: their "
                f"combinations explain a further {pairs[0].share:.0%}."
            )


def _paths(digest: Digest) -> Iterator[str]:
    results = digest.view.results
    for mixtures, steps in zip(results.outline.paths, digest.paths, strict=True):
        top = max(steps, key=lambda step: abs(step.gain))
        change = " with ".join(f"{slot} = {new}" for slot, (_, new) in top.changes.items())
        yield (
            f"From {results.names[mixtures.recipes[0]]} to {steps[-1].recipe} the score changes "
            f"by {sum(step.gain for step in steps):+z.3f}. The largest step is {change}: "
            f"{top.gain:+z.3f} (95% interval {interval_text(top, '+')})."
        )
