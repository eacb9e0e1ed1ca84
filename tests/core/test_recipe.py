import copy
import pickle
import re
from pathlib import Path

import attrs
import pytest

import slsforge as sf
from slsforge.core.plan import plan
from slsforge.core.register import registered
from slsforge.core.slots import QUESTIONS, SLOTS
from slsforge.parts import BySize, reference, selection, shape, step


def test_replace_changes_one_answer_and_diff_names_it():
    eda = sf.recipe("ml-eda")
    changed = eda.replace(reference=reference.PreviousCenter())
    assert changed == sf.recipe("eda-previous-center") != eda
    assert eda.diff(changed) == {"reference": (eda.reference, changed.reference)}
    assert str(eda.diff("eda-previous-center")) == "Q8 reference: selected-mean -> previous-center"
    assert (changed.name, changed.source) == ("ml-eda (changed)", "")


@pytest.mark.parametrize("name", ["eda-previous-center", "eda-best-reference", "eda-discarded"])
def test_the_recipes_of_figure_1_differ_only_in_usage_and_reference(name):
    assert set() < set(sf.recipe("ml-eda").diff(name)) <= {"usage", "reference"}


def test_a_table_without_a_part_changes_settings_only():
    changed = sf.recipe("active-cma-es").replace(
        step={"damping": 2}, shape={"shape": {"period": 3}}
    )
    assert changed.step == sf.recipe("active-cma-es").step.replace(damping=2)
    assert changed.shape == shape.WithPath(shape=shape.Full(period=3))


def test_recipes_and_parts_are_frozen_and_copy():
    recipe = sf.recipe("cma-es")
    for target, name in ((recipe, "step"), (recipe.step, "rate")):
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            setattr(target, name, 1)
    assert pickle.loads(pickle.dumps(recipe)) == copy.deepcopy(recipe) == recipe


def test_explain_puts_the_eight_questions_and_works_the_settings_out():
    text = sf.recipe("cma-es").explain(n=10)
    assert re.findall(r"^Q(\d) (\w+):", text, re.M) == [
        (str(number), kind.slot) for number, kind in enumerate(QUESTIONS, 1)
    ]
    assert "mu_eff = 3.167" in text
    assert "rate = (mu_eff + 2) / (n + mu_eff + 5) = 0.2844" in text


def test_an_idle_answer_is_shown_wherever_recipes_are():
    fixed = sf.recipe("cma-es").replace(shape="fixed")
    other = fixed.replace(reference="selected-mean")
    assert set(fixed.no_effect()) == {"memory", "reference"}
    for view in (fixed.explain(), fixed._repr_html_(), str(fixed.diff(other))):
        assert "no effect here" in view


def test_names_stay_text_in_the_notebook_table():
    assert "<b>" not in sf.recipe("cma-es").replace(name="<b>", summary="<b>")._repr_html_()


def test_by_size_picks_a_part_from_n():
    choice = BySize(up_to=5, small="full", large="diagonal")
    recipe = sf.recipe("cma-es").replace(shape=shape.WithPath(shape=choice))
    assert [plan(recipe, n).parts.shape.shape.name for n in (5, 6)] == ["full", "diagonal"]
    with pytest.raises(sf.RecipeError, match=r"step\.small: unknown part 'full'"):
        recipe.replace(step=choice.replace(small="full"))


def test_the_default_population_suits_every_part():
    recipe = sf.recipe("cma-es")
    assert plan(recipe, 10).sizes[1:3] == (10, 5)
    assert plan(recipe.replace(memory="from-scratch"), 30).sizes.selected > 30
    chosen = recipe.replace(selection=selection.Comma(offspring=200, selected=60))
    assert plan(chosen, 10).sizes[1:3] == (200, 60)


def test_a_refusal_names_both_parts_and_a_way_out():
    with pytest.raises(
        sf.IncompatibleParts, match=r"selected-and-discarded.*comma.*leave them out"
    ):
        sf.recipe("active-cma-es").replace(selection=selection.Comma(offspring=4, selected=4))


def test_a_part_in_the_wrong_slot():
    with pytest.raises(sf.RecipeError, match="'cumulative' answers step, not center"):
        sf.recipe("cma-es").replace(center=step.Cumulative())


def test_a_shape_too_large_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match=r"n = 100,000 needs about \d+ GB.*sep-cma-es"):
        plan(sf.recipe("cma-es"), 100_000)


@pytest.mark.parametrize("slot", SLOTS)
def test_each_slot_has_two_answers_with_a_summary_and_a_formula(slot):
    kinds = [k for k in registered(slot).values() if k.slot == slot and "slsforge" in k.__module__]
    assert len(kinds) >= 2
    assert all(all(kind.describe()) for kind in kinds)


def test_the_core_names_no_algorithm_and_no_part():
    names = {*sf.recipe_names(), *(name for slot in SLOTS for name in registered(slot))}
    # These are also the engine's own words.
    names -= {"selected", "gaussian", "switch", "mean", "best"}
    for file in (Path(sf.__file__).parent / "core").glob("*.py"):
        assert not names.intersection(re.findall(r'"([\w-]+)"', file.read_text("utf-8"))), file


def test_a_table_for_an_inner_part_means_in_python_what_it_does_in_a_file():
    wrapper = shape.WithPath(shape={"period": 2})
    assert wrapper.shape == shape.Full(period=2)
    assert wrapper.replace(shape={}) == wrapper


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"selection": {"lambda": 8}}, "Did you mean 'offspring'"),
        ({"selection": {"offspring": "2 * offspring"}}, r"^selection\.offspring: .*not known yet"),
        ({"step": {"part": "by-size", "small": "constant"}}, "^step: .*needs both"),
        ({"step": {"center": "mean"}}, r"above the first \[table\]"),
        ({"extends": "xnes"}, "belongs in a recipe file"),
    ],
)
def test_a_mistaken_change_gets_its_key_and_the_way_out(changes, message):
    with pytest.raises(sf.RecipeError, match=message):
        sf.recipe("cma-es").replace(**changes)
