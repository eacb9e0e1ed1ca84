"""Median evaluations of `active-cma-es` beside pycma's, to reach 1e-8.

    python -m tests.benchmarks.evaluations [--runs 51]

The last column is the same recipe with the symmetric root taken in every generation.
"""

import argparse
import warnings

import numpy as np

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rosenbrock, rotated, sphere
from tests.support import costs

with warnings.catch_warnings(action="ignore"):
    import cma

EAGER = sf.recipe("active-cma-es").replace(shape={"shape": {"period": 1, "factor": "symmetric"}})


def problems(n):
    """Each with its start and sigma0."""
    return {
        "sphere": (sphere, np.ones(n), 1.0),
        "rotated ellipsoid": (rotated(ellipsoid, n, seed=1), np.ones(n), 1.0),
        "Rosenbrock": (rosenbrock, np.zeros(n), 0.5),
    }


def pycma_costs(function, x0, sigma0, runs):
    spent = []
    for seed in range(1, runs + 1):
        strategy = cma.CMAEvolutionStrategy(x0, sigma0, {"verbose": -9, "seed": seed})
        while strategy.best.f >= 1e-8 and (strategy.countiter % 20 or not strategy.stop()):
            points = strategy.ask()
            strategy.tell(points, function(np.array(points)).tolist())
        spent.append(strategy.countevals if strategy.best.f < 1e-8 else np.inf)
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=51)
    runs = parser.parse_args().runs
    print("| Problem | n | slsforge | pycma | Ratio | Eager |\n|---|---|---|---|---|---|")
    for n in (5, 10, 20):
        for name, problem in problems(n).items():
            ours = np.median(costs("active-cma-es", *problem, runs=runs))
            theirs = np.median(pycma_costs(*problem, runs))
            eager = np.median(costs(EAGER, *problem, runs=runs))
            row = f"{ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} | {eager:,.0f}"
            print(f"| {name} | {n} | {row} |")


if __name__ == "__main__":
    main()
