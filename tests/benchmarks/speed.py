"""The CPU time of every recipe and feature beside the peers, with memory and start-up: one table.

    python -m tests.benchmarks.speed [section ...] [--only TEXT] [--repeats 3]

docs/performance.md explains the columns.
"""

import argparse
import contextlib
import importlib
import math
import os
import platform
import resource
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint
from threadpoolctl import threadpool_limits

import slsforge as sf
from slsforge.core.plan import plan
from tests.benchmarks import contenders as by
from tests.benchmarks.contenders import BOX, RECIPE, Task

RUNS = 256
COMPILED = ("modcma", "evosax")
EAGER = ("cmaes", "pypop7", "evosax", "modcma in Python")
"""They decompose in every generation, so that a few generations show their time at large n."""
MOST_EVALUATIONS = 30_000


class Target(NamedTuple):
    """We must be `factor` times as fast as the fastest of `peers`; by default the Python ones."""

    factor: float
    peers: tuple[str, ...] = ()


class Case(NamedTuple):
    name: str
    n: int
    offspring: int
    generations: int
    ours: Callable
    peers: dict[str, Callable]
    targets: tuple[Target, ...] = ()
    counted: bool = True


def usual(n):
    return 4 + int(3 * math.log(n))


def offspring_of(recipe, n):
    return plan(sf.recipe(recipe), n).sizes.offspring


def active_peers():
    return {
        "pycma": by.pycma(),
        "cmaes": by.cmaes(),
        "pypop7": by.pypop7("es.cmaes"),
        "modcma in Python": by.modcma_in_python,
        "modcma": by.modcma(active=True),
    }


