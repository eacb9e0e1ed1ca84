import tracemalloc

import numpy as np
import pytest

import slsforge as sf
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab import problems
from slsforge.lab.problems import rosenbrock, rotated, sphere

CONVERGED = {"x-tolerance", "f-tolerance"}
ONES = np.ones(4)


def ends(recipe, function, x0, sigma0=1.0, *, runs=6, budget=60_000):
    """Each run's reason to stop ("" if the budget came first), least value and evaluations."""
    centers = np.broadcast_to(np.asarray(x0, float), (runs, len(x0)))
    search = Search(sf.recipe(recipe), centers, sigma0, run_seeds(1, runs), patient=True)
    spent, best = np.zeros(runs, int), np.full(runs, np.inf)
    while search.loops:
        loop = search.loops[0]
        points, members = loop.ask().points, loop.runs
        assert np.isfinite(points).all()
        values = function(points)
        spent[members] += values.shape[-1]
        best[members] = np.fmin(best[members], np.fmin.reduce(values, axis=-1))
        search.tell(loop, values)
        over = (spent >= budget) | np.array([bool(stop) for stop in search.stops])
        if over[members].any():
            search.drop(np.flatnonzero(over))
    return {"+".join(reason.name for reason in stop) for stop in search.stops}, best, spent


def once(name):
    return sf.recipe(name).replace(restart="never")


def floored(x):
    return np.floor(sphere(x))


HEALTHY = {
    "a huge first value": (lambda x: np.expm1(np.minimum(sphere(x), 700)), 10 * ONES, 1),
    "a penalty of 1e30": (lambda x: sphere(x) + 1e30 * (x[..., 0] > 0.9), ONES, 1),
    "a far start": (sphere, 1e10 * ONES, 1),
    "a far start with a step to match": (sphere, 1e8 * ONES, 1e8),
    "a tiny step": (sphere, ONES, 1e-12),
    "a cigar of condition 1e12": (rotated(lambda x: problems.cigar(x, 1e12), 4), ONES, 1),
    "a cigar of condition 1e14": (lambda x: problems.cigar(x, 1e14), np.ones(10), 1),
    "condition 1e14": (rotated(lambda x: problems.ellipsoid(x, 1e14), 4), ONES, 1),
    "an irrelevant variable": (lambda x: sphere(x[..., 1:]), ONES, 1),
    "an irrelevant direction": (rotated(lambda x: sphere(x[..., 1:]), 4), ONES, 1),
    "a minimum that is flat to sixth order": (problems.different_powers, ONES, 1),
    "a cone": (lambda x: abs(x - 0.3).sum(axis=-1), ONES, 1),
    "a lopsided cone": (lambda x: np.maximum(x, -30 * x).sum(axis=-1), ONES, 1),
    "a slope that ends in a plateau": (lambda x: np.maximum(x[..., 0] + 1e20, 0), ONES, 1e6),
    "single precision": (lambda x: sphere(x.astype(np.float32) - 0.3).astype(float), ONES, 1),
    "a plateau at the start": (floored, 2.9 * ONES, 0.04),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_run_converges_before_it_stops(case):
    reasons, best, _ = ends("active-cma-es", *HEALTHY[case])
    assert reasons <= CONVERGED
    assert best.max() < 1e-10


def test_a_variable_that_has_converged_does_not_end_the_run():
    reasons, best, _ = ends("sep-cma-es", lambda x: sphere(x * [1e10, 1, 1, 1]), ONES)
    assert reasons <= CONVERGED
    assert best.max() < 1e-20


@pytest.mark.parametrize("function", [sphere, floored])
def test_one_plus_one_converges_before_it_stops(function):
    reasons, best, _ = ends("one-plus-one-es", function, 3 * ONES[:3])
    assert reasons <= CONVERGED
    assert best.max() < 1e-20


@pytest.mark.parametrize(
    ("offset", "f_scale", "x_scale"), [(100, 1, 1), (0, 2**-70, 1), (0, 2**70, 1), (0, 1, 2**-40)]
)
def test_rosenbrock_in_other_units(offset, f_scale, x_scale):
    def solve(offset, f_scale, x_scale):
        def function(x):
            return rosenbrock(x / x_scale) * f_scale + offset

        return sf.minimize(function, np.zeros(3), 0.5 * x_scale, seed=1, vectorized=True)

    result, plain = solve(offset, f_scale, x_scale), solve(0, 1, 1)
    assert result.success
    assert abs(result.x / x_scale - 1).max() < 1e-4
    assert offset or (result.nfev, result.stop) == (plain.nfev, plain.stop)


@pytest.mark.parametrize("name", sf.recipe_names())
def test_every_recipe_ends_a_flat_or_failing_run_with_the_reason(name):
    recipe = once(name)
    for value, reason in [(7.0, "constant"), (np.nan, "no-valid-value")]:
        result = sf.minimize(lambda x, value=value: value, [1, 1], recipe=recipe, seed=1)
        assert result.stop == (reason,)
        assert not result.success
        assert result.nit > 10


@pytest.mark.parametrize("name", sf.recipe_names())
def test_every_recipe_stops_alike_in_any_units(name):
    recipe = once(name).replace(restart={"x_tolerance": 1e-2, "max_generations": 100})

    def solve(f_scale, x_scale):
        def function(x):
            return sphere(x / x_scale) * f_scale

        start = np.full(2, 0.5 * x_scale)
        return sf.minimize(function, start, x_scale, recipe=recipe, seed=1, vectorized=True)

    plain, scaled = solve(1, 1), solve(2**70, 2**-40)
    assert scaled.stop == plain.stop
    assert scaled.nit == pytest.approx(plain.nit, abs=0.5 * plain.nit)


@pytest.mark.parametrize("name", sf.recipe_names())
def test_no_recipe_claims_a_minimum_of_a_linear_function(name):
    recipe = once(name).replace(restart={"divergence": 1e6, "max_generations": 400})
    reasons, best, _ = ends(recipe, problems.slope, [0, 0], runs=1, budget=np.inf)
    assert reasons <= {"diverged", "collapsed", "max-generations"}
    assert np.isfinite(best).all()


@pytest.mark.parametrize("name", ["active-cma-es", "ipop-cma-es", "one-plus-one-es", "amalgam"])
def test_a_linear_function_diverges(name):
    result = sf.minimize(problems.slope, ONES, recipe=name, seed=1, vectorized=True)
    assert (result.stop, result.success, result.restarts) == (("diverged",), False, 0)
    assert "diverged" in result.message
    assert np.isfinite(result.x).all()


def test_minus_infinity_has_diverged():
    def function(x):
        return np.where(x[..., 0] > 50, -np.inf, -x[..., 0])

    assert ends("cma-es", function, ONES)[0] == {"diverged"}


@pytest.mark.parametrize("name", ["cma-es", "one-plus-one-es", "iamalgam"])
def test_noise_is_stagnation(name):
    reasons, *_ = ends(name, problems.noisy(sphere, 0.01), ONES[:2], runs=4, budget=100_000)
    assert reasons == {"stagnation"}


@pytest.mark.parametrize(
    ("function", "start"), [(problems.slope, 1), (sphere, 10), (sphere, 1e9), (rosenbrock, -3)]
)
def test_an_eda_that_collapses_on_a_slope_has_not_converged(function, start):
    assert ends("ml-eda", function, start * ONES, 0.5, budget=300_000)[0] == {"collapsed"}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("csa-es", {"selection": {"part": "plus", "offspring": 1, "selected": 4}}),
        ("cma-es", {"selection": {"part": "plus", "offspring": 1, "selected": 1}}),
        ("csa-es", {"step": {"part": "scheduled", "factor": 0.7}}),
        ("ml-eda", {"selection": {"offspring": 14, "selected": 7}}),
    ],
)
def test_a_small_population_that_collapses_on_a_slope_has_not_converged(name, changes):
    optimizer = sf.Optimizer(sf.recipe(name).replace(**changes), 5 * ONES, 1.0, seed=1, runs=30)
    while not optimizer.stop:
        points = optimizer.ask()
        optimizer.tell(points, sphere(points))
    assert optimizer.result.fun.min() > 1e-3
    assert optimizer.stop.count(("collapsed",)) >= 25


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("power", [0.5, 1, 4])
def test_a_small_population_that_closes_in_has_not_collapsed(n, power):
    reasons, *_ = ends("active-cma-es", lambda x: 1 + sphere(x) ** power, ONES[:n], runs=100)
    assert reasons <= CONVERGED


