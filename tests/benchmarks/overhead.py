"""What `Optimizer` and `minimize` add to the bare engine, and what each feature costs on top.

    OPENBLAS_NUM_THREADS=1 python tests/benchmarks/overhead.py

CPU microseconds per evaluation of active-cma-es on the 10-D sphere: the least of many tries.
"""

import timeit
from time import process_time

import numpy as np
from scipy.optimize import LinearConstraint

import slsforge as sf
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds

RECIPE, X0 = sf.recipe("active-cma-es"), np.full(10, 3.0)
GENERATIONS, EVALUATIONS = 200, 2000


def sphere(x):
    return x @ x


def engine():
    search = Search(RECIPE, X0, 1.0, run_seeds(1, 1))
    (loop,) = search.loops
    for _ in range(GENERATIONS):
        search.tell(loop, np.array([sphere(x) for x in loop.ask().points]))


def ask_and_tell():
    optimizer = sf.Optimizer(RECIPE, X0, seed=1)
    for _ in range(GENERATIONS):
        points = optimizer.ask()
        optimizer.tell(points, [sphere(x) for x in points])


def minimize(**options):
    return lambda: sf.minimize(sphere, X0, max_evals=EVALUATIONS, seed=1, **options)


CASES = {
    "the engine alone": engine,
    "ask and tell": ask_and_tell,
    "minimize": minimize(),
    "with bounds": minimize(bounds=[(1, 5)] * 10),
    "with integers": minimize(integrality=[0, 1] * 5),
    "with a constraint": minimize(constraints=LinearConstraint(np.ones(10), 1)),
}

if __name__ == "__main__":
    tries = [
        [timeit.timeit(case, timer=process_time, number=1) for case in CASES.values()]
        for _ in range(10)
    ]
    least = np.min(tries, axis=0) / EVALUATIONS * 1e6
    for name, cost in zip(CASES, least, strict=True):
        print(f"{name:20}{cost:7.1f} µs{cost / least[0]:7.2f} ×")
