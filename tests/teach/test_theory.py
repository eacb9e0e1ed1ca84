"""The formulas against published numbers, closed forms and plain Monte Carlo."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from slsforge.teach import theory


def test_the_one_plus_one_peak_is_the_published_one():
    step, progress = theory.one_plus_one_optimum()
    assert (round(step, 3), round(progress, 3)) == (1.224, 0.202)
    assert round(theory.success_rate(step), 2) == 0.27


def test_a_success_rate_of_one_fifth_costs_little():
    assert theory.success_rate(1.683) == approx(0.2, abs=1e-4)
    assert theory.one_plus_one_progress(1.683) == approx(0.188, abs=5e-4)


@pytest.mark.parametrize(("selected", "published"), [(1, 1.029), (2, 2.276), (3, 3.538)])
def test_optimal_steps_are_the_published_ones(selected, published):
    assert round(theory.sphere_optimum(selected, 4 * selected).step, 3) == published


def test_the_best_truncation_ratio_mirrors_the_one_plus_one():
    ratio = theory.best_truncation_ratio()
    step, progress = theory.one_plus_one_optimum()
    assert round(ratio, 2) == 0.27
    assert ratio == approx(theory.success_rate(step), abs=1e-6)
    assert ratio * theory.limit_progress_coefficient(ratio) ** 2 / 2 == approx(progress)
    assert [theory.best_selected(offspring) for offspring in (4, 10, 40, 100)] == [1, 3, 11, 27]


def test_order_statistics_match_closed_forms():
    assert theory.expected_order_statistics(1) == approx([0])
    assert theory.expected_order_statistics(2) == approx(np.array([1, -1]) / np.sqrt(np.pi))
    assert theory.expected_order_statistics(3) == approx(np.array([1.5, 0, -1.5]) / np.sqrt(np.pi))


@pytest.mark.parametrize(
    ("selected", "offspring", "expected"),
    [(1, 10, 1.5388), (3, 10, 1.0654), (5, 10, 0.7389), (10, 40, 1.2422), (27, 100, 1.2137)],
)
def test_progress_coefficients(selected, offspring, expected):
    assert theory.progress_coefficient(selected, offspring) == approx(expected, abs=5e-5)


def test_the_coefficient_tends_to_its_limit():
    limit = theory.limit_progress_coefficient(0.3)
    assert theory.progress_coefficient(3000, 10_000) == approx(limit, rel=2e-4)


def test_a_caller_cannot_spoil_the_cache():
    theory.expected_order_statistics(4)[:] = 0
    assert theory.progress_coefficient(1, 4) > 1


@pytest.mark.parametrize(
    ("dimension", "peak"), [(2, 0.368), (3, 0.315), (5, 0.265), (10, 0.230), (20, 0.216)]
)
def test_finite_dimension_matches_sampling(dimension, peak):
    assert dimension * theory.convergence_bound(dimension) == approx(peak, abs=1.5e-3)
    normal = np.random.default_rng(dimension).normal(size=(100_000, dimension))
    for step in (0.3, 1.3, 5):
        moved = np.linalg.norm(np.eye(dimension)[0] + step * normal / dimension, axis=1)
        for formula, sample in [
            (theory.one_plus_one_progress, -dimension * np.minimum(0, np.log(moved))),
            (theory.success_rate, moved < 1),
        ]:
            assert formula(step, dimension) == approx(sample.mean(), abs=4.5 * stats.sem(sample))


@pytest.mark.parametrize("formula", [theory.one_plus_one_progress, theory.success_rate])
def test_finite_dimension_tends_to_the_limit(formula):
    steps = np.array([0, 1e-3, 1, 3, 8, 1e5])
    assert formula(steps, 10**6) == approx(formula(steps), abs=1e-6)


@pytest.mark.parametrize(("selected", "offspring"), [(1, 1), (1, 10), (3, 10), (9, 10), (40, 100)])
def test_the_centers_success_rate_matches_sampling(selected, offspring):
    normal = np.random.default_rng(0).normal(size=(40_000, offspring))
    means = np.sort(normal)[:, -selected:].mean(axis=1)
    steps = 2 * selected * np.r_[0, np.abs(np.quantile(means, [0.1, 0.5, 0.9])), 50]
    sampled = (means > steps[:, None] / (2 * selected)).mean(axis=1)
    assert theory.center_success_rate(steps, selected, offspring) == approx(sampled, abs=0.01)


@pytest.mark.parametrize("offspring", [1, 10, 5000])
def test_the_centers_success_rate_for_one_parent_has_a_closed_form(offspring):
    steps = np.linspace(0, 14, 29)
    exact = 1 - (1 - theory.success_rate(steps)) ** offspring
    assert theory.center_success_rate(steps, 1, offspring) == approx(exact, abs=1e-4)


def test_optimal_weights_approach_one_half_and_one_quarter():
    def per_offspring(offspring, negative):
        weights = theory.optimal_weights(offspring, negative=negative)
        return theory.weighted_optimum(weights).progress / offspring

    assert [per_offspring(10, True), per_offspring(10, False)] == approx([0.396, 0.198], abs=5e-4)
    assert [per_offspring(4000, True), per_offspring(4000, False)] == approx([0.5, 0.25], abs=1e-3)


def test_no_other_weights_beat_the_optimal_ones():
    best = theory.optimal_weights(7)
    for nudge in np.random.default_rng(0).normal(0, 0.05, size=(20, 7)):
        assert theory.weighted_optimum(best + nudge)[1] < theory.weighted_optimum(best)[1]


def test_equal_weights_are_the_plain_strategy():
    steps = np.linspace(0, 8, 9)
    weighted = theory.weighted_progress(steps, [1 / 3] * 3 + [0] * 7, noise=2)
    assert weighted == approx(theory.sphere_progress(steps, 3, 10, noise=2))


@pytest.mark.parametrize("noise", [0, 1e-3, 1, 4, 6.3, 6.5, 1e6])
def test_the_noisy_optimum_is_the_peak_of_the_curve(noise):
    steps = np.linspace(0, 7, 70_001)
    curve = theory.sphere_progress(steps, 3, 10, noise)
    assert theory.sphere_optimum(3, 10, noise) == approx((steps[curve.argmax()], curve.max()), 1e-4)


def test_noise_limits():
    limits = [theory.noise_limit(theory.best_selected(k, 1e3), k) for k in (4, 10, 40, 100)]
    assert limits == approx([2.65, 7.39, 31.3, 79.2], rel=2e-3)


def test_csa_lies_on_the_sphere_curve_at_83_percent_of_the_peak():
    noise = np.linspace(0, 6, 13)
    step, progress = theory.sphere_csa(3, 10, noise)
    assert progress == approx(theory.sphere_progress(step, 3, 10, noise))
    assert progress[0] / theory.sphere_optimum(3, 10).progress == approx(0.828, abs=1e-3)
    assert step[-1] == 0


def test_csa_on_the_ridge_gets_half_of_the_limit():
    c = theory.progress_coefficient(3, 10)
    limit = 3 * c**2 / (100 * 2)
    assert theory.ridge_progress([0, 1e9], 3, 10, 100, 2) == approx([0, limit])
    assert theory.ridge_csa(3, 10, 100, 2) == approx((3 * c / (np.sqrt(2) * 200), limit / 2))


@pytest.mark.parametrize("condition", [1, 1.5, 3, 4, 100])
def test_the_cigar(condition):
    c = theory.progress_coefficient(3, 10)
    steps = np.linspace(0, 7, 70_001)
    curve = theory.cigar_progress(steps, 3, 10, condition)
    assert np.abs(np.diff(curve)).max() < 1e-3  # The two regimes meet.
    peak = steps[curve.argmax()], curve.max()
    assert theory.cigar_optimum(3, 10, condition) == approx(peak, rel=1e-3)
    published = np.sqrt(2) - 1 if condition < 3.414 else 1 / (condition - 1)
    assert theory.cigar_csa(3, 10, condition) == approx((np.sqrt(2) * 3 * c, published * 3 * c**2))


def test_without_selection_there_is_no_progress():
    assert theory.sphere_optimum(5, 5) == (0, 0)
    assert theory.ridge_csa(5, 5, 10) == (0, 0)
    assert theory.cigar_optimum(5, 5, 10) == (0, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.progress_coefficient(10, 3), "Cannot select 10 of 3"),
        (lambda: theory.progress_coefficient(2.5, 10), "`selected`.*2.5"),
        (lambda: theory.progress_coefficient(1, 10**9), "above the limit"),
        (lambda: theory.success_rate([1, -2]), "`step`.*-2"),
        (lambda: theory.sphere_progress(1, 3, 10, np.nan), "`noise`.*nan"),
        (lambda: theory.convergence_bound(1), "`dimension`.*at least 2"),
        (lambda: theory.cigar_csa(3, 10, 0.5), "`condition`.*0.5"),
        (lambda: theory.ridge_csa(3, 10, 10, 0), "`steepness`"),
        (lambda: theory.limit_progress_coefficient(27), "`ratio`.*27"),
        (lambda: theory.weighted_optimum([0, 0]), "`weights`"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_noisy_one_plus_one_starts_at_the_plain_one_and_falls():
    steps = np.array([0, 0.5, 1.5, 4])
    assert theory.one_plus_one_progress(steps, noise=1e-9) == approx(
        theory.one_plus_one_progress(steps)
    )
    peaks = [theory.one_plus_one_optimum(noise=noise).progress for noise in (0, 0.5, 1, 2, 4)]
    assert np.all(np.diff(peaks) < 0)
    with pytest.raises(ValueError, match="not both"):
        theory.one_plus_one_progress(1, 10, noise=1)
