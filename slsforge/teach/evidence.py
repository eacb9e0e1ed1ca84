"""What can be measured on the last stretch of a run, from its history alone."""

from typing import Any, NamedTuple

import numpy as np

from slsforge.core.model import Array
from slsforge.core.population import Origin
from slsforge.core.tree import lazy
from slsforge.optimize.history import History

MOST_TERMS = 900
"""A quadratic with more terms is fitted without its mixed terms."""


class Sample(NamedTuple):
    """Newly evaluated points with finite values, each with the row of its generation."""

    rows: Array
    values: Array
    points: Array | None

    def within(self, start: int, stop: int) -> "Sample":
        return self.part(slice(*np.searchsorted(self.rows, (start, stop))))

    def last(self, count: int) -> "Sample":
        return self.part(slice(-count, None))

    def part(self, index: slice | Array) -> "Sample":
        points = None if self.points is None else self.points[index]
        return Sample(self.rows[index], self.values[index], points)

    @property
    def level(self) -> float:
        return float(np.median(self.values)) if len(self.values) else np.nan

    @property
    def scatter(self) -> float:
        """The typical difference between two values that were drawn one after the other."""
        return float(np.median(np.abs(np.diff(self.values)))) if len(self.values) > 1 else np.nan


class Trend(NamedTuple):
    """The change between two moments of a run.

    `progress` is the fall of the median value, in units of the larger scatter. `calming` and
    `narrowing` are the factors by which the scatter and the narrowest axis fell.
    """

    generations: int
    before: Sample
    after: Sample
    progress: float
    calming: float
    narrowing: float

    @property
    def power(self) -> float:
        """The scatter falls like the width to this power: 1 on a slope, 2 at a smooth minimum."""
        return np.log(self.calming) / np.log(self.narrowing)


