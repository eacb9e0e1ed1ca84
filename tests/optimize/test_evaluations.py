"""`result.evaluations` and the history, against a log of the objective's calls."""

import csv

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

import slsforge as sf
from slsforge.lab.problems import rastrigin, rosenbrock
from tests.optimize.common import (
    EVERYTHING,
    TEN,
    X0,
    Logged,
    drive,
    every_kind,
    every_recipe,
    sphere,
)


def failing(x):
    return np.where(np.sin(1e3 * x[..., 0]) > 0.7, np.nan, sphere(x))


def sides(x):
    return np.stack((x[..., 0] + x[..., 1], x[..., 2] ** 2), axis=-1)


TWO_SIDED = NonlinearConstraint(sides, [1, -np.inf], [9, 50])


def assert_is_the_log(result, f):
    every = result.evaluations
    np.testing.assert_array_equal(every.x, np.vstack(f.points))
    np.testing.assert_array_equal(every.fun, np.hstack(f.values))
    np.testing.assert_array_equal(every.number, np.arange(result.nfev))
    assert (len(every), every.forgotten) == (result.nfev, 0)


@every_recipe
def test_they_are_the_calls_from_x0_to_a_budget_that_cuts_a_generation(recipe):
    result = sf.minimize(f := Logged(), X0, recipe=recipe, max_evals=223, seed=0)
    assert_is_the_log(result, f)
    assert (result.nfev, result.evaluations.x[0].tolist()) == (223, X0)
    assert result.evaluations.constraints.shape == (223, 0)


@every_recipe
def test_constraints_and_failures_are_kept_as_they_came(recipe):
    options = EVERYTHING | {"constraints": TWO_SIDED, "max_evals": 223, "seed": 0}
    result = sf.minimize(f := Logged(failing), X0, recipe=recipe, **options)
    every = result.evaluations
    assert_is_the_log(result, f)
    np.testing.assert_array_equal(every.constraints, sides(every.x))
    np.testing.assert_array_equal(every.failed, np.isnan(f.values))
    assert every.failed.any()


@pytest.mark.parametrize("vectorized", [False, True])
def test_they_run_through_the_axis_search_and_restarts(vectorized):
    f = Logged(rastrigin)
    result = sf.minimize(f, X0, 2, max_evals=900, vectorized=vectorized, seed=0)
    assert result.restarts
    assert_is_the_log(result, f)


def test_the_probes_of_a_far_result_are_among_them():
    f = Logged(lambda x: -np.log1p(x[..., 0] ** 2) + abs(x[..., 1]))
    result = sf.minimize(f, [1, 1], recipe="active-cma-es", vectorized=True, seed=0)
    # The last generation, the best point once more, and three probes.
    assert [len(points) for points in f.points[-5:]] == [6, 1, 1, 1, 1]
    assert_is_the_log(result, f)


@every_kind
def test_the_users_own_points_are_among_them_as_told(recipe):
    f, optimizer = Logged(), sf.Optimizer(recipe, X0, bounds=[(-4, 4)] * 3, seed=0)
    for k in range(6):
        drive(optimizer, f)
        own = np.array([[k, 0.5, 0.25]])  # The last is out of bounds.
        optimizer.tell(own, f(own))
    assert_is_the_log(optimizer.result, f)


def test_an_own_point_keeps_its_place_among_those_of_one_tell():
    f, optimizer = Logged(), sf.Optimizer(TEN, X0, seed=0)
    points = np.vstack((optimizer.ask(), [[0, 0.5, 0.25]]))
    optimizer.tell(points, f(points))
    assert_is_the_log(optimizer.result, f)


@every_recipe
def test_each_run_of_a_batch_has_its_own_and_no_filler(recipe):
    optimizer, logs = sf.Optimizer(recipe, X0, seed=0, runs=3), [[], [], []]
    for _ in range(12):
        points = optimizer.ask()
        for log, own, needed in zip(logs, points, optimizer.needed, strict=True):
            log += list(own[needed])
        optimizer.tell(points, rosenbrock(points))
    for every, log in zip(optimizer.result.evaluations, logs, strict=True):
        np.testing.assert_array_equal(every.x, log)
        np.testing.assert_array_equal(every.fun, rosenbrock(np.array(log)))


