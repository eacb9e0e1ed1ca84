import numpy as np
import pytest

import slsforge as sf
from tests.optimize.common import drive, sphere

CIRCLES = {"bounds": [(0, 10)] * 2, "periodic": True}
HOURS = {"bounds": [(0, 23)], "periodic": True, "integrality": True}


def around(best):
    return lambda x: (1 - np.cos((x - best) * np.pi / 5)).sum(axis=-1)


def test_x0_is_wrapped():
    assert sf.minimize(sphere, [-1, 25], max_evals=1, **CIRCLES).x.tolist() == [9, 5]
    starts = [sf.minimize(sphere, [x], max_evals=1, **HOURS).x[0] for x in (-1, 24, 47, 23.4, 23.6)]
    assert starts == [23, 0, 23, 23, 0]


def test_both_ends_of_a_whole_numbered_period_are_neighbours():
    points = sf.Optimizer("cma-es", [0], 1.5, seed=0, **HOURS).ask(4000)
    counts = np.bincount(points[:, 0].astype(int))
    assert len(counts) == 24
    assert counts[23] == pytest.approx(counts[1], rel=0.15)


@pytest.mark.parametrize("best", [0, 9.99])
@pytest.mark.parametrize("recipe", ["auto", "auto-parallel", "active-cma-es", "one-plus-one-es"])
def test_a_minimum_at_the_seam_is_found(recipe, best):
    found = sf.minimize(around(best), [1, 2], recipe=recipe, seed=0, **CIRCLES)
    assert found.success
    assert found.fun < 1e-10
    assert ((found.evaluations.x >= 0) & (found.evaluations.x <= 10)).all()


def test_the_model_crosses_the_seam_in_the_users_coordinates():
    optimizer = sf.Optimizer("cma-es", [0.5, 0.5], 0.5, seed=0, **CIRCLES)
    drive(optimizer, around(9), rounds=60)
    assert optimizer.model.center == pytest.approx(9, abs=1e-3)
    assert optimizer.model.deviations.max() < 1e-3


def test_a_told_point_is_wrapped():
    optimizer = sf.Optimizer("cma-es", [1, 1], seed=0, **CIRCLES)
    optimizer.tell([[-0.5, 10.5]], [-5.0])
    assert (optimizer.result.x.tolist(), optimizer.result.fun) == ([9.5, 0.5], -5)


def test_a_period_needs_both_bounds():
    with pytest.raises(ValueError, match="Variable 1 is periodic"):
        sf.minimize(sphere, [1, 2], bounds=[(0, 3), (0, None)], periodic=True)
    with pytest.raises(ValueError, match="periodic must be one entry, or one for each of the 2"):
        sf.minimize(sphere, [1, 2], bounds=[(0, 3)] * 2, periodic=[1, 0, 1])


def test_a_checkpoint_keeps_which_variables_are_periodic(path):
    sf.minimize(around(9), [1, 2], max_evals=20, checkpoint=path, **CIRCLES)
    with pytest.raises(sf.CheckpointError, match="periodic"):
        sf.minimize(around(9), [1, 2], checkpoint=path, bounds=CIRCLES["bounds"])
