import numpy as np
import pytest

import slsforge as sf
from slsforge.lab import Problem, design, problems
from slsforge.lab.contest import Times, gain

SMALL = {"dimensions": 2, "budget": 200, "trials": 8, "vary": ["step"], "test_instances": 10}
STUCK = sf.recipe("csa-es").replace(step="constant", name="stuck")


def test_design_mends_a_poor_baseline_whatever_the_workers(tmp_path):
    found = design("sphere", baseline=STUCK, out=tmp_path / "won.toml", workers=1, **SMALL)
    assert found.gain.low > 1.5
    assert found.eliminated > 0
    assert not set(found.used) & set(found.unseen)
    assert list(found.recipe.diff(STUCK)) == ["step"]
    assert sf.recipe(tmp_path / "won.toml") == found.recipe
    again = design("sphere", baseline=STUCK, workers=2, **SMALL)
    assert (again.recipe, again.gain) == (found.recipe, found.gain)


def test_max_evals_holds_for_an_objective_with_no_known_minimum(monkeypatch):
    counted = []
    monkeypatch.setattr(problems, "calls", counted, raising=False)

    def loss(x):
        problems.calls.append(len(x))
        return 5 + problems.sphere(x)

    own = Problem("own", loss, start=2.0, vectorized=True)
    found = design(own, baseline=STUCK, max_evals=230_000, workers=1, **SMALL | {"trials": 500})
    assert sum(counted) == found.evaluations <= 230_000
    assert found.trials < 500


def test_mistakes_are_refused_before_the_search(tmp_path):
    (tmp_path / "mine.toml").write_text("mine")
    with pytest.raises(ValueError, match="exists already"):
        design("sphere", out=tmp_path / "mine.toml")
    with pytest.raises(ValueError, match="Did you mean 'step'"):
        design("sphere", vary="steps")
    with pytest.raises(ValueError, match="max_evals is 1,000"):
        design("sphere", max_evals=1000)


def test_the_gain_counts_doubt_against_the_winner():
    def times(*runtimes):
        shaped = np.reshape(runtimes, (1, 1, -1, 1)) * np.ones(4)
        return Times(shaped, np.full((1, 1, 1, 4), 100.0))

    budgets = np.full((1, 1, 1), 1000)
    assert gain(times(10, 20, np.inf), times(20, 40, np.inf), budgets) == pytest.approx((2, 2, 2))
    assert gain(times(50.0), times(np.inf), budgets).factor == pytest.approx(400 / 50)
    assert gain(times(np.inf), times(50.0), budgets).factor == pytest.approx(50 / 4000)