@pytest.mark.parametrize(
    "changes",
    [
        {"selection": {"part": "plus", "offspring": 1, "selected": 4}},
        {"step": {"part": "scheduled", "factor": 0.7}},
    ],
)
def test_in_one_variable_no_collapse_passes_for_convergence(changes):
    reasons, best, _ = ends(sf.recipe("csa-es").replace(**changes), sphere, [8], runs=100)
    assert reasons == {"collapsed"}
    assert best.min() > 1


@pytest.mark.parametrize("name", ["active-cma-es", "one-plus-one-es"])
@pytest.mark.parametrize("beyond", [np.nan, np.inf, 9])
def test_one_variable_that_closes_in_on_an_edge_has_not_collapsed(name, beyond):
    reasons, best, _ = ends(name, lambda x: np.where(x < 0, beyond, x)[..., 0], [1], runs=30)
    assert "collapsed" not in reasons
    assert best.max() < 1e-10


@pytest.mark.parametrize("function", [sphere, lambda x: 5 + abs(x).sum(axis=-1)])
def test_an_eda_that_surrounds_the_minimum_has_converged(function):
    assert ends("ml-eda", function, 0.2 * ONES)[0] <= CONVERGED


def test_a_run_stops_alone_as_in_a_batch():
    *_, together = ends("cma-es", rosenbrock, [0, 0], runs=4)
    alone = sf.Optimizer("cma-es", [0, 0], 1, seed=run_seeds(1, 4)[2])
    while not alone.stop:
        alone.tell(points := alone.ask(), rosenbrock(points))
    assert alone.result.nfev == together[2]


def test_running_on_after_convergence_is_harmless():
    optimizer = sf.Optimizer("active-cma-es", [1, 1], 1, seed=1)
    for _ in range(2500):
        optimizer.tell(points := optimizer.ask(), sphere(points))
    assert optimizer.stop == ("x-tolerance",)
    assert abs(points).max() < 1e-15


def test_a_hundred_thousand_variables_need_linear_memory():
    with pytest.raises(ValueError, match=r"GB.*sep-cma-es"):
        sf.Optimizer("cma-es", np.ones(100_000))
    recipe = sf.recipe("sep-cma-es").replace(restart={"check_every": 1})
    tracemalloc.start()
    try:
        sf.minimize(sphere, np.ones(100_000), recipe=recipe, max_evals=100, vectorized=True)
        assert tracemalloc.get_traced_memory()[1] < 2**30
    finally:
        tracemalloc.stop()
