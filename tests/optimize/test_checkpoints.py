import copy
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

import slsforge as sf
from slsforge.lab import problems
from slsforge.optimize import checkpoint
from tests.optimize.common import (
    EVERYTHING,
    RECIPES,
    TEN,
    X0,
    Logged,
    assert_same_model,
    assert_same_result,
    drive,
    every_recipe,
    python,
    sphere,
)


def test_forty_generations_against_twenty_and_twenty_in_a_new_process(tmp_path):
    expected = {}
    for name, recipe in RECIPES.items():
        optimizer = sf.Optimizer(recipe, np.arange(9.0), seed=0)
        drive(optimizer, problems.rosenbrock, 20)
        optimizer.save(tmp_path / name)
        expected[name] = drive(optimizer, problems.rosenbrock, 20)
    code = """if True:
        import sys, numpy as np, slsforge as sf
        from slsforge.lab.problems import rosenbrock
        from tests.optimize.common import RECIPES, drive
        runs = {n: drive(sf.Optimizer.load(f"{sys.argv[1]}/{n}"), rosenbrock, 20) for n in RECIPES}
        np.savez(f"{sys.argv[1]}/points.npz", **runs)"""
    assert python(code, tmp_path) == 0
    with np.load(tmp_path / "points.npz") as resumed:
        assert [name for name in RECIPES if not np.array_equal(resumed[name], expected[name])] == []


@every_recipe
def test_a_copy_at_any_moment_goes_on_bit_for_bit(recipe, path):
    def through_a_file(optimizer):
        optimizer.save(path)
        return sf.Optimizer.load(path)

    def story(twin):
        optimizer, seen = sf.Optimizer(recipe, X0, seed=0, **EVERYTHING), []
        optimizer.tell([1, 1, 1], 3)
        optimizer = twin[0](optimizer)
        seen.append(drive(optimizer, rounds=5))
        points, late = optimizer.ask(), optimizer.ask(2)
        optimizer.tell(points[1:], sphere(points[1:]))
        optimizer = twin[1](optimizer)
        optimizer.tell(points[0], sphere(points[0]))
        points = optimizer.ask()
        optimizer = twin[2](optimizer)
        optimizer.tell(points, sphere(points))
        optimizer.tell(late, sphere(late))
        return optimizer, np.vstack((*seen, drive(optimizer, rounds=4)))

    plain, expected = story([lambda optimizer: optimizer] * 3)
    copied, points = story([copy.deepcopy, through_a_file, lambda o: pickle.loads(pickle.dumps(o))])
    np.testing.assert_array_equal(points, expected)
    assert_same_model(plain, copied)
    assert_same_result(plain.result, copied.result)


def test_a_batch_with_restarts_and_history(path):
    optimizer = sf.Optimizer("bipop-cma-es", [3, 3], seed=0, runs=3, history=True)
    while not optimizer.result.restarts.any():
        drive(optimizer, problems.rastrigin)
    points = optimizer.ask()
    optimizer.save(path)
    twins = [optimizer, sf.Optimizer.load(path), copy.deepcopy(optimizer)]
    for twin in twins:
        twin.tell(points, problems.rastrigin(points))
        drive(twin, problems.rastrigin, 100)
    for twin in twins[1:]:
        assert_same_result(optimizer.result, twin.result)
        assert optimizer.history == twin.history


def test_constraint_functions_are_given_again(path):
    constraint = NonlinearConstraint(lambda x: x[:2], 1, 9)
    optimizer = sf.Optimizer(TEN, X0, constraints=constraint, seed=0)
    drive(optimizer, rounds=3)
    optimizer.save(path)
    with pytest.raises(ValueError, match=r"Optimizer.load\(path, constraints="):
        drive(sf.Optimizer.load(path))
    with pytest.raises(sf.CheckpointError, match="other constraints"):
        sf.Optimizer.load(path, constraints=NonlinearConstraint(sphere, 0, 1))
    loaded = sf.Optimizer.load(path, constraints=constraint)
    np.testing.assert_array_equal(drive(loaded, rounds=5), drive(optimizer, rounds=5))


def test_a_checkpoint_of_format_1_opens_and_goes_on():
    optimizer = sf.Optimizer.load(Path(__file__).with_name("format-1.npz"))
    assert (optimizer.result.nfev, len(optimizer.pending)) == (73, 4)
    optimizer.tell(optimizer.pending, sphere(optimizer.pending))
    assert optimizer.result.nit == 11
    drive(optimizer, rounds=150)
    assert optimizer.result.fun == pytest.approx(0.5, abs=1e-6)


def test_a_checkpoint_of_format_1_goes_on_within_a_generation_of_auto():
    optimizer = sf.Optimizer.load(Path(__file__).with_name("format-1-auto.npz"))
    assert (optimizer.result.nfev, len(optimizer.pending)) == (17, 1)
    optimizer.tell(optimizer.pending, problems.rosenbrock(optimizer.pending))
    drive(optimizer, problems.rosenbrock, rounds=120)
    assert optimizer.result.fun < 1e-8


def test_a_failed_save_leaves_the_last_checkpoint(path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK half")
        raise OSError("No space left")

    optimizer = sf.Optimizer(TEN, X0, seed=0)
    optimizer.save(path)
    drive(optimizer)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        optimizer.save(path)
    assert sf.Optimizer.load(path).result.nfev == 0
    assert os.listdir(path.parent) == [path.name]


def flipped(data):
    place = data.index(b'"format": ')
    return data[:place] + b"!" + data[place + 1 :]


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-100], lambda data: b"my notes", lambda data: pickle.dumps({}), flipped],
)
def test_a_cut_or_foreign_file_is_refused_and_kept(path, spoil):
    optimizer = sf.Optimizer("active-cma-es", X0)
    optimizer.save(path)
    path.write_bytes(content := spoil(path.read_bytes()))
    uses = [sf.Optimizer.load, lambda file: sf.minimize(sphere, X0, checkpoint=file)]
    for use in uses + [optimizer.save] * (spoil is not flipped):
        with pytest.raises(sf.CheckpointError, match=r"run.npz is .* left as it is"):
            use(path)
    assert path.read_bytes() == content
    assert os.listdir(path.parent) == [path.name]


def test_another_archive_a_newer_format_and_a_missing_folder(path, monkeypatch):
    optimizer = sf.Optimizer(TEN, X0)
    np.savez(path, data=np.ones(3))
    with pytest.raises(sf.CheckpointError, match="not an slsforge checkpoint"):
        optimizer.save(path)
    path.write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        optimizer.save(path)
    with pytest.raises(sf.CheckpointError, match=rf"format {checkpoint.FORMAT + 1}, .* Upgrade"):
        sf.Optimizer.load(path)
    f = Logged()
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        sf.minimize(f, X0, checkpoint=path.parent / "nowhere" / "run")
    assert f.calls == 0


def test_a_checkpoint_holds_only_numbers_and_json(path):
    sf.minimize(sphere, X0, max_evals=30, checkpoint=path, **EVERYTHING)
    with np.load(path, allow_pickle=False) as archive:
        assert {archive[name].dtype.kind for name in archive} <= set("biuf")
        assert json.loads(archive[checkpoint.MARK].tobytes())["format"] == 2
