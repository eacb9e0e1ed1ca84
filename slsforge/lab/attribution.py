"""Which questions explain the differences between recipes: an analysis of variance.

Refusals leave a grid or sample unbalanced, so the questions overlap in what they explain. A
question's share is therefore its Shapley value: what it adds to a linear model of the answers,
averaged over all orders of adding the questions (Lindeman, Merenda and Gold 1980). A pair's share
is what its combinations add to the model of all single questions. Every sum of squares is reduced
by what as many parameters explain by chance, so that a question with many answers gains nothing.

Recipes share their seeds, so the luck of two is not independent: those that differ in an answer
with little effect have nearly the same runs. Each effect is therefore held against its own
variation from run to run, as in an analysis of repeated measures (Greenhouse and Geisser 1959).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from slsforge.lab.problems import Array
from slsforge.lab.statistics import holm, pooled_freedom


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


class _Fit(NamedTuple):
    """Sums of squares that `rank` columns explain: of the mean scores, and of their luck."""

    explained: float
    luck: float
    rank: int


def attribute(answers: Mapping[str, Sequence[str]], scores: Array) -> Attribution | None:
    """Split the variance between recipes among the questions in `answers`.

    `scores` is (recipes, problems, runs). The result is None if nothing varies, or if there are
    too few recipes or runs to tell answers from chance.
    """
    from scipy.special import fdtrc

    coded = {name: np.unique(column, return_inverse=True) for name, column in answers.items()}
    codes = {name: code for name, (levels, code) in coded.items() if len(levels) > 1}
    means, luck = scores.mean(axis=(1, 2)), _luck(scores)
    centered = means - means.mean()
    total, count = float(centered @ centered), len(means)
    if not codes or np.ptp(means) < 1e-12:
        return None
    blocks = {name: _indicators(code) for name, code in codes.items()}
    design = np.hstack(list(blocks.values()))
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    observed = np.column_stack([centered, luck.reshape(count, -1)])
    gram, moments = design.T @ design, design.T @ observed
    luck_gram = moments[:, 1:] @ moments[:, 1:].T

    subsets = [
        frozenset(subset)
        for size in range(len(blocks) + 1)
        for subset in itertools.combinations(range(len(blocks)), size)
    ]
    fits = {}
    for subset in subsets:
        chosen = np.isin(owner, list(subset))
        basis = _basis(gram, chosen, count)
        explained, lucky = ((basis @ moments[:, 0]) ** 2).sum(), np.vdot(basis @ luck_gram, basis)
        fits[subset] = _Fit(float(explained), float(lucky), len(basis))
    additive = fits[subsets[-1]]

    # In a complete grid only the runs are random. In a sparse sample, so is what the model
    # leaves out, because it depends on which recipes were drawn.
    combinations = math.prod(int(code.max()) + 1 for code in codes.values())
    coverage = np.unique(np.array(list(codes.values())), axis=1).shape[1] / combinations
    complete = coverage >= 0.5
    if (luck.shape[-1] < 2) if complete else (count - 1 - additive.rank < additive.rank / 2):
        return None

    def chance(term: _Fit, model: _Fit) -> float:
        """The sum of squares that a term of a model explains by chance."""
        if (freedom := count - 1 - model.rank) < 1:
            return term.luck
        residual = max(total - model.explained, 0.0) / freedom
        return coverage * term.luck + (1 - coverage) * term.rank * residual

    def added(columns: Array, given: np.ndarray) -> tuple[_Fit, tuple[float, float]]:
        """What columns add to the `given` ones of the design, and the freedom of its luck."""
        known = _basis(gram, given, count)
        overlap = known @ (design.T @ columns)
        new = columns.T @ columns - overlap.T @ overlap
        basis = _basis(new, np.ones(len(new), bool), count)
        along = basis @ (columns.T @ observed - overlap.T @ (known @ moments))
        term = _Fit(float((along[:, 0] ** 2).sum()), float((along[:, 1:] ** 2).sum()), len(basis))
        return term, _freedom(along[:, 1:].reshape(len(basis), *luck.shape[1:]))

    def test(term: _Fit, freedom: tuple[float, float], model: _Fit) -> float:
        if term.explained <= 1e-9 * total:
            return 1.0
        freedom = freedom if complete else (term.rank, count - 1 - model.rank)
        return float(fdtrc(*freedom, term.explained / max(chance(term, model), 1e-12 * total)))

    worth = {subset: fit.explained - chance(fit, fit) for subset, fit in fits.items()}
    found = []
    for index, name in enumerate(blocks):
        shapley = sum(
            (worth[subset | {index}] - worth[subset]) / math.comb(len(blocks) - 1, len(subset))
            for subset in subsets
            if index not in subset
        ) / len(blocks)
        p = test(*added(blocks[name], owner != index), additive)
        found.append(Share((name,), shapley / total, p))

    everything = np.ones(len(owner), bool)
    for first, second in itertools.combinations(codes, 2):
        term, freedom = added(_indicators(codes[first] * count + codes[second]), everything)
        model = _Fit(*np.add(additive, term).tolist())
        if term.rank and (complete or count - 1 - model.rank >= 10):
            share = (term.explained - chance(term, model)) / total
            found.append(Share((first, second), share, test(term, freedom, model)))

    basis = _basis(gram, everything, count)
    coefficients = basis.T @ basis @ moments[:, 0]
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
        noise=min(1.0, float((luck**2).sum()) / total),
    )


def _indicators(codes: np.ndarray) -> Array:
    """One centered column for each distinct code."""
    columns = (codes[:, None] == np.unique(codes)).astype(float)
    return columns - columns.mean(axis=0)


def _basis(gram: Array, chosen: np.ndarray, count: int) -> Array:
    """Rows of coefficients that combine the `chosen` columns into an orthonormal basis."""
    values, vectors = np.linalg.eigh(gram[np.ix_(chosen, chosen)])
    kept = values > 1e-9 * count
    basis = np.zeros((kept.sum(), len(gram)))
    basis[:, chosen] = (vectors[:, kept] / np.sqrt(values[kept])).T
    return basis


def _luck(scores: Array) -> Array:
    """The runs' deviations, scaled so that their products sum to the covariance of mean scores.

    With one run on each problem, the problems stand in for runs, which overstates the luck.
    """
    if scores.shape[-1] == 1:
        scores = scores.swapaxes(1, 2)
    _, problems, runs = scores.shape
    # What all recipes share, such as an easy instance, does not separate them.
    own = scores - scores.mean(axis=0)
    return (own - own.mean(axis=-1, keepdims=True)) / (problems * math.sqrt(runs * (runs - 1)) or 1)


def _freedom(luck: Array) -> tuple[float, float]:
    """Both degrees of freedom of an F test, from a term's luck as (rank, problems, runs).

    They are fewer if the luck lies in few directions (Box 1954), or in few problems.
    """
    covariance = np.tensordot(luck, luck, ((1, 2), (1, 2)))
    squares = (covariance**2).sum()
    directions = np.trace(covariance) ** 2 / squares if squares else 1.0
    within = pooled_freedom((luck**2).sum(axis=(0, 2)), luck.shape[-1])
    return float(directions), float(directions * within)
