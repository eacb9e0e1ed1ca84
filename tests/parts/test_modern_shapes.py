"""Chained, factored and limited-memory shapes."""

import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated, sphere
from slsforge.parts.shape.limited import Stretches
from tests.support import generations, median_cost

TURNED = rotated(ellipsoid, 10)


def chain(**settings):
    return {"part": "chain", **settings}


def covariances(recipe, count, n=10):
    seen = generations(recipe, rotated(ellipsoid, n), np.ones(n), count=count, runs=2)
    return np.array([generation.next_model.covariance for generation in seen])


@pytest.mark.parametrize("n", [1, 3, 12])
def test_stretches_are_a_sound_operator(n):
    random = np.random.default_rng(n)
    operator = Stretches(
        3 * random.normal(size=(2, 5, n)), random.uniform(0, 0.3, (2, 5)), np.array([0.5, 2])
    )
    matrix, rows = operator.dense(), random.normal(size=(2, 4, n))
    np.testing.assert_allclose(operator.solve(operator.apply(rows)), rows, atol=1e-6)
    np.testing.assert_allclose(operator.variances, (matrix**2).sum(axis=-1))
    np.testing.assert_allclose(operator.trace, (matrix**2).sum(axis=(1, 2)))
    np.testing.assert_allclose(operator.log_determinant, np.linalg.slogdet(matrix)[1])


@pytest.mark.parametrize("n", [2, 20])
def test_the_factored_update_is_the_covariance_update(n):
    recipe = sf.recipe("cma-es").replace(shape="factored", memory={"rate": 0.1})
    covariance = np.eye(n)
    for generation in generations(recipe, rotated(ellipsoid, n), np.ones(n), count=60):
        steps = generation.steps[: generation.selected_count]
        covariance = 0.9 * covariance + 0.1 * steps.T * generation.weights.positive @ steps
        shape = generation.next_model.shape
        np.testing.assert_allclose(shape.matrix @ shape.matrix.T, covariance, atol=1e-10)
        np.testing.assert_allclose(shape.inverse @ shape.matrix, np.eye(n), atol=1e-9)


def test_the_inverse_stays_true_up_to_a_condition_of_1e12():
    def f(x):
        return ellipsoid(x, condition=1e12)

    recipe = sf.recipe("active-cma-es").replace(shape={"shape": "factored"})
    *_, last = generations(recipe, rotated(f, 10), np.ones(10), count=1000)
    shape = last.next_model.shape
    assert np.linalg.cond(shape.matrix) > 1e5
    np.testing.assert_allclose(shape.inverse @ shape.matrix, np.eye(10), atol=1e-6)


def test_a_factored_shape_makes_xnes_quadratic_and_changes_nothing():
    factored = sf.recipe("haa-xnes").replace(shape="factored")
    np.testing.assert_allclose(
        covariances(factored, 20, n=16), covariances("haa-xnes", 20, n=16), atol=1e-9
    )


def test_the_additive_memory_makes_matrix_adaptation():
    recipe = sf.recipe("cma-es").replace(memory="additive", shape={"shape": "factored"})
    assert median_cost(recipe, TURNED, np.ones(10), runs=7) == pytest.approx(5100, rel=0.2)


@pytest.mark.parametrize(
    "shape",
    [
        "factored",
        "triangular",
        "chain",
        chain(first="diagonal", second="full"),
        chain(first="full", second="full"),
    ],
    ids=str,
)
def test_from_scratch_the_covariance_is_the_scatter_of_the_selected(shape):
    recipe = sf.recipe("ml-eda").replace(shape=shape)
    for generation in generations(recipe, rotated(ellipsoid, 3), np.ones(3), 0.3, count=4):
        scatter = np.cov(generation.selected.T, bias=True)
        np.testing.assert_allclose(generation.next_model.covariance, scatter, atol=1e-12)


@pytest.mark.parametrize("place", ["first", "second"])
@pytest.mark.parametrize("host", ["cma-es", "eda-best-reference", "self-adaptive-es"])
def test_a_fixed_factor_changes_nothing(host, place):
    bare = sf.recipe(host)
    chained = bare.replace(shape=chain(**{"first": "fixed", "second": "fixed", place: bare.shape}))
    np.testing.assert_allclose(covariances(chained, 8, 4), covariances(bare, 8, 4), rtol=1e-6)


def test_a_path_around_a_chain_reaches_its_factors():
    bare = sf.recipe("cma-es")
    chained = bare.replace(shape={"shape": chain(second="fixed")})
    np.testing.assert_allclose(covariances(chained, 8, 4), covariances(bare, 8, 4), rtol=1e-6)


def test_factors_with_their_own_memory_do_not_read_the_recipes():
    own = chain(first_memory="incremental", second_memory="exponential")
    recipe = sf.recipe("cma-es").replace(shape=own)
    assert "memory" in recipe.no_effect()
    changed = recipe.replace(memory={"rate": 0.5})
    np.testing.assert_array_equal(covariances(recipe, 5), covariances(changed, 5))
    assert "memory" not in recipe.replace(shape=chain(first_memory="incremental")).no_effect()


def test_damping_keeps_the_diagonal_from_spoiling_a_rotated_shape():
    damped = sf.recipe("dd-cma-es")
    free = damped.replace(shape={"damped": False})
    cost = median_cost(damped, TURNED, np.ones(10), runs=5)
    assert median_cost(free, TURNED, np.ones(10), runs=5, budget=2 * cost) > 1.5 * cost


def test_a_chain_is_refused_only_where_it_needs_a_matrix():
    recipe, start = sf.recipe("lm-ma-es"), np.ones(30_000)
    linear = recipe.replace(shape=chain(first="limited-memory"))
    *_, last = generations(linear, sphere, start, count=2)
    assert np.isfinite(last.next_model.deviations).all()
    for shape in (
        chain(first="diagonal", second="limited-memory"),
        chain(first="diagonal", second="main-vector"),
    ):
        with pytest.raises(ValueError, match="GB"):
            sf.Optimizer(recipe.replace(shape=shape), start, 1.0)
