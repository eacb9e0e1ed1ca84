"""What the papers of the EDAs claim, and where it does not hold. See docs/claims/edas.md."""

import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated, slope, sphere
from tests.support import costs, generations, median_cost

ROTATED = rotated(ellipsoid, 10)
# A population of 171 with its survivors, for which the AVS family's costs are known.
SMALLER = {"offspring": 120, "selected": 51}


def last_model(recipe, function, n, count, runs=9):
    *_, last = generations(recipe, function, np.zeros(n), count=count, runs=runs)
    return last.next_model


def travel(recipe, n=10, count=60, runs=9):
    """How many initial deviations each run gets down a linear slope."""
    return -last_model(recipe, slope, n, count, runs).center[:, 0]


@pytest.mark.parametrize(("share", "distance"), [(0.3, 2.39), (0.5, 2.01)])
def test_ml_eda_travels_a_bounded_distance(share, distance):
    recipe = sf.recipe("ml-eda").replace(selection={"offspring": 1000, "selected": 1000 * share})
    assert travel(recipe, 2, 30, runs=20).mean() == pytest.approx(distance, abs=0.08)


@pytest.mark.parametrize("name", ["ams", "avs", "ct-avs", "amalgam", "iamalgam", "classifier-eda"])
def test_it_leaves_the_slope_where_ml_eda_stalls(name):
    assert travel("ml-eda", 5).max() < 4
    assert np.median(travel(name, 5)) > 1000


def test_sdr_avs_mostly_stalls_on_a_slope():
    assert np.median(travel("sdr-avs", runs=15)) < 10


class TestConstantScaling:
    @staticmethod
    def works(n, factor):
        """Whether the deviation grows along a slope, and whether it shrinks at an optimum."""
        recipe = sf.recipe("vs").replace(
            step={"variance_factor": factor}, selection={"offspring": 2000}
        )
        on_slope, in_valley = (
            np.median(last_model(recipe, function, n, 20, 3).deviations[:, 0]) / factor**0.5
            for function in (slope, sphere)
        )
        return on_slope > 1, in_valley < 1

    def test_one_constant_serves_in_two_dimensions(self):
        assert self.works(2, 4.7) == (True, True)

    @pytest.mark.parametrize(
        ("factor", "outcome"), [(1.5, (False, True)), (2.7, (False, False)), (4.7, (True, False))]
    )
    def test_in_ten_it_stalls_on_a_slope_or_diverges_in_a_valley(self, factor, outcome):
        assert self.works(10, factor) == outcome

    @pytest.mark.parametrize("n", [2, 10])
    @pytest.mark.parametrize("name", ["isotropic-gaussian-eda", "isotropic-cauchy-eda"])
    def test_an_isotropic_law_lets_one_constant_serve_both(self, name, n):
        assert np.median(travel(name, n, 30, 5)) > 1000
        assert np.median(last_model(name, sphere, n, 60, 5).deviations) < 0.1

    def test_the_isotropic_cauchy_takes_a_wider_range_of_constants(self):
        def cost(name):
            recipe = sf.recipe(name).replace(step={"variance_factor": 0.5})
            return median_cost(recipe, sphere, np.full(2, 1000.0), budget=5000)

        assert cost("isotropic-cauchy-eda") < 5000 < cost("isotropic-gaussian-eda")


@pytest.mark.parametrize("name", ["ct-avs", "sdr-avs"])
def test_a_trigger_saves_what_avs_wastes_near_the_optimum(name):
    assert median_cost(name, sphere, np.ones(10)) < 0.75 * median_cost("avs", sphere, np.ones(10))


def test_the_correlation_trigger_takes_an_optimum_for_a_slope_in_high_dimensions():
    def triggered(n):
        recipe = sf.recipe("ct-avs").replace(step={"floor": 2, "ceiling": 2})
        run = list(generations(recipe, sphere, np.zeros(n), count=12, runs=5))
        return np.mean([generation.next_step > 1 for generation in run[1:]])

    assert triggered(2) < 0.1
    assert triggered(30) > 0.25


def test_the_trigger_per_axis_leaves_a_slope_and_converges():
    recipe = sf.recipe("avs").replace(step="constant", shape="axis-scaling")
    assert median_cost(recipe, sphere, np.full(5, 1000.0), runs=5, budget=20_000) < 20_000


