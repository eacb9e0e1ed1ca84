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
