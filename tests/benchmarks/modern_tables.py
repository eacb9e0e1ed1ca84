"""The tables of docs/questions/{base,memory,shape}.md and docs/claims/modern.md.

    python tests/benchmarks/modern_tables.py [base | memory | shape | claims]

Each cell is the median evaluations to f < 1e-8 from (1, ..., 1) with sigma0 = 1, or "–" if most
runs stop or spend the budget.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import slsforge as sf
from slsforge.lab import problems
from tests.support import median_cost

BOTH = ("sphere", "rotated ellipsoid")
THREE = ("sphere", "ellipsoid", "rotated ellipsoid")


def cost(recipe, problem, n=10, runs=15, budget=30_000):
    function = getattr(problems, problem.split()[-1])
    if problem.startswith("rotated"):
        function = problems.rotated(function, n)
    median = median_cost(recipe, function, np.ones(n), runs=runs, budget=budget)
    return f"{median:,.0f}" if np.isfinite(median) else "–"


def row(label, recipe, columns, **options):
    cells = [cost(recipe, problem, **options) for problem in columns]
    print("|", " | ".join([str(label), *cells]), "|", flush=True)


def swapped(host, slot, answers, columns, **options):
    print(f"\n{slot} in {host}: {', '.join(columns)}")
    for answer in answers:
        recipe = sf.recipe(host).replace(**{slot: answer})
        row(getattr(recipe, slot), recipe, columns, **options)


def around(part, key, inner):
    return {"part": part, key: inner}


def base():
    laws = ["gaussian", "uniform", "laplace", "student-t", "cauchy", "isotropic"]
    spread = ["mirrored", "orthogonal", "quasi-random", around("mirrored", "base", "orthogonal")]
    swapped("cma-es", "base", laws + spread, BOTH)
    row("pairwise", sf.recipe("cma-es").replace(base="mirrored", selection="pairwise"), BOTH)


def memory():
    memories = ["from-scratch", "incremental", "exponential", "additive"]
    for host in ("cma-es", "ml-eda"):
        swapped(host, "memory", memories, BOTH, budget=60_000)


def shape():
    plain = ["fixed", "diagonal", "derandomized", "self-adaptive", "main-vector", "limited-memory"]
    paths = [around("with-path", "shape", s) for s in ("diagonal", "full", "factored", "chain")]
    others = ["full", "generating-set", "adaptive-encoding"]
    swapped("cma-es", "shape", plain + others + paths, (*THREE, "rotated cigar"), runs=9)


def claims():
    for name in ("sep-cma-es", "dd-cma-es", "active-cma-es", "adaptive-encoding"):
        row(f"{name}, n = 20", name, THREE[1:], n=20, runs=5, budget=60_000)
    for name in ("haa-xnes", "lazy-xnes"):
        row(f"{name}, n = 20", name, BOTH[1:], n=20, runs=5, budget=80_000)
    for host in ("search-path-es", "fast-es", "umdac"):
        bare = sf.recipe(host)
        worn = bare.replace(shape=around("adaptive-encoding", "shape", bare.shape))
        for label, recipe in ((host, bare), (f"{host}, encoded", worn)):
            row(f"{label}, n = 5", recipe, THREE[1:], n=5, budget=60_000)
    for evaluation in ("direct", "importance-mixing"):
        row(
            f"enes, {evaluation}, n = 5",
            sf.recipe("enes").replace(evaluation=evaluation),
            BOTH,
            n=5,
        )
    for n, offspring in ((20, 12), (40, 15), (40, 40), (40, 160)):
        for name in ("cma-es", "active-cma-es"):
            recipe = sf.recipe(name).replace(selection={"offspring": offspring})
            columns = ("rotated ellipsoid", "rotated discus")
            row(f"{name}, n = {n}, λ = {offspring}", recipe, columns, n=n, runs=3, budget=200_000)
    for rule in ("cumulative", "two-point", "median-success", "population-success"):
        row(rule, sf.recipe("cma-es").replace(step=rule), BOTH)


if __name__ == "__main__":
    for table in (base, memory, shape, claims):
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table()
