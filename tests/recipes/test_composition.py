"""Parts combine: any recipe is sound, or is refused when it is built."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slsforge as sf
from slsforge.core.explanation import never_acting
from slsforge.core.plan import plan
from slsforge.core.register import registered
from slsforge.core.search import Search
from slsforge.core.slots import QUESTIONS, SLOTS
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import rosenbrock, sphere
from tests.support import costs, generations, one_round

EIGHT = [kind.slot for kind in QUESTIONS]
CATALOG = [sf.recipe(name) for name in sf.recipe_names()]
PARTS = {
    slot: [
        kind()
        for kind in registered(slot).values()
        if kind.slot == slot and kind.__module__.startswith("slsforge.")
    ]
    for slot in SLOTS
}
# For each question, answers so unlike each other that a part which heeds the slot must notice.
PROBES = {
    "base": ["gaussian", "cauchy"],
    "switch": [
        "never",
        *({"part": "on-schedule", "after": 1, "to": b} for b in ("cauchy", "gaussian")),
    ],
    "memory": [{"part": "incremental", "rate": 0.05}, {"part": "incremental", "rate": 0.2}],
    "usage": ["selected", {"part": "selected", "weights": "log-rank"}, "best-discarded"],
    "center": ["mean", {"part": "mean", "rate": 0.5}],
    "step": ["constant", {"part": "constant", "variance_factor": 2}],
    "reference": ["previous-center", "selected-mean"],
    "shape": ["fixed", "full", "with-path"],
}


def asked(recipe, n=3, count=6, function=rosenbrock, runs=None):
    """All the points of the first generations, which must be finite."""
    start = np.full(n, -1.0)
    seen = [g.points for g in generations(recipe, function, start, 0.3, count=count, runs=runs)]
    assert all(np.isfinite(points).all() for points in seen), recipe
    return np.concatenate(seen, axis=-2)


def built(host, **answers):
    try:
        return host.replace(**answers)
    except sf.IncompatibleParts as refusal:
        message = str(refusal)
    assert message.count("`") >= 2, message
    assert message.count(". ") >= 1, "a refusal gives a reason, then a way out"
    return None


def mixed(donors):
    answers = {slot: donor.parts[slot] for slot, donor in zip(EIGHT, donors, strict=True)}
    return built(sf.recipe("cma-es"), **answers)


@pytest.mark.parametrize("host", ["cma-es", "ml-eda"])
@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(SLOTS, 2)))
def test_every_pair_is_sound_or_refused(first, second, host):
    host = sf.recipe(host).replace(selection="comma")
    for one, other in itertools.product(PARTS[first], PARTS[second]):
        if recipe := built(host, **{first: one, second: other}):
            *_, last = generations(recipe, rosenbrock, [-1.0, -1.0], 0.3, count=4)
            assert np.isfinite(last.points).all(), (one, other)


def test_at_most_one_in_five_mixed_recipes_is_refused():
    random = np.random.default_rng(0)
    draws = [random.choice(len(CATALOG), 8, replace=False) for _ in range(500)]
    assert sum(mixed([CATALOG[i] for i in draw]) is None for draw in draws) <= 100


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.permutations(CATALOG), st.sampled_from([1, 2, 5]), st.sampled_from([None, 2]))
def test_a_mixed_recipe_asks_for_finite_points_whatever_the_values(donors, n, runs):
    def troubled(x):
        return np.where(
            x[..., 0] > 0, np.nan, np.where(x[..., -1] < -2, np.inf, np.floor(sphere(x)))
        )

    if recipe := mixed(donors[:8]):
        for function in (troubled, lambda x: x[..., 0]):
            asked(recipe, n, 25, function, runs if plan(recipe, n).batched else None)


def assert_no_answer_is_silently_ignored(recipe):
    sizes = plan(recipe, 3).sizes
    recipe = recipe.replace(selection={"offspring": sizes.offspring, "selected": sizes.selected})
    options = {"count": max(12, 100 // sizes.offspring)}
    own = asked(recipe, **options)
    for slot, probes in PROBES.items():
        others = [r for probe in probes if (r := built(recipe, **{slot: probe}))]
        if slot in never_acting(recipe):
            if slot != "shape":
                for other in (r for r in others if slot in never_acting(r)):
                    np.testing.assert_allclose(asked(other, **options), own, err_msg=slot)
        # The answers that wait for a model to rest are tested with `auto`, on both sides of that.
        elif len(others) > 1 and "metamodel rests" not in recipe.no_effect().get(slot, ""):
            runs = (asked(other, **options) for other in others)
            assert any(r.shape != own.shape or not np.allclose(r, own) for r in runs), (
                slot,
                recipe,
            )


@pytest.mark.parametrize("recipe", CATALOG, ids=lambda recipe: recipe.name)
def test_an_answer_changes_the_run_unless_it_is_marked(recipe):
    assert_no_answer_is_silently_ignored(recipe)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.permutations(CATALOG))
def test_a_mixed_recipe_ignores_no_answer_silently(donors):
    if recipe := mixed(donors[:8]):
        assert_no_answer_is_silently_ignored(recipe)


@pytest.mark.parametrize("recipe", CATALOG, ids=lambda recipe: recipe.name)
def test_a_run_is_the_same_alone_and_in_a_batch(recipe):
    def centers(start, seeds):
        search = Search(recipe, start, 0.3, seeds)
        loop = search.loops[-1]
        while loop.number < 12:
            one_round(loop, rosenbrock)
        return np.atleast_2d(loop.model.center)[-1]

    seeds = run_seeds(1, 3)
    alone = centers(np.zeros(4), seeds[-1:])
    np.testing.assert_allclose(centers(np.zeros((3, 4)), seeds), alone, rtol=1e-6)


class TestCouplings:
    def test_a_persistent_step_is_divided_out_and_holds_sigma0(self):
        recipe = sf.recipe("eda-previous-center").replace(step="cumulative", shape="full")
        (first,) = generations(recipe, sphere, np.ones(3), 7.0, count=1)
        steps = (first.selected - 1) / 7
        factor = first.next_model.shape.dense()
        assert first.model.step == 7
        np.testing.assert_allclose(factor @ factor.T, steps.T @ steps / len(steps))

    def test_a_temporary_step_scales_the_variance_and_is_not_divided_out(self):
        recipe = sf.recipe("eda-previous-center").replace(step={"variance_factor": 4}, shape="full")
        (first,) = generations(recipe, sphere, np.ones(3), 7.0, count=1)
        steps = first.selected - 1
        np.testing.assert_allclose(first.model.covariance, 4 * 49 * np.eye(3))
        np.testing.assert_allclose(first.next_model.covariance, 4 * steps.T @ steps / len(steps))

    @pytest.mark.parametrize(
        ("recipe", "kept"),
        [
            (sf.recipe("xnes"), True),
            (sf.recipe("xnes").replace(step="constant"), False),
            (sf.recipe("cma-es"), False),
        ],
    )
    def test_only_the_exponential_map_beside_a_persistent_step_keeps_the_volume(self, recipe, kept):
        *_, last = generations(recipe, sphere, np.ones(5), count=100)
        assert (abs(last.next_model.shape.log_determinant) < 1e-9) == kept

    @pytest.mark.parametrize("host", ["cma-es", "active-cma-es", "csa-es"])
    @pytest.mark.parametrize("base", [b for b in PARTS["base"] if not b.gaussian], ids=str)
    def test_heavy_tails_converge_on_the_sphere(self, base, host):
        recipe = sf.recipe(host).replace(base=base)
        assert np.isfinite(costs(recipe, sphere, np.ones(6), runs=9, budget=20_000)).mean() > 0.8

    def test_heavy_tails_do_not_throw_a_natural_gradient_off(self):
        recipe = sf.recipe("xnes").replace(base="cauchy")
        *_, last = generations(recipe, sphere, np.ones(6), count=500, runs=20)
        assert np.median(sphere(last.next_model.center)) < 1e-8

    def test_a_foreign_point_is_clipped_and_never_teaches_with_a_negative_weight(self):
        def learned(distance):
            search = Search(sf.recipe("active-cma-es"), np.zeros(4), 1.0, run_seeds(1, 1))
            loop = search.loops[0]
            offspring, last = loop.sample(8), np.arange(8) == 7
            offspring = offspring.injected(loop.model, np.full((8, 4), distance), last)
            return search.learn(loop, offspring.with_values(sphere(offspring.actual_points)))

        far, farther = learned(1e3), learned(1e100)
        assert np.linalg.norm(far.whitened[-1]) == pytest.approx(2 + 8 / 6)
        assert far.weights.signed[-1] == 0 > far.weights.signed[-2]
        np.testing.assert_allclose(far.next_model.covariance, farther.next_model.covariance)

    @pytest.mark.parametrize("shape", ["full", "diagonal"])
    @pytest.mark.parametrize("memory", PARTS["memory"], ids=str)
    def test_negative_weights_act_and_keep_the_shape_positive_definite(self, memory, shape):
        recipe = sf.recipe("active-cma-es").replace(memory=memory, shape=shape)
        for generation in generations(recipe, rosenbrock, np.zeros(4), count=40, runs=20):
            axes = generation.next_model.shape.axes()
            assert (axes[:, -1] > 1e-5 * axes[:, 0]).all()
        positive = recipe.replace(usage={"part": "selected", "weights": "log-rank"})
        assert not np.allclose(asked(recipe), asked(positive))

    def test_with_no_weight_the_shape_and_its_path_stay(self):
        @sf.part("nobody")
        class Nobody(sf.Usage):
            def by_rank(self, size, selected):
                return np.full(selected, 1 / selected), np.zeros(size)

        *_, last = generations(sf.recipe("cma-es").replace(usage=Nobody()), sphere, [1, 1], count=5)
        np.testing.assert_array_equal(last.next_model.shape.dense(), np.eye(2))
        assert not last.published["shape_path"].any()
