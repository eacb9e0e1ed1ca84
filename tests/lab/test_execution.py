import csv
import os
import signal
import subprocess
import sys
import time

import attrs
import numpy as np
import pytest

import slsforge as sf
from slsforge.lab import Problem, Study, load_results, problems, run_study
from slsforge.lab.study import Layout

SMALL = Study(
    recipes=["cma-es", "ml-eda"],
    problems=["bbob-f1", "bbob-f10", "bbob-f102", "bbob-f116", "rosenbrock"],
    dimensions=2,
    instances=3,
    runs=2,
    budget=300,
    batch=5,
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run_study(SMALL, folder, workers=1)
    return folder


def table(folder):
    return (folder / "results.csv").read_bytes()


def execute(**study):
    layout = Layout(Study(**{"recipes": "cma-es", "dimensions": 2, "instances": 4, **study}))
    return [layout.batch(piece).execute() for piece in layout.slices]


def test_the_table_has_a_row_per_run_within_the_budget(finished):
    with (finished / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 5 * 6
    assert max(int(row["evaluations"]) for row in rows) == 300
    for row in rows:
        assert (row["stop"] == "solved") == (row["runtime_1e-08"] != "")
        assert (row["stop"] == "solved") == (float(row["error"]) <= 1e-8)
    assert {"solved", "budget"} <= {row["stop"] for row in rows}


def test_workers_change_nothing(finished, tmp_path):
    run_study(SMALL, tmp_path, workers=2)
    assert table(tmp_path) == table(finished)


def test_a_noiseless_run_does_not_depend_on_its_batch():
    study = {"problems": ["bbob-f8", "bbob-f15"], "budget": 400}
    (together,) = execute(**study)
    alone = np.concatenate([one["runtimes"] for one in execute(**study, batch=1)])
    np.testing.assert_array_equal(together["runtimes"], alone)


def test_runtimes_are_those_of_a_plain_log_of_the_calls():
    calls = []

    def logged(x):
        calls.append(problems.sphere(x))
        return calls[-1]

    problem = Problem("logged", logged, start=3.0, minimum=0.0)
    (arrays,) = execute(problems=problem, instances=1, budget=101)
    assert len(calls) == arrays["evaluations"][0] == 101
    assert arrays["best"][0] == min(calls)
    for index, target in [(10, 1.0), (15, 0.1)]:
        assert arrays["runtimes"][0, index] == 1 + np.argmax(np.array(calls) <= target)


def test_damaged_and_missing_batches_are_run_again_and_no_others(finished, tmp_path):
    run_study(SMALL, tmp_path, workers=1)
    first, second, third, *_ = sorted((tmp_path / "batches").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:200])
    untouched = third.stat().st_mtime_ns
    with pytest.raises(ValueError, match="unfinished"):
        load_results(tmp_path)
    run_study(SMALL, tmp_path, workers=1)
    assert table(tmp_path) == table(finished)
    assert third.stat().st_mtime_ns == untouched


def test_a_killed_study_goes_on(tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os\n"
        "def loss(x):\n"
        "    if 'FATAL' in os.environ and len(os.listdir('cut/batches')) > 2:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return x @ x\n"
    )
    (tmp_path / "s.toml").write_text(
        'recipes = "xnes"\nproblems = "fatal:loss"\ninstances = 24\nbudget = 80'
    )
    command = [sys.executable, "-c", "from slsforge.cli import main; main()", "study", "s.toml"]
    command += ["--out", "cut", "--workers", "1"]
    killed = subprocess.run(command, cwd=tmp_path, env=os.environ | {"FATAL": "1"}, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(list((tmp_path / "cut" / "batches").iterdir())) == 3
    run_study(tmp_path / "s.toml", tmp_path / "cut", workers=1)
    run_study(tmp_path / "s.toml", tmp_path / "whole", workers=1)
    assert table(tmp_path / "cut") == table(tmp_path / "whole")


def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path):
    from distributed import LocalCluster

    victim, home = tmp_path / "victim", os.getpid()

    def loss(x):
        if os.getpid() != home and not os.path.exists(victim):
            victim.write_text(str(os.getpid()))
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        return x @ x

    study = attrs.evolve(SMALL, problems=[*SMALL.problems, Problem("own", loss, start=1.0)])
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        run_study(study, tmp_path / "cluster", scheduler=cluster.scheduler_address)
    assert victim.exists()
    run_study(study, tmp_path / "here", workers=1)
    assert table(tmp_path / "cluster") == table(tmp_path / "here")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"budget": 301}, "budget"),
        ({"instances": [1, 2, 4]}, "instances"),
        (
            {"recipes": ["cma-es", sf.recipe("ml-eda").replace(name="ml-eda", center="best")]},
            "recipes",
        ),
    ],
)
def test_a_changed_study_is_refused(finished, change, named):
    before = (finished / "study.json").read_bytes()
    with pytest.raises(ValueError, match=f"differs from this one in: {named}"):
        run_study(attrs.evolve(SMALL, **change), finished, workers=1)
    assert (finished / "study.json").read_bytes() == before


