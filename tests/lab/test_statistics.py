import numpy as np
import pytest

from slsforge.lab import statistics
from slsforge.lab.record import Record, relative_runtimes

RUNTIMES = np.array([100.0, np.inf, 300.0, np.inf])
EVALUATIONS = np.array([150.0, 1000.0, 900.0, 400.0])


def test_expected_running_time_charges_failed_runs_to_the_successes():
    assert statistics.expected_running_time(RUNTIMES, EVALUATIONS) == 900
    assert statistics.expected_running_time([np.inf], [0]) == np.inf
    low, high = statistics.running_time_interval(RUNTIMES, EVALUATIONS)
    assert 100 <= low < 900
    assert high == np.inf


def test_simulated_restarts_average_to_the_expected_running_time():
    times = statistics.simulated_restarts(RUNTIMES, EVALUATIONS, 40_000, np.random.default_rng(0))
    assert times.mean() == pytest.approx(900, rel=0.04)


def test_the_score_is_the_area_under_the_distribution():
    shares = statistics.runtime_distribution(RUNTIMES, np.geomspace(1, 1001, 100_000))
    assert statistics.area(RUNTIMES, 1000).mean() == pytest.approx(shares.mean(), rel=1e-3)


def test_intervals_cover_the_true_mean():
    scores = np.random.default_rng(0).normal(size=(600, 6, 5)) + np.arange(6)[:, None]
    low, high = statistics.mean_interval(scores)
    assert 0.9 < ((low < 2.5) & (high > 2.5)).mean() < 0.98


@pytest.mark.parametrize("runs", [3, 5, 15])
def test_intervals_cover_the_true_mean_of_a_few_runs_on_one_problem(runs):
    low, high = statistics.mean_interval(np.random.default_rng(0).normal(size=(2000, 1, runs)))
    assert 0.92 < ((low < 0) & (high > 0)).mean() < 0.97


def test_one_run_gives_no_interval():
    assert np.isnan(statistics.mean_interval(np.ones((2, 6, 1)))).all()


def test_an_interval_from_many_runs_has_the_normal_width():
    scores = np.random.default_rng(0).normal(size=(1, 900))
    low, high = statistics.mean_interval(scores)
    assert high - low == pytest.approx(2 * 1.96 * scores.std() / 30, rel=0.08)


def test_holm():
    np.testing.assert_allclose(statistics.holm([0.01, 0.04, 0.03, 0.005]), [0.03, 0.06, 0.06, 0.02])


def test_rank_tests_say_who_leads_and_ties_are_no_evidence():
    rows = np.array([np.arange(1.0, 11), -np.arange(1.0, 11), np.zeros(10)])
    sides, p = statistics.signed_rank_test(rows)
    assert sides.tolist() == [1, -1, 0]
    np.testing.assert_allclose(p, [2 / 1024, 2 / 1024, 1])
    sides, p = statistics.rank_sum_test(rows, np.zeros(10))
    assert sides.tolist() == [1, -1, 0]
    assert (p < 0.001).tolist() == [True, True, False]


def test_a_record_counts_single_evaluations_and_skips_filler():
    record = Record(np.array([10.0, 0.0]))
    record.add(np.array([0, 1]), np.array([[500, 10.5, 60], [np.nan, 1e3, 99]]), None)
    record.add(np.array([1]), np.array([[np.inf, 1e-9, 0]]), np.array([[False, True, True]]))
    arrays = record.arrays()
    assert arrays["evaluations"].tolist() == [3, 5]
    assert arrays["runtimes"][0].tolist() == [2] * 12 + [0] * 39
    assert arrays["runtimes"][1].tolist() == [3] + [4] * 50
    assert record.solved(np.arange(2)).tolist() == [False, True]


def test_an_unknown_minimum_gives_runtimes_free_of_scale_and_offset():
    traces = [np.array([[1, 8.0], [5, 0.5], [9, 0.0]]), np.array([[1, 8.0], [7, 1.0]])]
    runtimes, errors = relative_runtimes([*traces, np.empty((0, 2))])
    assert errors.tolist() == [0, 12.5, np.inf]
    assert runtimes[:, 5].tolist() == [5, np.inf, np.inf]
    moved, _ = relative_runtimes([trace * [1, 2**-40] - [0, 1] for trace in traces])
    np.testing.assert_array_equal(moved, runtimes[:2])


def test_minus_infinity_reaches_every_target_of_an_unknown_minimum():
    traces = [np.array([[1, 8.0], [5, -np.inf]]), np.array([[1, 8.0], [7, 1.0]])]
    runtimes, errors = relative_runtimes(traces)
    assert (runtimes[:, -1].tolist(), errors.tolist()) == ([5, 7], [0, 0])
