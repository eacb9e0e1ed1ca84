"""What the papers claim for each evolution strategy."""

from functools import partial

import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import cigar, discus, ellipsoid, rastrigin, rotated, sphere, two_axes
from tests.benchmarks.es_tables import final_value, settled_step, sized
from tests.support import generations, median_cost

TURNED = rotated(ellipsoid, 10)


def cost(recipe, function, n=10, sigma0=1.0, budget=20_000, runs=9):
    return median_cost(recipe, function, np.ones(n), sigma0, budget=budget, runs=runs)


def test_one_fifth_rule_recovers_from_a_tiny_step_and_costs_in_proportion_to_n():
    usual = cost("one-plus-one-es", sphere)
    assert cost("one-plus-one-es", sphere, sigma0=1e-9) < 1.5 * usual
    assert cost("one-plus-one-es", sphere, n=30) == pytest.approx(3 * usual, rel=0.2)
    constant = sf.recipe("one-plus-one-es").replace(step="constant")
    assert cost(constant, sphere, sigma0=0.01, budget=3 * usual) == np.inf


@pytest.mark.parametrize("name", ["self-adaptive-es", "derandomized-es", "search-path-es"])
def test_deviations_learn_the_scale_of_each_variable(name):
    count = 150 if name == "self-adaptive-es" else 500
    *_, last = generations(name, ellipsoid, np.ones(10), count=count, runs=15)
    scaled = np.log10(last.next_model.deviations * np.sqrt(ellipsoid(np.eye(10))))
    assert np.ptp(scaled.mean(axis=0)) < 0.5  # It starts at 3.
    assert np.median(last.values[:, 0]) < 1e-6


def test_self_adaptation_needs_many_parents_and_derandomization_does_not():
    derandomized = cost("derandomized-es", ellipsoid)
    assert derandomized < cost("self-adaptive-es", ellipsoid) < np.inf
    alone = sized("self-adaptive-es", 1, 10)
    assert cost(alone, ellipsoid, budget=2 * derandomized, runs=15) == np.inf


@pytest.mark.parametrize(("selected", "progress"), [(3, 1.1793), (10, 1.2422)])
def test_a_search_path_finds_the_long_steps_that_recombination_allows(selected, progress):
    best = selected * progress
    for name in ("csa-es", "search-path-es"):
        step = settled_step(sized(name, selected, 4 * selected), runs=3)
        assert step == pytest.approx(2**0.5 * best, rel=0.25)
    damped = sized("derandomized-es", selected, 4 * selected, center="mean")
    assert settled_step(damped, runs=3) < 0.6 * best


def test_fast_es_loses_its_lead_under_rotation():
    fast, gaussian = sf.recipe("fast-es"), sf.recipe("fast-es").replace(base="gaussian")
    turned = rotated(rastrigin, 10)
    assert final_value(fast, rastrigin) < 0.5 * final_value(gaussian, rastrigin)
    assert final_value(fast, turned) > 0.7 * final_value(gaussian, turned)


def test_correlated_mutations_learn_a_rotation_but_are_not_invariant():
    mild, angled = partial(ellipsoid, condition=1e3), sf.recipe("correlated-mutation-es")
    upright = angled.replace(shape={"turn": None})
    assert cost(angled, rotated(mild, 2), n=2) < 0.7 * cost(upright, rotated(mild, 2), n=2)
    along_axes = cost(angled, mild, budget=40_000, runs=5)
    assert along_axes < np.inf
    assert cost(angled, rotated(mild, 10), budget=1.5 * along_axes, runs=5) == np.inf


@pytest.mark.parametrize(
    ("name", "at_most"), [("generating-set-es", 12_000), ("haa-cma-es", 6000), ("cmsa-es", 18_000)]
)
def test_rotation_costs_a_full_shape_nothing(name, at_most):
    turned = cost(name, TURNED)
    assert turned < at_most
    assert turned == pytest.approx(cost(name, ellipsoid), rel=0.15)


def test_main_vector_learns_one_long_axis_and_no_more():
    one_axis = cost("main-vector-es", rotated(cigar, 10))
    assert one_axis < 1.25 * cost("cma-es", rotated(cigar, 10))
    assert cost("main-vector-es", rotated(two_axes, 10), budget=3 * one_axis) == np.inf


def test_cmsa_es_beats_cma_es_on_the_sphere_with_a_large_population():
    cmsa, cma = (sized(name, 100, 400) for name in ("cmsa-es", "cma-es"))
    assert cost(cmsa, sphere) < 0.9 * cost(cma, sphere, budget=30_000)


def test_one_plus_one_cma_es_beats_cma_es_on_unimodal_functions():
    assert cost("one-plus-one-cma-es", sphere) < cost("cma-es", sphere) / 1.4
    assert cost("one-plus-one-cma-es", TURNED) < cost("cma-es", TURNED) / 1.2


def test_the_active_update_gains_on_a_discus():
    function = rotated(discus, 10)
    active = cost("active-one-plus-one-cma-es", function, runs=5)
    assert cost("one-plus-one-cma-es", function, budget=1.3 * active, runs=5) == np.inf
