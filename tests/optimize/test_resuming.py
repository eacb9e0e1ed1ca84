import os
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import slsforge as sf
from slsforge.lab import problems
from slsforge.optimize.fingerprint import fingerprint
from tests.optimize.common import (
    EVERYTHING,
    TEN,
    X0,
    Logged,
    assert_same_result,
    drive,
    every_kind,
    python,
    sphere,
)


@every_kind
@pytest.mark.parametrize(
    ("call", "error"), [(1, RuntimeError()), (37, RuntimeError()), (37, KeyboardInterrupt())]
)
def test_minimize_goes_on_after_an_exception(recipe, call, error, path):
    f, whole = Logged(fails_on=call, error=error), Logged()
    options = {"recipe": recipe, "max_evals": 90, "seed": 0, **EVERYTHING}
    with pytest.raises(type(error)):
        sf.minimize(f, X0, checkpoint=path, **options)
    assert sf.Optimizer.load(path).result.nfev == call - 1
    result = sf.minimize(f, X0, checkpoint=path, **options)
    assert_same_result(result, sf.minimize(whole, X0, **options))
    np.testing.assert_array_equal(f.points, whole.points)
    assert os.listdir(path.parent) == [path.name]


def test_a_run_that_is_killed_again_and_again_repeats_no_evaluation(path):
    code = """if True:
        import os, sys, numpy as np, slsforge as sf
        path, where, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
        os.environ["LEFT"] = str(count)
        def tick(place):
            if place == os.environ["WHERE"]:
                os.environ["LEFT"] = str(int(os.environ["LEFT"]) - 1)
                if os.environ["LEFT"] == "0":
                    os._exit(9)
        def f(x):
            os.tick("objective")
            with open(sys.argv[1] + ".log", "a") as log:
                print(*x, file=log)
            return (x * x).sum()
        def savez(file, **arrays):
            file.write(b"PK")
            file.flush()
            tick("saving")
            file.seek(0)
            whole(file, **arrays)
        os.environ["WHERE"], os.tick, whole, np.savez = where, tick, np.savez, savez
        sf.minimize(f, [3, 2, 1], max_evals=150, seed=0, checkpoint=path)"""
    for where, count in (("objective", 37), ("saving", 2), ("objective", 20)):
        assert python(code, path, where, count) == 9
        sf.Optimizer.load(path)
        with open(f"{path}.journal", "ab") as journal:
            journal.write(b'\n["slsforge", 3')
    assert python(code, path, "never", 0) == 0
    whole = Logged()
    expected = sf.minimize(whole, X0, max_evals=150, seed=0)
    np.testing.assert_array_equal(np.loadtxt(f"{path}.log"), whole.points)
    assert sf.Optimizer.load(path).result.fun == expected.fun
    assert sorted(os.listdir(path.parent)) == ["run.npz", "run.npz.log"]


def test_a_finished_run_is_not_repeated_and_a_larger_budget_goes_on(path):
    f, whole = Logged(), Logged()
    for budget in (25, 25, 10, 80):
        result = sf.minimize(f, X0, max_evals=budget, seed=0, checkpoint=str(path))
        assert result.nfev == f.calls == max(25, budget)
    assert_same_result(result, sf.minimize(whole, X0, max_evals=80, seed=0))


def shifted_by(shift):
    return lambda x: sphere(x - shift)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [3, 2]}, "another number of variables"),
        ({"x0": [3, 2, 0]}, "`x0`"),
        ({"sigma0": 2}, "`sigma0`"),
        ({"bounds": [(0, 9)] * 3}, "`bounds`"),
        ({"integrality": True}, "`integrality`"),
        ({"constraints": LinearConstraint([1, 1, 1], 0, 9)}, "`constraints`"),
        ({"seed": 1}, "`seed`"),
        ({"recipe": "xnes"}, 'another recipe, "auto", which differs in base'),
        ({"recipe": sf.recipe("auto").replace(selection={"offspring": 10})}, "in selection"),
        ({"fun": problems.rosenbrock}, "another problem"),
        ({"fun": shifted_by(2)}, "another problem"),
    ],
)
def test_the_checkpoint_of_another_problem_is_refused_and_kept(path, change, message):
    call = {"fun": shifted_by(1), "x0": X0, "seed": 0, "max_evals": 30, "checkpoint": path}
    sf.minimize(**call)
    content = path.read_bytes()
    for budget in (30, 60):
        with pytest.raises(sf.CheckpointError, match=message):
            sf.minimize(**{**call, **change, "max_evals": budget})
    assert path.read_bytes() == content


