"""The (μ/μ, λ)-ES on the parabolic ridge and on the cigar. R is the distance from the x₁ axis."""

import numpy as np
from numpy.typing import ArrayLike

from slsforge.teach.theory.order_statistics import progress_coefficient
from slsforge.teach.theory.sphere import sphere_progress
from slsforge.teach.theory.values import OperatingPoint, Values, at_least, whole


def ridge_progress(
    step: ArrayLike, selected: int, offspring: int, dimension: int, steepness: ArrayLike = 1.0
) -> Values:
    """Give the distance covered per generation along f = x₁ + ξR², with ξ the `steepness`.

    φ = 2μc² / (nξ (1 + √(1 + (2μc / (nξσ))²))) (Eq. 21). Neither φ nor σ is normalised.
    """
    steps = at_least(0, "step", step)
    coefficient = progress_coefficient(selected, offspring)
    knee = 2 * _ridge_scale(selected, offspring, dimension, steepness)
    # σ / (σ + √(σ² + knee²)), written so that it is defined when both are 0.
    sine = np.sin(np.arctan2(steps, knee))
    return coefficient * knee * sine / (1 + sine)


def ridge_csa(
    selected: int, offspring: int, dimension: int, steepness: ArrayLike = 1.0
) -> OperatingPoint:
    """Give CSA's steady state on the ridge: σ = μc / (√2 nξ), φ = μc² / (2nξ) (Eqs. 22, 23).

    Only the 2 is under the root: with √(2nξ), Eq. 21 does not lead to Eq. 23.
    """
    step = _ridge_scale(selected, offspring, dimension, steepness) / np.sqrt(2)
    return OperatingPoint(step, ridge_progress(step, selected, offspring, dimension, steepness))


def _ridge_scale(selected: int, offspring: int, dimension: int, steepness: ArrayLike) -> Values:
    slope = at_least(0, "steepness", steepness)
    if np.any(slope == 0):
        raise ValueError("`steepness` must be above 0: at 0 the ridge is a plane.")
    best = selected * progress_coefficient(selected, offspring)
    return best / (whole(2, "dimension", dimension) * slope)


def cigar_progress(step: ArrayLike, selected: int, offspring: int, condition: ArrayLike) -> Values:
    """Give the quality gain Δ* = (n/2) E[f − f'] / f on f = x₁² + ξR², with ξ the `condition`.

    Δ* = σ*² / (2μ (ξ − 1)) while σ* < 2μc (ξ − 1) / ξ, and the sphere's φ* from there on
    (section 4.2.6).
    """
    steps, excess = at_least(0, "step", step), at_least(1, "condition", condition) - 1
    on_sphere = sphere_progress(steps, selected, offspring)
    on_ridge = steps**2 / (2 * selected * np.where(excess > 0, excess, 1))
    return np.where(steps < _break_point(selected, offspring, condition), on_ridge, on_sphere)[()]


def cigar_optimum(selected: int, offspring: int, condition: ArrayLike) -> OperatingPoint:
    """Give the peak of `cigar_progress`: the sphere's up to ξ = 2, then where the regimes meet."""
    step = np.maximum(
        selected * progress_coefficient(selected, offspring),
        _break_point(selected, offspring, condition),
    )
    return OperatingPoint(step, cigar_progress(step, selected, offspring, condition))


def cigar_csa(selected: int, offspring: int, condition: ArrayLike) -> OperatingPoint:
    """Give CSA's steady state on the cigar: σ* = √2 μc, whatever the condition number."""
    best = selected * progress_coefficient(selected, offspring)
    step = np.sqrt(2) * best * np.ones(np.shape(condition))
    return OperatingPoint(step, cigar_progress(step, selected, offspring, condition))


def _break_point(selected: int, offspring: int, condition: ArrayLike) -> Values:
    best = selected * progress_coefficient(selected, offspring)
    return 2 * best * (1 - 1 / at_least(1, "condition", condition))
