"""The runs that the fixtures of format 1 hold. Both `make.py` and the tests read this."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

import slsforge as sf

N = 4
FURTHER = 6
"""The rounds for which the release went on after a save, for the upgraded run to match."""
X0 = np.array([2.0, -1.0, 1.5, 0.5])
BOUNDS = [(-3, 3), (-1, 4), (0.5, 2), (-5, 5)]


def bowl(x):
    """A turned ellipsoid with the minimum 0 at (1, 1, 1, 1)."""
    return (np.cumsum(np.asarray(x) - 1, axis=-1) ** 2 * [1, 3, 9, 27]).sum(axis=-1)


def ripples(x):
    x = np.asarray(x) - 1
    return (x**2 + 2 * (1 - np.cos(2 * np.pi * x))).sum(axis=-1)


def turned_ripples(x):
    return ripples(1 + np.cumsum(np.asarray(x) - 1, axis=-1))


def slope(x):
    return -np.log1p(np.abs(x).sum(axis=-1))


def limited(x):
    return [x[0] + x[1], x[2] ** 2, x[3]]


CONSTRAINTS = [
    NonlinearConstraint(limited, [-np.inf, 0.3, -np.inf], [1.5, 3, np.inf]),
    LinearConstraint([[0, 0, 0, 1]], 0.75, np.inf),
]
"""One-sided, two-sided and unlimited values."""
PROBLEMS = {
    "free": {},
    "scaled": {"sigma0": [1, 0.1, 2, 0.5]},
    "boxed": {"sigma0": 10, "bounds": BOUNDS},
    "whole": {"bounds": BOUNDS, "integrality": [True, False, False, True]},
    "constrained": {"constraints": CONSTRAINTS},
    "all": {"bounds": BOUNDS, "integrality": [1, 0, 0, 0], "constraints": CONSTRAINTS},
    "fixed": {"bounds": [(-3, 3), (-1, -1), (0.5, 2), (-5, 5)]},
}


class Run(NamedTuple):
    """An `Optimizer` that is saved after so many `rounds`, and then what its `ending` does."""

    recipe: object
    problem: str = "free"
    rounds: int = 12
    ending: str = "half"
    runs: int | None = None
    history: bool = False
    function: object = bowl


class Call(NamedTuple):
    """A call of `minimize` that ends by itself, or is `killed` in that evaluation."""

    recipe: object
    problem: str = "free"
    killed: int | None = None
    function: object = bowl
    options: tuple = ()

    def arguments(self):
        return {"recipe": self.recipe, "seed": 1, **PROBLEMS[self.problem], **dict(self.options)}


class Halving(NamedTuple):
    value: float
    count: int


def register_parts():
    """A user's part, as the manual of format 1 taught to write one."""

    @sf.part("counting-step")
    class CountingStep(sf.Step):
        rate: float = 0.9

        def init(self, setup):
            return Halving(0.0, 0)

        def update(self, state, generation):
            return Halving(float(generation.values[0]), state.count + 1)

        def next_step(self, state, generation):
            return generation.model.step * (self.rate if state.count % 3 else 1)


def _with(base, **changes):
    return {"extends": base, **changes}


