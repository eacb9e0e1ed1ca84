import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rosenbrock
from tests.optimize.common import X0, assert_same_model, drive
from tests.support import generations

FACTORS = np.array([0.5, 0.1, 1.0])
HOSTS = pytest.mark.parametrize("host", ["cma-es", "sep-cma-es", "xnes", "cholesky-cma-es"])
SPACES = pytest.mark.parametrize(
    "space",
    [{}, {"bounds": [(-9, 9), (-20, 20), (0, 2)]}, {"integrality": [0, 0, 1]}],
    ids=["free", "bounds", "integers"],
)


@sf.part("squeeze-once")
class SqueezeOnce(sf.Correction):
    """Narrows the first two variables, in the first generation only."""

    def correct(self, state, generation):
        model = generation.next_model
        if generation.number:
            return model
        return model._replace(shape=sf.operators.Dense(FACTORS[:, None] * model.shape.dense()))


def ratio(optimizer):
    deviations = np.sqrt(optimizer.model.covariance.diagonal())
    return deviations[1] / deviations[0]


@HOSTS
@SPACES
def test_a_corrected_shape_lasts_also_through_a_save(host, space, tmp_path):
    plain, squeezed = (
        sf.Optimizer(sf.recipe(host).replace(correction=one), X0, 0.1, seed=0, **space)
        for one in ("none", SqueezeOnce())
    )
    for optimizer in (plain, squeezed):
        drive(optimizer)
    assert ratio(squeezed) == pytest.approx(0.2 * ratio(plain))
    squeezed.save(tmp_path / "run.npz")
    loaded = sf.Optimizer.load(tmp_path / "run.npz")
    assert_same_model(loaded, squeezed)
    np.testing.assert_array_equal(drive(loaded, rounds=2), drive(squeezed, rounds=2))
    drive(plain, rounds=2)
    assert ratio(loaded) < 0.35 * ratio(plain)


@pytest.mark.parametrize("host", ["cma-es", "sep-cma-es", "xnes", "ml-eda"])
def test_damping_takes_its_share_of_each_change(host):
    damping = {"part": "damping", "center": 0.2, "step": 0.5, "shape": 0.3}
    (plain,), (damped,) = (
        generations(sf.recipe(host).replace(correction=one), ellipsoid, X0, 0.5, count=1)
        for one in ("none", damping)
    )
    old, new, taken = plain.model, plain.next_model, damped.next_model
    np.testing.assert_allclose(taken.center, 0.8 * old.center + 0.2 * new.center)
    assert taken.step == pytest.approx(np.sqrt(old.step * new.step))
    before, after, between = (model.covariance / model.step**2 for model in (old, new, taken))
    np.testing.assert_allclose(between, 0.7 * before + 0.3 * after, atol=1e-12)


@HOSTS
@SPACES
def test_a_shape_that_is_damped_to_nothing_never_changes(host, space):
    frozen = {"part": "damping", "center": 1, "step": 1, "shape": 0}
    optimizer = sf.Optimizer(sf.recipe(host).replace(correction=frozen), X0, 0.1, seed=0, **space)
    drive(optimizer, ellipsoid, rounds=25)
    free = optimizer.model.covariance[:2, :2]  # The third deviation may be held within limits.
    np.testing.assert_allclose(free / free[0, 0], np.eye(2), atol=1e-9)
    assert (optimizer.model.center != X0).all()


@HOSTS
@SPACES
def test_damping_that_takes_everything_changes_nothing(host, space):
    whole = {"part": "damping", "center": 1, "step": 1, "shape": 1 - 1e-12}
    plain, damped = (
        sf.Optimizer(sf.recipe(host).replace(correction=one), X0, 0.1, seed=0, **space)
        for one in ("none", whole)
    )
    for optimizer in (plain, damped):
        drive(optimizer, rosenbrock, rounds=1)
    np.testing.assert_allclose(damped.model.covariance, plain.model.covariance, atol=1e-9)


def test_a_shape_that_cannot_take_a_correction_says_so():
    limited = sf.recipe("lm-ma-es")
    with pytest.raises(sf.IncompatibleParts, match=r"correction\.shape = 1"):
        limited.replace(correction="damping")
    with pytest.raises(sf.PartError, match="cannot take a corrected shape"):
        drive(sf.Optimizer(limited.replace(correction=SqueezeOnce()), X0))


def test_an_evaluation_that_still_revises_is_shown_the_way():
    with pytest.raises(TypeError, match=r"Define correct\(state, generation\) in a Correction"):
        type("Old", (sf.Evaluation,), {"revise": lambda *_: None})