@every_kind
def test_a_resumed_run_has_those_of_an_unbroken_one_and_no_check(recipe, path):
    options = {"recipe": recipe, "seed": 0, **EVERYTHING}
    for budget in (23, 70):
        resumed = sf.minimize(sphere, X0, max_evals=budget, checkpoint=path, **options)
    whole = sf.minimize(f := Logged(), X0, max_evals=70, **options)
    assert resumed.resume_checks == 1
    assert_is_the_log(resumed, f)
    np.testing.assert_array_equal(resumed.evaluations.constraints, whole.evaluations.constraints)


def test_an_earlier_result_keeps_its_own():
    f, optimizer = Logged(), sf.Optimizer(TEN, X0, seed=0)
    assert optimizer.result.evaluations.x.shape == (0, 3)
    drive(optimizer, f, rounds=2)
    early = optimizer.result
    drive(optimizer, rounds=3)
    assert len(optimizer.result.evaluations) == 50
    assert_is_the_log(early, f)


def test_past_the_cap_the_best_and_the_latest_are_kept_and_that_is_said(monkeypatch):
    monkeypatch.setattr("slsforge.core.archive.MEMORY", 500_000)
    f = Logged(lambda x: np.sin(1e6 * x[:, 0]) + len(f.points))
    optimizer = sf.Optimizer(TEN.replace(selection={"offspring": 1000}), X0, seed=0)
    drive(optimizer, f, rounds=40)
    every, values = optimizer.result.evaluations, np.hstack(f.values)
    assert 1000 < len(every) <= 500_000 / (5 * 8) + 1
    assert every.forgotten == 40_000 - len(every)
    assert every.number.tolist() == [values.argmin(), *range(every.forgotten + 1, 40_000)]
    np.testing.assert_array_equal(every.x, np.vstack(f.points)[every.number])
    np.testing.assert_array_equal(every.fun, values[every.number])
    assert "the best and the latest of 40,000" in repr(every)


def test_the_frame_and_the_csv_hold_every_digit(tmp_path):
    result = sf.minimize(failing, X0, constraints=TWO_SIDED, max_evals=40, seed=0)
    every, frame = result.evaluations, result.evaluations.to_frame()
    every.to_csv(tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(newline="") as file:
        head, *rows = csv.reader(file)
    names = ["number", "x[0]", "x[1]", "x[2]", "fun", "constraints[0]", "constraints[1]"]
    assert head == list(frame) == names
    assert every.failed.any()
    for table in (np.array(rows, float), frame.to_numpy()):
        expected = np.column_stack((range(40), every.x, every.fun, every.constraints))
        np.testing.assert_array_equal(table, expected)


@sf.part("guesses-half")
class GuessesHalf(sf.Evaluation):
    """Evaluates every second offspring, and does not say that the other values are made up."""

    def request(self, state, offspring, sampling):
        return state, sf.Request(offspring.points[::2])

    def receive(self, state, offspring, values, sampling):
        return state, offspring.with_values(np.repeat(values, 2))


@pytest.mark.parametrize("options", [{}, {"bounds": [(-1, 4), (0, 30), (None, 9)]}], ids=str)
@pytest.mark.parametrize("function", [rosenbrock, rastrigin])
@pytest.mark.parametrize(
    ("recipe", "predicts"),
    [
        ("auto", False),
        ("auto-parallel", False),
        ("lq-cma-es", True),
        (TEN.replace(evaluation=GuessesHalf()), True),
    ],
    ids=["auto", "auto-parallel", "lq-cma-es", "users"],
)
def test_a_history_holds_real_evaluations_or_marks_them(recipe, predicts, function, options):
    result = sf.minimize(
        function, X0, 1, recipe=recipe, max_evals=200, history=True, seed=0, **options
    )
    history, every = result.history, result.evaluations
    held = ~np.isnan(history["values"])
    points, values = history["points"][held], history["values"][held]
    marked = history["predicted"][held].astype(bool)
    same = (points[:, None] == every.x).all(axis=-1)
    real = (same & (values[:, None] == every.fun)).any(axis=1)
    np.testing.assert_array_equal(marked, ~real)
    assert marked.any() == predicts
    # x0 is evaluated aside, and the last generation is cut.
    assert (same.any(axis=0) | (every.x == X0).all(axis=1))[: history["evaluations"][-1]].all()
