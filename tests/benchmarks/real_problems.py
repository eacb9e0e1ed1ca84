"""Evaluations of active-cma-es and of pycma on bounded, constrained and mixed-integer problems.

    python -m tests.benchmarks.real_problems [--runs 9] [bounded] [constrained] [mixed-integer]

Both get the same start, steps, bounds and budget, and keep their own defaults and stop rules.
A run succeeds with a feasible point at the target. The cost is all runs' evaluations over the
number of successes; with none it is a lower bound, and the problem is left out of the mean.
"""

import argparse
import warnings

import numpy as np

import slsforge as sf
from slsforge.optimize.constraints import EQUALITY_TOLERANCE
from tests.optimize import tasks

KINDS = {
    "bounded": tasks.bounded,
    "constrained": tasks.constrained,
    "mixed-integer": tasks.mixed_integer,
}
BUDGET = 30_000


def ours(task, seed):
    result = sf.minimize(
        *task[:3], **task.options, target=task.target, max_evals=BUDGET, seed=seed, vectorized=True
    )
    return result.nfev, result.success


def pycma(task, seed):
    """With its bound transformation, integer handling and augmented Lagrangian, as documented."""
    import cma

    options = {
        "seed": seed,
        "verbose": -9,
        "verb_log": 0,
        "CMA_stds": task.sigma0 * np.ones(len(task.x0)),
    }
    if task.bounds:
        options["bounds"] = np.transpose(task.bounds).tolist()
    if task.integrality is not None:
        options["integer_variables"] = np.flatnonzero(task.integrality).tolist()

    def inequalities(x):
        values = list(task.inequalities(x)) if task.inequalities else []
        for h in task.equalities(x) if task.equalities else ():
            values += [h - EQUALITY_TOLERANCE, -h - EQUALITY_TOLERANCE]
        return values

    constrained = task.inequalities or task.equalities
    fitness = task.function
    if constrained:
        fitness = cma.ConstrainedFitnessAL(task.function, inequalities, logging=0)
    strategy, spent = cma.CMAEvolutionStrategy(task.x0, 1, options), 0
    while spent < BUDGET and not strategy.stop():
        points = strategy.ask()
        values = [fitness(x) for x in points]
        spent += len(points)
        for x in np.array(points)[task.function(np.array(points)) <= task.target]:
            if max(inequalities(x), default=0) <= 0:
                return spent, True
        strategy.tell(points, values)
        if constrained:
            fitness.update(strategy)
    return spent, False


def cost(solver, task, runs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        spent, successes = np.sum([solver(task, seed) for seed in range(1, runs + 1)], axis=0)
    return spent / max(1, successes), int(successes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        print(f"\n| {kind} | active-cma-es | pycma | ratio |\n|---|---|---|---|")
        ratios = []
        for name, task in KINDS[kind]().items():
            (mine, won), (theirs, their_won) = both = [
                cost(solver, task, arguments.runs) for solver in (ours, pycma)
            ]
            cells = [
                f"{'' if wins else '> '}{spent:,.0f}"
                + f" ({wins} of {arguments.runs})" * (wins < arguments.runs)
                for spent, wins in both
            ]
            ratios += [mine / theirs] if won and their_won else []
            ratio = f"{mine / theirs:.2f}" if won and their_won else ""
            print(f"| {name} | {cells[0]} | {cells[1]} | {ratio} |", flush=True)
        print(f"| **geometric mean** | | | **{np.exp(np.mean(np.log(ratios))):.2f}** |")


if __name__ == "__main__":
    main()
