import pickle

import numpy as np
import pandas as pd
import pytest

import slsforge as sf
from slsforge.core import tree
from slsforge.lab import problems
from slsforge.optimize import history as module
from slsforge.optimize.history import History


def advance(optimizer, count, function=problems.ellipsoid):
    for _ in range(count):
        points = optimizer.ask()
        optimizer.tell(points, function(points))
    return optimizer


def start(recipe="cma-es", n=3, **options):
    return sf.Optimizer(recipe, np.ones(n), **{"seed": 1, "history": True, **options})


def test_a_row_holds_the_model_that_drew_its_points():
    optimizer = advance(start(sigma0=[1, 10, 100]), 9)
    model, points = optimizer.model, optimizer.ask()
    values = problems.ellipsoid(points)
    optimizer.tell(points, values)
    row = {name: column[-1] for name, column in optimizer.history.items()}
    np.testing.assert_allclose(row["center"], model.center)
    np.testing.assert_allclose(row["covariance"], model.covariance)
    np.testing.assert_allclose(row["deviations"] ** 2, np.diag(model.covariance))
    np.testing.assert_allclose(row["points"], points[values.argsort()])
    assert (row["best"], row["median"], row["worst"]) == tuple(np.quantile(values, (0, 0.5, 1)))
    assert (row["generation"], row["evaluations"]) == (9, optimizer.result.nfev)
    assert row["best_so_far"] == optimizer.result.fun


def test_it_holds_the_state_of_a_users_part():
    @sf.part("history-counter")
    class Counter(sf.Step):
        """Counts generations."""

        def init(self, setup):
            return {"count": 0, "seen": np.zeros(1)}

        def update(self, state, generation):
            return {"count": state["count"] + 1, "seen": np.append(state["seen"], 1)}

        def next_step(self, state, generation):
            return generation.model.step

    history = advance(start(sf.recipe("cma-es").replace(step=Counter()), runs=2), 3).history
    assert history["step.count"].tolist() == [1, 2, 3, 1, 2, 3]
    assert np.nansum(history["step.seen"], axis=1).tolist() == [1, 2, 3, 1, 2, 3]


@pytest.mark.parametrize("name", sf.recipe_names())
def test_recording_does_not_change_a_run(name):
    recorded, plain = (advance(start(name, history=wanted), 4) for wanted in (True, False))
    assert plain.history is None
    np.testing.assert_array_equal(recorded.ask(), plain.ask())
    assert len(pd.DataFrame(recorded.history.table(matrices=True))) == recorded.result.nit


def test_the_table_has_a_column_for_each_number():
    history = advance(start(), 5).history
    frame = pd.DataFrame(history.table())
    assert frame["step.path[2]"].tolist() == history["step.path"][:, 2].tolist()
    assert "covariance[0,1]" not in frame
    assert "covariance[0,1]" in history.table(matrices=True)
    with pytest.raises(KeyError, match="axis_ratio"):
        history["axis-ratio"]


def test_a_run_of_a_batch_has_the_history_that_it_has_alone():
    batch, alone = advance(start(runs=3), 6).history, advance(start(), 6).history
    assert batch.runs == [0, 1, 2]
    for name in alone:
        np.testing.assert_allclose(batch.run(0)[name], alone[name], atol=1e-12)
    assert History.of_runs([alone, batch]).run(3)["best"].tolist() == batch.run(2)["best"].tolist()
    with pytest.raises(ValueError, match="no run 3"):
        batch.run(3)


def test_restarts_are_numbered_in_each_run():
    recipe = sf.recipe("ipop-cma-es").replace(restart={"x_tolerance": 1e-2})
    history = advance(start(recipe, n=2, runs=3), 90, problems.sphere).history
    for run in map(history.run, history.runs):
        assert run["restart"][-1] >= 1
        np.testing.assert_array_equal(run["population"], 6 * 2 ** run["restart"])
        np.testing.assert_array_equal(run["generation"], np.arange(run.rows))
        kept = np.isfinite(run["values"]).sum(axis=1)
        np.testing.assert_array_equal(kept, np.minimum(run["population"], module.MOST_POINTS))


def test_points_are_in_the_users_variables():
    bounds = [(0.5, 2), (1, 1), (-9, 9)]
    history = advance(start(bounds=bounds, integrality=[0, 0, 1]), 20).history
    np.testing.assert_allclose(problems.ellipsoid(history["points"]), history["values"])
    assert history["points"][..., 0].min() >= 0.5
    assert (history["center"][:, 1] == 1).all()
    assert not history["covariance"][:, 1].any()


def test_it_goes_on_after_a_checkpoint(tmp_path):
    advance(start(), 5).save(tmp_path / "run.npz")
    resumed = advance(sf.Optimizer.load(tmp_path / "run.npz"), 5).history
    assert resumed == advance(start(), 10).history
    assert pickle.loads(pickle.dumps(resumed)) == resumed
    assert resumed != advance(start(seed=2), 10).history


def test_a_history_does_not_change_later():
    optimizer = advance(start(), 5)
    early = optimizer.history
    advance(optimizer, 520, problems.rastrigin)
    assert (early.rows, optimizer.history.rows) == (5, 525)


def test_past_its_memory_it_keeps_evenly_spaced_generations_and_the_last(monkeypatch):
    whole = advance(start(), 102).history
    monkeypatch.setattr(module, "MEMORY", 20_000)
    optimizer = advance(start(), 102)
    numbers = optimizer.history["generation"]
    assert (numbers[0], numbers[-1]) == (0, 101)
    assert len(set(np.diff(numbers[:-1]))) == 1
    assert optimizer.history == whole.where(np.isin(whole["generation"], numbers))
    held = tree.leaves(tree.branches(optimizer._recorder)["_tables"])
    assert 5000 < sum(array.nbytes for _, array in held) <= 20_000


@pytest.mark.parametrize("name", ["sep-cma-es", "lm-ma-es"])
def test_a_row_is_linear_in_n(name):
    history = advance(start(name, n=20_000), 2).history
    assert sum(column[0].nbytes for column in history.values()) < 4 * 8 * 20_000
    assert history["step.path.norm"][-1] > 0
