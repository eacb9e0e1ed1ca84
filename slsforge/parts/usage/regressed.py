"""Weights that turn a sum over the points into a least-squares fit."""

from typing import Any

import numpy as np

from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Counts, Sizes
from slsforge.core.operators import spectral
from slsforge.core.part import Features, part
from slsforge.core.slots import Usage
from slsforge.parts.usage.ranks import AllRanked

LONGEST = 3.0
"""How many times longer than the utilities the weights may be, where the fit is barely defined."""


@part("regressed")
class Regressed(Usage):
    """Estimates the natural gradient by regression, with the Fisher matrix of the sample itself.

    Utilities that fall linearly from 1 to 0 over the selected ranks are fitted by a constant (the
    baseline) and the scores z and z zᵀ − I. The signed weights are those whose sums of scores give
    the fitted coefficients. It takes well over n (n + 3)/2 points. Wierstra et al. 2008.
    """

    batched = True
    least = Counts(discarded=1)

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        return AllRanked(utilities="linear").by_rank(size, selected)

    def weigh(self, state: Any, generation: Generation, by_rank: Weights) -> Weights:
        draws, (rows, columns) = generation.gaussian, np.tril_indices(generation.sizes.n)
        # Scaled so that the exact Fisher matrix is I. Centering them fits the baseline.
        products = draws[..., rows] * draws[..., columns] / np.sqrt(1 + (rows == columns))
        scores = np.concatenate((draws, products), axis=-1)
        scores -= scores.mean(axis=-2, keepdims=True)
        size, utilities = scores.shape[-2], by_rank.signed
        if size > scores.shape[-1]:
            inverse = spectral(_reciprocals, scores.mT @ scores)
            twice = np.matvec(inverse, np.matvec(inverse, np.vecmat(utilities, scores)))
            signed = size * np.matvec(scores, twice)
        else:  # The same weights, from the smaller of the two matrices.
            signed = size * np.matvec(spectral(_reciprocals, scores @ scores.mT), utilities)
        length = np.linalg.norm(signed, axis=-1, keepdims=True) + 1e-300
        signed *= np.minimum(1, LONGEST * np.linalg.norm(utilities) / length)
        return Weights(by_rank.positive, signed)

    def suits(self, n: int, features: Features) -> Counts:
        return Counts(offspring=20 + 2 * _scores(n) if "signed-weights" in features.reads else 2)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 6 * sizes.offspring * _scores(sizes.n), 'Use `usage = "all-ranked"`, as "xnes" does.'


def _scores(n: int) -> int:
    return n * (n + 3) // 2


def _reciprocals(values: Array) -> Array:
    """The eigenvalues of the pseudo-inverse."""
    return np.where(values > 1e-12 * values[..., -1:], 1 / values, 0)
