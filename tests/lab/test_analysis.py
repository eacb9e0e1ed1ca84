"""The analysis, on made-up results."""

import attrs
import numpy as np
import pytest

from slsforge.lab import findings, views
from slsforge.lab.results import Entrant, Listing, Mixtures, Outline, Results


def made_up(slowness, entrants=None, paths=(), seed=0):
    """Runtimes that are log-normal about `slowness`, given per recipe and group of problems."""
    slowness = np.repeat(np.broadcast_to(slowness, (len(slowness), 2)), 3, axis=1)
    entrants = entrants or [Entrant(f"r{at}", "", {}, []) for at in range(len(slowness))]
    listings = [Listing(f"p{at}", "suite", "ab"[at // 3], True) for at in range(6)]
    outline = Outline(
        "", "", entrants, listings, [2], list(range(15)), 1, [10**6], 0, 0, list(paths)
    )
    luck = np.random.default_rng(seed).normal(0, 0.3, outline.shape)
    runtimes = np.exp(slowness[:, None, :, None] + luck)[..., None] * np.arange(20, 71)
    zeros = np.zeros(outline.shape, int)
    return Results(outline, runtimes, zeros + 10**6, zeros, zeros, zeros, ["solved"], 0.0)


def test_a_ranking_finds_the_better_and_the_worse_among_many_equals():
    (view,) = views(made_up([[0], [-0.7], [0.7]] + [[0]] * 60))
    first, *middle, last = view.ranking()
    assert (first.name, first.verdict, first.wins, first.losses) == ("r1", "better", 6, 0)
    assert (last.name, last.verdict, last.wins, last.losses) == ("r2", "worse", 0, 6)
    assert sum(one.verdict in ("better", "worse") for one in middle) <= 1
    assert first.low < first.score < first.high


@pytest.mark.parametrize(("runs", "verdict"), [(6, "unclear"), (7, "better")])
def test_the_findings_say_when_no_test_can_succeed(runs, verdict):
    whole = made_up([[0], [-3], [3]])
    outline = attrs.evolve(
        whole.outline, problems=whole.outline.problems[:1], instances=list(range(runs))
    )
    arrays = ("runtimes", "evaluations", "best", "errors", "stops")
    cut = {name: getattr(whole, name)[:, :, :1, :runs] for name in arrays}
    results = attrs.evolve(whole, outline=outline, **cut)
    assert views(results)[0].ranking()[0].verdict == verdict
    assert ("the test needs at least 7" in str(findings(results))) == (verdict == "unclear")


def test_attribution_is_per_group():
    cells = [(step, shape) for step in range(3) for shape in range(4)]
    entrants = [
        Entrant(f"{a}{b}", "", {}, [], "grid", {"step": str(a), "shape": str(b)}) for a, b in cells
    ]
    results = made_up(cells, entrants)
    (view,) = views(results)
    for group, question in [("a", "step"), ("b", "shape")]:
        top, other = view.attribution(group).questions
        assert top.questions == (question,)
        assert top.share > 0.95
        assert other.share < 0.02
    assert any("shape matters most" in line for line in findings(results)[view.title])
    assert "no question explains" in str(findings(made_up([[0]] * 12, entrants)))


def test_a_path_takes_the_largest_gain_first_and_jumps_only_over_refusals():
    slots, gains = ["usage", "step", "shape"], np.array([0.0, 2.0, 1.0])
    bits = [[key >> bit & 1 for bit in range(3)] for key in range(8)]
    entrants = [
        Entrant(f"m{key}", "", dict(zip(slots, map(str, row), strict=True)), [])
        for key, row in enumerate(bits)
    ]
    whole = Mixtures(slots, {key: key for key in range(8)})
    gapped = attrs.evolve(whole, recipes={key: key for key in (0, 1, 6, 7)})
    (view,) = views(made_up(3 - (bits @ gains)[:, None], entrants, [whole, gapped]))
    steps = view.path(0)
    assert [list(step.changes) for step in steps] == [["step"], ["shape"], ["usage"]]
    expected = pytest.approx(np.array([2, 1, 0]) / np.log(1e6), abs=0.012)
    assert [step.gain for step in steps] == expected
    assert [step.average for step in steps] == expected
    assert [list(step.changes) for step in view.path(1)] == [["step", "shape"], ["usage"]]


def test_restarts_lift_the_distribution_of_runs_that_stop_early():
    results = made_up([[0]])
    results.runtimes[..., ::2, :], results.evaluations[..., ::2] = np.inf, 100
    (view,) = views(results)
    assert view.distribution(0, [1e5]) == pytest.approx(7 / 15)
    assert view.distribution(0, [1e5], restarts=True) == 1