def test_an_unnamed_recipe_is_the_default_that_the_checkpoint_holds(path):
    sf.minimize(sphere, X0, seed=0, max_evals=20, checkpoint=path)
    resumed = sf.minimize(sphere, X0, seed=0, max_evals=40, checkpoint=path, vectorized=True)
    assert resumed.recipe.name == "auto"
    assert_same_result(resumed, sf.minimize(sphere, X0, seed=0, max_evals=40))


def test_an_unnamed_recipe_does_not_stand_for_a_named_one(path):
    sf.minimize(sphere, X0, recipe="xnes", max_evals=20, checkpoint=path)
    with pytest.raises(sf.CheckpointError, match='another recipe, "xnes"'):
        sf.minimize(sphere, X0, max_evals=40, checkpoint=path)


def test_other_arguments_are_another_problem(path):
    def f(x, data):
        return sphere(x - data["shift"])

    sf.minimize(f, X0, args={"shift": np.ones(3)}, max_evals=30, checkpoint=path)
    with pytest.raises(sf.CheckpointError, match="another problem"):
        sf.minimize(f, X0, args={"shift": np.zeros(3)}, max_evals=30, checkpoint=path)


@pytest.mark.parametrize(("noise", "checks"), [(0, 1), (0.1, 5)])
def test_a_repaired_objective_goes_on_after_a_check(path, noise, checks):
    random = np.random.default_rng(0)
    first = sf.minimize(
        lambda x: sphere(x) + noise * random.normal(), X0, max_evals=30, checkpoint=path, seed=0
    )
    repaired = Logged(lambda x: x @ x + noise * random.normal())
    with pytest.raises(sf.CheckpointError, match="max_evals leaves too few"):
        sf.minimize(repaired, X0, max_evals=30, checkpoint=path)
    assert repaired.calls == 0
    for budget in (50, 70):
        assert sf.minimize(repaired, X0, max_evals=budget, checkpoint=path).nfev == budget
        assert repaired.calls == budget - 30
    assert sum(point.tolist() == first.x.tolist() for point in repaired.points) == checks


def test_a_check_keeps_the_journal_in_step(path, monkeypatch):
    monkeypatch.setattr("slsforge.optimize.keeper.Keeper._save", lambda self: None)
    monkeypatch.setattr("slsforge.optimize.keeper.Keeper.__exit__", lambda s, *_: s._file.close())
    optimizer = sf.Optimizer(TEN, X0, seed=0)
    drive(optimizer)
    optimizer.save(path)
    logs = [Logged(), Logged(lambda x: (x**2).sum()), Logged()]
    for f, budget in zip(logs, (25, 40, 60), strict=True):
        sf.minimize(f, X0, recipe=TEN, max_evals=budget, checkpoint=path)
    assert [f.calls for f in logs] == [15, 15, 20]
    assert len({point.tobytes() for f in logs for point in f.points}) == 50 - 2


def test_other_bookkeeping_repeats_no_evaluation(path):
    seen, state = [], {"calls": 0}

    def failing(x):
        state["calls"] += 1
        if state["calls"] == 12:
            state["failed"] = True
            raise RuntimeError
        seen.append(x.copy())
        return sphere(x)

    def to_a_file(x):
        value = sphere(x)
        with open(f"{path}.log", "a") as log:
            print(*x, file=log)
        return value

    late, never = Logged(fails_on=9, error=RuntimeError()), Logged(fails_on=10**9)
    for f in (failing, late):
        with pytest.raises(RuntimeError):
            sf.minimize(f, X0, seed=0, checkpoint=path)
    for f, budget in ((never, 40), (to_a_file, 60), (sphere, 60)):
        result = sf.minimize(f, X0, seed=0, max_evals=budget, checkpoint=path)
    whole = Logged()
    assert_same_result(result, sf.minimize(whole, X0, seed=0, max_evals=60))
    points = [*seen, *late.points, *never.points, *np.loadtxt(f"{path}.log")]
    np.testing.assert_array_equal(points, whole.points)


