"""Parts as people write them: with state, inside wrappers, and with the usual mistakes."""

import copy
from typing import NamedTuple

import attrs
import numpy as np
import pytest

import slsforge as sf
from slsforge.core import tree
from slsforge.core.slots import SLOTS
from tests.support import generations

HOST = sf.recipe("active-cma-es")


def made(slot, name, /, **members):
    return sf.part(f"own-{name}")(type("Own", (SLOTS[slot],), members))


def sphere(x):
    return np.sum(x * x, axis=-1)


def last_points(recipe=HOST, count=6, **answers):
    *_, last = generations(recipe.replace(**answers), sphere, np.ones(3), count=count)
    return last.points


SHARED = {
    "weights": lambda lesson: lesson.weights.positive,
    "unit": lambda lesson: lesson.weights.unit,
    "next-center": lambda lesson: lesson.generation.next_center,
    "gaussian": lambda lesson: lesson.generation.gaussian,
    "variances": lambda lesson: lesson.generation.model.shape.variances,
    "vectors": lambda lesson: lesson.vectors.plain,
    "published": lambda lesson: next(
        array for array in lesson.generation.published.values() if np.ndim(array)
    ),
}


@pytest.mark.parametrize("what", SHARED)
def test_no_array_that_parts_share_can_be_changed(what):
    def learn(self, state, lesson):
        SHARED[what](lesson)[...] *= 2
        return state

    shape = made(
        "shape",
        f"changes-{what}",
        init=lambda self, setup: setup.deviations,
        operator=lambda self, state: sf.operators.Diagonal(state),
        learn=learn,
    )
    with pytest.raises(sf.PartError, match="must not change what it is given"):
        last_points(shape=shape, base="cauchy", reference="selected-mean")


@pytest.mark.parametrize("name", sf.recipe_names())
def test_a_watched_part_leaves_every_recipes_run_as_it_is(name):
    recipe = sf.recipe(name)
    watched = made("restart", "watched")
    assert np.array_equal(last_points(recipe, restart=watched), last_points(recipe))


def test_a_base_with_state_has_quantiles():
    wide = made(
        "base",
        "wide",
        init=lambda self, setup: np.full(setup.n, 3.0),
        draw=lambda self, state, random, count, n: state * random.normal(count, n),
    )
    assert wide().to_gaussian(np.full((1, 3), 3.0)) == pytest.approx(1, abs=0.02)
    assert np.isfinite(last_points(base=wide)).all()


def test_a_wrong_result_inside_a_wrapper_is_laid_at_the_inner_parts_door():
    turned = made("base", "turned", draw=lambda self, s, random, count, n: random.normal(n, count))
    with pytest.raises(sf.PartError, match=r'^The part "own-turned" in slot base: draw\(\)'):
        last_points(base={"part": "mirrored", "base": turned})
    broken = made("base", "broken", draw=lambda *_: 1 / 0)
    with pytest.raises(sf.PartError, match=r'"own-broken".*ZeroDivisionError'):
        last_points(switch={"part": "on-schedule", "to": broken, "after": 1})


def test_a_model_with_a_users_base_can_be_copied():
    base = made("base", "plain", draw=lambda self, s, random, count, n: random.normal(count, n))
    (generation,) = generations(HOST.replace(base=base), sphere, np.ones(3), count=1)
    assert str(copy.deepcopy(generation.model).law.base) == "own-plain"


class Trail(NamedTuple):
    point: np.ndarray

    def towards(self, point):
        return Trail((self.point + point) / 2)


def test_a_named_tuple_keeps_its_methods_through_a_save():
    trailing = made(
        "center",
        "trailing",
        init=lambda self, setup: {"trail": Trail(setup.center)},
        update=lambda self, state, g: {"trail": state["trail"].towards(g.points[0])},
        next_center=lambda self, state, g: state["trail"].point,
    )
    assert sf.check_part(trailing, generations=3).checks["save"].passed


def test_an_operator_may_be_a_plain_class():
    class Scaling(sf.operators.Operator):
        def __init__(self, factors):
            self.factors, self.variances = factors, factors**2

        def apply(self, draws):
            return draws * self.factors

    shape = made(
        "shape",
        "scaling",
        init=lambda self, setup: setup.deviations,
        operator=lambda self, state: Scaling(state),
    )
    assert np.isfinite(last_points(shape=shape)).all()


def test_a_users_operator_does_not_replace_ours_of_the_same_name():
    @attrs.define
    class Dense(sf.operators.Operator):
        other: np.ndarray

    arrays = []
    data = tree.to_data([Dense(np.eye(2)), sf.operators.Dense(np.eye(2))], arrays)
    assert [type(one) for one in tree.from_data(data, arrays)] == [Dense, sf.operators.Dense]


def test_settings_with_and_without_annotations_mix():
    @sf.part("own-mixed")
    class Mixed(sf.Memory):
        rate = sf.number(0.5)
        delay: int = 3

    assert str(Mixed(rate=0.25, delay=2)) == "own-mixed(rate = 0.25, delay = 2)"


@pytest.mark.parametrize(
    ("slot", "members", "message"),
    [
        ("shape", {"update": lambda self, s, g: s}, r"Define learn\(state, lesson\)"),
        ("memory", {"__init__": lambda self: None}, "must not define __init__"),
        ("memory", {"__annotations__": {"name": str}, "name": "x"}, "'name' has a meaning"),
        ("memory", {"__annotations__": {"keeps": bool}, "keeps": False}, "annotation out"),
    ],
)
def test_a_class_that_cannot_work_is_refused(slot, members, message):
    with pytest.raises(TypeError, match=message):
        made(slot, "refused", **members)


@pytest.mark.parametrize(
    ("slot", "method", "body", "message"),
    [
        ("step", "next_step", lambda self, s, g: g.next_center, "`next_center` is not known yet"),
        ("step", "next_step", lambda self, s, g: setattr(self, "k", 1), "in the state"),
        ("step", "next_step", lambda self, s, g: g.random.uniform(-1, 1), "lengths of its result"),
        ("step", "next_step", lambda self, s, g: g.random.normal((3,)), "lengths of its result"),
        ("selection", "counts", lambda self, *_: (10, 3), r"\(10, 3\) in place of Counts"),
        ("restart", "reasons", lambda self, s, g: {sf.Reason("a", ""): g.values > 0}, "one truth"),
    ],
)
def test_a_usual_mistake_gets_the_way_out(slot, method, body, message):
    with pytest.raises(sf.PartError, match=f"in slot {slot}: {method}.*{message}"):
        last_points(**{slot: made(slot, "mistaken", **{method: body})})


def test_an_unregistered_part_prints():
    unregistered = type("Loose", (sf.Memory,), {})()
    assert (repr(unregistered), str(unregistered)) == ("Loose()", "Loose")


def test_the_last_points_are_kept_for_a_users_part_only():
    reader = made("restart", "reader")
    first, second = generations(HOST.replace(restart=reader), sphere, np.ones(3), count=2)
    assert np.array_equal(second.previous.points, first.points)
    first, second = generations(HOST, sphere, np.ones(3), count=2)
    assert np.array_equal(second.previous.values, first.values)
    assert second.previous.points.size == 0
