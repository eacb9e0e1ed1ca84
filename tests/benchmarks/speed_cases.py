"""What `speed` times: each case, its peers and its targets."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint

import slsforge as sf
from slsforge.core.plan import plan
from tests.benchmarks import contenders as by
from tests.benchmarks.contenders import BOX, RECIPE

RUNS = 256
COMPILED = ("modcma", "evosax")
EAGER = ("cmaes", "pypop7", "evosax", "modcma in Python")
"""They decompose in every generation, so that a few generations show their time at large n."""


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
