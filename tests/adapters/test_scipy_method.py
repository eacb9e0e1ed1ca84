import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize

import slsforge as sf
from slsforge.lab.problems import rosenbrock, sphere


def solve(function=sphere, recipe="cma-es", **arguments):
    return optimize.minimize(function, [1, 1], method=sf.scipy_method(recipe, seed=1), **arguments)


@pytest.mark.parametrize(
    "recipe", ["cma-es", "amalgam", sf.recipe("xnes")], ids=lambda r: str(r)[:7]
)
def test_it_is_the_run_of_minimize(recipe):
    theirs = solve(rosenbrock, recipe, options={"sigma0": 0.3, "maxfev": 300})
    ours = sf.minimize(rosenbrock, [1, 1], 0.3, recipe=recipe, max_evals=300, seed=1)
    assert (theirs.nfev, theirs.status) == (300, 1)
    assert np.array_equal(theirs.recommended, ours.recommended)


def test_arguments_bounds_and_constraints():
    result = solve(
        lambda x, shift: sphere(x - shift),
        args=(-1,),
        bounds=optimize.Bounds([0, -5], 5),
        constraints={"type": "ineq", "fun": lambda x: x[1] - 0.5},
    )
    assert (result.success, result.status) == (True, 0)
    np.testing.assert_allclose(result.x, [0, 0.5], atol=1e-5)


def test_both_forms_of_callback_and_maxiter():
    points = []
    result = solve(callback=points.append, options={"maxiter": 7})
    assert (np.shape(points), result.nit, result.stop) == ((7, 2), 7, ("maxiter",))

    def enough(intermediate_result):
        if intermediate_result.fun < 1e-3:
            raise StopIteration

    result = solve(callback=enough)
    assert result.status == 99
    assert 1e-9 < result.fun < 1e-3


def test_tol_ends_the_run_sooner():
    rough = solve(tol=1e-3)
    assert rough.success
    assert rough.nfev < solve().nfev / 2
    assert abs(rough.x).max() < 1e-3


def test_a_gradient_is_ignored_and_a_misspelt_option_is_named():
    with pytest.warns(optimize.OptimizeWarning, match="sigma0"):
        result = solve(lambda x: (sphere(x), 2 * x), jac=True, options={"sigma": 1, "maxiter": 30})
    assert result.fun < 1e-3


def test_the_factory_is_not_the_method():
    with pytest.raises(TypeError, match=r"scipy_method\("):
        optimize.minimize(sphere, [1, 1], method=sf.scipy_method)


def test_maxiter_keeps_the_verdict_of_a_start_that_has_converged():
    result = solve(lambda x: sphere(x) + 5, "auto", options={"maxiter": 45, "maxfev": 5000})
    assert (result.stop[0], len(result.stop), result.success) == ("maxiter", 2, True)
    assert "maxiter = 45" in result.message
    assert "had converged" in result.message


def with_gradient(x, shift=0):
    return sphere(x - shift), 2 * (x - shift)


@pytest.mark.parametrize("seed", range(10))
def test_threads_with_a_gradient_make_the_serial_run(seed):
    def slow(x):
        time.sleep(5e-4)
        return with_gradient(x)

    # Integers repeat points, and a repeated point is what SciPy's cache answers.
    arguments = {"integrality": True, "max_evals": 100, "seed": seed, "history": True}
    with ThreadPoolExecutor(4) as executor:
        method = sf.scipy_method("cma-es", executor=executor, **arguments)
        threaded = optimize.minimize(slow, [2, 2], jac=True, method=method)
    serial = sf.minimize(sphere, [2, 2], recipe="cma-es", **arguments)
    assert (threaded.fun, threaded.nfev) == (sphere(threaded.x), serial.nfev)
    assert threaded.history == serial.history


def test_a_repeated_point_reaches_an_objective_with_a_gradient():
    calls = []
    result = solve(
        lambda x: calls.append(x) or with_gradient(x),
        jac=True,
        bounds=[(0, 1)],
        options={"integrality": True, "maxfev": 60},
    )
    assert len(calls) == result.nfev > 4


