"""Rank-based step rules, evenly spread draws, optimal weights and importance mixing."""

import numpy as np
import pytest
from scipy import stats

import slsforge as sf
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import ellipsoid, rotated, slope, sphere
from tests.support import generations, median_cost

RULES = ["two-point", "median-success", "population-success"]
BASES = ["mirrored", "orthogonal", "quasi-random"]
ANSWERS = [
    *(("step", name) for name in RULES),
    *(("base", name) for name in BASES),
    *(("shape", name) for name in ("chain", "adaptive-encoding", "limited-memory")),
    *(("shape", name) for name in ("factored", "triangular")),
    *(("usage", name) for name in ("optimal", "regressed")),
    ("memory", "additive"),
    ("center", "baseline-gradient"),
    ("evaluation", "importance-mixing"),
]
ISOTROPIC = sf.recipe("cma-es").replace(shape="fixed")


def loop_of(recipe, n, runs):
    (loop,) = Search(recipe, np.ones((runs, n)), 1.0, run_seeds(1, runs)).loops
    return loop


def random_values(seed=0):
    random = np.random.default_rng(seed)
    return lambda points: random.normal(size=points.shape[:-1])


def awkward(points):
    """Ties, NaN and infinities, but still a bowl."""
    values = np.floor(4 * np.log(sphere(points) + 1e-300))
    return np.where(points[..., 0] > 1.5, np.nan, np.where(points[..., 0] < -1, np.inf, values))


@pytest.mark.parametrize("host", ["active-cma-es", "xnes", "ml-eda", "one-plus-one-es"])
@pytest.mark.parametrize(("slot", "name"), ANSWERS)
def test_each_answer_is_sound_in_other_recipes(host, slot, name):
    if host == "one-plus-one-es" and slot == "step":
        with pytest.raises(sf.IncompatibleParts, match="at least 3 offspring"):
            sf.recipe(host).replace(step=name)
        return
    for n in (1, 2, 4):
        loop = loop_of(sf.recipe(host).replace(**{slot: name}), n, 5)
        best = np.full(5, np.inf)
        counts = {3: 1, 4: 2, 6: 3 * loop.sizes.offspring + 1}
        for number in range(15 if host == "ml-eda" else 40):
            points = loop.ask(
                None if host == "ml-eda" and number < 5 else counts.get(number)
            ).points
            assert np.isfinite(points).all()
            best = np.minimum(best, sphere(points).min(axis=-1))
            generation = loop.tell(awkward(points) * (np.nan if number == 8 else 1))
            assert "breakdown" not in [reason.name for reason in generation.reasons]
        assert np.median(best) < 0.6 * n


@pytest.mark.parametrize(("slot", "name"), ANSWERS)
def test_each_answer_survives_a_checkpoint(slot, name, tmp_path):
    optimizer = sf.Optimizer(sf.recipe("xnes").replace(**{slot: name}), np.ones(3), 1.0, seed=2)

    def advance(optimizer):
        for _ in range(4):
            points = optimizer.ask()
            optimizer.tell(points, sphere(points))
        return points

    advance(optimizer)
    optimizer.save(tmp_path / "run.npz")
    np.testing.assert_array_equal(
        advance(sf.Optimizer.load(tmp_path / "run.npz")), advance(optimizer)
    )


@pytest.mark.parametrize(("slot", "name"), ANSWERS)
def test_each_answer_runs_the_same_alone_as_in_a_batch(slot, name):
    recipe, f = sf.recipe("active-cma-es").replace(**{slot: name}), rotated(ellipsoid, 3)
    *_, alone = generations(recipe, f, np.ones(3), count=10)
    *_, batch = generations(recipe, f, np.ones(3), count=10, runs=3)
    np.testing.assert_allclose(batch.points[0], alone.points, rtol=1e-7, atol=1e-10)


def two_point_signal(old, new, generation):
    sides = generation.traits["probe"].tolist()
    lead = (sides.index(-1) - sides.index(1)) / 9
    return np.sign(lead) * abs(lead) ** 0.5


def median_signal(old, new, generation):
    return 2 / 10 * ((new < old[3]).sum() - 5)


def population_signal(old, new, generation):
    ranks = stats.rankdata([*old, *new])
    return (ranks[:10].sum() - ranks[10:].sum()) / 100 - 0.25


