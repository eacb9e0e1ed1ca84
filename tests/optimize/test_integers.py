import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import slsforge as sf
from slsforge.core.population import Origin
from tests.optimize import tasks
from tests.optimize.common import Logged, drive, every_kind, every_recipe, few_generations, sphere


@every_recipe
def test_all_integers_are_whole_and_inside(recipe):
    f, x0 = Logged(lambda x: sphere(x - 1.4)), np.array([3, -2, 0, 1, 4, 4])
    options = {"bounds": [(-2.5, 4.5)] * 6, "integrality": [True] * 6, "recipe": recipe, "seed": 0}
    result = sf.minimize(f, x0, max_evals=few_generations(recipe, 6), **options)
    points = np.array([*f.points, result.x, result.recommended])
    assert (points == points.round()).all()
    assert -2 <= points.min() <= points.max() <= 4
    assert not np.signbit(points[points == 0]).any()


def test_the_center_is_not_truncated():
    optimizer = sf.Optimizer("cma-es", np.arange(6), integrality=True, seed=0)
    drive(optimizer)
    assert (optimizer.model.center % 1 != 0).all()


@every_kind
def test_a_run_with_a_nearly_irrelevant_integer_ends_by_itself(recipe):
    def f(x):
        return ((x - [700, 20, 333]) ** 2 * [1, 1, 1e-9]).sum(axis=-1)

    options = {"bounds": [(1, 1000)] * 3, "integrality": True, "vectorized": True}
    result = sf.minimize(f, [500] * 3, recipe=recipe, seed=0, **options)
    assert result.x[:2].tolist() == [700, 20]
    assert result.nfev < 30_000
    assert result.success, result.message


@every_kind
def test_an_integer_does_not_freeze_under_a_small_step(recipe):
    def f(x):
        return 1e6 * x[:, 0] ** 2 + 1e-3 * (x[:, 1] - 3) ** 2 + 1e-3 * (1 - x[:, 2])

    bounds = [(None, None), (None, None), (0, 1)]
    options = {"bounds": bounds, "integrality": [0, 1, 1], "vectorized": True, "target": 1e-9}
    assert sf.minimize(f, [1e-4, 0, 0], 1e-4, recipe=recipe, seed=0, **options).success


@pytest.mark.parametrize(
    ("name", "most"),
    [("ellipsoid, flat integers, 5 + 5", 5000), ("sphere and one-max, 10 + 10", 4000)],
)
def test_the_cost_of_mixed_problems(name, most):
    task = tasks.mixed_integer()[name]
    optimizer = sf.Optimizer("active-cma-es", task.x0, task.sigma0, **task.options, seed=0, runs=9)
    while optimizer.result.nfev[0] < most:
        drive(optimizer, task.function, 20)
    assert np.median(optimizer.result.fun) <= task.target


def test_survivors_stay_the_points_that_their_values_belong_to():
    recipe = sf.recipe("cma-es").replace(selection={"part": "plus", "offspring": 6, "selected": 6})
    optimizer = sf.Optimizer(recipe, [3, 3], 0.05, integrality=[0, 1], seed=0, history=True)
    drive(optimizer, rounds=40)
    history = optimizer.history
    assert (history["origins"][1:] == Origin.SURVIVOR).any(axis=1).all()
    held = np.isfinite(history["values"])
    np.testing.assert_allclose(sphere(history["points"][held]), history["values"][held])
    # The integer's deviation was held up, far beyond what the shape has learned.
    assert history["deviations"][-1, 1] > 2 * history["axes"][-1, 0]


def test_integers_under_a_constraint():
    constraint = LinearConstraint([1, 1, 0], 4.2, np.inf)
    options = {"constraints": constraint, "integrality": [0, 1, 1], "vectorized": True}
    result = sf.minimize(lambda x: sphere(x), [3, 3, 3], 2, seed=0, **options)
    assert result.feasible
    assert result.fun == pytest.approx(8.84, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"integrality": [0, 2, 1]}, "not a list of indices, but variable 1 has 2"),
        ({"integrality": [0, 1]}, r"3 variables, but has shape \(2,\)"),
        ({"integrality": True, "bounds": [(0.2, 0.8)] * 3}, r"variable 0 .*no whole number"),
    ],
)
def test_bad_integers_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sf.Optimizer("cma-es", [0.5] * 3, **options)


def test_centering_moves_no_point_off_its_value():
    options = {"bounds": [(-3, 4), (0, 1), (None, 9), (0, 9)], "integrality": [1, 1, 1, 0]}
    optimizer, moved = sf.Optimizer("cma-es", [3, 1, 5, 5], 2, seed=0, runs=4, **options), 0
    for _ in range(20):
        points, (loop,) = optimizer.ask(), optimizer._search.loops
        drawn = loop.offspring.with_values(sphere(points))
        with np.errstate(all="ignore"):
            centered = loop.domain.moved(drawn, loop.model, loop.sizes, True)
        moved += (centered.points != drawn.points).sum()
        np.testing.assert_array_equal(loop.domain.outward(centered.points), points)
        np.testing.assert_allclose(
            loop.model.shape.apply(centered.draws), centered.steps, atol=1e-9
        )
        optimizer.tell(points, sphere(points))
    assert moved > 100


def test_integers_of_very_different_weight_are_found_quickly():
    # Without centering, most runs take longer than this.
    weights = np.logspace(0, 6, 10)
    optimizer = sf.Optimizer("active-cma-es", [4] * 10, 2, integrality=True, seed=0, runs=30)
    drive(optimizer, lambda x: x**2 @ weights, 250)
    assert (optimizer.result.fun == 0).mean() >= 0.7
