"""The answers of Pošík's survey: their formulas, and that they run in unlike recipes."""

import numpy as np
import pytest
from scipy import optimize, stats

import slsforge as sf
from slsforge.core.errors import RecipeError
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import rosenbrock, slope, sphere
from slsforge.parts import step
from slsforge.parts.classifier import separate
from slsforge.parts.progress import density_correlation
from tests.support import costs, generations

ANSWERS = [
    *(("base", name) for name in ("laplace", "uniform", "student-t", "isotropic")),
    ("switch", {"part": "on-stagnation", "after": 2}),
    ("switch", {"part": "best-fit", "sample": 6}),
    ("usage", "reweighted"),
    ("usage", {"part": "reweighted", "usage": "selected-and-discarded", "spread": True}),
    *(("center", name) for name in ("best-so-far", "classifier", "anticipated-shift")),
    ("step", "scheduled"),
    ("step", {"part": "variance-scaling", "patience": 2}),
    ("step", {"part": "variance-scaling", "trigger": "correlation"}),
    ("shape", "classifier"),
    ("shape", "axis-scaling"),
    ("shape", {"part": "axis-scaling", "shape": "diagonal"}),
    ("shape", {"part": "with-path", "shape": "axis-scaling"}),
    *(
        ("reference", name)
        for name in ("weighted-mean", "next-center", "worst", "discarded-mean", "classifier")
    ),
]
HOSTS = ["active-cma-es", "xnes", "ml-eda", "one-plus-one-es"]


def troubled(x):
    return np.where(x[..., 0] > 1.5, np.nan, np.where(x[..., -1] < 0, np.inf, np.floor(sphere(x))))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("slot", "answer"), ANSWERS, ids=str)
class TestInPlaceOfAnotherAnswer:
    @pytest.mark.parametrize("n", [1, 2])
    def test_ties_nan_and_any_count_leave_the_model_sound(self, host, slot, answer, n):
        recipe = sf.recipe(host).replace(**{slot: answer})
        (loop,) = Search(recipe, np.ones((2, n)), 1.0, run_seeds(1, 2)).loops
        for count, function in [
            (None, lambda x: np.full(x.shape[:-1], np.nan)),
            (None, troubled),
            (300, troubled),
            (1, troubled),
            (None, lambda x: np.zeros(x.shape[:-1])),
            (3, sphere),
            (None, sphere),
        ]:
            generation = loop.tell(function(loop.ask(count).points))
            assert np.isfinite(generation.points).all()
            # One point has no scatter, so only a shape with no memory may give up there.
            if not (host == "ml-eda" and count == 1):
                assert "breakdown" not in [reason.name for reason in generation.reasons]

    def test_a_run_is_the_same_alone_and_in_a_batch(self, host, slot, answer):
        def last_points(start, seeds):
            (loop,) = Search(sf.recipe(host).replace(**{slot: answer}), start, 0.3, seeds).loops
            while loop.number < 8:
                loop.tell(rosenbrock(loop.ask().points))
            return loop.ask().points

        seeds = run_seeds(1, 3)
        batch = last_points(np.zeros((3, 3)), seeds)
        np.testing.assert_allclose(batch[1], last_points(np.zeros(3), seeds[1:2]), rtol=1e-6)


class TestVarianceScaling:
    @staticmethod
    def factors(improvements, **settings):
        """c after each generation but the first, where the script says which ones improve."""
        recipe = sf.recipe("shclvnd").replace(step=step.VarianceScaling(growth=2, **settings))
        levels = iter(-np.cumsum([0, *improvements]))
        run = generations(
            recipe, lambda x: 0 * x[..., 0] + next(levels), [0.0], count=len(improvements) + 1
        )
        return [round(float(generation.next_step**2), 9) for generation in run][1:]

    def test_the_factor_stays_between_floor_and_ceiling(self):
        factors = self.factors([1, 1, 1, 0, 0, 0], trigger="always", ceiling=6)
        assert factors == [2, 4, 6, 3, 1.5, 1]

    def test_it_wraps_to_the_ceiling(self):
        factors = self.factors([0, 0, 0, 0], trigger="always", floor=0.2, ceiling=10, wraps=True)
        assert factors == [0.5, 0.25, 10, 5]

    def test_it_sinks_below_the_floor_when_patience_ends(self):
        factors = self.factors([0, 0, 0, 0, 1, 0], patience=3)
        assert factors == [1, 1, 0.5, 0.25, 1, 1]

    def test_the_correlation_is_spearmans(self):
        distances = np.random.default_rng(0).random((4, 30))
        known = [stats.spearmanr(-row, np.arange(30)).statistic for row in distances]
        np.testing.assert_allclose(density_correlation(distances), known)

    @pytest.mark.parametrize(
        ("settings", "named"),
        [
            ({"wraps": True}, "ceiling"),
            ({"floor": 2, "ceiling": 1}, "at least the floor"),
            ({"trigger": "always", "threshold": 1}, "threshold"),
        ],
    )
    def test_settings_that_contradict_each_other_are_refused(self, settings, named):
        with pytest.raises(RecipeError, match=named):
            step.VarianceScaling(**settings)


