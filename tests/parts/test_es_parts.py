"""Recombination, self-adaptation, the success rule and the forerunners of CMA, part by part."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import slsforge as sf
from slsforge.core import tree
from slsforge.core.population import Origin
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import slope, sphere
from slsforge.parts.shape.derandomized import Stretched
from slsforge.parts.shape.self_adaptive import rotated
from tests.support import costs, generations

HOSTS = ["active-cma-es", "xnes", "ml-eda", "one-plus-one-es"]
ANSWERS = {
    "plus": {"selection": "plus"},
    "aged": {"selection": {"part": "plus", "age": 2}},
    "steady-state": {"selection": {"part": "plus", "offspring": 1, "selected": 4}},
    "pairwise": {"selection": "pairwise", "base": "mirrored"},
    "discrete": {"center": "recombined"},
    "weighted": {
        "center": {"part": "recombined", "recombination": "weighted"},
        "selection": {"mates": 2},
    },
    "success-rule": {"step": "success-rule"},
    "self-adaptive-step": {"step": "self-adaptive"},
    "self-adaptive-shape": {"shape": "self-adaptive"},
    "angles": {"shape": {"part": "self-adaptive", "turn": 0.1}},
    "inherited": {
        "base": "cauchy",
        "center": {"part": "anticipated-shift", "center": "recombined"},
        "step": "self-adaptive",
        "shape": {"part": "self-adaptive", "turn": 0.1, "mean": "arithmetic"},
        "selection": {"part": "plus", "mates": 2, "age": 3},
    },
    "derandomized": {"shape": "derandomized"},
    "main-vector": {"shape": "main-vector"},
    "generating-set": {"shape": "generating-set"},
    "successful": {"usage": "successful"},
    "ancestor": {"usage": {"part": "successful", "ancestor": 2}},
}


def random_values(seed=0):
    random = np.random.default_rng(seed)
    return lambda points: random.random(points.shape[:-1])


def rough_run(recipe, centers, seeds):
    """The points of a run that meets NaN, infinite and tied values, and other counts than λ."""
    (loop,) = Search(recipe, centers, 1.0, seeds).loops
    asked = []
    for number, count in enumerate([None, None, 1, 23, None, 3, None, None, None, None]):
        points = loop.ask(count).points
        values = np.where(points[..., 0] > 1.5, np.nan, sphere(points))
        if number in (4, 6, 7):
            values = np.full_like(values, {4: np.nan, 6: np.inf, 7: 0.5}[number])
        loop.tell(values)
        asked.append(points)
    return np.concatenate(asked, axis=-2)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_runs_in_any_host_and_the_same_alone_as_in_a_batch(answer, host):
    recipe, seeds = sf.recipe(host).replace(**ANSWERS[answer]), run_seeds(2, 3)
    for n in (1, 2, 5):
        batch = rough_run(recipe, np.ones((3, n)), seeds)
        assert np.isfinite(batch).all()
        np.testing.assert_allclose(rough_run(recipe, np.ones(n), seeds[1:2]), batch[1], atol=1e-6)


def offspring_centers(recombination, mates):
    """Three parents, and the points that their offspring are drawn around."""
    recipe = sf.recipe("cma-es").replace(
        center={"part": "recombined", "recombination": recombination},
        selection={"offspring": 6, "selected": 3, "mates": mates},
    )
    (loop,) = Search(recipe, np.ones(2), 1.0, run_seeds(1, 1)).loops
    first = loop.tell(sphere(loop.ask().points))
    offspring = loop.sample(300)
    mutations = loop.model.step * loop.model.shape.apply(offspring.draws)
    np.testing.assert_allclose(loop.model.step * offspring.steps, mutations)
    return first.selected, first.weights.positive, offspring.points - mutations


def assert_same_set(found, expected):
    close = np.isclose(found[:, None], np.array(expected)).all(axis=-1)
    assert close.any(axis=0).all()
    assert close.any(axis=1).all()


def test_discrete_recombination_gives_the_corners_of_the_parents_boxes():
    parents, _, centers = offspring_centers("discrete", None)
    assert_same_set(centers, list(itertools.product(*parents.T)))


@pytest.mark.parametrize("recombination", ["discrete", "intermediate", "weighted"])
def test_one_parent_is_copied(recombination):
    parents, _, centers = offspring_centers(recombination, 1)
    assert_same_set(centers, parents)


@pytest.mark.parametrize("mates", [2, 3, None])
@pytest.mark.parametrize("recombination", ["intermediate", "weighted"])
def test_mates_are_averaged(recombination, mates):
    parents, weights, centers = offspring_centers(recombination, mates)
    weights = weights if recombination == "weighted" else np.ones(3)
    sets = map(list, itertools.combinations(range(3), mates or 3))
    assert_same_set(centers, [np.average(parents[s], axis=0, weights=weights[s]) for s in sets])


def test_an_offspring_takes_point_step_and_deviations_from_the_same_parent():
    still = {"strength": 1e-9}
    (loop,) = Search(sf.recipe("fast-es"), np.ones(3), 1.0, run_seeds(1, 1)).loops
    parents = loop.tell(sphere(loop.ask().points)).population.rows(0, 30)
    unmutating = sf.recipe("fast-es").replace(step=still, shape=still)
    (twin,) = Search(unmutating, np.ones(3), 1.0, run_seeds(1, 1)).loops
    tree.restore(twin, SimpleNamespace(**tree.branches(loop)))
    born = twin.sample(1000)

    def genes(population, points):
        return np.column_stack((points, population.traits["step"], population.traits["deviations"]))

    unmutated = born.points - born.traits["step"][:, None] * born.steps
    assert_same_set(genes(born, unmutated), genes(parents, parents.points))


SELECTIONS = [
    {"part": "comma", "offspring": 10, "selected": 1},
    {"part": "comma", "offspring": 10, "selected": 5},
    {"part": "comma", "offspring": 100, "selected": 30},
    {"part": "plus", "offspring": 10, "selected": 3},
    {"part": "plus", "offspring": 1, "selected": 5},
    {"part": "plus", "offspring": 10, "selected": 5, "age": 2},
    {"part": "plus", "offspring": 10, "selected": 5, "survivors": 1},
]


@pytest.mark.parametrize("selection", SELECTIONS, ids=str)
def test_success_rule_grows_on_a_slope_and_converges_under_any_selection(selection):
    recipe = sf.recipe("one-plus-one-es").replace(center="mean", selection=selection)
    *_, last = generations(recipe, slope, np.ones(5), count=100, runs=5)
    assert (last.next_model.step > 100).all()
    assert np.isfinite(costs(recipe, sphere, np.ones(5), 100.0, runs=5, budget=50_000)).all()


def test_success_rule_leaves_the_step_alone_while_it_evaluates_the_start():
    first, second = generations("one-plus-one-es", sphere, np.ones(4), count=2)
    assert first.next_model.step == 1 != second.next_model.step


@pytest.mark.parametrize(
    ("shape", "drift"),
    [
        ("derandomized", 0),
        ({"part": "self-adaptive", "strength": 0.2}, 0),
        # The log of a mean of μ = 6 log-normal numbers has the expectation τ² (1 − 1/μ)/2.
        ({"part": "self-adaptive", "strength": 0.2, "mean": "arithmetic"}, 100 * 0.02 * 5 / 6),
    ],
)
def test_drift_of_the_deviations_under_random_selection(shape, drift):
    recipe = sf.recipe("csa-es").replace(shape=shape, selection={"offspring": 24})
    *_, last = generations(recipe, random_values(), np.ones(10), count=100, runs=50)
    assert np.log(last.next_model.shape.deviations).mean() == pytest.approx(drift, abs=0.15)


def test_rotation_is_the_product_of_plane_rotations_in_order():
    random = np.random.default_rng(0)
    rows, angles = random.normal(size=(4, 6)), random.normal(size=(4, 15))
    expected = rows.copy()
    for row, own in zip(expected, angles, strict=True):
        for (j, k), angle in zip(itertools.combinations(range(6), 2), own, strict=True):
            turned = complex(row[j], row[k]) * np.exp(1j * angle)
            row[j], row[k] = turned.real, turned.imag
    np.testing.assert_allclose(rotated(rows, angles), expected)


def test_stretched_is_a_root_of_identity_plus_rank_one():
    vector = np.random.default_rng(0).normal(size=(2, 4))
    shape = Stretched(np.array([1.0, 3.0]), vector)
    matrix = shape.dense()
    covariance = np.array([1, 9])[:, None, None] * (np.eye(4) + vector[:, None] * vector[..., None])
    np.testing.assert_allclose(matrix @ matrix.mT, covariance)
    np.testing.assert_allclose(shape.solve(matrix.mT), [np.eye(4)] * 2, atol=1e-12)
    np.testing.assert_allclose(shape.variances, np.linalg.diagonal(covariance))
    np.testing.assert_allclose(shape.log_determinant, np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(shape.axes(), np.linalg.svd(matrix, compute_uv=False))


def test_generating_set_is_the_scatter_of_its_last_paths():
    n, size, c, paths = 4, 24, 0.5, [np.zeros(4)]
    for generation in generations("generating-set-es", sphere, np.ones(n), count=30):
        move = (generation.points[0] - generation.model.center) / generation.model.step
        paths.append((1 - c) * paths[-1] + np.sqrt(c * (2 - c)) * move)
    kept, model = np.array(paths[-size:]), generation.next_model
    expected = model.step**2 * (1 + 1 / size) ** 2 / size * kept.T @ kept
    np.testing.assert_allclose(model.covariance, expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": "derandomized"},
        {"shape": "main-vector"},
        {"shape": "generating-set"},
        {"shape": "with-path", "usage": "successful"},
    ],
    ids=str,
)
def test_a_surviving_parent_teaches_nothing(changes):
    recipe = sf.recipe("one-plus-one-es").replace(**changes)
    changed = {True: [], False: []}
    for generation in generations(recipe, sphere, np.ones(3), count=80):
        before, after = generation.model.shape.dense(), generation.next_model.shape.dense()
        survived = bool(generation.population.origin[0] == Origin.SURVIVOR)
        changed[survived].append((before != after).any())
    assert changed[True]
    assert not any(changed[True])
    assert any(changed[False])


def test_only_points_worse_than_the_ancestor_get_a_negative_weight():
    recipe = sf.recipe("active-one-plus-one-cma-es").replace(usage={"ancestor": 2})
    (loop,) = Search(recipe, np.ones(3), 1.0, run_seeds(1, 1)).loops
    signed = []
    for value in [5.0, 9.0, 4.0, 4.5, 6.0, np.nan, 3.0, 4.5]:
        loop.ask()
        signed.append(loop.tell(np.array([value])).weights.signed.sum())
    assert signed == [0, 0, 1, 0, -1, -1, 1, -1]


@pytest.mark.parametrize("name", ["fast-es", "self-adaptive-es", "generating-set-es"])
def test_points_stay_finite_long_after_a_run_has_diverged(name):
    recipe = sf.recipe(name).replace(selection={"offspring": 20, "selected": 1})
    *_, last = generations(recipe, slope, np.ones(2), 1e130, count=600, runs=3)
    assert any(reason.name == "breakdown" for reason in last.reasons)
    assert np.isfinite(last.points).all()


def test_a_shapes_path_waits_while_a_self_adaptive_step_is_far_too_small():
    recipe = sf.recipe("cma-es").replace(step="self-adaptive")
    assert np.isfinite(costs(recipe, sphere, np.ones(10), 1e-6, runs=5, budget=10_000)).all()