@pytest.mark.parametrize(
    ("rule", "signal", "damping"),
    [
        ("two-point", two_point_signal, 0.7 + 2 * np.log(10)),
        ("median-success", median_signal, 1.8),
        ("population-success", population_signal, 1),
    ],
)
def test_the_rank_rules_follow_their_formulas(rule, signal, damping):
    smoothed, step = 0.0, 1.0
    for generation in generations(ISOTROPIC.replace(step=rule), sphere, np.ones(10), count=30):
        if generation.number:
            heard = signal(generation.previous.values, generation.values, generation)
            smoothed = 0.7 * smoothed + 0.3 * heard
            step *= np.exp(smoothed / damping)
        assert generation.next_step == pytest.approx(step)


@pytest.mark.parametrize("rule", RULES)
def test_the_rank_rules_climb_a_slope_hold_on_a_plateau_and_suit_heavy_tails(rule):
    recipe = ISOTROPIC.replace(step=rule)
    *_, climbed = generations(recipe, slope, np.ones(10), count=40, runs=9)
    assert np.median(climbed.next_step) > 30
    for level in (0.0, np.nan, np.inf):
        *_, flat = generations(recipe, lambda x, v=level: 0 * x[..., 0] + v, np.ones(3), count=9)
        assert flat.next_step == 1
    assert median_cost(recipe.replace(base="cauchy"), sphere, np.ones(5), runs=7) < 4000


@pytest.mark.parametrize("rule", RULES)
def test_the_rank_rules_overlook_survivors(rule):
    recipe = ISOTROPIC.replace(
        step=rule, selection={"part": "plus", "offspring": 10, "selected": 3}
    )
    assert median_cost(recipe, sphere, np.ones(5), runs=7, budget=2000) < 2000


@pytest.mark.parametrize("rule", RULES)
def test_the_rank_rules_adapt_when_the_user_rounds_every_point(rule):
    optimizer = sf.Optimizer(ISOTROPIC.replace(step=rule), np.ones(4), 1.0, seed=1)
    for _ in range(80):
        points = optimizer.ask().round(9)
        optimizer.tell(points, sphere(points))
    assert optimizer.model.step < 0.01


def test_a_users_own_points_are_no_probes():
    optimizer = sf.Optimizer(ISOTROPIC.replace(step="two-point"), np.ones(6), 1.0, seed=1)
    for points in np.random.default_rng(0).normal(size=(6, 9, 6)):
        optimizer.ask()
        optimizer.tell(points, sphere(points))
    assert (optimizer.result.nit, optimizer.model.step) == (6, 1)


def test_probes_lie_along_the_last_move_and_a_generation_without_them_leaves_the_step():
    loop = loop_of(sf.recipe("cma-es").replace(step="two-point"), 5, 2)
    for _ in range(5):
        before = loop.model.center
        loop.tell(sphere(loop.ask().points))
    away = loop.ask().points[:, :2] - loop.model.center[:, None]
    np.testing.assert_allclose(away[:, 0], -away[:, 1])
    stretch = away[:, 0] / (loop.model.center - before)
    np.testing.assert_allclose(stretch, np.abs(stretch[:, :1]) * np.ones(5))
    offspring = loop.offspring.rows(1)
    generation = loop.learn(loop.select(offspring.with_values(sphere(offspring.points)), None))
    np.testing.assert_array_equal(generation.next_step, generation.model.step)


def draws_of(base, n, count, runs=400):
    return loop_of(ISOTROPIC.replace(base=base), n, runs).sample(count).draws


@pytest.mark.parametrize("wrapper", BASES)
@pytest.mark.parametrize(("law", "name"), [("gaussian", "norm"), ("cauchy", "cauchy")])
def test_each_draw_keeps_the_law_of_the_base(wrapper, law, name):
    draws = draws_of({"part": wrapper, "base": law}, 3, 5)
    assert min(stats.kstest(one, name).pvalue for one in draws.reshape(400, -1).T) > 1e-4


