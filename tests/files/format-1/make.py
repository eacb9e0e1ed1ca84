"""Writes fixtures.tar.xz. Run it with slsforge of commit a7da73e on the path, and never again.

PYTHONPATH=CHECKOUT_OF_A7DA73E python tests/files/format-1/make.py
"""

import json
import os
import pickle
import shutil
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import cases
import numpy as np

import slsforge as sf
from slsforge import lab
from slsforge.core.recipe import FORMAT
from slsforge.files.recipes import recipe_from_table
from slsforge.optimize import keeper

FIGURES = (
    *("x", "fun", "nfev", "nit", "success", "message", "stop", "recommended", "restarts"),
    *("feasible", "maxcv"),
)


class Killed(Exception):
    pass


def figures(result):
    found = {name: result[name] for name in FIGURES}
    if "history" in result:
        columns = ("run", "generation", "evaluations", "best_so_far", "step", "center", "values")
        found["history"] = {name: result.history[name] for name in columns}
        found["columns"] = list(result.history)
    return found


def state(optimizer):
    model = optimizer.model
    return {
        "result": figures(optimizer.result),
        "pending": optimizer.pending,
        "model": {"center": model.center, "step": model.step, "covariance": model.covariance},
    }


def saved_run(run, path):
    recipe = recipe_from_table(run.recipe) if isinstance(run.recipe, dict) else run.recipe
    options = {"seed": 1, "runs": run.runs, "history": run.history, **cases.PROBLEMS[run.problem]}
    optimizer = sf.Optimizer(recipe, cases.X0, **options)

    def tell(points):
        optimizer.tell(points, run.function(points))

    for _ in range(run.rounds):
        tell(optimizer.ask())
    late = None
    if run.ending == "warm":
        tell(np.random.default_rng(0).uniform(0.5, 2, (12, cases.N)))
    elif run.ending == "late":
        points = optimizer.ask(1), optimizer.ask(40)
        late = points[0]
        tell(points[1])
        tell(optimizer.ask()[..., 1:, :])
        tell(np.ones((*late.shape[:-2], 1, cases.N)) * [1, 0.25, 1.25, 1])
    elif run.ending == "spares":
        tell(optimizer.ask()[1:])
        tell(optimizer.ask(5)[:2])
    elif run.ending == "one-by-one":
        tell(optimizer.ask(1))
        optimizer.ask(1)
    elif run.ending != "between":
        points = optimizer.ask(40 if run.ending == "larger" else None)
        if run.ending != "asked":
            tell(points[..., : points.shape[-2] // 2, :])
    optimizer.save(path)
    expected, packed = {**state(optimizer), "late": late}, pickle.dumps(optimizer)
    if not run.runs:
        tell(optimizer.pending)
        for _ in range(cases.FURTHER):
            tell(optimizer.ask())
        expected["further"] = state(optimizer)["model"]
    return packed, expected


def saved_call(name, call, path):
    if call.killed is None:
        keeper.PATIENCE = 1e9
        result = sf.minimize(call.function, cases.X0, checkpoint=path, **call.arguments())
        return {"returned": figures(result), **state(sf.Optimizer.load(path, **limits(call)))}
    # A dear objective has a save after every round, and a cheap one a long journal.
    keeper.PATIENCE = 1e9 if name == "killed-far-ahead" else 0
    scratch, seen = Path("running.npz"), []

    def dying(x):
        if len(seen) == call.killed:  # The files are now as a kill would leave them.
            shutil.copy(scratch, path)
            shutil.copy(f"{scratch}.journal", f"{path}.journal")
            raise Killed
        seen.append(x)
        return call.function(x)

    if name == "killed-after-a-check":
        sf.minimize(call.function, cases.X0, checkpoint=scratch, max_evals=41, **call.arguments())
    with suppress(Killed):
        sf.minimize(dying, cases.X0, checkpoint=scratch, **call.arguments())
    scratch.unlink()
    lines = len(Path(f"{path}.journal").read_bytes().split(b"\n")) - 1
    optimizer = sf.Optimizer.load(path, **limits(call))
    return {"evaluated": seen, "journal": lines, **state(optimizer)}


def limits(call):
    return {"constraints": call.arguments().get("constraints", ())}


def write_all():
    cases.register_parts()
    expected = {"recipes": sf.recipe_names(), "checkpoints": {}}
    for name in sf.recipe_names():
        Path(f"{name}.toml").write_text(sf.recipe(name).to_toml(), "utf-8")
    for name, text in cases.FILES.items():
        Path(f"{name}.toml").write_text(text, "utf-8")
        Path(f"{name}.whole.toml").write_text(sf.recipe(f"{name}.toml").to_toml(), "utf-8")
    for name, run in ({name: cases.Run(name) for name in sf.recipe_names()} | cases.RUNS).items():
        packed, expected["checkpoints"][name] = saved_run(run, f"{name}.npz")
        if name == "auto":
            Path("auto.pickle").write_bytes(packed)
    for name, call in cases.CALLS.items():
        expected["checkpoints"][name] = saved_call(name, call, f"{name}.npz")
    Path("study.toml").write_text(cases.STUDY, "utf-8")
    results = lab.run_study("study.toml", "study", workers=1)
    expected["study"] = {"evaluations": results.evaluations, "best": results.best}
    Path("expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()))


def anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


if __name__ == "__main__":
    assert FORMAT == 1, "These fixtures have to be written by the slsforge of commit a7da73e."
    archive = Path(__file__).resolve().with_name("fixtures.tar.xz")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_all()
        with tarfile.open(archive, "w:xz") as tar:
            for name in sorted(os.listdir()):
                tar.add(name, filter=anonymous)
        os.chdir(archive.parent)
