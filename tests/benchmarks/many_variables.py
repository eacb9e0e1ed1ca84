"""The progress of the linear-memory recipes on the sphere, up to n = 100,000.

    python tests/benchmarks/many_variables.py [recipe ...]

A run starts at σ* = σ n / R = 12, with R the distance to the optimum. Progress is −n · Δ ln R per
evaluation; 0.25 is about the most that positive weights can give.
"""

import sys

import numpy as np

import slsforge as sf

START = 12
GENERATIONS = {1000: 3000, 10_000: 1500, 100_000: 80}


def run(name, n, generations):
    optimizer, spent = sf.Optimizer(name, np.full(n, n**-0.5), START / n, seed=1), 0
    for _ in range(generations):
        points = optimizer.ask()
        optimizer.tell(points, np.vecdot(points, points))
        spent += len(points)
    distance = np.linalg.norm(optimizer.model.center)
    step = np.sqrt(np.mean(optimizer.model.deviations**2)) * n / distance
    progress = -np.log(distance) * n / spent
    return f"| {name} | {n:,} | {spent:,} | {distance:.2g} | {progress:.3f} | {step:.1f} |"


def main(*names):
    print("| Recipe | n | Evaluations | Last R | Progress | Last σ* |\n" + "|---" * 6 + "|")
    for name in names or ("sep-cma-es", "snes", "csa-es", "lm-ma-es"):
        for n, generations in GENERATIONS.items():
            print(run(name, n, generations), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
