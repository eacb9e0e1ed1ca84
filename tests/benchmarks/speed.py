"""The CPU time of every recipe and feature beside the peers, with memory and start-up: one table.

    python -m tests.benchmarks.speed [section ...] [--only TEXT] [--repeats 3]

docs/performance.md explains the columns.
"""

import argparse
import contextlib
import importlib
import os
import platform
import resource
import subprocess
import sys
import time
import tracemalloc
import warnings
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks import contenders as by
from tests.benchmarks.contenders import RECIPE, Task
from tests.benchmarks.speed_cases import (
    COMPILED,
    EAGER,
    RUNS,
    batches,
    catalog,
    features,
    many_variables,
    one_run,
    usual,
)

MOST_EVALUATIONS = 30_000


def ellipsoid(n):
    """The timed objective, which no timed run solves."""

    def function(x):
        return (x * x) @ scales

    scales = function.scales = np.logspace(0, 6, n)
    return function


def task_of(case, peer=""):
    generations = case.generations
    if peer in EAGER and case.n >= 100:
        generations = min(generations, max(2, 20_000_000 // case.n**3 * 5))
    return Task(ellipsoid(case.n), np.full(case.n, 3.0), case.offspring, generations)


def seconds(contender, task):
    start = time.process_time()
    spent = contender(task)
    taken = time.process_time() - start
    return taken, spent or Counter.calls(contender, task)


class Counter:
    """The sphere. It ends a run, or a batch, once that has reached the target or the budget."""

    class Done(Exception):
        pass

    def __init__(self, target, function=None):
        self.target, self.function = target, function or (lambda x: np.vecdot(x, x))
        self.spent, self.cost = 0, np.inf

    def __call__(self, points):
        values = self.function(np.asarray(points))
        rows = np.atleast_1d(values)
        self.spent += rows.shape[-1]
        self.cost = np.fmin(
            self.cost, np.where(rows.min(axis=-1) < self.target, self.spent, np.inf)
        )
        if np.median(self.cost) < np.inf if rows.ndim > 1 else self.cost < np.inf:
            raise self.Done
        return values

    @classmethod
    def calls(cls, contender, task):
        """For a contender that does not say how many evaluations it made."""
        counter = cls(-np.inf, task.function)
        contender(task._replace(function=counter))
        return counter.spent


def evaluations(contender, case):
    """The median cost of a thousandth of the start's value; above n = 100, of less progress."""
    x0, costs = np.full(case.n, max(0.2, case.n / 300)), []
    for seed in (1, 2, 3) if case.n <= 40 else (1,):
        counter = Counter(x0 @ x0 / 10 ** min(3, 300 / case.n))
        with contextlib.suppress(Counter.Done):
            contender(
                Task(
                    counter, x0, case.offspring, max(100, MOST_EVALUATIONS // case.offspring), seed
                )
            )
        costs.append(np.median(counter.cost))
        if costs[-1] == np.inf:
            return "not reached"
    return f"{np.median(costs):,.0f}"


def timed(case, repeats):
    """Each contender's least µs per evaluation, and the seconds that evosax took to compile."""
    contenders = {"": case.ours, **case.peers}
    least, compiling = dict.fromkeys(contenders, np.inf), 0.0
    if "evosax" in contenders:
        importlib.import_module("evosax.algorithms")
        compiling = seconds(contenders["evosax"], task_of(case, "evosax"))[0]
    for turn in range(3 * repeats):
        for name, contender in contenders.items():
            taken, spent = seconds(contender, task_of(case, name))
            least[name] = min(least[name], taken / spent * 1e6)
            if name == "evosax" and not turn:
                compiling -= taken
        # A long turn has averaged out its noise, and a short one needs more tries.
        longest = 1e6 if turn + 1 < repeats else 3e5 / (turn + 1)
        contenders = {
            k: c for k, c in contenders.items() if least[k] * task_of(case, k).budget < longest
        }
    return least.pop(""), least, compiling


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def timing_row(case, repeats):
    ours, peers, compiling = timed(case, repeats)
    listed = [
        f"{name} {number(peers[name])}" + f" (+ {compiling:.1f} s)" * (name == "evosax")
        for name in sorted(peers, key=peers.get)
    ]
    python = [name for name in peers if name not in COMPILED]
    verdicts = []
    for factor, names in case.targets:
        rival = min(names or python, key=peers.get)
        ratio = peers[rival] / ours
        verdict = "met" if ratio >= factor else "**missed**"
        verdicts.append(f"{ratio:.2f} × {rival} ({factor:.2g}: {verdict})")
    counts = []
    if case.counted:
        counts = [evaluations(case.ours, case)]
        if rivals := [name for name in python or peers if name != "`cma-es`"]:
            rival = "modcma" if case.name.endswith("runs") else min(rivals, key=peers.get)
            counts.append(f"{rival} {evaluations(case.peers[rival], case)}")
    cells = number(ours), ", ".join(listed), "; ".join(verdicts), ", ".join(counts)
    return case.name, f"{case.n:,}", f"{case.offspring:,}", *cells


def memory(_):
    """Peak memory of the arrays, in MB"""

    def peak(contender, n):
        tracemalloc.start()
        contender(Task(ellipsoid(n), np.full(n, 3.0), usual(n), 4))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return number(most / 2**20)

    for name, n, ours, peers in [
        (f"`{RECIPE}`", 1000, by.minimize(), {"pycma": by.pycma(), "cmaes": by.cmaes()}),
        ("`sep-cma-es`", 100_000, by.minimize("sep-cma-es"), {"cmaes": by.cmaes("SepCMA")}),
        ("`lm-ma-es`", 100_000, by.minimize("lm-ma-es"), {"pypop7": by.pypop7("es.lmmaes")}),
        (f"{RUNS} runs", 40, by.batch(RUNS), {}),
    ]:
        listed = ", ".join(f"{peer} {peak(contender, n)}" for peer, contender in peers.items())
        yield name, f"{n:,}", usual(n), peak(ours, n), listed, "", ""


def start_up(repeats):
    """A whole process, in seconds"""
    # As after an install, the modules' bytecode is on disk.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment["OPENBLAS_NUM_THREADS"] = "1"

    def process(arguments):
        def spent():
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before, command = spent(), [sys.executable, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=environment)
        return spent() - before

    def least(turns, *commands):
        return np.min([[process(command) for command in commands] for _ in range(turns)], axis=0)

    ours = {
        "`import slsforge`": ("-c", "import slsforge"),
        "`from slsforge import minimize`": ("-c", "from slsforge import minimize"),
        "`slsforge --help`": ("-m", "slsforge", "--help"),
    }
    numpy, *times = least(3 * repeats, ("-c", "import numpy"), *ours.values())
    for name, taken in zip(ours, times, strict=True):
        verdict = "met" if taken - numpy <= 0.15 else "**missed**"
        target = f"{taken - numpy:+.3f} (+0.15: {verdict})"
        yield name, "", "", f"{taken:.3f}", f"`import numpy` {numpy:.3f}", target, ""
    script = "import cma; cma.fmin2(cma.ff.elli, [3] * 10, 1, {'maxfevals': 2000, 'verbose': -9})"
    run = "-m", "slsforge", "run", RECIPE, "ellipsoid", "--max-evals=2000"
    taken, theirs = least(repeats, run, ("-c", script))
    yield "`slsforge run`, 2,000 evaluations", 10, 10, f"{taken:.2f}", f"pycma {theirs:.2f}", "", ""


TIMED = {cases.__name__: cases for cases in (one_run, batches, features, catalog, many_variables)}
OTHERS = {rows.__name__: rows for rows in (memory, start_up)}


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    sections = TIMED | OTHERS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--only", default="", help='timed cases that match, as in "xnes` 200"')
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.sections).difference(sections):
        parser.error(f"no section {', '.join(unknown)}")
    warnings.showwarning = lambda *_: None  # pycma turns its own warnings on again.
    if hasattr(os, "sched_setaffinity"):  # JAX takes its number of threads from this.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for module in ("cma", "cmaes", "modcma", "pypop7.optimizers.es.cmaes", "optuna"):
        importlib.import_module(module)  # No turn pays for an import.
    packages = ("numpy", "scipy", "cma", "cmaes", "modcma", "pypop7", "evosax", "jax", "optuna")
    print(f"Python {platform.python_version()},", ", ".join(f"{p} {version(p)}" for p in packages))
    print()
    print_row("Case", "n", "λ", "slsforge", "Peers", "Our speed (target)", "Evaluations")
    print("|---|--:|--:|--:|---|---|---|")
    with threadpool_limits(1):
        for name in options.sections or sections:
            section = sections[name]
            print_row(f"**{section.__doc__}{', in µs' * (name in TIMED)}**", *[""] * 6)
            if name in TIMED:
                cases = (case for case in section() if options.only in f"{case.name} {case.n}.")
                rows = (timing_row(case, options.repeats) for case in cases)
            else:
                rows = section(options.repeats)
            for row in rows:
                print_row(*row)


if __name__ == "__main__":
    main()
