"""How fast an evolution strategy moves, in theory (Hansen, Arnold and Auger 2015, section 4).

With R the distance to the optimum in n dimensions, the quantities are normalised so that they
stay finite as n grows:

    step      σ* = σ n / R
    progress  φ* = n E[R − R'] / R, per generation
    noise     σ_ε* = σ_ε n / (2 R²), for Gaussian noise of deviation σ_ε on f = R²

`selected` is μ and `offspring` is λ. Formulas hold for n → ∞ unless they take a `dimension`.
A step, a noise strength, a ratio or a condition number may be an array.
"""

from slsforge.teach.theory.one_plus_one import (
    convergence_bound,
    one_plus_one_optimum,
    one_plus_one_progress,
    success_rate,
)
from slsforge.teach.theory.order_statistics import (
    expected_order_statistics,
    limit_progress_coefficient,
    optimal_weights,
    progress_coefficient,
)
from slsforge.teach.theory.ridges import (
    cigar_csa,
    cigar_optimum,
    cigar_progress,
    ridge_csa,
    ridge_progress,
)
from slsforge.teach.theory.sphere import (
    best_selected,
    best_truncation_ratio,
    center_success_rate,
    noise_limit,
    sphere_csa,
    sphere_optimum,
    sphere_progress,
    weighted_optimum,
    weighted_progress,
)
from slsforge.teach.theory.values import OperatingPoint

__all__ = [
    "OperatingPoint",
    "best_selected",
    "best_truncation_ratio",
    "center_success_rate",
    "cigar_csa",
    "cigar_optimum",
    "cigar_progress",
    "convergence_bound",
    "expected_order_statistics",
    "limit_progress_coefficient",
    "noise_limit",
    "one_plus_one_optimum",
    "one_plus_one_progress",
    "optimal_weights",
    "progress_coefficient",
    "ridge_csa",
    "ridge_progress",
    "sphere_csa",
    "sphere_optimum",
    "sphere_progress",
    "success_rate",
    "weighted_optimum",
    "weighted_progress",
]