def test_an_objective_with_a_gradient_goes_to_processes_and_checkpoints(tmp_path):
    arguments = {"jac": True, "args": (3,)}
    with ProcessPoolExecutor(1) as executor:
        options = {"checkpoint": tmp_path / "run.npz", "maxfev": 30}
        solve(with_gradient, **arguments, options={**options, "executor": executor})
    resumed = solve(with_gradient, **arguments, options={**options, "maxfev": 60})
    whole = solve(lambda x: sphere(x - 3), options={"maxfev": 60})
    assert np.array_equal(resumed.x, whole.x)


@pytest.mark.parametrize("seed", range(10))
def test_basinhopping_may_hop_out_of_the_box(seed):
    points = []
    result = optimize.basinhopping(
        lambda x: points.append(x) or sphere(x - 0.3),
        [0.5, 0.5],
        niter=2,
        stepsize=10,
        minimizer_kwargs={"method": sf.scipy_method(seed=seed), "bounds": [(0, 1)] * 2},
        rng=seed,
    )
    assert 0 <= np.min(points) <= np.max(points) <= 1
    np.testing.assert_allclose(result.x, 0.3, atol=1e-5)


@pytest.mark.parametrize(
    "make_bounds",
    [
        lambda: [(0, 2)],
        lambda: np.array([[0, 2]]),
        lambda: [(None, 2)],
        lambda: optimize.Bounds(0, 2),
        lambda: zip([0, 0, 1], [2, 2, 1], strict=True),
        lambda: [(np.zeros(1), np.full(1, 2)), (None, 2), (0, None)],
    ],
)
def test_bounds_and_a_start_outside_them_are_taken_as_by_slsqp(make_bounds):
    def first_and_best(method):
        points = []
        result = optimize.minimize(
            lambda x: points.append(x.copy()) or sphere(x - [3, -1, 1]),
            [-4, 7, 0.5],
            method=method,
            bounds=make_bounds(),
        )
        return points[0], result.x

    ours, theirs = first_and_best(sf.scipy_method(seed=1)), first_and_best("SLSQP")
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("bounds", "message"), [([(0, 1), (3, 2)], "variable 1 are"), ([(0, 1)] * 3, "each of the 2")]
)
def test_bad_bounds_are_still_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        solve(bounds=bounds)


@pytest.mark.parametrize(
    "more",
    [
        {"args": np.array([2, 3])},
        {"args": [2, 3]},
        {"args": range(2, 4)},
        {"args": (2, 3), "name": "floor", "hess": None, 0: 0},
    ],
)
def test_a_constraint_is_taken_as_by_slsqp(more):
    constraint = {"type": "ineq", "fun": lambda x, a, b: a * x[0] + x[1] - b, **more}
    theirs = optimize.minimize(sphere, [1, 1], method="SLSQP", constraints=constraint)
    np.testing.assert_allclose(solve(constraints=constraint).x, theirs.x, atol=1e-4)


@pytest.mark.parametrize("recipe", sf.recipe_names())
def test_no_iterations_give_the_start(recipe):
    points = []
    result = solve(recipe=recipe, callback=points.append, options={"maxiter": 0})
    assert (result.x.tolist(), result.fun, result.nfev, result.nit) == ([1, 1], 2, 1, 0)
    assert (result.success, result.status, result.stop, points) == (False, 1, ("maxiter",), [])
    assert "maxiter = 0" in result.message


def test_maxiter_may_be_infinite_but_not_negative():
    assert solve(options={"maxiter": np.inf}).nfev == solve().nfev
    with pytest.raises(ValueError, match="maxiter"):
        solve(options={"maxiter": -1})


def test_the_method_can_be_called_directly():
    method = sf.scipy_method(seed=1)
    plain = method(lambda x, shift: sphere(x - shift), [1, 1], (3,))
    np.testing.assert_allclose(plain.x, 3, atol=1e-5)
    assert np.array_equal(method(with_gradient, [1, 1], (3,), jac=True).x, plain.x)
