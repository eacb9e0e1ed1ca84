"""Median evaluations of the evolution strategies and of their peers in pypop7 and pycma.

Run as `python -m tests.benchmarks.peers_es`. Every run starts at (1, ..., 1) with a step size of 1,
and ends at f < 1e-8.
"""

import argparse
import contextlib
import importlib

import numpy as np

import slsforge as sf
from slsforge.lab import problems
from tests.support import median_cost

BUDGET, TARGET = 50_000, 1e-8


class Done(Exception):
    pass


def cost(optimise, function, n, seed):
    """The calls that `optimise` makes until one reaches the target."""
    values = []

    def counted(x):
        values.append(float(function(x)))
        if values[-1] < TARGET or len(values) >= BUDGET:
            raise Done
        return values[-1]

    with contextlib.suppress(Done):
        optimise(counted, n, seed)
    return len(values) if values[-1] < TARGET else np.inf


def pypop7(name, **options):
    def optimise(function, n, seed):
        module = importlib.import_module(f"pypop7.optimizers.es.{name.lower()}")
        box = {"lower_boundary": np.full(n, -5.0), "upper_boundary": np.full(n, 5.0)}
        start = {"mean": np.ones(n), "sigma": 1.0, "seed_rng": seed}
        quiet = {"verbose": 0, "is_restart": False, "max_function_evaluations": BUDGET}
        problem = {"fitness_function": function, "ndim_problem": n, **box}
        getattr(module, name)(problem, start | quiet | options).optimize()

    return f"pypop7 {name}", optimise


def pycma(function, n, seed):
    import cma

    options = {"seed": seed, "verbose": -9, "CMA_active": False}
    strategy = cma.CMAEvolutionStrategy(np.ones(n), 1.0, options)
    while True:
        points = strategy.ask()
        strategy.tell(points, [function(x) for x in points])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs, n = parser.parse_args().runs, 10
    functions = {
        "sphere": problems.sphere,
        "ellipsoid": problems.ellipsoid,
        "rotated ellipsoid": problems.rotated(problems.ellipsoid, n),
    }
    pairs = [
        ("one-plus-one-es", pypop7("RES"), None),
        ("self-adaptive-es", pypop7("SSAES"), "ellipsoid"),
        ("derandomized-es", pypop7("DSAES"), "ellipsoid"),
        ("search-path-es", pypop7("CSAES", n_parents=3), "ellipsoid"),
        ("haa-cma-es", ("pycma, not active", pycma), "rotated ellipsoid"),
        ("one-plus-one-cma-es", pypop7("OPOC2009"), "rotated ellipsoid"),
        ("active-one-plus-one-cma-es", pypop7("OPOA2010"), "rotated ellipsoid"),
    ]
    print("| Recipe | Peer | Function | Ours | Peer's | Ratio |\n|---|---|---|---|---|---|")
    for name, (peer, optimise), second in pairs:
        for label in filter(None, ("sphere", second)):
            function = functions[label]
            ours = median_cost(sf.recipe(name), function, np.ones(n), runs=runs, budget=BUDGET)
            theirs = np.median([cost(optimise, function, n, seed + 1) for seed in range(runs)])
            figures = f"{ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f}"
            print(f"| `{name}` | {peer} | {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
