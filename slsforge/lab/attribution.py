"""Which questions explain the differences between recipes: an analysis of variance.

Refusals leave a grid or sample unbalanced, so the questions overlap in what they explain. A
question's share is therefore its Shapley value: what it adds to a linear model of the answers,
averaged over all orders of adding the questions (Lindeman, Merenda and Gold 1980). A pair's share
is what its combinations add to the model of all single questions. Every sum of squares is reduced
by what as many parameters explain by chance, so that a question with many answers gains nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from slsforge.lab.problems import Array
from slsforge.lab.statistics import holm


@attrs.frozen
class Share:
    """The part of the variance between recipes that a question or a pair explains.

    `p` is from an F test, with Holm's correction over all questions and pairs.
    """

    questions: tuple[str, ...]
    share: float
    p: float


@attrs.frozen
class Attribution:
    """Shares of questions and pairs, largest first, and each answer's effect on the score.

    An effect is the distance from the average answer to that question, other answers equal.
    `noise` is the share that is only the luck of the runs.
    """

    questions: tuple[Share, ...]
    pairs: tuple[Share, ...]
    effects: dict[str, dict[str, float]]
    noise: float


def attribute(
    answers: Mapping[str, Sequence[str]], scores: Array, noise: float = 0.0
) -> Attribution | None:
    """Split the variance of `scores`, one per recipe, among the questions in `answers`.

    `noise` is the variance of one score over repetitions of the study. The result is None if
    nothing varies, or if there are too few recipes to tell answers from chance.
    """
    from scipy.stats import chi2
    from scipy.stats import f as fisher

    coded = {name: np.unique(column, return_inverse=True) for name, column in answers.items()}
    codes = {name: code for name, (levels, code) in coded.items() if len(levels) > 1}
    centered = scores - scores.mean()
    total, count = float(centered @ centered), len(scores)
    if not codes or np.ptp(scores) < 1e-12:
        return None
    blocks = {name: _indicators(code) for name, code in codes.items()}
    design = np.hstack(list(blocks.values()))
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    gram, moments = design.T @ design, design.T @ centered

    subsets = [
        frozenset(subset)
        for size in range(len(blocks) + 1)
        for subset in itertools.combinations(range(len(blocks)), size)
    ]
    fits = {}
    for subset in subsets:
        chosen = np.isin(owner, list(subset))
        fits[subset] = _explained(gram[np.ix_(chosen, chosen)], moments[chosen], count)
    everything = subsets[-1]
    additive, additive_rank = fits[everything]

    # In a complete grid only the runs are random. In a sparse sample, so is what the model
    # leaves out, because it depends on which recipes were drawn.
    combinations = math.prod(int(code.max()) + 1 for code in codes.values())
    coverage = np.unique(np.array(list(codes.values())), axis=1).shape[1] / combinations
    complete = coverage >= 0.5
    if not complete and count - 1 - additive_rank < additive_rank / 2:
        return None

    def chance(explained: float, rank: int) -> float:
        """The sum of squares that one more parameter explains by chance."""
        freedom = count - 1 - rank
        if freedom < 1:
            return noise
        return coverage * noise + (1 - coverage) * max(total - explained, 0.0) / freedom

    def test(gain: float, parameters: int, explained: float, rank: int) -> float:
        if parameters < 1 or gain <= 1e-9 * total:
            return 1.0
        ratio = gain / max(chance(explained, rank), 1e-12 * total)
        if complete:
            return float(chi2.sf(ratio, parameters))
        return float(fisher.sf(ratio / parameters, parameters, count - 1 - rank))

    worth = {subset: fit[0] - fit[1] * chance(*fit) for subset, fit in fits.items()}
    found = []
    for index, name in enumerate(blocks):
        shapley = sum(
            (worth[subset | {index}] - worth[subset]) / math.comb(len(blocks) - 1, len(subset))
            for subset in subsets
            if index not in subset
        ) / len(blocks)
        without, without_rank = fits[everything - {index}]
        p = test(additive - without, additive_rank - without_rank, additive, additive_rank)
        found.append(Share((name,), shapley / total, p))

    inverse = np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
    coefficients = inverse @ moments
    residuals = centered - design @ coefficients
    for first, second in itertools.combinations(codes, 2):
        cells = _indicators(codes[first] * count + codes[second])
        overlap = design.T @ cells
        new = cells.T @ cells - overlap.T @ inverse @ overlap
        gain, parameters = _explained(new, cells.T @ residuals, count)
        explained, rank = additive + gain, additive_rank + parameters
        if parameters and (complete or count - 1 - rank >= 10):
            share = (gain - parameters * chance(explained, rank)) / total
            found.append(Share((first, second), share, test(gain, parameters, explained, rank)))

    shares = [
        Share(entry.questions, max(entry.share, 0.0), float(p))
        for entry, p in zip(found, holm([entry.p for entry in found]), strict=True)
    ]
    shares.sort(key=lambda entry: -entry.share)
    effects = {}
    for index, name in enumerate(blocks):
        own = coefficients[owner == index]
        ranked = sorted(zip(own - own.mean(), coded[name][0], strict=True), reverse=True)
        effects[name] = {str(answer): float(effect) for effect, answer in ranked}
    return Attribution(
        questions=tuple(entry for entry in shares if len(entry.questions) == 1),
        pairs=tuple(entry for entry in shares if len(entry.questions) == 2),
        effects=effects,
        noise=min(1.0, noise * (count - 1) / total),
    )


def _indicators(codes: np.ndarray) -> Array:
    """One centered column for each distinct code."""
    columns = (codes[:, None] == np.unique(codes)).astype(float)
    return columns - columns.mean(axis=0)


def _explained(gram: Array, moments: Array, count: int) -> tuple[float, int]:
    """The sum of squares that a least-squares fit explains, and the rank of its columns."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-9 * count
    return float(((moments @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())
