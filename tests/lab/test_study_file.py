import pytest

import slsforge as sf
from slsforge.lab import Grid, Sample, Study, study_names
from slsforge.lab.space import idle_slots, mixtures
from slsforge.lab.study import Layout
from slsforge.lab.study_file import layout_of

HEAD = 'recipes = ["cma-es"]\nproblems = ["sphere"]\n'


def test_a_file_names_things_beside_it(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "ml-eda"\ncenter = "best"')
    (tmp_path / "lab_losses.py").write_text("def loss(x): return x @ x")
    text = """
        Recipes = ["mine.toml", {name = "slow", extends = "cma-es", step = {rate = 0.1}}]
        baseline = "slow"
        problems = ["BBOB-moderate", {function = "lab_losses:loss", start = [1, 2], minimum = 0}]
        dimensions = 2
        instances = [3, 7]
        budget = "100 * n"
        [grid]
        extends = "mine.toml"
        selection.offspring = [100, 400]
        reference = ["previous-center", "selected-mean"]
    """
    (tmp_path / "s.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    layout = layout_of(tmp_path / "s.toml")
    outline = layout.outline
    assert (outline.name, outline.shape, outline.budgets) == ("s", (6, 1, 5, 2), [200])
    assert outline.recipes[outline.baseline].name == "slow"
    assert outline.recipes[3].name == "reference = previous-center, selection.offspring = 400"
    assert layout.recipes[3].selection.offspring == 400
    assert layout.recipes[3].center.name == "best"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "dimension = 5", "Did you mean 'dimensions'"),
        (HEAD + "dimensions = [2, 2]", "dimensions: must list different"),
        (HEAD + "runs = 0", "runs: must be a whole number"),
        (HEAD + "runs = 1e9", "more than the limit"),
        (HEAD + "instances = [[1], 2]", "instances: must be a whole number"),
        (HEAD + '[grid]\nextends = "xnes"\nbudget = 100', r"grid.budget: .*above \[grid\]"),
        ('[[problems]]\nfunction = "sphere"\nruns = 3', r"runs: .*above \[\[problems\]\]"),
        ('recipes = ["xnes"]\nproblems = [{function = "sphere", name = ["a"]}]', "must be text"),
        ('recipes = ["xnes"]\nproblems = [{function = "bbob-f1"}]', "BBOB takes no settings"),
        (HEAD + 'budget = "10 * d"', "budget: .*'d'"),
        (HEAD + "seed = true", "seed: must be a whole number"),
        (HEAD + "format = 2", "reads format 1"),
        (HEAD + 'baseline = "cmaes"', "baseline: .*Did you mean 'cma-es'"),
        (HEAD + 'paths = ["xnes", "cma-es"]', "paths: each is a pair"),
        (HEAD + '[grid]\nstep = ["constant"]', "grid: say which recipe"),
        (HEAD + '[grid]\nextends = "xnes"\nsteps = ["constant"]', "Did you mean 'step'"),
        (HEAD + '[grid]\nextends = "xnes"\nstep = ["konstant"]', "grid.step: .*'constant'"),
        (HEAD + '[grid]\nextends = "xnes"\nstep.rate = [-1]', "grid.step.rate: must be"),
        (
            HEAD + '[sample]\nextends = "xnes"\ncount = 3\nstep = ["constant"]',
            "sample.count: only 1",
        ),
        (HEAD + "[sample]\ncount = 10_000_000", "sample.count: must be"),
        ('problems = ["sphere"]', "recipes: there are none"),
        ('recipes = ["xnes"]', "problems: there are none"),
        ('recipes = ["xnes"]\nproblems = ["bbob-f25"]', "problems: unknown problem"),
        ('recipes = ["xnes"]\nproblems = ["bbob"]\ndimensions = 4', "BBOB has the dimensions"),
        ('recipes = ["xnes"]\nproblems = [{function = "sphere", sigma0 = 0}]', "sigma0 of"),
        ('recipes = ["xnes"]\nproblems = [{function = "sphere", start = "a"}]', "start: must"),
        ('recipes = ["xnes"]\nproblems = [{function = "sphere", start = [1]}]', "dimension is 5"),
        (
            'recipes = ["xnes"]\nproblems = ["cigar", {function = "cigar", rotate = true}]',
            "two are",
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(sf.RecipeError, match=rf"s\.toml: .*{message}"):
        layout_of(tmp_path / "s.toml")


@pytest.mark.parametrize("name", study_names())
def test_ready_made_studies_are_valid(name):
    assert layout_of(name).outline.summary


@pytest.mark.parametrize("n", [5000, 100_000])
def test_a_recipe_that_outgrows_the_memory_is_refused(n):
    with pytest.raises(sf.RecipeError, match="memory: one run of xnes"):
        _ = Layout(Study(recipes="xnes", problems="sphere", dimensions=n)).slices


def test_a_sample_is_valid_distinct_and_seeded():
    first, again, other = ([one for one, _ in Sample(40).members(seed)] for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) == 40


def test_a_grid_leaves_out_what_is_refused():
    selections = [{"offspring": 8, "selected": count} for count in (4, 8)]
    grid = Grid("eda-discarded", {"selection": selections, "usage": ["best-discarded", "selected"]})
    found = [(one.selection.selected, one.usage.name) for one, _ in grid.members(0)]
    assert found == [(4, "best-discarded"), (4, "selected"), (8, "selected")]


def test_recipes_of_one_name_stay_apart():
    changed = [sf.recipe("xnes").replace(center=center) for center in ("best", "mean", "best")]
    names = [one.name for one in Layout(Study(recipes=changed, problems="sphere")).outline.recipes]
    assert names == ["xnes (changed)", "xnes (changed) #2"]


def test_in_a_grid_a_part_brings_what_goes_with_it_or_is_refused():
    grid = Grid("cma-es", {"evaluation": ["surrogate", "noise-handling"]})
    found = [(one.metamodel.name, one.correction.name) for one, _ in grid.members(0)]
    assert found == [("linear-quadratic", "none"), ("none", "noise-widening")]
    vary = {"evaluation": ["direct", "descent"], "metamodel": ["none", "gaussian-process"]}
    both = [one for one, _ in Grid("cma-es", vary).members(0) if one.evaluation.name == "descent"]
    assert [one.metamodel.name for one in both] == ["gaussian-process"]


def test_a_mixture_takes_no_answer_that_it_does_not_name():
    first, second = sf.recipe("ipop-cma-es"), sf.recipe("lq-cma-es")
    slots, found = mixtures(first, second)
    assert slots == ["evaluation", "metamodel"]
    assert [list(first.diff(found[key])) for key in (1, 2, 3)] == [slots[:1], slots[1:], slots]


def test_a_study_calls_idle_only_what_never_acts_on_its_problems():
    assert "usage" not in idle_slots(sf.recipe("auto"))
    assert "reference" in idle_slots(sf.recipe("csa-es"))
    assert "ranking" in idle_slots(sf.recipe("cma-es").replace(ranking="stochastic"))
    assert "ranking" not in idle_slots(sf.recipe("cma-es"))


def test_a_listed_choice_that_no_combination_takes_is_an_error():
    with pytest.raises(sf.RecipeError, match=r"descent is refused in every .* metamodel"):
        Grid("cma-es", {"evaluation": ["direct", "descent"]}).members(0)
    assert len(Grid("cma-es", {"evaluation": "all"}).members(0)) > 1
