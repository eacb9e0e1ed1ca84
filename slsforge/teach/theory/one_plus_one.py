"""The (1+1)-ES on the sphere, in infinite and in finite dimension."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from slsforge.teach.theory.order_statistics import normal_density
from slsforge.teach.theory.values import OperatingPoint, Values, at_least, whole


def success_rate(step: ArrayLike, dimension: int | None = None) -> Values:
    """Give the chance that one offspring beats the center it was drawn from: Φ(−σ*/2).

    This holds for any μ and λ. The bracket in Eq. 14 is twice this number.
    """
    steps = at_least(0, "step", step)
    if dimension is None:
        return special.ndtr(-steps / 2)
    return _over_successes(np.ones_like, steps, dimension)


def one_plus_one_progress(
    step: ArrayLike, dimension: int | None = None, *, noise: ArrayLike = 0.0
) -> Values:
    """Give φ* = σ* exp(−σ*²/8) / √(2π) − (σ*²/2) Φ(−σ*/2) (Eq. 14).

    With a `dimension`, give the convergence rate −n E[min(0, ln ‖e₁ + σ* z / n‖)] of Figure 4,
    whose limit that is. With `noise`, give the long-run progress when the parent is never
    evaluated again (Figure 7).
    """
    steps, noises = np.broadcast_arrays(at_least(0, "step", step), at_least(0, "noise", noise))
    if noises.any():
        if dimension is not None:
            raise ValueError(
                "The noisy theory is for n → ∞: give `noise` or `dimension`, not both."
            )
        return np.vectorize(_noisy_progress, otypes=[float])(steps, noises)[()]
    if dimension is None:
        return _gain_above(0.0, steps)
    return dimension * _over_successes(lambda change: -np.log1p(change) / 2, steps, dimension)


def one_plus_one_optimum(dimension: int | None = None, *, noise: float = 0.0) -> OperatingPoint:
    """Give the best step of the (1+1)-ES and its progress: σ* = 1.224, φ* = 0.202 for n → ∞."""
    peak = optimize.minimize_scalar(
        lambda step: -one_plus_one_progress(step, dimension, noise=noise),
        bounds=(0.5, 3 + min(noise, 5)),
        options={"xatol": 1e-6},
    )
    return OperatingPoint(float(peak.x), -float(peak.fun))


def convergence_bound(dimension: int) -> float:
    """Give the most by which ln R can fall per evaluation, on average (section 4.1).

    No (1+1)-ES with isotropic Gaussian steps is faster, on any function and with any step rule.
    So shrinking the distance by a factor k takes at least ln(k) / bound evaluations.
    """
    return one_plus_one_optimum(whole(2, "dimension", dimension)).progress / dimension


def _gain_above(threshold: Values, step: Values) -> Values:
    """E[q; q > σ* · threshold] for an offspring's normalised gain q ~ N(−σ*²/2, σ*²)."""
    needed = threshold + step / 2
    return step * normal_density(needed) - step**2 / 2 * special.ndtr(-needed)


def _noisy_progress(step: float, noise: float) -> float:
    """Average the gain over the luck of the parent, which an offspring has to beat.

    Luck is the noise in a point's value, in standard deviations. An accepted offspring hands its
    own on, so the parents' luck is a Markov chain, solved here on a grid.
    """
    if step == 0:
        return 0.0
    luck = np.linspace(-6, 12, 73)
    mass = special.softmax(-(luck**2) / 2)
    # Rows are the parent's luck, and columns the offspring's.
    threshold = (luck[:, None] - luck) * noise / step
    log_flow = np.log(mass) + special.log_ndtr(-threshold - step / 2)
    parents = np.linalg.matrix_power(special.softmax(log_flow, axis=1), 1024)[0]
    # A parent lasts for 1 / (its chance of being replaced) generations.
    with np.errstate(divide="ignore"):
        time = special.softmax(np.log(parents) - special.logsumexp(log_flow, axis=1))
    return time @ _gain_above(threshold, step) @ mass


_NODES, _MASS = special.roots_sh_legendre(96)


def _over_successes(gain: Callable[[Values], Values], steps: Values, dimension: int) -> Values:
    """Integrate `gain(R'² − 1)` over the mutations that succeed from R = 1.

    A mutation of length ρ at an angle θ to the optimum gives R'² − 1 = ρ (ρ − 2 cos θ). It
    succeeds if ρ < 2 and cos θ > ρ/2. Both ranges are cut to where the density is not negligible.
    """
    n = whole(2, "dimension", dimension)

    def integral(step: float) -> float:
        deviation = step / n
        shortest = max(0.0, np.sqrt(n) - 8)
        longest = min(np.sqrt(n) + 8, 2 / deviation if deviation else np.inf)
        if longest <= shortest:
            return 0.0
        norm = shortest + (longest - shortest) * _NODES[:, None]
        length = deviation * norm
        widest = np.arccos(length / 2)
        span = np.minimum(widest, 10 / np.sqrt(n))
        angle = widest - span * _NODES
        # ‖z‖ has the χ_n density and θ has one proportional to sinⁿ⁻² θ.
        log_density = (
            special.xlogy(n - 1, norm / np.sqrt(2))
            - norm**2 / 2
            + special.xlogy(n - 2, np.sin(angle))
            - special.gammaln((n - 1) / 2)
            + np.log(2 / np.pi) / 2
        )
        integrand = np.exp(log_density) * gain(length * (length - 2 * np.cos(angle)))
        return (longest - shortest) * _MASS @ (span * integrand) @ _MASS

    return np.vectorize(integral, otypes=[float])(steps)[()]