def test_an_objective_with_other_code_or_data_is_a_changed_study():
    def identity(function):
        return Layout(Study(recipes="cma-es", problems=Problem("f", function))).identity()

    def fit(data):
        return lambda x: abs(x - data).sum()

    assert identity(fit(np.ones(5))) == identity(fit(np.ones(5)))
    assert identity(fit(np.ones(5))) != identity(fit(np.zeros(5)))
    assert identity(lambda x: x[0] + 1) != identity(lambda x: x[0] + 2)
    turned = [identity(problems.rotated(problems.cigar, 5, seed)) for seed in (1, 1, 2)]
    assert turned[0] == turned[1] != turned[2]


def test_foreign_files_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="would overwrite"):
        run_study(SMALL, tmp_path, workers=1)
    assert table(tmp_path) == b"mine"


def test_a_users_part_that_raises_ends_its_own_runs_only(tmp_path):
    @sf.part("lab-test-fussy")
    class Fussy(sf.Center):
        """The best point, unless that lies far to the right."""

        def next_center(self, state, generation):
            best = generation.population.points[0]
            if best[0] > 50:
                raise ArithmeticError("too far")
            return best

    near = Problem("near", problems.sphere, start=1.0, minimum=0.0, vectorized=True)
    far = attrs.evolve(near, name="far", start=100.0)
    fussy = sf.recipe("cma-es").replace(center=Fussy(), name="fussy")
    study = Study(
        recipes=[fussy, "cma-es"], problems=[near, far], dimensions=2, instances=2, budget=90
    )
    results = run_study(study, tmp_path, workers=2)
    stops = np.array(results.reasons)[results.stops[:, 0]]
    assert all("too far" in stop for stop in stops[0, 1])
    assert {*stops[0, 0], *stops[1].flat} == {"budget"}


@pytest.mark.parametrize("kind", [OverflowError, SystemExit])
@pytest.mark.parametrize("vectorized", [False, True])
def test_an_objective_that_raises_ends_that_run_only(vectorized, kind):
    def edgy(x):
        if np.any(x[..., 0] > 2.5):
            raise kind("off the edge")
        return problems.sphere(x)

    problem = Problem("edgy", edgy, start=1.0, minimum=0.0, vectorized=vectorized)
    (arrays,) = execute(problems=problem, instances=12, batch=12)
    failed = f"error in the objective: {kind.__name__}: off the edge"
    assert set(arrays["stops"]) == {"solved", failed}


@pytest.mark.parametrize(("returned", "said"), [(None, "NoneType"), ("1", "str"), ([1, 2], "(2,)")])
def test_a_value_that_is_no_number_is_named(returned, said):
    (arrays,) = execute(problems=lambda x: returned)
    assert all(said in stop for stop in arrays["stops"])


def test_an_exception_with_bytes_that_are_no_text_reaches_the_table(tmp_path):
    def garbled(x):
        raise RuntimeError(os.fsdecode(b"no file caf\xe9"))

    run_study(Study(recipes="cma-es", problems=garbled, instances=2), tmp_path, workers=1)
    assert b"RuntimeError: no file caf" in table(tmp_path)


def test_noise_reaches_the_recipe_but_not_the_record():
    quiet, loud = (
        execute(problems=attrs.evolve(problems.problem("sphere"), noise=noise), budget=600)[0]
        for noise in (0.0, 1.0)
    )
    assert quiet["best"].max() <= 1e-8 < loud["best"].min()


def test_batches_keep_to_the_memory_limit():
    study = Study(recipes="cma-es", problems="sphere", dimensions=300, instances=100, memory=32)
    assert max(len(piece.cells) for piece in Layout(study).slices) * 8 * 300**2 < 32 * 2**20
    with pytest.raises(ValueError, match=r"memory: one run of cma-es at n = 3,000 needs"):
        _ = Layout(attrs.evolve(study, dimensions=3000)).slices


def test_runs_that_gain_nothing_from_a_batch_are_shared_out_in_small_ones():
    layout = Layout(Study(recipes=["cma-es", "auto"], problems="bbob"))
    sizes = {(piece.recipe, len(piece.cells)) for piece in layout.slices}
    assert sizes == {(0, 360), (1, 4)}
