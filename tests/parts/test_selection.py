"""Comma, plus and pairwise selection, ages and mates."""

import numpy as np
import pytest

import slsforge as sf
from slsforge.core.generation import Sampling
from slsforge.core.population import Origin
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import sphere
from tests.support import generations, median_cost


def plus(**settings):
    return sf.recipe("one-plus-one-es").replace(selection={"part": "plus", **settings})


def started(recipe, n=3, runs=4):
    return Search(recipe, np.ones((runs, n)), 1.0, run_seeds(1, runs)).loops[0]


def test_the_first_offspring_is_the_start_point():
    points = started(plus(offspring=5)).ask().points
    assert (points[:, 0] == 1).all()
    assert (points[:, 1:] != 1).all()


@pytest.mark.parametrize("age", [None, 1, 2, 3, 7])
@pytest.mark.parametrize(("selected", "offspring"), [(1, 1), (3, 6), (3, 3), (4, 2)])
def test_plus_selects_as_template_1(selected, offspring, age):
    if age == 1 and selected > offspring:
        with pytest.raises(ValueError, match="cannot select 4"):
            plus(offspring=offspring, selected=selected, age=age)
        return
    loop = started(plus(offspring=offspring, selected=selected, age=age))
    random, pools = np.random.default_rng(0), [[] for _ in range(4)]
    for now in range(40):
        values = random.random(loop.ask().points.shape[:-1])
        generation = loop.tell(values)
        for run, pool in enumerate(pools):
            pool += [(value, now) for value in values[run]]
            pool[:] = sorted(p for p in pool if age is None or now - p[1] < age)[:selected]
            chosen = generation.values[run, : generation.selected_count]
            assert chosen.tolist() == [value for value, _ in pool]


def test_survivors_may_be_fewer_than_the_selected():
    recipe = plus(offspring=8, selected=4, survivors="selected / 2")
    *_, before, last = generations(recipe, sphere, np.ones(3), count=5)
    kept = last.population.origin == Origin.SURVIVOR
    np.testing.assert_array_equal(last.points[kept], before.points[:2])


@pytest.mark.parametrize("value", [1.0, np.inf, np.nan])
def test_an_offspring_wins_a_tie(value):
    loop = started(sf.recipe("one-plus-one-es"))
    for _ in range(3):
        points = loop.ask().points
        loop.tell(np.full((4, 1), value))
        np.testing.assert_array_equal(loop.model.center, points[:, 0])


def test_a_value_beats_nan():
    loop = started(sf.recipe("one-plus-one-es"), runs=2)
    loop.ask()
    loop.tell(np.array([[np.nan], [5.0]]))
    loop.ask()
    assert loop.tell(np.array([[9.0], [np.nan]])).values[:, 0].tolist() == [9, 5]


def test_mates_are_distinct_and_every_set_is_as_likely():
    loop = started(plus(offspring=10, selected=5, mates=3), runs=1)
    loop.tell(sphere(loop.ask().points))
    (parents,) = Sampling(loop, "base", 20_000).parents
    assert (np.diff(parents) > 0).all()
    sets, counts = np.unique(parents, axis=0, return_counts=True)
    assert (len(sets), sets.max()) == (10, 4)
    np.testing.assert_allclose(counts, 2000, rtol=0.1)


def test_mates_that_no_part_reads_are_remarked_on():
    assert "`mates` has no effect" in sf.recipe("cma-es").replace(selection={"mates": 2}).explain()
    assert "`mates` has no effect" not in sf.recipe("fast-es").explain()


@pytest.mark.parametrize("count", [10, 11])
def test_pairwise_selects_the_better_point_of_each_pair(count):
    loop = started(sf.recipe("cma-es").replace(base="mirrored", selection="pairwise"), n=10)
    values = np.random.default_rng(0).random(loop.ask(count).points.shape[:-1])
    winners = np.minimum.reduceat(values, np.arange(0, count, 2), axis=-1)
    generation = loop.tell(values)
    np.testing.assert_array_equal(generation.values[:, : winners.shape[1]], np.sort(winners))
    np.testing.assert_array_equal(np.sort(generation.values), np.sort(values))


def test_pairwise_keeps_the_step_unbiased():
    paired = sf.recipe("csa-es").replace(base="mirrored", selection="pairwise")
    random = np.random.default_rng(0)
    *_, last = generations(
        paired, lambda x: random.random(x.shape[:-1]), np.ones(10), count=100, runs=200
    )
    assert abs(np.log(last.next_model.step).mean()) < 0.3


def test_pairwise_saves_evaluations_in_forty_dimensions():
    plain = sf.recipe("active-cma-es")
    paired = plain.replace(base="mirrored", selection="pairwise")
    assert median_cost(paired, sphere, np.ones(40)) < 0.95 * median_cost(plain, sphere, np.ones(40))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"selection": "pairwise"}, 'Use `base = "mirrored"`'),
        (
            {"base": "mirrored", "selection": {"part": "pairwise", "offspring": 8, "selected": 5}},
            "cannot select 5 winners",
        ),
        ({"selection": {"offspring": 4, "selected": 5}}, "cannot select 5 of 4"),
        (
            {"selection": {"part": "plus", "offspring": 4, "selected": 6, "survivors": 1}},
            "may be only 5",
        ),
    ],
)
def test_the_undefined_is_refused_when_built(changes, words):
    with pytest.raises(ValueError, match=words):
        sf.recipe("cma-es").replace(**changes)