class Stretch:
    """The start that found the best value, up to where rounding errors take over."""

    def __init__(self, history: History) -> None:
        best = np.where(np.isnan(history["best"]), np.inf, history["best"])
        self.restart = int(history["restart"][best.argmin()])
        ranges = (history["worst"] - history["best"])[history["population"] >= 4]
        self.calmest = float(np.fmin.reduce(ranges, initial=np.inf))
        """The least range of values in any generation of any start."""
        history = history.where(history["restart"] == self.restart)
        resolved = _resolved(history)
        self.exhausted = resolved < history.rows
        """Whether the run went on until its points or values differed by rounding errors only."""
        self.history = history = history.where(np.arange(history.rows) < resolved)
        self.rows, self.half = history.rows, history.rows // 2
        self.generations = int(history["generation"][-1] - history["generation"][0]) + 1
        self.free = history["deviations"][0] > 0
        self.n = int(self.free.sum())
        self.sample = _sample(history, self.free)
        self.widths = _widths(history)
        self.shrinkage = float(self.widths.max() / self.widths[-1])
        self.second_half = self.trend(self.half)

    def trend(self, start: int) -> Trend:
        """From the first to the last quarter of the rows from `start` on."""
        quarter = max(1, (self.rows - start) // 4)
        ends = slice(start, start + quarter), slice(self.rows - quarter, self.rows)
        before, after = (self.sample.within(end.start, end.stop) for end in ends)
        numbers, logs = self.history["generation"], np.log(self.widths)
        return Trend(
            round(numbers[ends[1]].mean() - numbers[ends[0]].mean()),
            before,
            after,
            (before.level - after.level) / np.maximum(before.scatter, after.scatter),
            np.divide(before.scatter, after.scatter),
            np.exp(logs[ends[0]].mean() - logs[ends[1]].mean()),
        )

    @lazy
    def agreement(self) -> tuple[float, float]:
        """The mean cosine between successive moves in the second half, and its standard error."""
        cosines = self.history["agreement"][self.half :]
        cosines = cosines[np.isfinite(cosines)]
        if len(cosines) < 3:
            return 0.0, np.inf
        return float(cosines.mean()), float(cosines.std(ddof=1) / np.sqrt(len(cosines)))

    @lazy
    def walled(self) -> bool:
        """Whether the last points met a wall: a bound, rounding, or values that are not finite."""
        last, history = self.sample.last(max(8 * self.n, 40)), self.history
        rows = slice(last.rows[0], None)
        if (~np.isfinite(history["values"][rows]) & (history["ranks"][rows] >= 0)).any():
            return True
        if last.points is None:
            return False
        return bool((np.quantile(self._away(last), 0.75, axis=0) < 0.1).any())

    @lazy
    def off_plane(self) -> float:
        """The distance of the last values from the plane that fits them, over their scatter."""
        newest = len(self.sample.within(self.rows - 1, self.rows).values)
        _, values, points = last = self.sample.last(max(8 * self.n, 40, newest))
        if points is None or len(values) < max(20, 3 * self.n) or self.walled:
            return np.nan
        _, residuals, _ = _fit(_whitened(points)[0], (values - last.level) / last.scatter)
        return float(np.median(np.abs(residuals)))

    @lazy
    def explained(self) -> float:
        """The share of variance in the last values, or their ranks, that a quadratic explains."""
        if self._quadratic is None:
            return np.nan
        terms, values, _ = self._quadratic
        ordered = np.sort(values)
        ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right")
        unexplained = np.fmin(_fit(terms, ranks)[2], _fit(terms, values / np.ptp(values))[2])
        return float(np.maximum(0, 1 - unexplained))

    @lazy
    def mismatch(self) -> float:
        """The landscape's axis ratio as seen through the last shape: 1 if it is learned."""
        if self._hessian is None or "covariance" not in self.history:
            return np.nan
        factor = self._factor(-1)
        return _axis_ratio(factor.T @ self._hessian @ factor)

    @lazy
    def rotated_mismatch(self) -> float:
        """The landscape's axis ratio once each variable is scaled to the same curvature."""
        if self._hessian is None:
            return np.nan
        scales = np.sqrt(np.abs(np.diagonal(self._hessian)))
        return _axis_ratio(self._hessian / scales / scales[:, None])

    @property
    def upright(self) -> bool:
        """Whether the last covariance is known to be diagonal."""
        return (
            "covariance" in self.history
            and np.count_nonzero(self.history["covariance"][-1]) == self.n
        )

    @lazy
    def reshaping(self) -> float:
        """The factor by which the shape was stretched or turned in the second half."""
        if "covariance" in self.history:
            change = np.linalg.lstsq(self._factor(self.half), self._factor(-1))[0]
            return float(np.linalg.cond(change))
        old, new = self.history["deviations"][[self.half, -1]][:, self.free]
        ratios = self.history["axis_ratio"][[self.half, -1]]
        return float(np.fmax(ratios.max() / ratios.min(), (new / old).max() / (new / old).min()))

    @lazy
    def _hessian(self) -> Array | None:
        """That of a quadratic, up to a factor, if one fits the last values closely."""
        if self._quadratic is None or self._quadratic[2] is None or self.walled:
            return None
        (terms, values, whitening), n = self._quadratic, self.n
        coefficients, _, unexplained = _fit(terms, (values - values.mean()) / np.ptp(values))
        if not unexplained < 1e-4:
            return None
        upper = np.zeros((n, n))
        upper[np.triu_indices(n)] = coefficients[n:]
        return whitening @ (upper + upper.T) @ whitening.T

    @lazy
    def _quadratic(self) -> tuple[Array, Array, Any] | None:
        """The last points' terms of a quadratic, their values, and the whitening if it is full."""
        sample, n = self.sample.within(self.half, self.rows), self.n
        if sample.points is None or len(sample.values) < 30:
            return None
        # The few far points of a heavy tail would decide the fit.
        sample = sample.part(~(self._away(sample).max(axis=-1) > 6))
        mixed = n * (n + 3) // 2 <= min(MOST_TERMS, len(sample.values) / 2.5)
        first, second = np.triu_indices(n) if mixed else np.diag_indices(n)
        _, values, points = sample.last(max(3 * (n + len(first)), 150))
        if points is None or len(values) < max(30, 2 * (n + len(first))):
            return None
        points, whitening = _whitened(points) if mixed else (_standardised(points)[0], None)
        return np.c_[points, points[:, first] * points[:, second]], values, whitening

    def _away(self, sample: Sample) -> Array:
        """Each variable's distance from the center, in deviations."""
        index = np.ix_(sample.rows, self.free)
        away = sample.points - self.history["center"][index]
        return np.abs(away / self.history["deviations"][index])

    def _factor(self, row: int) -> Array:
        """A root of a generation's covariance."""
        deviations = self.history["deviations"][row, self.free]
        covariance = self.history["covariance"][row][np.ix_(self.free, self.free)]
        values, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
        return deviations[:, None] * vectors * np.sqrt(np.maximum(values, 1e-16))


def _widths(history: History) -> Array:
    """The narrowest axis in each generation, or the spread where axes are not recorded."""
    return history["axes"][:, -1] if "axes" in history else history["spread"]


def _resolved(history: History) -> int:
    """The number of generations before points or values differ by rounding errors only."""
    widths, values = _widths(history), history["median"]
    shrunk = widths < 1e-3 * np.maximum.accumulate(widths)
    gaps = np.where(history["worst"] > history["best"], history["worst"] - history["best"], 0)
    gaps = np.maximum(gaps, np.abs(np.diff(values, prepend=np.inf)))
    blurred = gaps <= 1e-12 * np.abs(values)
    deviations = history["deviations"]
    thinnest = deviations / np.nan_to_num(history["axis_ratio"], nan=1.0)[:, None] ** 0.5
    blurred |= ((thinnest < 1e-13 * np.abs(history["center"])) & (deviations > 0)).any(axis=-1)
    ends = np.flatnonzero(shrunk & blurred)
    return int(ends[0]) if len(ends) else history.rows


def _sample(history: History, free: Array) -> Sample:
    values = history["values"]
    new = np.isfinite(values) & ~np.isin(history["origins"], (Origin.SURVIVOR, Origin.REUSED))
    rows, columns = np.nonzero(new)
    # The history is in the order of rank; neighbours must be a random pair.
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    rows, columns = rows[order], columns[order]
    points = history["points"][rows, columns][:, free] if "points" in history else None
    return Sample(rows, values[rows, columns], points)


def _axis_ratio(hessian: Array) -> float:
    if not np.isfinite(hessian).all():
        return np.nan
    curvatures = np.abs(np.linalg.eigvalsh(hessian))
    return float(np.sqrt(curvatures.max() / max(curvatures.min(), 1e-16 * curvatures.max())))


def _standardised(points: Array) -> tuple[Array, Array]:
    centered = points - points.mean(axis=0)
    units = np.abs(centered).max(axis=0)
    units[units == 0] = 1
    return centered / units, units


def _whitened(points: Array) -> tuple[Array, Array]:
    """The points with mean 0 and covariance I, and the matrix that takes them there."""
    points, units = _standardised(points)
    _, lengths, turn = np.linalg.svd(points, full_matrices=False)
    whitening = turn.T * np.sqrt(len(points)) / np.maximum(lengths, 1e-15)
    return points @ whitening, whitening / units[:, None]


def _fit(terms: Array, targets: Array) -> tuple[Array, Array, float]:
    """Least squares with a constant: coefficients, residuals and the share left unexplained."""
    if not np.isfinite(targets).all():
        return np.full(terms.shape[1], np.nan), np.full(len(terms), np.nan), np.nan
    terms = np.c_[np.ones(len(terms)), terms]
    coefficients, _, rank, _ = np.linalg.lstsq(terms, targets)
    residuals = targets - terms @ coefficients
    return coefficients[1:], residuals, residuals @ residuals / (len(terms) - rank) / targets.var()
