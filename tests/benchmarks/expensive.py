"""Evaluations of a recipe beside pycma's lq-CMA-ES, on BBOB.

    python -m tests.benchmarks.expensive [--recipe lq-cma-es] [--dimensions 5] [--functions 1 2 ...]

Each run starts uniformly in [−4, 4] with sigma0 = 2, has 1,000 n evaluations, and aims at 11
targets from 1e2 to 1e-8. The speed-up is the geometric mean of the ratio of evaluations over the
(problem, target) pairs that either side reached; a miss counts as the budget. pycma draws a fresh
start at each restart, and the recipe gets one start.
"""

import argparse
import contextlib
import itertools
import time
import warnings

import cocoex
import numpy as np
from threadpoolctl import threadpool_limits

import slsforge as sf

with warnings.catch_warnings(action="ignore"):
    import cma

TARGETS = 10.0 ** np.arange(2, -9, -1)


class Over(Exception):
    """The budget is spent, or the last target is reached."""


def trial(solver, function, n, instance):
    """The evaluations to each target, the evaluations spent, and the CPU time."""
    problem, errors = cocoex.BareProblem("bbob", function, n, instance), []
    random = np.random.default_rng([function, n, instance])

    def objective(x):
        value = problem(x)
        errors.append(value - problem.best_value())
        if len(errors) >= 1000 * n or errors[-1] <= TARGETS[-1]:
            raise Over
        return value

    start = time.process_time()
    with contextlib.suppress(Over), warnings.catch_warnings(action="ignore"):
        solver(objective, lambda: random.uniform(-4, 4, n), 1000 * function + instance)
    reached = np.array(errors) <= TARGETS[:, None]
    hits = np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, np.inf)
    return hits, len(errors), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recipe", default="lq-cma-es")
    parser.add_argument("--dimensions", type=int, nargs="+", default=[5])
    parser.add_argument("--functions", type=int, nargs="+", default=range(1, 25))
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()

    def ours(objective, start, seed):
        sf.minimize(objective, start(), 2.0, recipe=options.recipe, seed=seed)

    def theirs(objective, start, seed):
        cma.fmin_lq_surr2(objective, start, 2.0, {"verbose": -9, "seed": seed}, restarts=9)

    print("| n | Speed-up | Targets reached | by pycma | CPU ms per evaluation | pycma's |")
    print("|---" * 6 + "|")
    for n in options.dimensions:
        problems = list(itertools.product(options.functions, [n], options.instances))
        sides = [[trial(solver, *problem) for problem in problems] for solver in (ours, theirs)]
        hits = np.array([[run[0] for run in side] for side in sides])
        ratios = np.minimum(hits[1], 1000 * n) / np.minimum(hits[0], 1000 * n)
        speed_up = np.exp(np.log(ratios[np.isfinite(hits).any(axis=0)]).mean())
        cells = [f"{np.isfinite(side).mean():.1%}" for side in hits]
        cells += [f"{1e3 * sum(r[2] for r in s) / sum(r[1] for r in s):.2f}" for s in sides]
        print(f"| {n} | {speed_up:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