_VARIED = (
    *("auto", "auto-parallel", "cma-es", "lq-cma-es", "uh-cma-es", "enes", "amalgam"),
    *("active-one-plus-one-cma-es", "sdr-avs"),
)
RUNS = {
    **{f"{name}-{p}": Run(name, p, 25) for name in _VARIED for p in ("boxed", "whole", "all")},
    **{f"{name}-constrained": Run(name, "constrained", history=True) for name in _VARIED},
    **{f"{name}-batch": Run(name, "boxed", runs=3) for name in _VARIED},
    **{f"{name}-batch-all": Run(name, "all", runs=3) for name in _VARIED},
    **{
        f"{name}-{ending}": Run(name, problem, ending=ending, history=True)
        for name, problem in (("auto", "scaled"), ("cma-es", "all"), ("lq-cma-es", "whole"))
        for ending in ("asked", "between", "spares", "late", "one-by-one")
    },
    "unasked": Run("auto", "constrained", 0, "between"),
    "first-ask": Run("auto", rounds=0),
    "warm": Run("cma-es", "boxed", 0, "warm"),
    "fixed-variable": Run("cma-es", "fixed"),
    "larger-generation": Run("cma-es", ending="larger"),
    "batch-late": Run("cma-es", "constrained", ending="late", runs=2, history=True),
    "axis-search": Run("auto", rounds=90, function=ripples),
    "restarted-auto": Run("auto", "boxed", 700, function=ripples),
    "restarted-batch": Run("bipop-cma-es", rounds=330, runs=3, function=ripples),
    "stopped-batch": Run("cma-es", rounds=420, runs=2, ending="between"),
    "repeats": Run(_with("uh-cma-es", evaluation={"answer": "repeats"}), "constrained", runs=3),
    "best-so-far": Run(_with("one-plus-one-es", center="best-so-far"), "all", 60),
    "descent": Run(_with("xnes", evaluation={"part": "descent", "points": 30})),
    "trend": Run(_with("cma-es", evaluation="trend", shape="with-curvature"), history=True),
    "users-part": Run(_with("cma-es", step="counting-step"), history=True),
}
CALLS = {
    "killed-cma-es": Call("cma-es", killed=85),
    "killed-at-once": Call("cma-es", killed=5),
    "killed-boxed": Call("cma-es", "boxed", killed=29),
    "killed-all": Call("cma-es", "all", killed=245),
    "killed-enes": Call("enes", killed=58),
    "killed-auto": Call(None, killed=40),
    "killed-auto-past-its-models": Call(None, "whole", killed=303),
    "killed-auto-on-ripples": Call(None, killed=1203, function=turned_ripples),
    "killed-far-ahead": Call("cma-es", killed=85),
    "killed-auto-parallel": Call("auto-parallel", killed=45),
    "killed-after-a-check": Call("cma-es", "scaled", killed=85),
    "ended-cma-es": Call("cma-es"),
    "ended-auto": Call(None, options=(("history", True),)),
    "ended-ripples": Call(None, "boxed", function=ripples),
    "ended-all": Call(None, "all"),
    "ended-collapsed": Call("ml-eda", options=(("sigma0", 0.01),)),
    "ended-diverged": Call("cma-es", function=slope),
    "ended-budget": Call(None, options=(("max_evals", 1200),)),
    "ended-mid-generation": Call("cma-es", "constrained", options=(("max_evals", 101),)),
    "ended-target": Call(None, options=(("target", 1e-6),)),
}
STUDY = """
recipes = ["cma-es", { extends = "cma-es", name = "led", evaluation = "trend" }]
problems = ["bbob-f1", "sphere"]
dimensions = [2]
instances = 1
runs = 2
budget = 300
"""
FILES = {
    "descending": 'extends = "xnes"\nevaluation = "descent"',
    "trending": 'extends = "cma-es"\nevaluation = { part = "trend", step_rate = 0.2, points = 99 }',
    "unled": 'extends = "auto"\nevaluation = "direct"',
    "unled-lq": 'extends = "lq-cma-es"\nevaluation = "direct"',
    "shorter": 'extends = "auto"\n[evaluation.small]\nevaluations = 500',
    "smaller": 'extends = "auto"\nevaluation.up_to = 20',
    "deep": """extends = "auto"
[evaluation.small.first.otherwise]
points = 40
shape_rate = 0.1
otherwise = { most_variables = 5, shape_rate = 0.2 }""",
    "centered": 'extends = "auto"\ncenter = "mean"\nstep = { rate = 0.3 }',
    "reshaped": 'extends = "auto-parallel"\nshape = "with-curvature"',
    "child": 'extends = "deep.toml"\nEvaluation.small.first.otherwise.Step-Rate = 0.3',
    "grandchild": 'extends = "child.toml"\nstep = "two-point"\nevaluation.large = "surrogate"',
    "agreeing": 'extends = "lq-cma-es"\nevaluation = { agreement = 0.7, most_terms = 50 }',
    "widening": 'extends = "uh-cma-es"\nevaluation.widening = 0.5',
    "first": 'extends = "cma-es"\nevaluation = { part = "at-first", first = { agreement = 0.9 } }',
    "noisy-later": """extends = "cma-es"
evaluation = { part = "descent", otherwise = { part = "noise-handling", widening = 2 } }""",
    "screened-later": """extends = "cma-es"
evaluation = { part = "at-first", evaluations = 60, first = "descent", otherwise = "surrogate" }""",
    "sized": """extends = "cma-es"
[evaluation]
part = "by-size"
up_to = 3
small = { part = "descent", step_rate = 0.1 }
large = { part = "by-size", up_to = 9, small = "trend", large = "surrogate" }""",
}
"""Recipe files as people write them, with no `format`."""
