import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import rastrigin, rotated, shifted, sphere
from tests.optimize.common import Logged

AT_ONCE = sf.recipe("active-cma-es").replace(evaluation={"part": "axis-search", "after": 0})


def first_generation(function, n):
    f, optimizer = Logged(function), sf.Optimizer(AT_ONCE, np.full(n, 2.0), 2, seed=1)
    while not optimizer.result.nit:
        points = optimizer.ask()
        optimizer.tell(points, f(points))
    return optimizer


@pytest.mark.parametrize("n", [1, 2, 7])
def test_a_separable_function_is_solved_and_the_center_follows(n):
    optimum = np.linspace(-3.3, 4.1, n)
    optimizer = first_generation(shifted(rastrigin, optimum), n)
    np.testing.assert_allclose(optimizer.model.center, optimum, atol=1e-4)
    assert optimizer.result.nfev < 150 * n


def test_any_other_function_costs_only_the_test():
    assert first_generation(rotated(rastrigin, 4, seed=1), 4).result.nfev == 6 + 8


@pytest.mark.parametrize("pair", [(0, 1), (0, 2), (1, 3), (0, 4)])
def test_one_pair_of_variables_that_interact_is_found(pair):
    assert first_generation(lambda x: sphere(x) + x[:, pair].prod(axis=1), 5).result.nfev == 8 + 8


def test_it_ends_early_where_each_axis_has_one_dip():
    assert first_generation(sphere, 4).result.nfev <= 6 + 12 * 4


def test_failed_evaluations_are_passed_over():
    optimizer = first_generation(lambda x: np.where(x.max(axis=1) > 8, np.nan, rastrigin(x)), 3)
    assert optimizer.result.fun < 1e-6


def test_a_lopsided_minimum_is_closed_in_on():
    optimum = np.array([-3.3, 0.4, 4.1])

    def lopsided(x):
        return rastrigin(np.where(x > 0, 10, 1) * x)

    optimizer = first_generation(shifted(lopsided, optimum), 3)
    np.testing.assert_allclose(optimizer.model.center, optimum, atol=1e-4)
