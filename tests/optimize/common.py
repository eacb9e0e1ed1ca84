"""The recipes that every row is tried on, and objectives that keep a log."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import slsforge as sf


@sf.part("halfway-to-the-best")
class Halfway(sf.Center):
    """A user's part: written for one run, with a state."""

    def init(self, setup):
        return {"moves": 0}

    def update(self, state, generation):
        return {"moves": state["moves"] + 1}

    def next_center(self, state, generation):
        return (generation.mean(generation.points) + generation.points[0]) / 2


def _changed(name, **changes):
    return sf.recipe(name).replace(**changes)


RECIPES = {name: sf.recipe(name) for name in sf.recipe_names()} | {
    "two-point": _changed("cma-es", step="two-point"),
    "repeats": _changed("cma-es", evaluation={"part": "noise-handling", "answer": "repeats"}),
    "five-plus-ten": _changed(
        "cma-es", selection={"part": "plus", "offspring": 10, "selected": 5}, step="success-rule"
    ),
    "users-part": _changed("cma-es", center=Halfway()),
}
TEN = _changed("active-cma-es", selection={"offspring": 10})

every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)

# One recipe for each way in which the loop is driven, where a test needs a run that converges.
KINDS = (
    *("active-cma-es", "xnes", "sep-cma-es", "one-plus-one-es", "one-plus-one-cma-es", "enes"),
    *("cmsa-es", "amalgam", "two-point", "repeats", "five-plus-ten", "users-part"),
    *("auto", "auto-parallel"),
)
every_kind = pytest.mark.parametrize("recipe", [RECIPES[name] for name in KINDS], ids=KINDS)


def sphere(x):
    return (x * x).sum(axis=-1)


class Logged:
    """An objective that keeps each point and value, and can raise on one call."""

    def __init__(self, function=sphere, fails_on=None, error=None):
        self.function, self.fails_on, self.error = function, fails_on, error
        self.points, self.values, self.calls = [], [], 0

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.fails_on:
            raise self.error
        value = self.function(x)
        self.points.append(x.copy())
        self.values.append(value)
        return value


def drive(optimizer, function=sphere, rounds=1):
    """Ask and tell, and return all the points."""
    asked = []
    for _ in range(rounds):
        asked.append(optimizer.ask())
        optimizer.tell(asked[-1], function(asked[-1]))
    return np.concatenate(asked, axis=-2)


def assert_same_model(one, other):
    np.testing.assert_array_equal(one.model.center, other.model.center)
    np.testing.assert_array_equal(one.model.covariance, other.model.covariance)


def assert_same_result(one, other):
    for field in ("x", "fun", "nfev", "nit", "recommended", "restarts", "maxcv"):
        np.testing.assert_array_equal(one[field], other[field], err_msg=field)
    assert one.stop == other.stop


@cache
def few_generations(recipe, n, count=6):
    """A budget for so many generations, and for at least 60 evaluations."""
    return max(60, count * len(sf.Optimizer(recipe, np.zeros(n), seed=0).ask()))


X0 = [3.0, 2.0, 1.0]
EVERYTHING = {
    "bounds": [(-4, 4), (None, 5), (0, 9)],
    "integrality": [0, 0, 1],
    "constraints": LinearConstraint([1, 1, 0], 1, 9),
}
ROOT = Path(__file__).parents[2]


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], cwd=ROOT).returncode