def one_run():
    """One run of active CMA-ES"""
    sizes = [(n, usual(n)) for n in (2, 5, 10, 23, 40, 77, 200, 1000)] + [(10, 200), (40, 1000)]
    for n, offspring in sizes:
        recipe, peers = RECIPE, active_peers()
        if offspring != usual(n):
            recipe = sf.recipe(RECIPE).replace(selection={"offspring": offspring})
        targets = [Target(2, ("pycma",)), Target(1, ("cmaes",))] if n == 2 else []
        targets += [Target(2)] * (n >= 10)
        if n >= 40:
            peers["evosax"] = by.evosax()
            targets.append(Target(2, tuple(peers)))
        generations = 60 if n < 5 else 70 if n == 1000 else min(200, 10_000 // offspring)
        yield Case("`minimize`", n, offspring, generations, by.minimize(recipe), peers, (*targets,))


def batches():
    """Many runs at once"""
    for runs, n in [(15, 10), (RUNS, 2), (RUNS, 10), (RUNS, 23), (RUNS, 40)]:
        peers = {"modcma": by.modcma(active=True)}
        if runs == RUNS:
            peers["evosax"] = by.evosax_batch(runs)
        targets = (Target(3, ("modcma",)), Target(2, ("evosax",))) * (runs == RUNS)
        yield Case(f"{runs} runs", n, usual(n), 60, by.batch(runs), peers, targets)


def features():
    """Ways to call it, and features"""
    n, box, whole = 10, np.array([BOX] * 10), np.arange(10) % 2
    plain, wide = {"cmaes": by.cmaes(), "pycma": by.pycma()}, np.array([(-20.0, 20.0)] * n)
    own = sf.recipe(RECIPE).replace(center=by.UsersCenter())
    for name, ours, peers in [
        ("Ask and tell", by.ask_and_tell, plain),
        ("`vectorized=True`", by.minimize(vectorized=True), {"pycma": by.pycma(vectorized=True)}),
        ("`scipy_method`", by.through_scipy, plain),
        (
            "Active bounds",
            by.minimize(bounds=box),
            {"cmaes": by.cmaes(bounds=box), "pycma": by.pycma(bounds=list(BOX))},
        ),
        (
            "Five integers",
            by.minimize(integrality=whole),
            {
                "cmaes": by.cmaes("CMAwM", bounds=wide, steps=whole),
                "pycma": by.pycma(integer_variables=np.flatnonzero(whole).tolist()),
            },
        ),
        (
            "A constraint",
            by.minimize(constraints=LinearConstraint(np.ones(n), 0)),
            {"pycma": by.pycma_call("fmin_con2", constraints=lambda x: [-x.sum()])},
        ),
        ("`history=True`", by.minimize(history=True), {"pycma": by.pycma(logged=True)}),
        ("`checkpoint`", by.with_checkpoint, {}),
        ("A user's part", by.minimize(own), plain),
    ]:
        yield Case(name, n, usual(n), 200, ours, peers)
    optuna = {"Optuna": by.through_optuna(ours=False)}
    yield Case("`OptunaSampler`", n, usual(n), 30, by.through_optuna(ours=True), optuna)


def same_algorithm():
    """The peers that have the algorithm of a recipe."""
    plain = {"pycma": by.pycma(CMA_active=False), "modcma": by.modcma()}
    xnes = {"cmaes": by.cmaes("XNES"), "pypop7": by.pypop7("nes.xnes")}
    in_pypop7 = {
        "active-one-plus-one-cma-es": "es.opoa2010",
        "cholesky-cma-es": "es.ccmaes2009",
        "dd-cma-es": "es.ddcma",
        "derandomized-es": "es.dsaes",
        "enes": "nes.enes",
        "lm-ma-es": "es.lmmaes",
        "nes": "nes.ones",
        "one-plus-one-cma-es": "es.opoc2009",
        "one-plus-one-es": "es.res",
        "search-path-es": "es.csaes",
        "self-adaptive-es": "es.ssaes",
        "snes": "nes.snes",
    }
    return {
        **{name: {"pypop7": by.pypop7(path)} for name, path in in_pypop7.items()},
        **dict.fromkeys((RECIPE, "ipop-cma-es", "bipop-cma-es"), active_peers()),
        **dict.fromkeys(("cma-es", "haa-cma-es"), plain),
        **dict.fromkeys(("xnes", "haa-xnes", "lazy-xnes"), xnes),
        "cmsa-es": {"modcma": by.modcma("CMSA")},
        "csa-es": {"modcma": by.modcma("NONE")},
        "lq-cma-es": {"pycma": by.pycma_call("fmin_lq_surr2")},
        "ml-eda": {"pypop7": by.pypop7("eda.emna", n_parents=60)},
        "sep-cma-es": {
            "cmaes": by.cmaes("SepCMA"),
            "pypop7": by.pypop7("es.sepcmaes"),
            "modcma": by.modcma("SEPARABLE"),
        },
        "uh-cma-es": {"pycma": by.pycma_call("fmin2", noise_handler=True)},
        "umdac": {"pypop7": by.pypop7("eda.umda", n_parents=60)},
    }


def catalog():
    """The catalog"""
    same = same_algorithm()
    again = ("cma-es", "cholesky-cma-es", "dd-cma-es", "one-plus-one-cma-es", "sep-cma-es")
    for name in sf.recipe_names():
        # pypop7's LM-MA-ES is undefined for small n.
        for n in (100,) if name == "lm-ma-es" else (10, 100) if name in again else (10,):
            offspring, peers = offspring_of(name, n), same.get(name, {})
            generations = max(20, min(600, 1000 // offspring))
            if not plan(sf.recipe(name), n).batched:  # Those that fit a model to the values.
                generations = max(1, 300 // offspring)
            targets = (Target(2),) if set(peers).difference(COMPILED) else ()
            if name == "auto":  # It fits a model, and no peer has its algorithm.
                peers = {"pycma's lq-CMA-ES": same["lq-cma-es"]["pycma"]}
            peers = peers or {"`cma-es`": cma_es}
            yield Case(f"`{name}`", n, offspring, generations, by.minimize(name), peers, targets)


def cma_es(task):
    return by.minimize("cma-es")(task._replace(offspring=usual(task.n), generations=100))


def many_variables():
    """Many variables"""
    eager = sf.recipe("xnes").replace(shape={"period": 1})
    for n in (100, 200, 400):
        peers = {**same_algorithm()["xnes"], "`period = 1`": by.minimize(eager)}
        targets = (Target(10, ("cmaes", "pypop7")), Target(10, ("`period = 1`",))) * (n == 200)
        yield Case("`xnes`", n, usual(n), 120, by.minimize("xnes"), peers, targets, counted=False)
    for name in ("sep-cma-es", "snes", "csa-es", "lm-ma-es"):
        for n, generations in [(1000, 100), (100_000, 15)]:
            peers = {"random numbers": by.random_numbers}
            targets = (Target(1 / 3),) * (n == 100_000 and name != "lm-ma-es")
            yield Case(
                f"`{name}`", n, usual(n), generations, by.minimize(name), peers, targets, False
            )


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
        contender(Task(ellipsoid(n), np.full(n, 3.0), usual(n), 2))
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