def test_reweighting_goes_further_than_ml_eda_but_not_far():
    same_population = sf.recipe("ml-eda").replace(selection={"offspring": 300})
    assert median_cost(same_population, sphere, np.ones(10), runs=5, budget=20_000) == np.inf
    assert 1.4 * np.median(travel(same_population)) < np.median(travel("reweighted-eda")) < 20


def test_shclvnd_follows_its_rule_and_its_schedule_limits_the_precision():
    for generation in generations("shclvnd", sphere, np.ones(4), count=2500):
        if generation.number < 5:
            old = generation.model.center
            moved = old + 0.05 * (generation.points[:3].mean(axis=0) - old)
            np.testing.assert_allclose(generation.next_center, moved)
    np.testing.assert_allclose(generation.next_model.deviations, 0.001)
    assert 1e-10 < sphere(generation.next_center) < 1e-6


def test_umdac_solves_a_separable_problem_and_not_its_rotation():
    assert median_cost("umdac", ellipsoid, np.ones(10), 2.0, runs=5, budget=20_000) < 20_000
    assert np.isinf(costs("umdac", ROTATED, np.ones(10), 2.0, runs=5, budget=20_000)).all()


def test_the_classifier_learns_the_contours():
    function = rotated(lambda x: ellipsoid(x, 1e4), 4)
    axes = np.array([[function(np.eye(4)[i] + np.eye(4)[j]) for j in range(4)] for i in range(4)])
    hessian = axes - np.diag(axes)[:, None] / 4 - np.diag(axes) / 4
    factor = last_model("classifier-eda", function, 4, 30).shape.dense()
    assert np.linalg.cond(hessian) > 9000
    assert np.median(np.linalg.cond(factor.mT @ hessian @ factor)) < 3


@pytest.mark.parametrize(
    ("name", "selection", "sigma0", "known"),
    [
        ("avs", SMALLER, 1, (13_400, 16_700)),
        ("ct-avs", SMALLER, 1, (9700, 9800)),
        ("sdr-avs", SMALLER, 1, (10_000, 14_300)),
        ("amalgam", {}, 1, (6500, 10_200)),
        ("iamalgam", {}, 1, (3000, 5500)),
        ("reweighted-eda", {}, 1, (10_200, 15_600)),
        ("classifier-eda", {}, 0.1, (9000, 15_000)),
    ],
)
def test_the_cost_is_that_of_a_separate_implementation(name, selection, sigma0, known):
    recipe, runs = sf.recipe(name).replace(selection=selection), 5 if sigma0 < 1 else 15
    measured = [median_cost(recipe, f, np.ones(10), sigma0, runs=runs) for f in (sphere, ROTATED)]
    np.testing.assert_allclose(measured, known, rtol=0.25)


def test_amalgam_matches_a_transcription():
    """Bosman, Grahl and Thierens 2008, on our draws, through a plateau that ends its patience."""

    def function(x):
        return np.maximum(sphere(x - 6), 1.0)

    n, size = 3, 32
    selected, shifted = int(0.35 * size), int(0.35 * size) // 2
    center, root, shift, factor, stalled = np.zeros(n), np.eye(n), np.zeros(n), 1.0, 0
    elite, factors = np.empty((0, n)), []
    for generation in generations("amalgam", function, center, count=60):
        origin = generation.population.origin
        draws, ahead = generation.draws[origin != 2], origin[origin != 2] == 1
        assert (len(draws), ahead.sum()) == (size - 1, shifted * (generation.number > 1))
        points = center + factor**0.5 * draws @ root.T + 2 * factor * np.outer(ahead, shift)
        if len(elite):
            better = points[function(points) < function(elite)]
            if len(better):
                stalled, ratio = 0, np.linalg.solve(factor**0.5 * root, better.mean(0) - center)
                factor = max(factor, 1) / (0.9 if np.abs(ratio).max() > 1 else 1)
            else:
                stalled += factor <= 1
                factor *= 0.9 if factor > 1 or stalled >= 25 + n else 1
                factor = max(factor, 1) if stalled < 25 + n else factor
        pool = np.concatenate((points, elite))
        best = pool[np.argsort(function(pool), kind="stable")[:selected]]
        new = best[0] if factor < 1 else best.mean(axis=0)
        shift, center, elite = new - center, new, best[:1]
        root = np.linalg.cholesky((best - center).T @ (best - center) / selected)
        np.testing.assert_allclose(generation.next_center, center, rtol=1e-6)
        np.testing.assert_allclose(generation.next_step**2, factor)
        factors.append(factor)
    assert min(factors) < 1 < max(factors)
