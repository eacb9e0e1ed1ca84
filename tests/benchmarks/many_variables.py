"""The linear-memory recipes on the sphere, up to n = 100,000: memory, time and progress.

    python tests/benchmarks/many_variables.py [recipe ...]

Each run has a process of its own, for its peak memory. It starts at σ* = σ n / R = 12, with R the
distance to the optimum. Progress is −n · Δ ln R per evaluation; 0.25 is about the most that
positive weights can give.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import slsforge as sf

START = 12
GENERATIONS = {1000: 3000, 10_000: 1500, 100_000: 80}


def run(name, n, generations):
    optimizer = sf.Optimizer(name, np.full(n, n**-0.5), START / n, seed=1)
    spent, began = 0, time.process_time()
    for _ in range(generations):
        points = optimizer.ask()
        optimizer.tell(points, np.vecdot(points, points))
        spent += len(points)
    seconds = time.process_time() - began
    distance = np.linalg.norm(optimizer.model.center)
    step = np.sqrt(np.mean(optimizer.model.deviations**2)) * n / distance
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    nanoseconds, progress = seconds / spent / n * 1e9, -np.log(distance) * n / spent
    cells = f"{spent:,} | {peak:.0f} | {nanoseconds:.0f} | {distance:.2g} | {progress:.3f}"
    return f"| {name} | {n:,} | {cells} | {step:.1f} |"


def main(*names):
    print("| Recipe | n | Evaluations | Peak MB | CPU ns per number | R | Progress | Last σ* |")
    print("|---" * 8 + "|")
    for name in names or ("sep-cma-es", "snes", "csa-es", "lm-ma-es"):
        for n, generations in GENERATIONS.items():
            with ProcessPoolExecutor(1) as pool:
                print(pool.submit(run, name, n, generations).result(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
