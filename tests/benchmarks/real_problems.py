"""Evaluations of recipes and of pycma on classes of problems that are not from BBOB.

    python -m tests.benchmarks.real_problems [CLASS ...] [--runs 9] [--recipes active-cma-es ...]

All get the same start, steps, bounds and budget, and keep their own defaults and stop rules.
A run succeeds with a feasible point at the target. The cost is all runs' evaluations over the
number of successes; with none it is a lower bound, and the problem is left out of the mean.
"""

import argparse
import warnings
from functools import partial

import numpy as np

import slsforge as sf
from slsforge.core.domain import EQUALITY_TOLERANCE
from tests.benchmarks import applications
from tests.optimize import tasks

KINDS = {
    "bounded": tasks.bounded,
    "constrained": tasks.constrained,
    "mixed-integer": tasks.mixed_integer,
    "applications": applications.fitting_and_design,
    "stepped": applications.stepped,
    "kinked": applications.kinked,
    "40": partial(applications.large, 40),
    "200": partial(applications.large, 200),
}


def budget(task):
    return max(30_000, 1000 * len(task.x0))


def ours(recipe, task, seed):
    limits = {"target": task.target, "max_evals": budget(task)}
    result = sf.minimize(
        *task[:3], **task.options, **limits, recipe=recipe, seed=seed, vectorized=True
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
    while spent < budget(task) and not strategy.stop():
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
    parser.add_argument("--recipes", nargs="+", default=["active-cma-es"])
    arguments = parser.parse_args()
    names, runs = arguments.recipes, arguments.runs
    solvers = [*(partial(ours, name) for name in names), pycma]
    for kind in arguments.kinds:
        print("\n|", " | ".join([kind, *names, "pycma", *["ratio"] * len(names)]), "|")
        print("|---" * (2 + 2 * len(names)) + "|")
        ratios = []
        for name, task in KINDS[kind]().items():
            *mine, theirs = costs = [cost(solver, task, runs) for solver in solvers]
            cells = [
                f"{'' if wins else '> '}{spent:,.0f}" + f" ({wins} of {runs})" * (wins < runs)
                for spent, wins in costs
            ]
            ratios.append([one / theirs[0] if won and theirs[1] else np.nan for one, won in mine])
            cells += ["" if np.isnan(ratio) else f"{ratio:.2f}" for ratio in ratios[-1]]
            print("|", " | ".join([name, *cells]), "|", flush=True)
        means = [f"**{mean:.2f}**" for mean in np.exp(np.nanmean(np.log(ratios), axis=0))]
        print("| **geometric mean** |" + " |" * len(solvers), " | ".join(means), "|")


if __name__ == "__main__":
    main()
