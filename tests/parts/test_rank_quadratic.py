import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import rosenbrock, rotation, sphere
from slsforge.parts.metamodel import bowl
from tests.optimize.common import Logged, drive
from tests.support import following, generations

LED = following("active-cma-es", "rank-quadratic")
MATRIX = np.diag([1.0, 3, 5, 10]) @ rotation(4, 1)


def rippled(x):
    return sphere(x @ MATRIX.T) * np.exp(0.2 * np.sin(1e15 * x).sum(axis=-1))


def cost(recipe, function, n, target=1e-8):
    options = {"recipe": recipe, "target": target, "max_evals": 10_000, "vectorized": True}
    results = [sf.minimize(function, np.full(n, 3.0), 1, seed=s, **options) for s in range(3)]
    return np.median([result.nfev if result.success else np.inf for result in results])


def minimum(fitted):
    return np.linalg.solve(fitted.hessian, fitted.gradient) / -2


@pytest.mark.parametrize("round_", [False, True])
def test_the_fit_finds_a_minimum_from_ranks_with_outliers_and_invalid_values(round_):
    random, place = np.random.default_rng(0), np.array([0.3, -0.2, 0.1])
    z = random.normal(size=(300, 3))
    values = np.log(sphere(z - place))
    values[:20], values[20:40] = -100 - random.random(20), np.inf
    np.testing.assert_allclose(minimum(bowl.fit(z, values, round_)), place, atol=0.05)


def test_the_stated_variance_grows_with_the_noise():
    random = np.random.default_rng(0)
    z, noise = random.normal(size=(200, 3)), random.normal(size=200)
    quiet, loud = (bowl.fit(z, sphere(z) + level * noise, False) for level in (0.1, 3))
    assert loud.variance > 10 * quiet.variance


def test_only_the_order_of_the_values_counts():
    plain, warped = Logged(rosenbrock), Logged(lambda x: np.log(rosenbrock(x)) - 7)
    for f in (plain, warped):
        sf.minimize(f, np.zeros(3), recipe=LED, max_evals=200, vectorized=True, seed=1)
    np.testing.assert_array_equal(np.vstack(plain.points), np.vstack(warped.points))


def test_it_beats_its_host_on_ripples():
    assert cost(LED, rippled, 4) < 0.7 * cost("active-cma-es", rippled, 4)


def test_the_shape_takes_the_inverse_hessian_under_the_ripples():
    *_, last = generations(LED, rippled, np.ones(4), count=50)
    assert np.linalg.cond(MATRIX @ last.next_model.shape.dense()) < 3


def test_it_converges_through_outliers():
    random = np.random.default_rng(0)

    def spoiled(x):
        return sphere(x) + 10 * (random.random(len(x)) < 0.2) * random.standard_cauchy(len(x))

    optimizers = [sf.Optimizer(LED, np.full(5, 2.0), seed=seed) for seed in range(21)]
    for optimizer in optimizers:
        drive(optimizer, spoiled, rounds=200)
    assert np.median([sphere(optimizer.model.center) for optimizer in optimizers]) < 1e-7


def test_it_leaves_a_start_with_far_too_small_a_step():
    assert sf.minimize(sphere, np.ones(4), 1e-6, recipe=LED, target=1e-8, seed=1).nfev < 2000


@pytest.mark.parametrize("host", ["xnes", "sep-cma-es"])
def test_other_hosts_gain_too(host):
    led = following(host, "rank-quadratic", ("center", "step"))
    assert cost(led, sphere, 4) < cost(host, sphere, 4)


def test_a_round_model_leaves_the_shape_to_the_recipe():
    recipe = LED.replace(metamodel={"most_variables": 3})
    *_, last = generations(recipe, lambda x: sphere(x @ MATRIX.T), np.ones(4), count=150)
    assert last.belief.maturity == 0
    assert np.linalg.cond(MATRIX @ last.next_model.shape.dense()) < 3


def test_the_model_stays_bounded_and_takes_told_points(monkeypatch):
    seen, fit = [], bowl.fit
    monkeypatch.setattr(
        bowl, "fit", lambda z, values, *rest: seen.append(values) or fit(z, values, *rest)
    )
    optimizer = sf.Optimizer(LED.replace(metamodel={"points": 20}), np.ones(4), seed=1)
    drive(optimizer, rippled, rounds=10)
    points = np.vstack((optimizer.ask(), optimizer.model.center + 0.01))
    optimizer.tell(points, values := rippled(points))
    assert max(map(len, seen)) == len(seen[-1]) == 20
    assert values[-1] in seen[-1]


def test_its_quick_convergence_is_no_collapse():
    assert all(sf.minimize(sphere, [3, 3], recipe=LED, seed=seed).success for seed in range(8))


def test_it_does_not_stall_on_a_slope_in_one_variable():
    options = {
        "recipe": following("cma-es", "rank-quadratic", ("center", "step")),
        "max_evals": 1000,
    }
    assert all(sf.minimize(sphere, [3], target=1e-8, seed=s, **options).success for s in range(10))