def test_mirrored_orthogonal_draws_come_in_pairs_at_right_angles():
    draws = draws_of({"part": "mirrored", "base": "orthogonal"}, 3, 9, runs=2)
    np.testing.assert_array_equal(draws[:, 0:8:2], -draws[:, 1::2])
    for block in (draws[:, 0:6:2], draws[:, 6::2]):
        np.testing.assert_allclose(np.triu(block @ block.mT, 1), 0, atol=1e-12)


def test_quasi_random_draws_fill_each_axis_evenly_across_generations():
    loop = loop_of(ISOTROPIC.replace(base="quasi-random"), 6, 2)
    draws = np.concatenate([loop.sample(16).draws for _ in range(128)], axis=1)
    cells = np.sort((stats.norm.cdf(draws[:, :64]) * 64).astype(int), axis=1)
    assert (cells == np.arange(64)[:, None]).all()
    assert len(np.unique(draws.reshape(-1, 6), axis=0)) == 2 * 2048


def test_wrappers_that_undo_each_other_and_too_many_variables_are_refused():
    for outer, inner in [("orthogonal", "mirrored"), ("quasi-random", "orthogonal")]:
        with pytest.raises(ValueError, match="would undo"):
            ISOTROPIC.replace(base={"part": outer, "base": inner})
    with pytest.raises(ValueError, match="21,201"):
        sf.Optimizer(ISOTROPIC.replace(base="quasi-random"), np.zeros(30_000), 1.0)


@pytest.mark.parametrize(
    ("base", "selection"), [*((base, "comma") for base in BASES), ("mirrored", "pairwise")]
)
def test_the_step_does_not_drift_under_random_selection(base, selection):
    recipe = ISOTROPIC.replace(base=base, selection=selection)
    *_, last = generations(recipe, random_values(), np.ones(10), count=200, runs=40)
    # Without the allowance for cancelling draws, mirrored ones lose a factor of e^5.
    assert abs(np.log(last.next_step).mean()) < 1.2


@pytest.mark.parametrize(
    ("base", "share"),
    [
        ("mirrored", 0.97),
        ("orthogonal", 0.93),
        ("quasi-random", 1),
        ({"part": "mirrored", "base": "orthogonal"}, 0.8),
    ],
    ids=str,
)
def test_evenly_spread_draws_save_evaluations(base, share):
    plain = sf.recipe("cma-es")
    spread = median_cost(plain.replace(base=base), sphere, np.ones(10), runs=101)
    assert spread < share * median_cost(plain, sphere, np.ones(10), runs=101)


def test_optimal_weights_double_the_progress_on_the_sphere():
    n, recipe = 200, ISOTROPIC.replace(usage="optimal", selection={"offspring": 10})
    positive, signed = recipe.usage.by_rank(10, 5)
    np.testing.assert_allclose(
        positive, np.array([1.5388, 1.0014, 0.6561, 0.3758, 0.1227]) / 3.6948, atol=2e-3
    )
    np.testing.assert_allclose(signed, [*positive, *-positive[::-1]])
    # At the best σ* for each, φ*/λ is 0.198 with the positive half and 0.396 with all.
    for weights, progress in [("positive", 0.198), ("signed", 0.396)]:
        changed = recipe.replace(center={"weights": weights, "rate": 10})
        start = np.full(n, n**-0.5)
        (first,) = generations(changed, sphere, start, 0.37 / n, count=1, runs=1000)
        gain = -n * np.log(np.linalg.norm(first.next_center, axis=-1)).mean()
        assert gain / 10 == pytest.approx(progress, rel=0.1)


def test_mixed_points_are_a_sample_of_the_new_distribution_with_their_true_values():
    recipe = sf.recipe("enes").replace(selection={"offspring": 200})
    *_, last = generations(recipe, sphere, np.ones(2), count=2, runs=200)
    assert 0.5 < (last.population.origin > 0).mean() < 0.95
    np.testing.assert_allclose(last.values, sphere(last.points))
    np.testing.assert_allclose(last.draws, last.model.shape.solve(last.model.steps_to(last.points)))
    assert np.abs(last.draws.mean(axis=(0, 1))).max() < 0.025
    assert np.abs(last.draws.var(axis=(0, 1)) - 1).max() < 0.03


def test_mixing_is_refused_where_offspring_have_no_common_density():
    with pytest.raises(sf.IncompatibleParts, match="one density"):
        sf.recipe("ams").replace(evaluation="importance-mixing")
