"""Weights that depend on rank alone."""

import numpy as np

from slsforge.core.model import Array, Counts
from slsforge.core.part import part
from slsforge.core.settings import choice, count
from slsforge.core.slots import Usage


def log_ranks(size: int, selected: int) -> Array:
    """ln((λ + 1)/2) − ln i, positive for exactly the selected ranks i."""
    pivot = (size + 1) / 2 if selected == size // 2 else selected + 0.5
    return np.log(pivot / np.arange(1, size + 1))


def normalised(weights: Array) -> Array:
    return weights / np.abs(weights).sum()


@part("selected")
class Selected(Usage):
    """Only the selected points teach.

    w_i = 1/μ ("equal"), or w_i ∝ ln((λ + 1)/2) − ln i ("log-rank"). Pošík 2010, Question 4;
    Hansen 2016, Eq. 49.
    """

    batched = True
    weights: str = choice("equal", ("equal", "log-rank"), "How the weights fall with the rank.")

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        equal = self.weights == "equal"
        positive = normalised(np.ones(selected) if equal else log_ranks(size, selected)[:selected])
        return positive, positive


@part("selected-and-discarded")
class SelectedAndDiscarded(Selected):
    """The selected points teach the shape where to grow, and the discarded where to shrink.

    The negative weights go on as ln((λ + 1)/2) − ln i ("log-rank"), or fall on the μ worst
    ("equal"). They sum to −(1 + 2 μ_eff⁻/(μ_eff + 2)); the shape bounds them further.
    Jastrebski and Arnold 2006; Hansen 2016, Eqs. 49 to 53.
    """

    least = Counts(discarded=1)
    weights: str = choice("log-rank", ("equal", "log-rank"), "How the weights fall with the rank.")

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        positive, _ = super().by_rank(size, selected)
        if size == selected:
            return positive, positive
        if self.weights == "equal":
            negative = normalised(-1.0 * (np.arange(selected, size) >= size - selected))
        else:
            negative = normalised(log_ranks(size, selected)[selected:])
        total = 1 + 2 / (negative @ negative) / (1 / (positive @ positive) + 2)
        return positive, np.concatenate((positive, total * negative))


@part("best-discarded")
class BestDiscarded(Usage):
    """The selected points move the center, and the best of the discarded teach the shape.

    X_W, the ranks μ + 1 to μ + `count`, with equal positive weights. Pošík 2010, Section 4.
    """

    batched = True
    least = Counts(discarded=1)
    count: int = count(15, "The size of X_W, at most the number discarded.")

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        positive, _ = super().by_rank(size, selected)
        signed = np.zeros(min(size, selected + self.count))
        signed[selected:] = 1 / max(1, len(signed) - selected)
        return positive, signed


@part("all-ranked")
class AllRanked(Usage):
    """Every point has a utility: positive for the good ranks, negative for the rest.

    "centered": u_i = w_i − 1/λ, with w_i ∝ max(0, ln(λ/2 + 1) − ln i) (Glasmachers et al. 2010).
    "log-rank": u_i ∝ ln((λ + 1)/2) − ln i, with Σ|u_i| = 1 (Hansen, Arnold and Auger 2015,
    Algorithm 6).
    """

    batched = True
    least = Counts(discarded=1)
    utilities: str = choice("centered", ("centered", "log-rank"), "The form of the utilities.")

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        ranks = log_ranks(size, selected)
        if self.utilities == "log-rank":
            return normalised(ranks[:selected]), normalised(ranks)
        pivot = size / 2 + 1 if selected == size // 2 else selected + 1
        good = normalised(np.maximum(0, np.log(pivot / np.arange(1, size + 1))))
        return normalised(good[:selected]), good - 1 / size
