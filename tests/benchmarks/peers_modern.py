"""Median evaluations to f < 1e-8 of the modern recipes, beside those of cma, cmaes and pypop7.

python tests/benchmarks/peers_modern.py [recipe ...]
"""

import importlib
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import slsforge as sf
from slsforge.lab import problems
from tests.support import costs

TARGET, BUDGET, RUNS, PEER_RUNS = 1e-8, 400_000, 31, 9


def pypop(path, name, function, n, seed, **options):
    kind = getattr(importlib.import_module(f"pypop7.optimizers.{path}"), name)
    box = {"lower_boundary": np.full(n, -5.0), "upper_boundary": np.full(n, 5.0)}
    limits = {"max_function_evaluations": BUDGET, "fitness_threshold": TARGET, "is_restart": False}
    start = {"seed_rng": seed, "mean": np.ones(n), "sigma": 1.0, "verbose": 0}
    problem = {"fitness_function": function, "ndim_problem": n, **box}
    result = kind(problem, {**limits, **start, **options}).optimize()
    return result["n_function_evaluations"] if result["best_so_far_y"] < TARGET else np.inf


def cmaes(name, function, n, seed):
    optimizer = getattr(importlib.import_module("cmaes"), name)(np.ones(n), 1.0, seed=seed)
    for spent in range(0, BUDGET, optimizer.population_size):
        points = [optimizer.ask() for _ in range(optimizer.population_size)]
        values = function(np.array(points))
        if values.min() < TARGET:
            return spent + len(points)
        optimizer.tell(list(zip(points, values, strict=True)))
    return np.inf


def pycma(rule, function, n, seed):
    import cma

    options = {"CMA_active": False, "AdaptSigma": getattr(cma.sigma_adaptation, rule)}
    strategy = cma.CMAEvolutionStrategy(np.ones(n), 1.0, {**options, "seed": seed, "verbose": -9})
    while strategy.best.f >= TARGET and strategy.countevals < BUDGET:
        points = strategy.ask()
        strategy.tell(points, list(function(np.array(points))))
    return strategy.countevals if strategy.best.f < TARGET else np.inf


def cases():
    """Label, recipe, n, the hard function, the peer's name, and the peer."""
    cma_es = sf.recipe("cma-es")
    nes = sf.recipe("nes").replace(selection={"offspring": 100})
    enes = sf.recipe("enes").replace(selection={"offspring": 100}, evaluation="direct")
    changed = {
        "dd-cma-es, λ = 100": sf.recipe("dd-cma-es").replace(selection={"offspring": 100}),
        "nes": nes,
        "enes": enes,
        "two-point": cma_es.replace(step="two-point"),
        "median-success": cma_es.replace(step="median-success"),
    }
    for label, n, hard, name, peer in [
        ("sep-cma-es", 10, "ellipsoid", "cmaes", partial(cmaes, "SepCMA")),
        ("sep-cma-es", 10, "ellipsoid", "pypop7", partial(pypop, "es.sepcmaes", "SEPCMAES")),
        ("snes", 10, "ellipsoid", "pypop7", partial(pypop, "nes.snes", "SNES")),
        ("xnes", 10, "rotated ellipsoid", "cmaes", partial(cmaes, "XNES")),
        ("dd-cma-es", 10, "ellipsoid", "pypop7", partial(pypop, "es.ddcma", "DDCMA")),
        ("dd-cma-es", 10, "rotated ellipsoid", "pypop7", partial(pypop, "es.ddcma", "DDCMA")),
        (
            "dd-cma-es, λ = 100",
            10,
            "rotated ellipsoid",
            "pypop7",
            partial(pypop, "es.ddcma", "DDCMA", n_individuals=100),
        ),
        (
            "cholesky-cma-es",
            10,
            "rotated ellipsoid",
            "pypop7",
            partial(pypop, "es.ccmaes2016", "CCMAES2016"),
        ),
        ("lm-ma-es", 50, "rotated cigar", "pypop7", partial(pypop, "es.lmmaes", "LMMAES")),
        ("nes", 5, "rotated ellipsoid", "pypop7", partial(pypop, "nes.ones", "ONES")),
        ("enes", 5, "rotated ellipsoid", "pypop7", partial(pypop, "nes.enes", "ENES")),
        ("two-point", 10, "rotated ellipsoid", "cma", partial(pycma, "CMAAdaptSigmaTPA")),
        (
            "median-success",
            10,
            "rotated ellipsoid",
            "cma",
            partial(pycma, "CMAAdaptSigmaMedianImprovement"),
        ),
    ]:
        yield label, changed.get(label, label), n, hard, name, peer


def main(wanted):
    warnings.simplefilter("ignore")
    print("| Recipe | n | Function | slsforge | Peer | Its cost | Ratio |\n" + "|---" * 7 + "|")
    for label, recipe, n, hard, name, peer in cases():
        if wanted and label not in wanted:
            continue
        for problem in ("sphere", hard):
            function = getattr(problems, problem.split()[-1])
            if problem.startswith("rotated"):
                function = problems.rotated(function, n)
            runs, peer_runs = (3, 3) if "cigar" in problem else (RUNS, PEER_RUNS)
            ours = np.median(costs(recipe, function, np.ones(n), runs=runs, budget=BUDGET))
            theirs = np.median([peer(function, n, seed + 1) for seed in range(peer_runs)])
            cells = label, n, problem, f"{ours:,.0f}", name, f"{theirs:,.0f}"
            print("|", " | ".join(map(str, cells)), f"| {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
