"""The (μ/μ, λ)-ES and weighted recombination on the sphere, with and without noise."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from slsforge.teach.theory.order_statistics import (
    check_population,
    expected_order_statistics,
    limit_progress_coefficient,
    progress_coefficient,
    rank_quadrature,
)
from slsforge.teach.theory.values import OperatingPoint, Values, at_least, whole


def sphere_progress(
    step: ArrayLike, selected: int, offspring: int, noise: ArrayLike = 0.0
) -> Values:
    """Give φ* = c σ* / √(1 + (σ_ε*/σ*)²) − σ*² / (2μ) (Eqs. 15 and 18)."""
    return _progress(step, selected, progress_coefficient(selected, offspring), noise)


def sphere_optimum(selected: int, offspring: int, noise: ArrayLike = 0.0) -> OperatingPoint:
    """Give the peak of `sphere_progress`: σ* = μc and φ* = μc²/2 without noise (Eqs. 16, 17)."""
    return _optimum(selected, progress_coefficient(selected, offspring), noise)


def noise_limit(selected: int, offspring: int) -> float:
    """Give the noise strength 2μc, from which no step makes progress."""
    return 2 * selected * progress_coefficient(selected, offspring)


def best_selected(offspring: int, noise: float = 0.0) -> int:
    """Give the μ with the highest peak. Where none makes progress, give the most robust one."""
    gains = np.cumsum(expected_order_statistics(whole(2, "offspring", offspring)))
    # μc peaks at μ = λ/2, and beyond that both terms of the progress get worse.
    selected = np.arange(1, offspring // 2 + 1)
    peaks = _optimum(selected, gains[: len(selected)] / selected, noise).progress
    return int(selected[np.argmax(peaks) if peaks.max() > 0 else -1])


def best_truncation_ratio() -> float:
    """Give the μ/λ with the most progress per offspring for λ → ∞, which is 0.27."""
    peak = optimize.minimize_scalar(
        lambda ratio: -ratio * limit_progress_coefficient(ratio) ** 2,
        bounds=(0.01, 0.99),
        options={"xatol": 1e-9},
    )
    return float(peak.x)


def center_success_rate(step: ArrayLike, selected: int, offspring: int) -> Values:
    """Give the chance that the new center beats the old one.

    It does if the mean of the μ largest of λ normal numbers exceeds σ*/(2μ). `success_rate`
    gives the chance for a single offspring.
    """
    check_population(selected, offspring)
    needed = at_least(0, "step", step) / (2 * selected)
    # Given the μ-th largest number, the μ − 1 above it are independent truncated normals.
    lowest, mass = rank_quadrature(selected, offspring, nodes=400)
    tail = special.erfcx(lowest / np.sqrt(2))
    above = np.sqrt(2 / np.pi) / tail
    means = (lowest + (selected - 1) * above) / selected
    variances = (selected - 1) * (1 + lowest * above - above**2) / selected**2
    mean = means @ mass
    deviation = np.sqrt(((means - mean) ** 2 + variances) @ mass)
    # Invert the characteristic function of the mean (Gil-Pelaez), by the midpoint rule.
    halves = np.arange(60) + 0.5
    frequency = halves[:, None] * 0.2 / deviation
    excess = special.erfcx((lowest - 1j * frequency / selected) / np.sqrt(2)) / tail
    characteristic = (np.exp(1j * frequency * lowest) * excess ** (selected - 1)) @ mass
    within = np.clip(needed, mean - 14 * deviation, mean + 14 * deviation)
    waves = np.exp(-1j * within[..., None] * frequency[:, 0]) * characteristic
    return np.clip(0.5 + waves.imag @ (1 / halves) / np.pi, 0, 1)


def weighted_progress(step: ArrayLike, weights: ArrayLike, noise: ArrayLike = 0.0) -> Values:
    """Give φ* = σ* Σ w_i E_i / √(1 + (σ_ε*/σ*)²) − σ*² Σ w_i² / 2 (Arnold 2006).

    The center moves by Σ w_i (x_i − center). Give all λ weights, best first, zeros included.
    """
    return _progress(step, *_effective(weights), noise)


def weighted_optimum(weights: ArrayLike, noise: ArrayLike = 0.0) -> OperatingPoint:
    """Give the peak of `weighted_progress`: φ* = (Σ w_i E_i)² / (2 Σ w_i²) without noise."""
    return _optimum(*_effective(weights), noise)


def sphere_csa(selected: int, offspring: int, noise: ArrayLike = 0.0) -> OperatingPoint:
    """Give the steady state of cumulative step-size adaptation (Eqs. 19 and 20).

    σ* = √(2 μ²c² − σ_ε*²), and φ* = (√2 − 1) σ*² / (2μ). From σ_ε* = √2 μc on, both are 0.
    """
    best = selected * progress_coefficient(selected, offspring)
    step = np.sqrt(np.maximum(0, 2 * best**2 - at_least(0, "noise", noise) ** 2))
    return OperatingPoint(step, (np.sqrt(2) - 1) * step**2 / (2 * selected))


def _effective(weights: ArrayLike) -> tuple[float, float]:
    """Give the μ and c of the equal weights that behave like these."""
    numbers = np.asarray(weights, dtype=float)
    if numbers.ndim != 1 or not np.isfinite(numbers).all() or not numbers.any():
        raise ValueError(
            f"`weights` must be one finite number per offspring, not all 0, but is {numbers}."
        )
    return 1 / (numbers @ numbers), numbers @ expected_order_statistics(len(numbers))


def _progress(step: ArrayLike, selected: Values, coefficient: Values, noise: ArrayLike) -> Values:
    steps = at_least(0, "step", step)
    # σ* / √(σ*² + σ_ε*²), written so that it is defined when both are 0.
    signal = np.cos(np.arctan2(at_least(0, "noise", noise), steps))
    return coefficient * steps * signal - steps**2 / (2 * selected)


def _optimum(selected: Values, coefficient: Values, noise: ArrayLike) -> OperatingPoint:
    best = np.maximum(selected * coefficient, 0)
    noises = at_least(0, "noise", noise)
    # With σ*² + σ_ε*² = u², the derivative of Eq. 18 vanishes where u³ = μc (u² + σ_ε*²).
    # Cardano's formula gives the one real root, which is above σ_ε* while σ_ε* < 2μc.
    half = best**3 / 27 + best * noises**2 / 2
    spread = best * noises * np.sqrt(best**2 / 27 + noises**2 / 4)
    root = best / 3 + np.cbrt(half + spread) + np.cbrt(half - spread)
    step = np.sqrt(np.maximum(root**2 - noises**2, 0) * (noises < 2 * best))
    return OperatingPoint(step, _progress(step, selected, coefficient, noises))
