"""The CPU time of a million cheap evaluations with the default recipe, and with pycma's restarts.

    python -m tests.benchmarks.million [n ...]

The objective is a rotated Rastrigin function, called row by row, so that neither side stops early.
"""

import sys
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import slsforge as sf
from slsforge.lab.problems import rotation

with warnings.catch_warnings(action="ignore"):
    import cma

BUDGET = 10**6


def ours(function, x0):
    return sf.minimize(function, x0, 2, max_evals=BUDGET, seed=1).nfev


def pycma(function, x0):
    options = {"verbose": -9, "seed": 1, "maxfevals": BUDGET}
    return cma.fmin2(function, x0, 2, options, restarts=20)[1].countevals


def timed(solver, n):
    matrix = 3 * rotation(n, 1)

    def function(x):
        y = matrix.dot(x)
        return float(y.dot(y) - 10 * np.cos(2 * np.pi * y).sum())

    start = time.process_time()
    spent = solver(function, np.full(n, 3.0))
    return f"{time.process_time() - start:.1f} s for {spent:,}"


if __name__ == "__main__":
    print("| n | auto | pycma |\n|--:|--:|--:|")
    with threadpool_limits(1):
        for n in map(int, sys.argv[1:] or (10, 20, 40)):
            print(f"| {n} | {timed(ours, n)} | {timed(pycma, n)} |", flush=True)
