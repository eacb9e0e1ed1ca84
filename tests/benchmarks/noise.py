"""Evaluations of slsforge and of pycma on noisy problems.

    python -m tests.benchmarks.noise [--runs 7] [--budget 30000] [--solvers auto pycma]

A run succeeds when the noise-free value of its center has been below the target for three
generations. The cost is the geometric mean over the runs, with the budget for one that fails; so
a cost with fewer successes than runs is a lower bound. Each keeps its defaults and stop rules.
"""

import argparse
import warnings
from functools import partial

import numpy as np

import slsforge as sf
from slsforge.lab import problems


def added(level):
    return lambda value, random: value + level * random.normal()


def scaled(level):
    return lambda value, random: value * np.exp(level * random.normal())


def outliers(value, random):
    return value + 10 * (random.random() < 0.2) * random.standard_cauchy()


def stretched(function, condition, n):
    return problems.rotated(partial(function, condition=condition), n, 1)


PROBLEMS = {
    "sphere, 8, × e^(0.1 N)": (problems.sphere, 8, scaled(0.1), 1e-8),
    "ellipsoid 1e4, 8, × e^(0.1 N)": (stretched(problems.ellipsoid, 1e4, 8), 8, scaled(0.1), 1e-8),
    "sphere, 8, + 0.01 N": (problems.sphere, 8, added(0.01), 1e-2),
    "different powers, 6, × e^(0.7 N)": (problems.different_powers, 6, scaled(0.7), 1e-6),
    "sphere, 3, + N": (problems.sphere, 3, added(1), 1e-2),
    "sphere, 20, + 0.1 N": (problems.sphere, 20, added(0.1), 1e-2),
    "cigar 100, 6, + N": (stretched(problems.cigar, 100, 6), 6, added(1), 5e-2),
    "discus 1e3, 10, + 0.1 N": (stretched(problems.discus, 1e3, 10), 10, added(0.1), 1e-2),
    "rosenbrock, 3, + 0.3 N": (problems.rosenbrock, 3, added(0.3), 3e-2),
    "sphere, 6, 20% Cauchy outliers": (problems.sphere, 6, outliers, 1e-6),
}


class Over(Exception):
    """The run has succeeded or spent its budget."""


class Trial:
    def __init__(self, problem, budget, seed):
        self.function, n, self.noise, self.target = problem
        self.x0, self.budget, self.random = np.full(n, -1.5), budget, np.random.default_rng(seed)
        self.spent = self.streak = 0

    def __call__(self, x):
        if self.spent == self.budget:
            raise Over
        self.spent += 1
        return float(self.noise(self.function(np.asarray(x)), self.random))

    def judge(self, center):
        self.streak = (self.streak + 1) * (self.function(center) < self.target)
        if self.streak == 3:
            raise Over


def ours(recipe, trial, seed):
    sf.minimize(
        trial,
        trial.x0,
        1,
        recipe=recipe,
        max_evals=trial.budget,
        seed=seed,
        callback=lambda r: trial.judge(r.recommended),
    )


def pycma(most_repeats, trial, seed):
    import cma

    handler = most_repeats and cma.NoiseHandler(len(trial.x0), [1, 1, most_repeats])
    options = {"seed": seed, "verbose": -9}
    cma.fmin2(
        trial, trial.x0, 1, options, noise_handler=handler, callback=lambda es: trial.judge(es.mean)
    )


SOLVERS = {
    "auto": partial(ours, "auto"),
    "auto-parallel": partial(ours, "auto-parallel"),
    "active-cma-es": partial(ours, "active-cma-es"),
    "pycma": partial(pycma, None),
    "uh-cma-es": partial(ours, "uh-cma-es"),
    "pycma, handler": partial(pycma, 1),
    "pycma, handler, 30 repeats": partial(pycma, 30),
}


USUAL = ["auto", "uh-cma-es", "active-cma-es", *(name for name in SOLVERS if "pycma" in name)]


def cost(solver, problem, budget, seed):
    trial = Trial(problem, budget, seed)
    try:
        solver(trial, seed)
    except Over:
        if trial.streak == 3:
            return trial.spent
    return budget


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--budget", type=int, default=30_000)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=USUAL)
    given = parser.parse_args()
    solvers = [SOLVERS[name] for name in given.solvers]
    warnings.simplefilter("ignore")
    print("| Function, n, noise | Target |", " | ".join(given.solvers), "|")
    print("|---|---|" + "--:|" * len(solvers))
    logs, seeds = [], range(1, given.runs + 1)
    for name, problem in PROBLEMS.items():
        costs = np.array(
            [[cost(each, problem, given.budget, s) for s in seeds] for each in solvers]
        )
        logs.append(np.log(costs).mean(axis=1))
        solved = (costs < given.budget).sum(axis=1)
        cells = [
            f"{np.exp(log):,.0f} ({count})" for log, count in zip(logs[-1], solved, strict=True)
        ]
        print(f"| {name} | {problem[3]:g} |", " | ".join(cells), "|", flush=True)
    means = np.exp(np.mean(logs, axis=0))
    print("| Geometric mean | |", " | ".join(f"{mean:,.0f}" for mean in means), "|")


if __name__ == "__main__":
    main()
