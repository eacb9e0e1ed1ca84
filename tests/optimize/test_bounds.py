import numpy as np
import pytest
from scipy.optimize import Bounds

import slsforge as sf
from slsforge.optimize.constraints import Constraints
from slsforge.optimize.space import Space
from tests.optimize.common import Logged, drive, every_kind, every_recipe, few_generations, sphere


@every_recipe
def test_every_point_is_inside_and_a_fixed_variable_is_exact(recipe):
    bounds = [(-2, 2), (0.3, 0.3), (0, 3), (1e-9, 2e-9), (1e7, None), (None, 0.1)]
    f = Logged(lambda x: float(np.sin(x).sum()))
    x0 = [2, 0.3, 0, 1.5e-9, 1e7, 0.1]
    budget = few_generations(recipe, 5)
    result = sf.minimize(f, x0, 5, recipe=recipe, bounds=bounds, max_evals=budget, seed=0)
    points = np.array([*f.points, result.x, result.recommended])
    assert (points >= [-2, 0.3, 0, 1e-9, 1e7, -np.inf]).all()
    assert (points <= [2, 0.3, 3, 2e-9, np.inf, 0.1]).all()
    assert f.points[0].tolist() == x0
    assert sum(point.tolist() == x0 for point in f.points) == 1


@pytest.mark.parametrize(
    "bounds", [[[-2, 2], [0, 3]], np.array([[-2, 2], [0, 3]]), Bounds([-2, 0], [2, 3])]
)
def test_two_variables_have_one_pair_each(bounds):
    result = sf.minimize(lambda x: x[0] - x[1], [0, 1], bounds=bounds, seed=0, target=-5 + 1e-9)
    np.testing.assert_allclose(result.x, [-2, 3], atol=1e-8)


@every_recipe
def test_a_fixed_variable_costs_nothing(recipe):
    options = {"recipe": recipe, "seed": 1, "max_evals": few_generations(recipe, 2)}
    three, two = Logged(lambda x: sphere(x[::2])), Logged()
    sf.minimize(three, [1, 0.3, 2], bounds=[(-4, 4), (0.3, 0.3), (-4, 4)], **options)
    sf.minimize(two, [1, 2], bounds=[(-4, 4)] * 2, **options)
    assert three.values == two.values


@every_recipe
def test_with_all_fixed_there_is_one_evaluation(recipe):
    f = Logged()
    result = sf.minimize(f, [0.3, 2], bounds=[(0.3, 0.3), (2, 2)], recipe=recipe)
    assert (f.calls, result.nfev, result.success, result.stop) == (1, 1, True, ("all-fixed",))
    assert result.x.tolist() == [0.3, 2]


def test_ask_and_tell_with_all_fixed():
    optimizer = sf.Optimizer("cma-es", [0.3], bounds=[(0.3, 0.3)])
    assert not optimizer.stop
    assert drive(optimizer).tolist() == [[0.3]]
    assert optimizer.stop == ("all-fixed",)
    assert optimizer.model.covariance.tolist() == [[0]]


@pytest.mark.parametrize(
    ("x0", "options", "message"),
    [
        ([0.5, 2, 0.5], {"bounds": [(0, 1)] * 3}, r"variable 1 is 2.0, .* \(0.0, 1.0\)"),
        ([0, 0], {"bounds": [(-1, 1), (3, 2)]}, r"variable 1 are \(3.0, 2.0\)"),
        ([0, 0], {"bounds": [(np.nan, 1), (0, 1)]}, r"variable 0 are \(nan, 1.0\)"),
        ([0, 0], {"bounds": [(0, 1), (np.inf, None)]}, r"variable 1 are \(inf, inf\)"),
        ([0, 0], {"bounds": [(0, 1)]}, "2 variables, but has 1: variable 1"),
        ([0, 0], {"bounds": [(0, 1), (0, 1), (4, 5)]}, r"\(4, 5\) for a variable 2"),
        ([0, 0], {"bounds": (0, 1)}, r"variable 0 has 0. .*\[\(low, high\)\] \* 2"),
        ([0, 0, 0], {"bounds": [[0, 0, 0], [1, 1, 1]]}, r"variable 0 has \[0, 0, 0\].*Bounds"),
        ([0, 0], {"bounds": Bounds([0] * 3, [1] * 3)}, r"2 variables, but has shape \(3,\)"),
        ([0, np.nan], {}, "x0 must be finite, but variable 1 is nan"),
        ([[0, 0], [1, 1]], {}, r"x0 .* shape \(2, 2\)"),
        ([], {}, r"x0 .* shape \(0,\)"),
        ([0, 0], {"sigma0": [1, 0]}, "is 0.0 for variable 1"),
        ([0, 0], {"sigma0": -1}, "sigma0 must be above 0"),
        ([0, 0], {"sigma0": [1, 1, 1]}, r"sigma0 .* shape \(3,\)"),
    ],
)
def test_a_bad_problem_is_refused_before_any_evaluation(x0, options, message):
    f = Logged()
    with pytest.raises(ValueError, match=message):
        sf.minimize(f, x0, **options)
    assert f.calls == 0


