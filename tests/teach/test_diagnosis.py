import itertools

import numpy as np
import pytest

import slsforge as sf
from slsforge import teach
from slsforge.lab import problems
from slsforge.teach import remedies
from tests.benchmarks import diagnosis as benchmark

SMALL = {**benchmark.PROBLEMS["held-out"], "n": (4,)}


def run(recipe="active-cma-es", function=problems.sphere, x0=(3.0, 3.0, 3.0), **options):
    options = {"max_evals": 4000, "seed": 1, "vectorized": True, **options}
    return sf.minimize(function, x0, recipe=recipe, history=True, **options)


@pytest.mark.parametrize("cause", benchmark.PLANTS)
def test_planted_causes_are_named(cause):
    runs = itertools.islice(benchmark.planted(cause, SMALL, 5000), 6)
    assert [teach.diagnose(result).cause for _, result in runs].count(cause) >= 5


def test_healthy_runs_raise_no_alarm():
    runs = [benchmark.healthy(ending, SMALL, 6000) for ending in ("target", "stop", "cut")]
    causes = [teach.diagnose(r).cause for some in runs for _, r in itertools.islice(some, 7)]
    assert causes.count(None) >= 20


@pytest.mark.parametrize(
    ("name", "changes", "function", "cause", "slot"),
    [
        ("ml-eda", {}, problems.shifted(problems.sphere, 15), "collapse", "reference"),
        ("ml-eda", {"selection": {"offspring": 12}}, problems.sphere, "collapse", "memory"),
        ("vs", {"step": {"variance_factor": 20}}, problems.sphere, "diverging-step", "step"),
        ("csa-es", {"step": "constant"}, problems.sphere, "stuck-step", "step"),
        ("sep-cma-es", {}, problems.rotated(problems.cigar, 3), "shape-not-learned", "shape"),
    ],
)
def test_the_changed_recipe_cures_the_run(name, changes, function, cause, slot):
    found = teach.diagnose(run(sf.recipe(name).replace(**changes), function))
    assert (found.cause, found.slot) == (cause, slot)
    assert all(str(part) in str(found) for part in found.original.diff(found.recipe)[slot])
    assert run(found.recipe, function, max_evals=12_000, target=1e-8).success


def test_noise_gets_noise_handling():
    found = teach.diagnose(run(function=problems.noisy(problems.sphere, 1), max_evals=2000))
    assert (found.cause, found.recipe.evaluation.name) == ("noise", "noise-handling")


def test_the_evidence_gives_the_landscapes_axis_ratio():
    found = teach.diagnose(run("csa-es", lambda x: problems.cigar(x, 250_000), max_evals=2000))
    assert "500 times as long as wide" in " ".join(found.evidence)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": [(1, 5)] * 3},
        {"bounds": [(1, 5), (3, 3), (-5, 5)], "function": problems.slope},
        {"integrality": [1, 0, 0]},
        {"constraints": {"type": "ineq", "fun": lambda x: x.sum() - 1}, "vectorized": False},
        {"function": lambda x: np.where(x[:, 0] < 1, np.nan, x[:, 0])},
        {"function": lambda x: problems.sphere(x[:, :1])},
        {"function": lambda x: (problems.sphere(x) + 100).astype(np.float32)},
        {"function": problems.rastrigin, "recipe": "ipop-cma-es"},
    ],
)
def test_walls_rounding_and_local_minima_are_no_faults(options):
    found = teach.diagnose(run(**options))
    assert (found.summary, found.recipe) == ("No fault found.", None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"function": problems.slope}, "no lower bound"),
        ({"function": lambda x: np.nan * x[:, 0]}, "No value was finite"),
        ({"function": lambda x: 0 * x[:, 0] + 2}, "Every value was 2"),
        ({"max_evals": 30}, "at least 8 generations"),
    ],
)
def test_what_is_not_the_recipes_fault_is_said(options, words):
    found = teach.diagnose(run(**options))
    assert found.cause is None
    assert words in " ".join(str(found).split())


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_units_do_not_matter(scale):
    result = run(
        "ml-eda", lambda x: scale * problems.sphere(x / scale), [9 * scale] * 2, sigma0=scale
    )
    assert teach.diagnose(result).cause == "collapse"


@pytest.mark.parametrize("name", ["cma-es", "lq-cma-es", "auto"])
def test_the_remedy_for_noise_widens_the_step_and_follows_no_model(name):
    recipe = sf.recipe(name)
    slot, _, changed = remedies.choose(recipe, 3, remedies.for_noise(recipe, 3))
    assert (slot, changed.evaluation.name) == ("evaluation", "noise-handling")
    assert (changed.metamodel.name, changed.correction.name) == ("none", "noise-widening")


@pytest.mark.parametrize("name", ["auto", "auto-parallel", "lq-cma-es"])
@pytest.mark.parametrize("function", [problems.rosenbrock, problems.ellipsoid])
def test_a_run_that_a_model_leads_to_the_target_raises_no_alarm(name, function):
    result = run(name, function, target=1e-8)
    assert result.success
    assert teach.diagnose(result).cause is None
