"""Evaluations per CPU second of a study, beside loops over pycma and modcma, on one core.

    python -m tests.benchmarks.study_speed [--dimension 5] [--runs 40]

All run active CMA-ES on instances 1 to 15 of the 24 BBOB functions, from a uniform start, until an
error of 1e-8, their own stop, or 1,000 n evaluations. The study's time includes storing, tables and
report. The loops keep no record, and run once per instance; pycma takes three instances.
"""

import argparse
import tempfile
import time
import warnings

import cocoex
import numpy as np
from threadpoolctl import threadpool_limits

from slsforge.lab import Study, run_study

with warnings.catch_warnings(action="ignore"):
    import cma
    from modcma import c_maes


def with_pycma(problem, start, budget, target):
    strategy = cma.CMAEvolutionStrategy(start, 2.0, {"verbose": -9, "seed": 1, "maxfevals": budget})
    while not strategy.stop() and strategy.best.f > target:
        points = strategy.ask()
        strategy.tell(points, problem(np.array(points)).tolist())
    return strategy.countevals, strategy.best.f <= target


def with_modcma(problem, start, budget, target):
    modules = c_maes.parameters.Modules()
    modules.active = True
    options = {"target": target, "budget": budget, "sigma0": 2.0, "x0": start}
    strategy = c_maes.ModularCMAES(c_maes.parameters.Settings(len(start), modules, **options))
    strategy.run(problem)
    return strategy.p.stats.evaluations, strategy.p.stats.global_best.y <= target


def loop(solver, n, instances):
    generator, outcomes = np.random.default_rng(0), []
    for function in range(1, 25):
        for instance in range(1, instances + 1):
            problem = cocoex.BareProblem("bbob", function, n, instance)
            start = generator.uniform(-4, 4, n)
            outcomes.append(solver(problem, start, 1000 * n, problem.best_value() + 1e-8))
    evaluations, solved = np.transpose(outcomes)
    return evaluations.sum(), solved.mean()


def study(n, runs):
    with tempfile.TemporaryDirectory() as folder:
        plan = Study(recipes="active-cma-es", problems="bbob", dimensions=n, runs=runs)
        results = run_study(plan, folder, workers=1)
    return results.evaluations.sum(), np.isfinite(results.runtimes[..., -1]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dimension", type=int, default=5)
    parser.add_argument("--runs", type=int, default=40, help="the study's runs on each instance")
    options = parser.parse_args()
    n = options.dimension
    contenders = {
        "slsforge study": lambda: study(n, options.runs),
        "loop over modcma": lambda: loop(with_modcma, n, 15),
        "loop over pycma": lambda: loop(with_pycma, n, 3),
    }
    print("| | evaluations | solved | per CPU second | the study is |\n|---|---|---|---|---|")
    rates = []
    with threadpool_limits(1):
        for name, contender in contenders.items():
            began = time.process_time()
            evaluations, solved = contender()
            rates.append(evaluations / (time.process_time() - began))
            speed = f"{rates[-1]:,.0f} | {rates[0] / rates[-1]:.1f}x"
            print(f"| {name} | {evaluations:,.0f} | {solved:.0%} | {speed} |")


if __name__ == "__main__":
    main()