@pytest.mark.parametrize(
    "bounds", [[(None, None)] * 2, [(-np.inf, np.inf)] * 2, Bounds(), iter([(None, np.inf)] * 2)]
)
def test_none_and_infinity_are_no_bound(bounds):
    with_them = sf.Optimizer("cma-es", [1, 2], bounds=bounds, seed=0)
    np.testing.assert_array_equal(with_them.ask(), sf.Optimizer("cma-es", [1, 2], seed=0).ask())


@every_kind
def test_one_variable_in_a_box_far_smaller_than_sigma0(recipe):
    f = Logged(lambda x: (x[0] - 5.02) ** 2)
    result = sf.minimize(f, 5, 1, bounds=[(4.95, 5.05)], recipe=recipe, seed=0, target=1e-13)
    assert {point.shape for point in f.points} == {(1,)}
    assert 4.95 <= np.min(f.points) <= np.max(f.points) <= 5.05
    assert abs(result.x[0] - 5.02) < 1e-6


@every_kind
def test_a_corner_is_reached(recipe):
    f = Logged(lambda x: x[0] - x[1] + x[2])
    options = {"bounds": [(0, 1)] * 3, "recipe": recipe, "seed": 0, "target": -1 + 1e-9}
    result = sf.minimize(f, [0.5] * 3, **options)
    np.testing.assert_allclose(result.x, [0, 1, 0], atol=1e-8)
    assert 0 <= np.min(f.points) <= np.max(f.points) <= 1


def test_the_default_step_fits_each_range():
    ranges = np.array([1e-150, 1e-9, 1, 1e12, 1e150])
    options = {"bounds": Bounds(0, ranges), "seed": 0}
    model = sf.Optimizer("cma-es", ranges / 2, **options).model
    np.testing.assert_allclose(model.deviations, ranges / 4)
    np.testing.assert_allclose(model.center, ranges / 2)
    scaled = sf.minimize(lambda x: sphere(x / ranges - 0.2), ranges / 2, target=1e-10, **options)
    plain = sf.minimize(
        lambda x: sphere(x - 0.2), [0.5] * 5, bounds=Bounds(0, 1), target=1e-10, seed=0
    )
    assert scaled.success
    assert scaled.nfev == pytest.approx(plain.nfev, rel=0.2)


def test_the_widest_bounds_do_not_overflow():
    most = np.finfo(float).max
    points = drive(
        sf.Optimizer("cma-es", [0, 0], bounds=[(-most, most)] * 2, seed=0), lambda x: x[:, 0], 30
    )
    assert np.isfinite(points).all()


def test_the_model_is_in_the_users_coordinates():
    bounds = [(None, None), (7, 7), (None, None)]
    optimizer = sf.Optimizer("cma-es", [1, 7, 3], [0.01, 1, 100], bounds=bounds, seed=0)
    drive(optimizer, lambda x: (x[:, 0] * 100 + x[:, 2] / 100) ** 2, 15)
    model, points = optimizer.model, optimizer.ask(20_000)
    np.testing.assert_allclose(np.cov(points.T), model.covariance, rtol=0.1, atol=1e-20)
    assert (abs(points.mean(axis=0) - model.center) <= 0.05 * model.deviations).all()


def test_a_variable_without_effect_stays_within_its_range():
    optimizer = sf.Optimizer("active-cma-es", [1, 0.5], 0.3, bounds=[(None, None), (0, 1)], seed=0)
    for _ in range(60):
        drive(optimizer, lambda x: -x[:, 0])
        assert optimizer.model.deviations[1] <= 1 / 3 + 1e-12
    assert optimizer.model.deviations[0] > 100


def test_heavy_tails_converge_in_a_box():
    options = {"bounds": [(1, 4), (1, 4), (-2, 2), (-1, 3)], "target": 2 + 1e-6, "vectorized": True}
    assert sf.minimize(
        sphere, [3, 2, 1, 2], recipe="isotropic-cauchy-eda", seed=1, **options
    ).success


def test_a_thousand_variables_from_a_corner():
    optimizer = sf.Optimizer("sep-cma-es", np.zeros(1000), bounds=Bounds(0, 1), seed=0)
    points = drive(optimizer, rounds=5)
    assert 0 <= points.min() < points.max() <= 1


def test_the_map_is_continuous_and_inward_undoes_it():
    bounds = [(0, 1), (None, 2), (-3, None), (None, None)]
    space = Space(np.zeros(4), 0.3, bounds, None, Constraints((), 4))
    line = np.linspace(-9, 9, 20_001)[:, None] * np.ones(4)
    points = space.outward(line)
    assert abs(np.diff(points, axis=0)).max() <= 1.001 * (line[1, 0] - line[0, 0])
    np.testing.assert_allclose(space.inward(points, near=line), line, atol=1e-6)
    np.testing.assert_allclose(space.outward(space.inward(points)), points, atol=1e-12)
