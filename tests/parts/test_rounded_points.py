import numpy as np

import slsforge as sf
from slsforge.lab.problems import sphere


def test_the_success_rule_adapts_when_every_asked_point_is_rounded():
    optimizer = sf.Optimizer("one-plus-one-es", np.ones(3), 1.0, seed=1)
    for _ in range(300):
        points = optimizer.ask().round(6)
        optimizer.tell(points, sphere(points))
    assert optimizer.model.step < 1e-3
    assert optimizer.result.fun < 1e-7
