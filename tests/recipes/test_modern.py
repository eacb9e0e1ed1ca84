"""The modern recipes: transcriptions of their papers, and what those papers claim."""

import tracemalloc

import numpy as np
import pytest
from scipy.linalg import expm

import slsforge as sf
from slsforge.lab.problems import cigar, discus, ellipsoid, rotated, sphere
from tests.support import costs, generations, median_cost

RECIPES = [
    *("sep-cma-es", "snes", "haa-xnes", "lazy-xnes", "dd-cma-es", "adaptive-encoding"),
    *("lm-ma-es", "cholesky-cma-es", "nes", "enes"),
]


def ranked(function, points, *others):
    order = np.argsort(function(points))
    return [rows[order] for rows in (points, *others)]


def shuffled_draws(recipe, function, n, count):
    """Each generation's draws, in an order that does not give the ranks away, and next model."""
    for generation in generations(recipe, function, np.ones(n), count=count):
        yield generation.draws[np.argsort(generation.draws[:, 0])], generation.next_model


def assert_model(model, center, factor):
    np.testing.assert_allclose(model.center, center, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(model.step * model.shape.dense(), factor, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("n", [1, 2, 7])
def test_haa_xnes_is_algorithm_6(n):
    f, x, sigma, root = rotated(ellipsoid, n), np.ones(n), 1.0, np.eye(n)
    for z, model in shuffled_draws("haa-xnes", f, n, 25):
        size = len(z)
        w = np.log(size / 2 + 1 / 2) - np.log(np.arange(1, size + 1))
        w, eta = w / np.abs(w).sum(), min(1, (5 + size) / (5 * n**1.5))
        _, z = ranked(f, x + sigma * z @ root.T, z)
        x = x + sigma * root @ (w @ z)
        sigma *= np.exp(eta / 2 * w @ ((z**2).sum(axis=1) / n - 1))
        terms = [np.outer(row, row) - row @ row / n * np.eye(n) for row in z]
        root = root @ expm(eta / 2 * np.tensordot(w, terms, 1))
        assert size >= 5
        assert model.step == pytest.approx(sigma)
        assert_model(model, x, sigma * root)


def test_snes_is_its_paper():
    n = 6
    x, sigma = np.ones(n), np.ones(n)
    for z, model in shuffled_draws("snes", ellipsoid, n, 40):
        u = np.maximum(0, np.log(len(z) / 2 + 1) - np.log(np.arange(1, len(z) + 1)))
        u = u / u.sum() - 1 / len(z)
        _, z = ranked(ellipsoid, x + sigma * z, z)
        x = x + sigma * (u @ z)
        sigma = sigma * np.exp((3 + np.log(n)) / (5 * n**0.5) / 2 * u @ (z**2 - 1))
        assert_model(model, x, np.diag(sigma))


def test_lm_ma_es_is_its_paper():
    n, size = 40, 15
    f, x, sigma = rotated(cigar, n), np.ones(n), 1.0
    path, vectors = np.zeros(n), np.zeros((size, n))
    w = np.log((size + 1) / 2) - np.log(np.arange(1, size // 2 + 1))
    w, c = w / w.sum(), 2 * size / n
    a, b = 1 / (1.5 ** np.arange(size) * n), size / (4.0 ** np.arange(size)[:, None] * n)

    def shaped(y, t):
        for j in range(min(t, size)):
            y = (1 - a[j]) * y + a[j] * np.outer(y @ vectors[j], vectors[j])
        return y

    for t, (z, model) in enumerate(shuffled_draws("lm-ma-es", f, n, 30)):
        points, z = ranked(f, x + sigma * shaped(z, t), z)
        x, move = w @ points[: len(w)], w @ z[: len(w)] / np.linalg.norm(w)
        path = (1 - c) * path + np.sqrt(c * (2 - c)) * move
        vectors[:] = (1 - b) * vectors + np.sqrt(b * (2 - b)) * move
        sigma *= np.exp(c / 2 * (path @ path / n - 1))
        assert_model(model, x, sigma * shaped(np.eye(n), t + 1).T)


def linear_utilities(size):
    return np.maximum(0, 1 - np.arange(size) / ((size - 1) / 2))


def test_nes_is_a_regression_on_the_scores():
    n = 3
    f, x, factor, lower = rotated(ellipsoid, n), np.ones(n), np.eye(n), np.tril_indices(n)
    for z, model in shuffled_draws(sf.recipe("nes").replace(selection={"offspring": 80}), f, n, 15):
        _, z = ranked(f, x + z @ factor.T, z)
        back = np.linalg.inv(factor).T
        scores = [[*back @ r, *(back @ (np.outer(r, r) - np.eye(n)))[lower], 1] for r in z]
        gradient = np.linalg.pinv(scores) @ linear_utilities(len(z))
        x = x + gradient[:n]
        factor[lower] += gradient[n:-1]
        assert_model(model, x, factor)


def test_enes_has_an_optimal_baseline_for_each_block():
    n = 4
    f, x, factor = rotated(ellipsoid, n), np.ones(n), np.eye(n)
    halved = np.tril(np.ones((n, n))) - np.eye(n) / 2

    def moved(gradients):
        u, squares = linear_utilities(len(gradients)), (gradients**2).sum(axis=1)
        return (u - u @ squares / squares.sum()) @ gradients / len(u)

    for z, model in shuffled_draws(sf.recipe("enes").replace(evaluation="direct"), f, n, 15):
        _, z = ranked(f, x + z @ factor.T, z)
        blocks = np.array([factor @ (halved * (np.outer(r, r) - np.eye(n))) for r in z])
        x = x + moved(z @ factor.T)
        factor = factor + np.transpose([moved(blocks[:, :, j]) for j in range(n)])
        assert_model(model, x, factor)


def test_adaptive_encoding_learns_the_covariance_of_its_paper():
    n, size = 4, 12
    recipe = sf.recipe("cma-es").replace(
        shape={"part": "adaptive-encoding", "shape": "fixed"}, selection={"offspring": size}
    )
    covariance, path = np.eye(n), np.zeros(n)
    for generation in generations(recipe, rotated(ellipsoid, n), np.ones(n), count=30):
        w, mu_eff = generation.weights.positive, generation.weights.mu_eff
        c, c_1 = n**-0.5, 0.2 / ((n + 1.3) ** 2 + mu_eff)
        c_mu = 0.2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + 0.2 * mu_eff)
        away, inverse = generation.selected - generation.model.center, np.linalg.inv(covariance)
        lengths = np.sqrt([v @ inverse @ v for v in away])
        move = w @ away
        path = (1 - c) * path + np.sqrt(c * (2 - c) * n / (move @ inverse @ move)) * move
        away *= np.sqrt(n) / np.maximum(lengths / 2, np.median(lengths))[:, None]
        covariance = (1 - c_1 - c_mu) * covariance + c_1 * np.outer(path, path)
        covariance += c_mu * away.T @ (w[:, None] * away)
        basis = generation.next_model.shape.dense()
        np.testing.assert_allclose(basis @ basis.T, covariance, atol=1e-10)
        np.testing.assert_allclose(np.triu(basis.T @ basis, 1), 0, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "turned", "on_sphere", "on_ellipsoid"),
    [
        ("snes", False, 1900, 2600),
        ("xnes", True, 6100, 8900),
        ("haa-xnes", True, 5800, 8500),
        ("dd-cma-es", True, 1200, 4000),
        ("dd-cma-es", False, 1200, 2100),
        ("cholesky-cma-es", True, 1350, 5600),
    ],
)
def test_costs_are_those_of_independent_implementations(name, turned, on_sphere, on_ellipsoid):
    hard = rotated(ellipsoid, 10) if turned else ellipsoid
    measured = [median_cost(name, f, np.ones(10), runs=9) for f in (sphere, hard)]
    assert measured == pytest.approx([on_sphere, on_ellipsoid], rel=0.15)


@pytest.mark.parametrize("name", ["sep-cma-es", "snes"])
def test_a_diagonal_shape_is_quick_along_the_axes_and_lost_under_rotation(name):
    start = np.ones(12)
    full = median_cost("cma-es", ellipsoid, start, runs=5)
    assert median_cost(name, ellipsoid, start, runs=5) < full / 1.8
    assert np.isinf(costs(name, rotated(ellipsoid, 12), start, runs=5, budget=2 * full)).all()


def test_diagonal_decoding_has_the_best_of_both():
    start, turned = np.ones(20), rotated(ellipsoid, 20)
    aligned = median_cost("dd-cma-es", ellipsoid, start, runs=3)
    assert aligned < 1.1 * median_cost("sep-cma-es", ellipsoid, start, runs=3)
    full = median_cost("active-cma-es", turned, start, runs=3)
    assert aligned < full / 2
    assert median_cost("dd-cma-es", turned, start, runs=3) < 1.12 * full


@pytest.mark.parametrize("host", ["sep-cma-es", "search-path-es", "self-adaptive-es"])
def test_adaptive_encoding_makes_an_axis_parallel_method_rotation_invariant(host):
    bare, start, turned = sf.recipe(host), np.ones(5), rotated(ellipsoid, 5)
    worn = bare.replace(shape={"part": "adaptive-encoding", "shape": bare.shape})
    cost = median_cost(worn, turned, start, runs=21)
    assert cost == pytest.approx(median_cost(worn, ellipsoid, start, runs=21), rel=0.25)
    assert np.isinf(median_cost(bare, turned, start, runs=5, budget=2 * cost))


def test_limited_memory_learns_a_long_axis_that_a_diagonal_cannot():
    n = 40
    f = rotated(lambda x: cigar(x, condition=1e4), n)
    cost = median_cost("lm-ma-es", f, np.ones(n), runs=3)
    assert cost < 45_000
    assert np.isinf(median_cost("sep-cma-es", f, np.ones(n), runs=3, budget=1.5 * cost))


def test_lazy_xnes_takes_few_exponentials_and_no_more_evaluations():
    n = 24
    seen = generations("lazy-xnes", sphere, np.ones(n), count=20)
    assert sum(g.next_model.shape is not g.model.shape for g in seen) == 10
    lazy, eager = (
        median_cost(name, sphere, np.ones(n), runs=3, target=0.1)
        for name in ("lazy-xnes", "haa-xnes")
    )
    assert lazy < 1.25 * eager


def test_nes_is_rotation_invariant():
    f = rotated(ellipsoid, 4)
    cost = median_cost("nes", f, np.ones(4))
    assert cost < 8000
    assert cost == pytest.approx(median_cost("nes", ellipsoid, np.ones(4)), rel=0.15)


def test_importance_mixing_saves_enes_a_factor_of_five():
    f, plain = rotated(ellipsoid, 5), sf.recipe("enes").replace(evaluation="direct")
    assert 5 * median_cost("enes", f, np.ones(5)) < median_cost(plain, f, np.ones(5)) < 20_000


def test_negative_weights_halve_the_cost_of_a_discus():
    n = 20
    passive, active = (
        median_cost(name, rotated(discus, n), np.ones(n), runs=3)
        for name in ("cma-es", "active-cma-es")
    )
    assert passive / active > 1.7


@pytest.mark.parametrize("name", RECIPES)
def test_a_run_is_the_same_alone_as_in_a_batch(name):
    f = rotated(ellipsoid, 4)
    *_, alone = generations(name, f, np.ones(4), count=20)
    *_, batch = generations(name, f, np.ones(4), count=20, runs=3)
    assert batch.points.ndim == 3
    np.testing.assert_allclose(batch.points[0], alone.points, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["sep-cma-es", "snes", "csa-es", "lm-ma-es"])
def test_linear_recipes_take_memory_linear_in_n(name):
    n = 10_000
    tracemalloc.start()
    try:
        for _ in generations(name, sphere, np.ones(n), 0.1, count=6):
            peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 7000 * n


@pytest.mark.parametrize("name", sorted(set(RECIPES) - {"sep-cma-es", "snes", "lm-ma-es"}))
def test_quadratic_recipes_are_refused_before_they_allocate(name):
    with pytest.raises(ValueError, match="GB"):
        sf.Optimizer(name, np.zeros(100_000), 1.0)
