import random

import numpy as np
import pytest

import slsforge as sf
from slsforge.core.register import registered
from slsforge.parts import base, center, shape, step


def center_that(name, next_center=lambda self, state, generation: generation.points[0], **members):
    return sf.part(name)(type(name, (sf.Center,), {"next_center": next_center, **members}))


def faults(report):
    return {name for name, finding in report.checks.items() if finding.passed is False}


def lost(report):
    assert report.ok
    return {name for name, finding in report.invariances.items() if not finding.passed}


def in_place(self, state, generation):
    generation.points[0] += 1
    return generation.points[0]


def counting(self, state, generation):
    state["count"] += 1
    return state


CALLS = []


def remembering(self, state, generation):
    CALLS.append(1)
    return generation.points[0] + 0.01 * len(CALLS)


FAULTY = [
    ("input", {"next_center": in_place}),
    ("input", {"init": lambda self, setup: {"count": 0}, "update": counting}),
    ("results", {"next_center": lambda self, state, generation: generation.points}),
    ("results", {"next_center": lambda self, state, generation: generation.points[0] * np.nan}),
    ("results", {"init": lambda self, setup: object()}),
    ("randomness", {"next_center": lambda self, s, g: g.points[np.random.randint(3)]}),  # noqa: NPY002
    ("randomness", {"next_center": lambda self, s, g: g.points[random.randrange(3)]}),
    ("randomness", {"next_center": remembering}),
    ("batch", {"batched": True}),
]


@pytest.mark.parametrize("case", range(len(FAULTY)))
def test_a_planted_fault_is_found(case):
    fault, members = FAULTY[case]
    report = sf.check_part(center_that(f"faulty-{case}", **members))
    assert faults(report) == {fault}
    assert not report
    assert f"FAULT {fault}" in str(report)


def test_a_state_that_does_not_survive_a_save():
    class Clever(tuple):
        def first(self):
            return self[0]

    clever = center_that(
        "clever",
        lambda self, state, generation: generation.points[state.first()],
        init=lambda self, setup: Clever([0]),
    )
    assert faults(sf.check_part(clever)) == {"save"}


def test_the_callers_random_state_is_kept():
    before = random.getstate()
    sf.check_part(center_that("global", lambda self, s, g: g.points[random.randrange(3)]))
    assert random.getstate() == before


def by_value(self, state, generation):
    return np.average(generation.points, axis=0, weights=1 / (5 + generation.values))


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (step.Cumulative(), set()),
        (center.AnticipatedShift, set()),
        (base.Gaussian, set()),
        (base.Cauchy, {"rotation"}),
        (shape.Diagonal, {"rotation"}),
        (center_that("by-value", by_value), {"monotone f"}),
        (center_that("to-zero", lambda self, s, g: 0.9 * g.points[0]), {"translation"}),
        (center_that("drift", lambda self, s, g: g.points[0] + 0.01), {"scale", "rotation"}),
    ],
)
def test_invariances(part, expected):
    assert lost(sf.check_part(part)) == expected


def test_a_wrong_result_in_a_run_names_the_part_and_the_slot():
    wrong = center_that("too-short", lambda self, state, generation: generation.points[0, 1:])
    with pytest.raises(sf.PartError, match=r'"too-short" in slot center.*\(2,\).*must be \(3,\)'):
        sf.minimize(np.linalg.norm, np.ones(3), 1.0, recipe=sf.recipe("xnes").replace(center=wrong))


def test_a_part_must_define_its_slots_method():
    with pytest.raises(TypeError, match=r"must define next_step\(\)"):
        sf.part("empty")(type("Empty", (sf.Step,), {}))


def test_a_restart_is_checked_or_said_not_to_be():
    @sf.part("anywhere")
    class Anywhere(sf.Restart):
        def reasons(self, state, generation):
            return {sf.Reason("over", "Over."): generation.number >= 3}

        def restart(self, attempts, stream):
            return sf.Start(np.full(4, random.random()), 1.0)

    assert faults(sf.check_part(Anywhere, generations=6)) == {"randomness"}
    assert sf.check_part(Anywhere, generations=2).checks["restart"].passed is None


def test_a_random_direction_of_the_parts_own_keeps_rotation():
    def jittered(self, state, generation):
        return generation.points[0] + 0.1 * generation.model.step * generation.random.normal(4)

    assert lost(sf.check_part(center_that("jittered", jittered), generations=5)) == set()


def test_an_idle_part_is_credited_with_no_invariance():
    report = sf.check_part(sf.recipe("ml-eda").reference, "csa-es", generations=2)
    assert not report.invariances
    assert "no effect here" in str(report)


def test_no_generations_prove_nothing():
    with pytest.raises(ValueError, match="generations must be"):
        sf.check_part(center.Mean, generations=0)


@pytest.mark.parametrize(
    ("slot", "name", "expected"),
    [
        ("metamodel", "rank-quadratic", set()),
        ("metamodel", "linear-quadratic", {"monotone f"}),
        ("ranking", "feasibility-first", set()),
        ("ranking", "stochastic", set()),
        ("ranking", "augmented-lagrangian", {"monotone f"}),
        ("correction", "damping", set()),
        ("center", "model-minimum", set()),
        ("step", "move-length", set()),
        ("shape", "with-curvature", set()),
    ],
)
def test_a_part_that_needs_a_partner_or_a_constraint_is_seen_at_work(slot, name, expected):
    report = sf.check_part(registered(slot)[name], generations=8)
    assert "effect" not in report.checks
    assert lost(report) == expected


def test_descent_is_checked_beside_a_metamodel():
    report = sf.check_part(registered("evaluation")["descent"], generations=8)
    assert report.ok
    assert 'with metamodel = "gaussian-process"' in report.title


def test_a_part_that_is_idle_at_times_is_said_to_be():
    report = sf.check_part(sf.recipe("auto").usage, "auto", generations=3)
    assert report.ok
    assert "metamodel rests" in report.checks["effect"].words
