"""CPU time per evaluation of active CMA-ES, beside pycma, cmaes and modcma, on one thread.

    python -m tests.benchmarks.speed [--dimensions 2 10 40 200] [--repeats 3]

Each timing includes building the optimiser. One run calls a scalar Python objective row by row,
for every library alike; a batch calls the same objective on all rows at once. The libraries take
turns, and each is given its best time.
"""

import argparse
import math
import platform
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import slsforge as sf

with warnings.catch_warnings(action="ignore"):
    import cma
    import cmaes
    from modcma import c_maes

RECIPE = "active-cma-es"
RUNS = 256


def objective(n):
    """An ellipsoid that no run solves within `generations(n)`."""
    scales = np.logspace(0, 6, n)
    return lambda x: (x * x) @ scales


def generations(n):
    return 60 if n < 5 else 200


def offspring(n):
    return 4 + int(3 * math.log(n))


def ask_and_tell(f, n):
    optimizer = sf.Optimizer(RECIPE, np.full(n, 3.0), 1.0, seed=1)
    for _ in range(generations(n)):
        points = optimizer.ask()
        optimizer.tell(points, [f(x) for x in points])
    return generations(n) * len(points)


def minimize(f, n):
    budget = generations(n) * offspring(n)
    return sf.minimize(f, np.full(n, 3.0), 1.0, recipe=RECIPE, max_evals=budget, seed=1).nfev


def batch(f, n):
    optimizer = sf.Optimizer(RECIPE, np.full(n, 3.0), 1.0, seed=1, runs=RUNS)
    count = generations(n) if n < 100 else 30
    for _ in range(count):
        points = optimizer.ask()
        optimizer.tell(points, f(points))
    return count * RUNS * offspring(n)


def with_pycma(f, n):
    strategy = cma.CMAEvolutionStrategy(np.full(n, 3.0), 1.0, {"verbose": -9, "seed": 1})
    for _ in range(generations(n)):
        points = strategy.ask()
        strategy.tell(points, [f(x) for x in points])
    return strategy.countevals


def with_cmaes(f, n):
    strategy = cmaes.CMA(np.full(n, 3.0), 1.0, seed=1)
    for _ in range(generations(n)):
        points = [strategy.ask() for _ in range(strategy.population_size)]
        strategy.tell([(x, f(x)) for x in points])
    return generations(n) * strategy.population_size


def with_modcma(f, n):
    modules = c_maes.parameters.Modules()
    modules.active = True
    settings = c_maes.parameters.Settings(n, modules, sigma0=1.0, x0=np.full(n, 3.0))
    strategy = c_maes.ModularCMAES(settings)
    for _ in range(generations(n)):
        strategy.step(f)
    return strategy.p.stats.evaluations


SOLVERS = {
    "minimize": minimize,
    "ask and tell": ask_and_tell,
    f"{RUNS} runs": batch,
    "pycma": with_pycma,
    "cmaes": with_cmaes,
    "modcma": with_modcma,
}


def microseconds(solver, n):
    start = time.process_time()
    evaluations = solver(objective(n), n)
    return (time.process_time() - start) / evaluations * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 10, 40, 200])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"CPU µs per evaluation; Python {platform.python_version()}, NumPy {np.__version__}\n")
    print("| n | " + " | ".join(SOLVERS) + " |\n" + "|---" * (len(SOLVERS) + 1) + "|")
    with threadpool_limits(1):
        for n in options.dimensions:
            times = [
                [microseconds(solver, n) for solver in SOLVERS.values()]
                for _ in range(options.repeats)
            ]
            print(f"| {n} | " + " | ".join(f"{best:.3g}" for best in np.min(times, 0)) + " |")


if __name__ == "__main__":
    main()
