"""Weights that depend on rank alone."""

import numpy as np

from slsforge.core.model import Array, Counts
from slsforge.core.part import part
from slsforge.core.settings import choice, count
from slsforge.core.slots import Usage


def neutral_rank(size: int, selected: int) -> float:
    """The rank between the selected and the discarded: (λ + 1)/2, if half are selected."""
    return (size + 1) / 2 if selected == size // 2 else selected + 0.5


def log_ranks(size: int, selected: int) -> Array:
    """ln((λ + 1)/2) − ln i, positive for exactly the selected ranks i."""
    return np.log(neutral_rank(size, selected) / np.arange(1, size + 1))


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

    batched = True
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
    Algorithm 6). "linear": u_i falls from 1/λ at the best rank to 0 at the first discarded one and
    stays there, less the mean (Wierstra et al. 2008).
    """

    batched = True
    least = Counts(discarded=1)
    utilities: str = choice(
        "centered", ("centered", "log-rank", "linear"), "The form of the utilities."
    )

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        ranks = log_ranks(size, selected)
        if self.utilities == "log-rank":
            return normalised(ranks[:selected]), normalised(ranks)
        if self.utilities == "linear":
            good = np.maximum(0, neutral_rank(size, selected) - np.arange(1, size + 1))
            return normalised(good[:selected]), (good - good.mean()) / (good[0] * size)
        pivot = size / 2 + 1 if selected == size // 2 else selected + 1
        good = normalised(np.maximum(0, np.log(pivot / np.arange(1, size + 1))))
        return normalised(good[:selected]), good - 1 / size


@part("optimal")
class Optimal(Usage):
    """The weights that progress fastest on the sphere: half of them are negative.

    w_i ∝ E_i ≈ −Φ⁻¹((i − 3/8)/(λ + 1/4)), the expected i-th largest of λ normal numbers. The
    positive ones sum to 1. A center that takes the signed weights can progress twice as fast;
    paths take the positive ones only, which keeps them stable. Arnold 2006.
    """

    batched = True
    least = Counts(discarded=1)

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        from scipy.special import ndtri

        def expected(rank: Array | float) -> Array:
            return -ndtri((rank - 0.375) / (size + 0.25))

        signed = expected(np.arange(1, size + 1))
        # Where more than half are selected, all of them still have a positive weight.
        positive = signed[:selected] - min(0, expected(neutral_rank(size, selected)))
        return normalised(positive), (2 * normalised(signed) if size > 1 else np.ones(1))
