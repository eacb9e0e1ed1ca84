import numpy as np
import pytest
from scipy.stats import kendalltau

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rosenbrock, rotated, sphere
from slsforge.parts.metamodel.linear_quadratic import agreement
from tests.optimize import tasks


def screened(name):
    return sf.recipe(name).replace(evaluation="surrogate")


def cost(recipe, function, n, seed=1):
    result = sf.minimize(function, np.full(n, 0.3), 0.5, recipe=recipe, target=1e-8, seed=seed)
    return result.nfev if result.success else np.inf


def test_agreement_is_kendalls_tau():
    first, second = np.random.default_rng(0).integers(5, size=(2, 15)).astype(float)
    assert agreement(first, second) == pytest.approx(kendalltau(first, second).statistic)
    assert agreement(first, 0 * second) == 0


def test_a_quadratic_is_solved_once_the_archive_carries_its_model():
    # 1.1 / 0.75 times the 21 or 66 terms, and at most one generation more.
    assert cost(screened("active-cma-es"), sphere, 10) < 45
    assert cost(screened("active-cma-es"), rotated(ellipsoid, 10, seed=1), 10) < 115


@pytest.mark.parametrize("host", ["active-cma-es", "xnes"])
def test_any_host_needs_far_fewer_evaluations_on_a_smooth_valley(host):
    plain, fast = (
        np.median([cost(recipe, rosenbrock, 3, seed) for seed in range(3)])
        for recipe in (host, screened(host))
    )
    assert fast < plain / 2


def test_the_result_is_a_true_value_where_the_objective_fails_in_places():
    seen = []

    def failing(x):
        seen.append(np.nan if x[0] > 1.2 else rosenbrock(x))
        return seen[-1]

    result = sf.minimize(failing, np.zeros(2), 1.0, recipe=screened("cma-es"), target=1e-8, seed=1)
    assert np.isnan(seen).any()
    assert (result.fun, result.nfev) == (np.nanmin(seen), len(seen))
    assert result.success


def test_with_too_many_variables_it_steps_aside():
    aside = screened("cma-es").replace(metamodel={"most_terms": 3})
    assert cost(aside, sphere, 3) == cost("cma-es", sphere, 3)


@pytest.mark.parametrize("offspring", [10, 40])
def test_it_keeps_its_way_under_constraints(offspring):
    task = tasks.constrained()["g09"]
    recipe = screened("active-cma-es").replace(selection={"offspring": offspring})
    options = {"recipe": recipe, "target": task.target, "max_evals": 2000, "seed": 1}
    assert sf.minimize(*task[:3], **task.options, **options).success
