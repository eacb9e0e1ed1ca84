import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated
from tests.benchmarks.evaluations import EAGER, problems, pycma_costs
from tests.support import costs, generations, median_cost


@pytest.mark.parametrize("name", problems(5))
def test_needs_no_more_evaluations_than_pycma(name):
    problem = problems(5)[name]
    theirs = np.median(pycma_costs(*problem, runs=21))
    assert median_cost("active-cma-es", *problem, runs=101) < 1.1 * theirs


def test_lazy_cholesky_defaults_cost_at_most_five_percent():
    problem = problems(20)["rotated ellipsoid"]
    lazy, eager = (costs(recipe, *problem, runs=12).mean() for recipe in ("active-cma-es", EAGER))
    assert lazy != eager
    assert lazy < 1.05 * eager


def test_two_changed_answers_halve_the_cost_of_xnes():
    problem = rotated(ellipsoid, 10, seed=1), np.ones(10)
    xnes = sf.recipe("xnes")
    with_csa = xnes.replace(step="cumulative")
    with_path = with_csa.replace(shape="with-path")
    plain, second, third = (median_cost(r, *problem, runs=31) for r in (xnes, with_csa, with_path))
    assert 8000 < plain < 10_000
    assert third < second < 0.6 * plain


@pytest.mark.parametrize("name", ["active-cma-es", "xnes"])
def test_step_does_not_drift_under_random_selection(name):
    random = np.random.default_rng(0)
    *_, last = generations(
        name, lambda x: random.random(x.shape[:-1]), np.ones(10), count=50, runs=400
    )
    drift = np.log(last.next_model.step)
    # CSA's path starts at zero, which costs about half a unit once.
    assert abs(drift.mean()) < 0.6
    assert drift.std() > 0.01