@pytest.mark.parametrize(("inner", "gradient"), [("full", [0.6, 0.8]), ("diagonal", [1.0, 0.0])])
def test_the_trigger_per_axis_enlarges_the_slope_and_not_the_valley(inner, gradient):
    along, across = np.array(gradient), np.array([gradient[1], -gradient[0]])

    def variances(shape):
        recipe = sf.recipe("ml-eda").replace(shape=shape, selection={"offspring": 5000})
        (first,) = generations(recipe, lambda x: x @ along + 3 * (x @ across) ** 2, [0, 0], count=1)
        return np.array([axis @ first.next_model.covariance @ axis for axis in (along, across)])

    ratio = variances({"part": "axis-scaling", "shape": inner}) / variances(inner)
    np.testing.assert_allclose(ratio, [10, 1], rtol=0.25)


@pytest.mark.parametrize(("size", "n"), [(60, 3), (12, 6)], ids=["many points", "few points"])
def test_the_classifier_finds_the_minimum_of_its_loss(size, n):
    steps = np.random.default_rng(0).normal(size=(size, n))
    steps = steps[np.argsort(rosenbrock(steps))]
    selected, level = size // 3, 2.0
    labels = np.where(np.arange(size) < selected, -1, 1)

    def loss(numbers):
        change, linear, constant = numbers[: n * n].reshape(n, n), numbers[n * n : -1], numbers[-1]
        scores = np.vecdot(steps @ (np.eye(n) + change), steps) + steps @ linear + constant - level
        return np.sum(np.maximum(0, 1 - labels * scores) ** 2) + numbers @ numbers

    known = optimize.minimize(loss, np.zeros(n * n + n + 1)).x
    curvature, linear = separate(steps, selected, level)
    np.testing.assert_allclose(curvature - np.eye(n), known[: n * n].reshape(n, n), atol=1e-4)
    np.testing.assert_allclose(linear, known[n * n : -1], atol=1e-4)


@pytest.mark.parametrize("host", ["one-plus-one-es", "active-cma-es"])
def test_the_classifiers_center_converges_with_few_points(host):
    recipe = sf.recipe(host).replace(center="classifier")
    assert costs(recipe, sphere, np.ones(5), runs=5, budget=3000).max() < 3000


def test_the_best_so_far_is_the_least_value_of_all_generations():
    recipe, seen = sf.recipe("cma-es").replace(center="best-so-far"), []
    for generation in generations(recipe, sphere, np.zeros(3), count=15, runs=4):
        seen.append(generation.values[:, 0])
        np.testing.assert_allclose(sphere(generation.next_center), np.min(seen, axis=0))
    assert (np.diff(seen, axis=0) > 0).any()


def test_the_mean_gives_way_to_the_best_point_while_the_factor_is_small():
    for factor, rows in ((0.5, 1), (1, 60)):
        recipe = sf.recipe("vs").replace(center={"best_below": 1}, step={"variance_factor": factor})
        (first,) = generations(recipe, sphere, np.ones(2), count=1)
        np.testing.assert_allclose(first.next_center, first.points[:rows].mean(axis=0))


@pytest.mark.parametrize(
    ("reference", "ranks"),
    [
        ("worst", slice(199, 200)),
        ({"part": "worst", "among": "selected", "count": 2}, slice(58, 60)),
        ("discarded-mean", slice(60, 75)),
        ("weighted-mean", slice(0, 60)),
        ("next-center", slice(0, 1)),
    ],
    ids=str,
)
def test_the_shape_is_the_scatter_about_the_reference(reference, ranks):
    recipe = sf.recipe("ml-eda").replace(reference=reference, center="best")
    (first,) = generations(recipe, rosenbrock, np.zeros(2), count=1)
    vectors = first.selected - first.points[ranks].mean(axis=0)
    np.testing.assert_allclose(first.next_model.covariance, vectors.T @ vectors / 59)


class TestReweighting:
    @pytest.mark.parametrize(("law", "known"), [("gaussian", stats.norm), ("cauchy", stats.cauchy)])
    def test_the_weights_are_one_over_the_density(self, law, known):
        recipe = sf.recipe("reweighted-eda").replace(base=law)
        (first,) = generations(recipe, slope, np.zeros(2), count=1)
        weights = 1 / known.pdf(first.selected).prod(axis=-1)
        center = np.average(first.selected, axis=0, weights=weights)
        np.testing.assert_allclose(first.next_center, center)
        vectors = first.selected - center
        np.testing.assert_allclose(first.next_model.covariance, vectors.T @ vectors / 90)

    def test_a_path_does_not_take_the_long_draws_for_a_short_step(self):
        recipe = sf.recipe("cma-es").replace(usage="reweighted", shape="fixed")
        random = np.random.default_rng(0)
        run = generations(
            recipe, lambda x: random.random(x.shape[:-1]), np.zeros(10), count=100, runs=40
        )
        *_, last = run
        assert abs(np.log(last.next_step).mean()) < 0.7

    def test_it_says_so_where_no_part_reads_its_weights(self):
        assert "no effect" in str(sf.recipe("ml-eda").replace(usage="reweighted").explain())
