import numpy as np
import pytest

import slsforge as sf

ioh = pytest.importorskip("ioh")


@pytest.mark.parametrize("seed", range(10))
def test_the_manuals_wrapper_solves_onemax(seed):
    problem = ioh.get_problem("OneMax", 1 + seed, 16, ioh.ProblemClass.PBO)
    result = sf.minimize(
        lambda x: -problem(x.astype(int)),
        np.zeros(16),
        bounds=problem.bounds,
        integrality=True,
        target=-problem.optimum.y,
        seed=seed,
    )
    assert result.success
    assert problem.state.optimum_found
    assert problem.state.evaluations == result.nfev