def test_a_script_that_is_killed_once_repeats_no_evaluation(path):
    script = path.with_name("script.py")
    script.write_text("""if True:
        import os, sys, time, slsforge as sf
        path, last, began, calls = sys.argv[1], int(sys.argv[2]), time.time(), 0
        def f(x):
            global calls
            calls += 1
            if calls == last:
                os._exit(9)
            with open(path + ".log", "a") as log:
                log.write(f"{time.time() - began} {x[0]}\\n")
            return x @ x + ("a" in {"a", "b", "c", "d"})
        sf.minimize(f, [3, 2, 1], max_evals=60, checkpoint=path, seed=0)""")
    for last, code in ((37, 9), (0, 0)):
        assert python(f"import runpy; runpy.run_path({str(script)!r})", path, last) == code
    first_variable = np.loadtxt(f"{path}.log")[:, 1]
    assert len(set(first_variable)) == len(first_variable) == 60


class Simulator:
    def __init__(self, shift):
        self.shift, self.calls = shift, 0

    def run(self, x):
        self.calls += 1
        self.value = sphere(x - (self.shift or 0))
        return 0

    def __call__(self, x):
        if self.shift == 99 or self.run(x):
            raise RuntimeError
        return self.value


def in_a_dict(shift):
    state = {"calls": 0, "shift": shift or 0}

    def f(x):
        state["calls"] += 1
        return sphere(x - state["shift"])

    return {"fun": f}


def through_a_list(shift):
    def f(x):
        terms = [x @ x]
        terms.append(shift or 0)
        return sum(terms)

    return {"fun": f}


@pytest.mark.parametrize(
    "problem",
    [
        in_a_dict,
        through_a_list,
        lambda shift: {"fun": Simulator(shift)},
        lambda shift: {"fun": lambda x, one: one.run(x) + one.value, "args": Simulator(shift)},
    ],
)
def test_bookkeeping_hides_no_change_of_the_problem(path, problem):
    sf.minimize(x0=X0, max_evals=20, checkpoint=path, **problem(None))
    sf.minimize(x0=X0, max_evals=20, checkpoint=path, **problem(None))
    with pytest.raises(sf.CheckpointError, match="another problem: at its best point"):
        sf.minimize(x0=X0, max_evals=40, checkpoint=path, **problem(2))


def test_a_path_that_is_in_use_is_refused(path):
    code = """if True:
        import sys, slsforge as sf
        try:
            sf.minimize(sum, [3, 2, 1], max_evals=9, checkpoint=sys.argv[1])
        except sf.CheckpointError as error:
            sys.exit(7 * ("in use" in str(error)))"""

    def second_run(_):
        with pytest.raises(sf.CheckpointError, match="in use by a run"):
            sf.minimize(sphere, X0, checkpoint=path)
        assert python(code, path) == 7
        raise StopIteration

    assert sf.minimize(sphere, X0, checkpoint=path, callback=second_run).stop == ("callback",)
    assert os.listdir(path.parent) == [path.name]


def test_a_journal_without_its_checkpoint_is_not_used(path):
    journal, lines = Path(f"{path}.journal"), []
    sf.minimize(
        lambda x: lines.append(journal.read_bytes()) or 0, X0, max_evals=8, seed=0, checkpoint=path
    )
    path.unlink()
    journal.write_bytes(lines[-1])
    assert sf.minimize(sphere, X0, max_evals=8, seed=0, checkpoint=path).fun > 0
    journal.write_text("my diary")
    with pytest.raises(sf.CheckpointError, match="in the way"):
        sf.minimize(sphere, X0, seed=0, checkpoint=path)
    assert journal.read_text() == "my diary"


def test_a_change_deep_in_large_data_is_seen():
    def data(last):
        deep = last
        for _ in range(12):
            deep = {"inner": deep}
        wide = {str(i): dict.fromkeys(map(str, range(50)), 0) for i in range(50)}
        wide["49"]["49"] = last
        return deep, wide

    for one, other in zip(data(1), data(2), strict=True):
        assert fingerprint({"args0": one}) != fingerprint({"args0": other})
