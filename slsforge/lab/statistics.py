"""Runtime statistics, on plain arrays.

A runtime is the number of evaluations that a run needed to reach a target, and infinite if it
never did (Hansen, Auger, Brockhoff, Tušar and Tušar 2016). Runs lie along the last axis.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from slsforge.lab.problems import Array

#: Distances to the least value that count as targets: five per decade from 100 to 1e-8.
TARGETS = 10.0 ** (np.arange(10, -41, -1) / 5)
RESAMPLES = 2000

_TAILS = (0.025, 0.975)
_COUNTS_IN_A_BLOCK = 2**17


def expected_running_time(runtimes: ArrayLike, evaluations: ArrayLike) -> Array:
    """Evaluations that all runs spent before the target, divided by the runs that reached it."""
    reached = np.isfinite(runtimes)
    with np.errstate(divide="ignore", invalid="ignore"):
        time = np.where(reached, runtimes, evaluations).sum(axis=-1) / reached.sum(axis=-1)
    return np.where(reached.any(axis=-1), time, np.inf)


def runtime_distribution(runtimes: ArrayLike, budgets: ArrayLike) -> Array:
    """The share of all the runtimes that is at most each budget."""
    ordered = np.sort(runtimes, axis=None)
    return np.searchsorted(ordered, budgets, side="right") / ordered.size


def simulated_restarts(
    runtimes: Array, evaluations: Array, samples: int, generator: np.random.Generator
) -> Array:
    """Runtimes of drawing runs with replacement until one reaches the target.

    The arguments are the runs of one problem for one target. The mean of the result tends to the
    expected running time.
    """
    reached = np.isfinite(runtimes)
    if not reached.any():
        return np.full(samples, np.inf)
    total = generator.choice(runtimes[reached], samples).astype(float)
    if not reached.all():
        failures = generator.geometric(reached.mean(), samples) - 1
        spent = generator.choice(evaluations[~reached], failures.sum())
        total += np.bincount(np.repeat(np.arange(samples), failures), spent, samples)
    return total


def area(runtimes: Array, budget: int) -> Array:
    """Each runtime's part of the area under the runtime distribution, on a logarithmic axis.

    1 for a target reached at the first evaluation, falling to 0 just past the budget.
    """
    return np.maximum(0.0, 1 - np.log(runtimes, dtype=float) / np.log(budget + 1))


def _resampled(
    statistic: Callable[[Array], Array], size: int, generator: np.random.Generator
) -> Array:
    """`statistic` for each resample, in blocks that keep the memory small."""
    block, found = max(1, _COUNTS_IN_A_BLOCK // size), []
    for done in range(0, RESAMPLES, block):
        count = min(block, RESAMPLES - done)
        drawn = generator.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        found.append(statistic(counts.T.astype(float)))
    return np.concatenate(found, axis=-1)


def bootstrap_interval(statistic: Callable[[Array], Array], size: int) -> tuple[Array, Array]:
    """A 95% percentile interval, from resampling `size` observations.

    `statistic` gets how often each was drawn, as (size, resamples), and gives (..., resamples).
    The draws are always the same, so a report is repeatable and differences are paired.
    """
    found = _resampled(statistic, size, np.random.default_rng(0))
    # No interpolation: a resampled expected running time may be infinite.
    low, high = np.quantile(found, _TAILS, axis=-1, method="inverted_cdf")
    return low, high


def pooled_freedom(variances: Array, runs: int) -> Array:
    """Satterthwaite's (1946) degrees of freedom of a sum of variances, each from `runs` runs."""
    with np.errstate(invalid="ignore"):
        effective = variances.sum(axis=-1) ** 2 / (variances**2).sum(axis=-1)
    return np.nan_to_num(effective, nan=1.0) * (runs - 1)


def mean_interval(scores: Array) -> tuple[Array, Array]:
    """A 95% interval for the mean of (..., problems, runs), on these problems.

    Runs are resampled within each problem, since the problems are given and not drawn. One run
    says nothing about the spread, so its interval is NaN.
    """
    from scipy.special import ndtri, stdtrit

    problems, runs = scores.shape[-2:]
    generator = np.random.default_rng(0)
    totals = sum(_resampled(one.__matmul__, runs, generator) for one in np.moveaxis(scores, -2, 0))
    # The bootstrap's variance of a mean is too small by (runs − 1) / runs, and it takes that
    # variance for known, where Student's t does not (Hesterberg 2015).
    center, freedom = scores.mean(axis=(-2, -1)), pooled_freedom(scores.var(axis=-1), runs)
    student = stdtrit(freedom, _TAILS[1]) / ndtri(_TAILS[1])
    widen = student * np.sqrt(runs / (runs - 1)) if runs > 1 else np.nan
    ends = np.quantile(totals, _TAILS, axis=-1) / (runs * problems)
    low, high = center + widen * (ends - center)
    return low, high


def running_time_interval(runtimes: Array, evaluations: Array) -> tuple[Array, Array]:
    """A 95% bootstrap interval for the expected running time."""
    reached = np.isfinite(runtimes)
    spent = np.where(reached, runtimes, evaluations)

    def statistic(counts: Array) -> Array:
        successes = reached @ counts
        return np.where(successes > 0, spent @ counts / np.maximum(successes, 1), np.inf)

    return bootstrap_interval(statistic, runtimes.shape[-1])


def holm(p_values: ArrayLike) -> Array:
    """Holm's (1979) step-down correction, for the family of tests along the last axis."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values, axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    corrected = np.empty_like(p_values)
    np.put_along_axis(corrected, order, np.maximum.accumulate(scaled, axis=-1), -1)
    return np.minimum(corrected, 1.0)


def signed_rank_test(differences: Array) -> tuple[Array, Array]:
    """Wilcoxon's two-sided test of paired differences: the side that leads (±1, 0), and p."""
    from scipy.stats import rankdata, wilcoxon

    rows = differences.reshape(-1, differences.shape[-1])
    sides, p_values = np.zeros(len(rows)), np.ones(len(rows))
    for index, row in enumerate(rows):
        row = row[row != 0]
        if row.size:
            sides[index] = np.sign(np.sign(row) @ rankdata(np.abs(row)))
            p_values[index] = wilcoxon(row, method="exact" if row.size < 25 else "approx").pvalue
    return sides.reshape(differences.shape[:-1]), p_values.reshape(differences.shape[:-1])


def rank_sum_test(first: Array, second: Array) -> tuple[Array, Array]:
    """Mann and Whitney's two-sided test: +1 where `first` ranks higher, −1 where lower, and p."""
    from scipy.stats import mannwhitneyu

    with np.errstate(divide="ignore", invalid="ignore"):
        test = mannwhitneyu(first, second, axis=-1, method="asymptotic")
    side = np.sign(test.statistic - first.shape[-1] * second.shape[-1] / 2)
    return side, np.nan_to_num(test.pvalue, nan=1.0)
