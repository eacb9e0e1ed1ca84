import os
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import slsforge as sf
from tests.optimize.common import (
    TEN,
    Logged,
    assert_same_result,
    every_recipe,
    few_generations,
    sphere,
)

OPTIONS = {
    "x0": [3, 2, 1],
    "bounds": [(-4, 4)] * 3,
    "constraints": LinearConstraint([1, 1, 0], 1, 9),
    "seed": 0,
    "recipe": "auto-parallel",
}


def dawdling(x):
    time.sleep(abs(x[0]) * 1e6 % 1 * 1e-3)
    return sphere(x)


def fails_far_out(x):
    if x[0] < 2:
        raise ZeroDivisionError("in the worker")
    return sphere(x)


@every_recipe
def test_threads_give_the_serial_result(recipe):
    options = {**OPTIONS, "recipe": recipe, "max_evals": few_generations(recipe, 3, 2) + 3}
    with ThreadPoolExecutor(3) as pool:
        result = sf.minimize(sphere, executor=pool, **options)
    assert_same_result(result, sf.minimize(sphere, **options))


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize("vectorized", [False, True])
def test_workers_that_finish_out_of_order(workers, vectorized):
    def rounded(x):
        return np.round(np.apply_along_axis(dawdling, -1, x), 1)

    serial, parallel = Logged(rounded), Logged(rounded)
    with ThreadPoolExecutor(workers) as pool:
        result = sf.minimize(parallel, executor=pool, vectorized=vectorized, target=0.5, **OPTIONS)
    assert_same_result(result, sf.minimize(serial, target=0.5, **OPTIONS))
    assert sorted(np.vstack(parallel.points).tolist()) == sorted(np.vstack(serial.points).tolist())


def test_a_generation_is_evaluated_at_once():
    together = threading.Barrier(10, timeout=60)

    def f(x):
        if x.any():
            together.wait()
        return sphere(x)

    with ThreadPoolExecutor(10) as pool:
        assert sf.minimize(f, [0, 0], recipe=TEN, executor=pool, max_evals=21).nfev == 21


def test_processes_give_the_serial_result_and_their_traceback():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        result = sf.minimize(dawdling, executor=pool, max_evals=100, **OPTIONS)
        with pytest.raises(ZeroDivisionError, match="in the worker") as caught:
            sf.minimize(fails_far_out, executor=pool, **OPTIONS)
        with pytest.raises(Exception, match="pickle"):
            sf.minimize(lambda x: 0, executor=pool, **OPTIONS)
    assert_same_result(result, sf.minimize(sphere, max_evals=100, **OPTIONS))
    assert "fails_far_out" in str(caught.value.__cause__)
    assert caught.value.partial_result.fun <= 14


@pytest.mark.parametrize("error", [ValueError("call 37"), KeyboardInterrupt()])
def test_a_failure_in_a_worker_loses_no_finished_call(error, tmp_path):
    lock, logged = threading.Lock(), Logged(fails_on=37, error=error)

    def f(x):
        dawdling(x)
        with lock:
            return logged(x)

    options = {**OPTIONS, "max_evals": 100, "checkpoint": tmp_path / "run.npz"}
    with ThreadPoolExecutor(4) as pool:
        with pytest.raises(type(error)):
            sf.minimize(f, executor=pool, **options)
        assert error.partial_result.nfev == len(logged.values)
        result = sf.minimize(f, executor=pool, **options)
    assert result.resume_checks == 1
    assert len(np.unique(logged.points, axis=0)) == len(logged.points) - 1 == 100
    assert_same_result(result, sf.minimize(sphere, max_evals=100, **OPTIONS))


def test_workers_have_the_callers_error_state():
    with ThreadPoolExecutor(1) as pool, np.errstate(all="raise"), pytest.raises(FloatingPointError):
        sf.minimize(lambda x: 1 / x[0], [0.0], executor=pool)


@contextmanager
def dask_client(threads):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": threads, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(dashboard_address=None, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_an_executor_that_is_shut_down_from_another_thread_raises():
    pool, working, released, caught = (
        ThreadPoolExecutor(1),
        threading.Event(),
        threading.Event(),
        [],
    )

    def f(x):
        if x.any():
            working.set()
            released.wait(60)
        return sphere(x)

    def run():
        try:
            sf.minimize(f, [0, 0], recipe=TEN, executor=pool, max_evals=100)
        except RuntimeError as error:
            caught.append(error)

    runner = threading.Thread(target=run, daemon=True)
    runner.start()
    assert working.wait(60)
    time.sleep(0.2)  # The other nine are submitted by then.
    pool.shutdown(wait=False, cancel_futures=True)
    released.set()
    runner.join(30)
    assert not runner.is_alive()
    assert re.search("shut ?down", str(caught[0]))
    assert caught[0].partial_result.nfev == 2


def test_tasks_that_run_under_dask_when_one_raises_are_awaited_and_counted(tmp_path):
    def f(x):
        if not x.any():
            return 9.0
        (tmp_path / repr(float(x[0]))).touch()
        deadline = time.monotonic() + 30
        while len(names := sorted(os.listdir(tmp_path))) < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        if names[0] == repr(float(x[0])):
            raise ZeroDivisionError("in the worker")
        time.sleep(0.5)
        return float(x @ x)

    four = TEN.replace(selection={"offspring": 4})
    with dask_client(threads=4) as client, pytest.raises(ZeroDivisionError) as caught:
        sf.minimize(f, [0, 0], recipe=four, executor=client.get_executor(), seed=0)
    counted = caught.value.partial_result.evaluations
    assert sorted(map(repr, counted.x[1:, 0].tolist())) == sorted(os.listdir(tmp_path))[1:]
    assert len(counted) == 4
    np.testing.assert_allclose(counted.fun[1:], sphere(counted.x[1:]))


def test_a_dask_cluster_gives_the_serial_result_and_repeats_noisy_points():
    def never_the_same(x):
        return time.time_ns() % 10**12

    with dask_client(threads=2) as client:
        executor = client.get_executor()
        result = sf.minimize(dawdling, executor=executor, max_evals=40, **OPTIONS)
        with pytest.raises(ZeroDivisionError, match="in the worker"):
            sf.minimize(fails_far_out, executor=executor, **OPTIONS)
        with pytest.raises(TypeError, match=r"client.get_executor\(\)"):
            sf.minimize(sphere, executor=client, **OPTIONS)
        binary = {"bounds": [(0, 1)], "integrality": True, "recipe": TEN}
        noisy = sf.minimize(never_the_same, [0], executor=executor, max_evals=30, **binary)
    assert_same_result(result, sf.minimize(sphere, max_evals=40, **OPTIONS))
    assert len(set(noisy.evaluations.fun)) == 30
