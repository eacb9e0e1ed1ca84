"""What selection gains: the best of λ standard normal numbers."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from slsforge.teach.theory.values import Values, at_least, whole

MOST_OFFSPRING = 100_000


def normal_density(x: ArrayLike) -> Values:
    return np.exp(-np.square(x) / 2) / np.sqrt(2 * np.pi)


def check_population(selected: int, offspring: int) -> None:
    if whole(1, "offspring", offspring) > MOST_OFFSPRING:
        raise ValueError(
            f"`offspring` is {offspring}, above the limit of {MOST_OFFSPRING}. "
            "Use `limit_progress_coefficient` for so large a population."
        )
    if whole(1, "selected", selected) > offspring:
        raise ValueError(
            f"Cannot select {selected} of {offspring} offspring. "
            "Give `selected` (μ) first, then `offspring` (λ)."
        )


def rank_quadrature(
    rank: ArrayLike, offspring: int, nodes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give values and probabilities that stand in for the `rank`-th largest of λ normals.

    Its tail probability follows Beta(rank, λ + 1 − rank). As a function of a normal number of the
    same quantile it is nearly linear, so Gauss-Hermite needs few nodes whatever λ is.
    """
    normal, mass = special.roots_hermitenorm(nodes)
    normal, mass = normal[mass > 1e-15], mass[mass > 1e-15]
    above = np.asarray(rank)[..., None]
    below = offspring + 1 - above
    # Each node is worked out in its own tail, where probabilities are not rounded to 1.
    near, far = np.where(normal > 0, above, below), np.where(normal > 0, below, above)
    tail = special.betaincinv(near, far, special.ndtr(-np.abs(normal)))
    return -np.sign(normal) * special.ndtri(tail), mass / mass.sum()


@lru_cache(maxsize=64)
def _order_statistics(offspring: int) -> NDArray[np.float64]:
    values, mass = rank_quadrature(np.arange(1, offspring // 2 + 1), offspring, nodes=12)
    upper = values @ mass
    return np.concatenate([upper, np.zeros(offspring % 2), -upper[::-1]])


def expected_order_statistics(offspring: int) -> NDArray[np.float64]:
    """Give E₁ ≥ … ≥ E_λ: the expected largest to smallest of λ standard normal numbers."""
    check_population(1, offspring)
    return _order_statistics(offspring).copy()


def progress_coefficient(selected: int, offspring: int) -> float:
    """Give c = (E₁ + … + E_μ) / μ: how many deviations truncation moves the center on a slope."""
    check_population(selected, offspring)
    if selected == offspring:
        return 0.0
    return float(_order_statistics(offspring)[:selected].mean())


def limit_progress_coefficient(ratio: ArrayLike) -> Values:
    """Give the limit of c for λ → ∞ at μ/λ = τ: the normal density at Φ⁻¹(τ), divided by τ."""
    share = at_least(0, "ratio", ratio)
    if np.any((share == 0) | (share > 1)):
        raise ValueError(f"`ratio` is μ/λ and must be above 0 and at most 1, but is {share}.")
    return normal_density(special.ndtri(share)) / share


def optimal_weights(offspring: int, *, negative: bool = True) -> NDArray[np.float64]:
    """Give the λ recombination weights that are fastest on the sphere: w_i ∝ E_i (Arnold 2006).

    The positive ones sum to 1. With `negative=False` the worse half gets no weight.
    """
    expected = expected_order_statistics(whole(2, "offspring", offspring))
    positive = np.maximum(expected, 0)
    return (expected if negative else positive) / positive.sum()
