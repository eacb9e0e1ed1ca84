import numpy as np
import pytest

import slsforge as sf


def test_an_ioh_problem():
    ioh = pytest.importorskip("ioh")
    problem = ioh.get_problem(10, instance=1, dimension=3)
    target = problem.optimum.y + 1e-8
    result = sf.minimize(problem, np.zeros(3), bounds=problem.bounds, target=target, seed=1)
    assert result.success
    assert (problem.state.evaluations, problem.state.current_best.y) == (result.nfev, result.fun)


def test_an_ioh_problem_takes_a_whole_generation():
    problem = pytest.importorskip("ioh").get_problem(1, instance=1, dimension=3)
    result = sf.minimize(problem, np.zeros(3), max_evals=100, vectorized=True, seed=1)
    assert (problem.state.evaluations, problem.state.current_best.y) == (100, result.fun)


def test_an_ioh_problem_of_integers():
    ioh = pytest.importorskip("ioh")
    problem = ioh.get_problem("OneMax", 1, 8, ioh.ProblemClass.PBO)
    result = sf.minimize(
        lambda x: -problem(x.astype(int)),
        np.zeros(8),
        bounds=[(0, 1)] * 8,
        integrality=True,
        target=-8,
        seed=1,
    )
    assert result.success


@pytest.mark.parametrize("suite", ["bbob", "bbob-mixint", "bbob-constrained"])
def test_a_cocoex_problem(suite):
    cocoex = pytest.importorskip("cocoex")
    problem = cocoex.Suite(suite, "", "dimensions:5 function_indices:1 instance_indices:1")[0]
    limits = {"type": "ineq", "fun": lambda x: -problem.constraint(x)}

    def until_hit(result):
        if problem.final_target_hit:
            raise StopIteration

    result = sf.minimize(
        problem,
        problem.initial_solution,
        bounds=list(zip(problem.lower_bounds, problem.upper_bounds, strict=True)),
        integrality=np.arange(5) < problem.number_of_integer_variables,
        constraints=[limits] if problem.number_of_constraints else (),
        recipe="ipop-cma-es",
        callback=until_hit,
        max_evals=20_000,
        seed=1,
    )
    assert problem.final_target_hit
    assert problem.evaluations == result.nfev
