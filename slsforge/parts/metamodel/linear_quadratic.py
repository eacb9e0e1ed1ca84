"""A regression with as many terms as the evaluated points can carry."""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model, Sizes
from slsforge.core.part import part
from slsforge.core.settings import count, number
from slsforge.core.slots import Metamodel
from slsforge.core.state import LARGEST
from slsforge.core.tree import lazy
from slsforge.parts.metamodel.quadratic import Quadratic

KEPT_SHARE, SURPLUS, BEST_WEIGHT = 0.75, 1.1, 20
"""Hansen's (2019) constants. The best share of the points is fitted, by a model with fewer terms
than points by the second factor. The best point weighs that many times as much as the worst."""
FEWEST_COMPARED = 15
"""The newest points on which the model is compared with the objective, at least."""


def agreement(first: Array, second: Array) -> float:
    """Kendall's τ-b; 0 for fewer than three pairs of values, or a constant."""
    ours, theirs = (np.sign(values[:, None] - values).ravel() for values in (first, second))
    pairs = (ours @ ours) * (theirs @ theirs)
    return float(ours @ theirs / math.sqrt(pairs)) if len(first) > 2 and pairs > 0 else 0.0


def terms(n: int) -> tuple[int, int, int]:
    """The coefficients of a linear, a diagonal quadratic and a full quadratic model."""
    return n + 1, 2 * n + 1, (n + 1) * (n + 2) // 2


class Fit(NamedTuple):
    """`newest` is the best of the points that came last."""

    coefficients: Array
    newest: Array
    trusted: bool


class Polynomial(Quadratic):
    """The belief of a `Fit`. Its derivatives are worked out only for a part that follows them."""

    def __init__(self, model: Model, fit: Fit) -> None:
        self.model, self._least = model, 0.0
        self._coefficients, self._newest, self.trusted = fit
        n = len(model.center)
        self._slopes, self._bends = fit.coefficients[1 : n + 1], fit.coefficients[n + 1 :]
        self.maturity = float(len(self._bends) > 0)

    def predict(self, points: Array) -> Array:
        return _features(points, self.model, len(self._coefficients)) @ self._coefficients

    @lazy
    def gradient(self) -> Array:
        return self._slopes if self._is_full else self._slopes @ self._from_draws

    @lazy
    def hessian(self) -> Array:
        if not self.maturity:
            return np.zeros(())
        if not self._is_full:
            return 2 * (self._from_draws.T * self._bends) @ self._from_draws
        upper = np.zeros((len(self._slopes),) * 2)
        upper[np.triu_indices(len(upper))] = self._bends
        return upper + upper.T

    def trial(self, radius: float) -> Array | None:
        """The stationary point or, for a plane, a point downhill from the newest."""
        model, slopes, n = self.model, self._slopes, len(self._slopes)
        if self._is_full:
            move = -np.linalg.lstsq(self.hessian, slopes)[0]
            way = model.step * model.shape.apply(move[None])[0]
        elif self.maturity:
            move = np.where(self._bends != 0, -slopes / (2 * self._bends), 0)
            way = move * model.deviations
        else:
            move = -2 * math.sqrt(n) * slopes / max(float(np.linalg.norm(slopes)), 1e-300)
            way = self._newest + move * model.deviations - model.center
        point = model.center + way * np.fmin(1, radius / np.sqrt(move.dot(move) / n))
        return point if point.dot(point) < LARGEST else None

    @property
    def _is_full(self) -> bool:
        return len(self._bends) > len(self._slopes)

    @lazy
    def _from_draws(self) -> Array:
        """The matrix that takes a draw to the coordinates of a model with no mixed terms."""
        return self.model.step * self.model.shape.dense() / self.model.deviations[:, None]


@part("linear-quadratic")
class LinearQuadratic(Metamodel):
    """A weighted least-squares fit: linear, diagonal or fully quadratic, as the points allow.

    It is trusted while Kendall's τ between it and the objective, on the newest 15 points or more,
    reaches `agreement`. Hansen 2019.
    """

    agreement: float = number(0.85, "The τ from which it is trusted.", above=0, at_most=1)
    most_terms: int = count(
        1000,
        "The most coefficients. The full quadratic has (n + 1)(n + 2)/2; where not even a plane "
        "fits, there is no model.",
        at_most=10_000,
    )

    def fit(self, state: Fit | None, sampling: Sampling) -> Fit | None:
        from scipy.linalg import lstsq

        (n, offspring, _, _), fresh = sampling.sizes, sampling.fresh
        points, values = sampling.latest(max(offspring, 2 * self._terms(n)))
        valid = np.isfinite(values)
        points, values = points[valid], values[valid]
        if len(values) < 3 or not self._terms(n):
            return None
        most = min(self.most_terms, KEPT_SHARE * len(values) / SURPLUS)
        size = max((size for size in terms(n) if size <= most), default=n + 1)
        best = np.argsort(values, kind="stable")[
            : int(max(size + 2, KEPT_SHARE * (len(values) + 1)))
        ]
        weights, features = (
            np.linspace(BEST_WEIGHT, 1, len(best)),
            _features(points, sampling.model, size),
        )
        rows, rises = weights[:, None] * features[best], weights * (values[best] - values[best[0]])
        coefficients = np.zeros(size)
        if np.isfinite(rows).all() and np.isfinite(rises).all():
            coefficients = lstsq(rows, rises, 1e-13, lapack_driver="gelsy")[0]
        compared = int(max(FEWEST_COMPARED, min(1.2 * fresh, 0.75 * offspring)))
        tau = agreement(features[:compared] @ coefficients, values[:compared])
        newest = points[values[: max(fresh, 2)].argmin()]
        return Fit(coefficients, newest, bool(tau >= self.agreement and valid[:fresh].all()))

    def belief(self, state: Fit | None, sampling: Sampling) -> Polynomial | None:
        return state and Polynomial(sampling.model, state)

    def update(self, state: Fit | None, generation: Generation) -> None:
        return None

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 8 * self._terms(sizes.n) ** 2, "Set a smaller `metamodel.most_terms`."

    def _terms(self, n: int) -> int:
        return max((size for size in terms(n) if size <= self.most_terms), default=0)


def _features(points: Array, model: Model, size: int) -> Array:
    """In the model's own coordinates, which keep the fit well conditioned late in a run."""
    if size > 2 * points.shape[1] + 1:
        x = model.shape.solve(model.steps_to(points))
        rows, columns = np.triu_indices(x.shape[1])
        squares = x[:, rows] * x[:, columns]
    else:
        x = (points - model.center) / model.deviations
        squares = x * x
    return np.hstack((np.ones((len(x), 1)), x, squares))[:, :size]
