"""The ellipsoid between selected and discarded points, which three slots can share."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Counts, Sizes
from slsforge.core.operators import each_matrix, spectral
from slsforge.core.part import Part

NEWTON_STEPS = 12
FLATTEST = 0.25
"""The least curvature that the fit may claim, as a share of its largest."""
FARTHEST = 10
"""Points are fitted as if at most this many times √n away: their fourth powers are summed."""


class Classifying(Part):
    """What the parts that read `ellipsoid` have in common."""

    batched = True
    least = Counts(discarded=1)

    def reads(self) -> Collection[str]:
        return ()

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        points = sizes.offspring + sizes.selected
        features = min(points, _terms(sizes.n))
        numbers = 4 * points * features + 2 * features**2 + 8 * sizes.n**2
        return numbers, 'Draw fewer offspring, or use a recipe such as "sep-cma-es".'


class Ellipsoid(NamedTuple):
    """Its `center` is a point. `curvature` is H, for whitened steps divided by `unit`.

    `unit` is the length of the base's draws over that of Gaussian ones, and `level` is ρ.
    """

    center: Array
    curvature: Array
    unit: Array
    level: float


def ellipsoid(generation: Generation) -> Ellipsoid:
    """The fit of `separate`, made convex, with its center within reach of the sample."""
    model, n = generation.model, generation.sizes.n
    level, steps = _level(generation.sizes), generation.whitened
    if "step" in generation.traits:
        steps = steps * (generation.step_sizes / model.step[..., None])[..., None]
    unit = _typical(generation.whitened) / _typical(generation.gaussian)
    steps, selected = steps / unit[..., None, None], generation.selected_count
    # Too few selected points to span an ellipsoid hardly move the fit. It then starts from their
    # mean: from the old center, it could stay beside a lone survivor for good.
    anchor = steps[..., :selected, :].mean(axis=-2, keepdims=True) * (selected <= n)
    steps = _shortened(steps - anchor, FARTHEST * math.sqrt(n))
    curvature, slope = separate(steps, selected, level)
    curvature = spectral(_convex, curvature)
    offset = -np.matvec(each_matrix(np.linalg.inv, curvature), slope)[..., None, :] / 2
    move = model.shape.apply(anchor + _shortened(offset, math.sqrt(level)))[..., 0, :]
    return Ellipsoid(model.center + (model.step * unit)[..., None] * move, curvature, unit, level)


def separate(
    steps: Array, selected: int, level: float, newton_steps: int = NEWTON_STEPS
) -> tuple[Array, Array]:
    """H and b of the Q(z) = zᵀHz + bᵀz + e that is negative on the first `selected` rows only.

    With labels s = ∓1, Newton's method lowers Σ max(0, 1 − s Q(z))² + ‖H − I‖² + ‖b‖² + (e + ρ)².
    Each of its steps is a ridge regression on the points that are inside the margin.
    """
    size, n = steps.shape[-2:]
    labels = np.where(np.arange(size) < selected, -1.0, 1.0)
    missing = labels - (np.vecdot(steps, steps) - level)
    features = _features(steps)
    inside = labels * missing > 0
    for left in reversed(range(newton_steps)):
        rows = features * inside[..., None]
        system = rows.mT @ rows + np.eye(rows.shape[-1])
        residuals = missing - np.matvec(features, _solve(system, np.vecmat(missing, rows)))
        now_inside = labels * residuals > 0
        # A run that has its solution gets it again, so waiting for the others changes nothing.
        if not left or (now_inside == inside).all():
            break
        inside = now_inside
    # The solution of a ridge regression is the sum of its rows, each times its residual.
    pulls = inside * residuals
    return np.eye(n) + steps.mT @ (pulls[..., None] * steps), np.vecmat(pulls, steps)


def _features(steps: Array) -> Array:
    """Rows whose inner products are (zᵀz')² + zᵀz' + 1, in as few columns as will do."""
    size, n = steps.shape[-2:]
    if size < _terms(n):
        products = steps @ steps.mT
        kernel = products * products + products + 1
        return each_matrix(np.linalg.cholesky, kernel * (1 + 1e-10 * np.eye(size)))
    first, second = np.triu_indices(n)
    squares = steps[..., first] * steps[..., second] * np.where(first == second, 1, math.sqrt(2))
    return np.concatenate((squares, steps, np.ones_like(steps[..., :1])), axis=-1)


def _solve(systems: Array, right: Array) -> Array:
    """No system is singular: each is the identity plus a bounded positive semidefinite matrix."""
    return np.linalg.solve(systems, right[..., None])[..., 0]


def _terms(n: int) -> int:
    return (n + 1) * (n + 2) // 2


def _convex(values: Array) -> Array:
    return np.maximum(values, FLATTEST * np.maximum(values[..., -1:], 1e-9))


def _typical(rows: Array) -> Array:
    """The upper median of the lengths, which a parent at the center does not bring to zero."""
    squares = np.sort(np.vecdot(rows, rows), axis=-1)
    return np.sqrt(np.maximum(squares[..., rows.shape[-2] // 2], 1e-200))


def _shortened(rows: Array, longest: float) -> Array:
    return rows * (longest / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), longest))


@lru_cache(maxsize=64)
def _level(sizes: Sizes) -> float:
    """ρ: the squared radius within which the selected share of Gaussian draws falls."""
    from scipy.special import chdtri

    n, offspring, selected, _ = sizes
    pool = offspring if selected < offspring else offspring + selected
    return float(chdtri(n, 1 - selected / pool))
