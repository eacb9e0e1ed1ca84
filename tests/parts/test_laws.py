"""The bases against SciPy's distributions, and the switches between them."""

import math

import numpy as np
import pytest
from scipy import stats

import slsforge as sf
from slsforge.core.stream import Stream, run_seeds
from slsforge.lab.problems import sphere
from slsforge.parts import base
from tests.support import costs, generations

BY_COORDINATE = [
    (base.Cauchy(), stats.cauchy()),
    (base.Laplace(), stats.laplace(scale=0.5**0.5)),
    (base.Uniform(), stats.uniform(-(3**0.5), 12**0.5)),
    (base.StudentT(degrees=2.5, independent=True), stats.t(2.5)),
]
RADIAL = [
    base.StudentT(),
    base.Isotropic(radius="cauchy", inside=0.3, length=1),
    base.Isotropic(radius="gaussian", inside=0.5, length=2),
]


def drawn(law, n, count=20_000):
    return law.draw(None, Stream(run_seeds(1, 1), ()), count, n)


@pytest.mark.parametrize(("law", "known"), BY_COORDINATE, ids=lambda law: getattr(law, "name", ""))
def test_each_coordinate_has_its_law(law, known):
    draws = drawn(law, 2)
    assert stats.kstest(draws.ravel(), known.cdf).statistic < 0.012
    np.testing.assert_allclose(law.log_density(draws), known.logpdf(draws), atol=1e-12)


@pytest.mark.parametrize("n", [1, 3, 200])
@pytest.mark.parametrize("law", [law for law, _ in BY_COORDINATE] + RADIAL, ids=str)
def test_the_maps_to_and_from_the_gaussian_are_inverse(law, n):
    normal = np.random.default_rng(0).normal(size=(2, 50, n)).clip(-4.5, 4.5)
    np.testing.assert_allclose(law.to_gaussian(law.from_gaussian(normal)), normal, atol=1e-7)
    assert np.isfinite(law.to_gaussian(np.outer([0, 1e-200, 1e100], np.ones(n)))).all()


def test_students_t_is_the_multivariate_one():
    law = base.StudentT(degrees=4)
    draws = drawn(law, 3)
    assert stats.kstest(sphere(draws) / 3, stats.f(3, 4).cdf).statistic < 0.015
    known = stats.multivariate_t(np.zeros(3), df=4).logpdf(draws)
    np.testing.assert_allclose(law.log_density(draws).sum(axis=-1), known)


@pytest.mark.parametrize("n", [1, 2, 10])
@pytest.mark.parametrize(("radius", "known"), [("cauchy", stats.cauchy), ("gaussian", stats.norm)])
def test_an_isotropic_length_has_the_law_of_one_variable(radius, known, n):
    draws = drawn(base.Isotropic(radius=radius, inside=0.3, length=1), n)
    lengths = np.linalg.norm(draws, axis=-1)
    assert np.mean(lengths < 1) == pytest.approx(0.3, abs=0.015)
    assert stats.kstest(lengths * known.ppf(0.65), lambda r: 2 * known.cdf(r) - 1).statistic < 0.015
    assert np.abs((draws / lengths[:, None]).mean(axis=0)).max() < 0.03


@pytest.mark.parametrize("law", RADIAL, ids=str)
def test_a_radial_density_is_that_of_the_draws(law):
    draws = drawn(law, 3)
    inside = np.linalg.norm(draws, axis=-1) < 2
    volume = np.mean(inside / np.exp(law.log_density(draws).sum(axis=-1)).clip(1e-300))
    assert volume == pytest.approx(4 / 3 * math.pi * 8, rel=0.06)


@pytest.mark.parametrize("law", ["laplace", "uniform", "student-t", "isotropic"])
def test_cumulative_adaptation_converges_with_every_law(law):
    recipe = sf.recipe("active-cma-es").replace(base=law)
    assert costs(recipe, sphere, np.ones(5), runs=5, budget=4000).max() < 4000


def test_a_long_jump_does_not_throw_a_signed_center_back():
    recipe = sf.recipe("xnes").replace(base="cauchy")
    for generation in generations(recipe, sphere, np.ones(5), count=20, runs=10):
        move = generation.model.steps_to(generation.next_center[:, None])
        assert np.abs(generation.model.shape.solve(move)).max() < 5


class TestSwitches:
    def test_stagnation_changes_the_law_and_changes_it_back(self):
        recipe = sf.recipe("shclvnd").replace(switch={"part": "on-stagnation", "after": 3})
        run = generations(recipe, lambda x: 0 * x[..., 0], np.zeros(2), count=11)
        heavy = [np.abs(generation.draws).max() > 8 for generation in run]
        assert heavy == [False] * 4 + [True] * 3 + [False] * 3 + [True]

    def test_only_the_runs_that_stagnate_change(self):
        recipe = sf.recipe("shclvnd").replace(switch={"part": "on-stagnation", "after": 3})
        clock = iter(range(100))

        def first_run_improves(x):
            return 0 * x[..., 0] - np.array([[next(clock)], [0]])

        *_, last = generations(recipe, first_run_improves, np.zeros(2), count=6, runs=2)
        assert (np.abs(last.draws).max(axis=(1, 2)) > 8).tolist() == [False, True]

    def test_the_best_fit_is_chosen_axis_by_axis(self):
        def three_laws(x):
            """Selection by these values leaves x₀ normal, x₁ Laplace and x₂ uniform."""
            odds = x[..., 1] ** 2 / 2 - 4 * np.abs(x[..., 1])
            chance = np.random.default_rng(0).gumbel(size=odds.shape)
            return -(odds + chance) + 1e9 * (np.abs(x[..., 2]) > 0.5)

        recipe = sf.recipe("umdac").replace(selection={"offspring": 40_000, "selected": 1000})
        _, second = generations(recipe, three_laws, np.zeros(3), count=2, runs=2)
        kurtosis = stats.kurtosis(second.draws, axis=1)
        np.testing.assert_allclose(kurtosis, [[0, 3, -1.2]] * 2, atol=0.15, rtol=0.2)

    def test_a_small_selection_is_tested_over_several_generations(self):
        recipe = sf.recipe("cma-es").replace(switch="best-fit", selection={"offspring": 10})
        run = generations(recipe, sphere, np.ones(5), count=5, runs=10)
        switched = [any(mask.any() for _, mask in g.next_model.law.switched) for g in run]
        assert switched == [False, False, False, True, True]
