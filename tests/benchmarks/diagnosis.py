"""How often diagnosis names a planted cause, raises a false alarm, and offers a cure.

    python -m tests.benchmarks.diagnosis [--problems tuning] [--runs 40] [--seed 3000]

The thresholds were set on the "tuning" problems, with seeds below 3000. The "held-out" problems
share no function with them.
"""

import argparse
import collections
import itertools
from typing import Any, NamedTuple

import numpy as np

import slsforge as sf
from slsforge.lab import problems as lab
from slsforge.teach import diagnose

TARGET = 1e-8


def plain(function):
    """A landscape with its minimum of 0 at the origin, turned at random."""
    return lambda n, seed: lab.rotated(function, n, seed)


def bbob(number):
    """A BBOB function, moved so that its minimum of 0 is at the origin."""

    def make(n, seed):
        import ioh

        problem = ioh.get_problem(number, 1 + seed % 50, n)
        x, least = np.array(problem.optimum.x), problem.optimum.y
        return lambda points: np.array(problem(np.atleast_2d(points) + x)) - least

    return make


PROBLEMS = {
    "tuning": {
        "n": (2, 3, 5, 7, 10, 20),
        "round": {
            "sphere": plain(lab.sphere),
            "cone": plain(lambda x: 1e-2 * np.sqrt(lab.sphere(x))),
        },
        "narrow": {
            "ellipsoid": plain(lab.ellipsoid),
            "cigar": plain(lab.cigar),
            "mild ellipsoid": plain(lambda x: lab.ellipsoid(x, 1e4)),
            **{f"bbob {number}": bbob(number) for number in (10, 11, 12)},
        },
        "bent": {"rosenbrock": plain(lambda x: lab.rosenbrock(x + 1))},
        "rugged": {"rastrigin": plain(lab.rastrigin)},
    },
    "held-out": {
        "n": (4, 6, 12),
        "round": {
            "quartic": plain(lambda x: (x**4).sum(axis=-1)),
            "log-cosh": plain(lambda x: (np.logaddexp(x, -x) - np.log(2)).sum(axis=-1)),
            "log-sphere": plain(lambda x: np.log1p(lab.ellipsoid(x, 3))),
            "skewed": plain(lambda x: lab.sphere(np.where(x > 0, 2 * x, x))),
        },
        "narrow": {
            "discus": plain(lab.discus),
            "skewed valley": plain(lambda x: lab.ellipsoid(np.where(x > 0, 2 * x, x), 1e5)),
            "power valley": plain(lambda x: lab.ellipsoid(np.abs(x) ** 1.3, 1e7)),
            "log valley": plain(lambda x: np.log1p(lab.ellipsoid(x, 1e5))),
            "two-axes": plain(lab.two_axes),
        },
        "bent": {"bbob 6": bbob(6), "bbob 14": bbob(14), "double-sum": plain(lab.double_sum)},
        "rugged": {"bbob 21": bbob(21), "griewank": plain(lambda x: lab.griewank(20 * x))},
    },
}
FULL = ("cma-es", "active-cma-es", "ipop-cma-es", "xnes", "amalgam", "iamalgam", "dd-cma-es",
        "one-plus-one-cma-es", "cholesky-cma-es", "cmsa-es")  # fmt: skip
SIMPLE = ("csa-es", "one-plus-one-es", "self-adaptive-es", "sep-cma-es", "snes", "search-path-es")
ANY = ("round", "narrow", "bent")

# For each cause: the kinds of landscape, the start's distance, and recipes with their changes.
PLANTS: dict[str, Any] = {
    "collapse": (ANY, 30, [
        ("ml-eda", {}),
        ("ml-eda", {"selection": {"offspring": 100, "selected": 50}}),
        ("umdac", {}),
        ("ml-eda", {"selection": {"offspring": 20, "selected": 6}}),
        ("eda-best-reference", {"step": {"variance_factor": 0.5}}),
        ("one-plus-one-es", {"step": {"target": 0.7}}),
        ("cma-es", {"step": "constant", "shape": "full", "reference": "selected-mean",
                    "memory": {"rate": 0.3}}),
    ]),
    "diverging-step": (ANY, 2, [
        ("ml-eda", {"step": {"variance_factor": 20}}),
        ("umdac", {"step": {"variance_factor": 15}}),
        ("eda-previous-center", {"step": {"variance_factor": 10}}),
        ("ml-eda", {"base": "cauchy", "step": {"variance_factor": 8}}),
        ("csa-es", {"step": "growing"}),
        ("sep-cma-es", {"step": "growing"}),
    ]),
    "shape-not-learned": (("narrow",), 2, [
        *((name, {}) for name in SIMPLE),
        ("cma-es", {"shape": "fixed"}),
        ("cma-es", {"shape": "full", "memory": {"rate": 1e-5}}),
    ]),
    "noise": (("round", "bent"), 2, [
        (name, {}) for name in ("cma-es", "active-cma-es", "xnes", "csa-es", "one-plus-one-es",
                                "sep-cma-es", "amalgam", "ipop-cma-es", "self-adaptive-es")
    ]),
    "stuck-step": (("round",), 2, [
        ("csa-es", {"step": "constant"}),
        ("one-plus-one-es", {"step": {"part": "constant", "variance_factor": 1e-10}}),
        ("csa-es", {"step": {"part": "constant", "variance_factor": 1e-8}}),
    ]),
}  # fmt: skip


@sf.part("growing")
class Growing(sf.Step):
    """A faulty rule that enlarges the step in every generation."""

    def next_step(self, state, generation):
        return 1.1 * generation.model.step


class Case(NamedTuple):
    name: str
    recipe: sf.Recipe
    function: Any
    x0: np.ndarray
    budget: int
    noise: float
    seed: int

    def run(self, **options):
        function = lab.noisy(self.function, self.noise, self.seed) if self.noise else self.function
        settings = {"recipe": self.recipe, "max_evals": self.budget, "seed": self.seed, **options}
        return sf.minimize(function, self.x0, 1.0, vectorized=True, history=True, **settings)

    def height(self, result):
        """The value without noise at the last center."""
        return float(self.function(result.history["center"][-1:])[0])

    def signal(self, result):
        """The deviation of the last points' values without noise."""
        points = result.history["points"][-10:].reshape(-1, len(self.x0))
        return self.function(points[np.isfinite(points[:, 0])]).std()

    def cured(self, result, recipe):
        """Whether `recipe` halves the value. Under noise, both get ten times the budget."""
        case = self._replace(budget=10 * self.budget) if self.noise else self
        before = case.height(case.run() if self.noise else result)
        return case.height(case.run(recipe=recipe)) < before / 2


def _case(problems, seed, kinds, distance, recipes, noisy=False):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    n, (name, changes) = pick(problems["n"]), pick(recipes)
    landscape, make = pick([pair for kind in kinds for pair in problems[kind].items()])
    recipe = sf.recipe(name).replace(**changes)
    offspring = len(sf.Optimizer(recipe, np.zeros(n)).ask())
    budget = 60 * offspring if offspring >= 100 else max(1000 + 500 * n, 150 * offspring)
    budget = budget if offspring > 1 else 500 + 100 * n
    x0 = distance * random.choice([-1, 1], n) * random.uniform(0.7, 1.3, n)
    noise = 10 ** random.uniform(-1.5, 0.5) if noisy else 0.0
    label = f"{name} {changes or ''} on {landscape}, n = {n}, seed {seed}"
    return Case(label, recipe, make(n, seed), x0, budget, noise, seed)


def planted(cause, problems, seed):
    """Runs with a planted fault, but for those that reach the minimum all the same.

    Noise counts only if, at the end, it exceeds the differences between the true values.
    """
    for each in itertools.count(seed):
        case = _case(problems, each, *PLANTS[cause], noisy=cause == "noise")
        result = case.run()
        if case.height(result) > TARGET and (not case.noise or case.signal(result) < case.noise):
            yield case, result


def healthy(ending, problems, seed):
    """Runs of recipes that suit their landscape, which reach the minimum, or a local one.

    They end at the "target", by their own "stop" rules, or are "cut" at 30 to 80% of the way.
    """
    for each in itertools.count(seed):
        kinds, names = ((*ANY, "rugged"), FULL) if each % 3 else (("round",), SIMPLE + FULL)
        case = _case(problems, each, kinds, 2, [(name, {}) for name in names])
        case = case._replace(budget=2000 * len(case.x0))
        result = case.run(target=None if ending == "stop" else TARGET)
        settled = result.nfev < case.budget and any(
            name in case.name for name in problems["rugged"]
        )
        if result.fun <= TARGET or settled:
            if ending == "cut":
                spent = result.history["evaluations"]
                share = np.random.default_rng(each).uniform(0.3, 0.8)
                result = result.history.where(spent <= max(spent[0], share * spent[-1]))
            yield case, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=PROBLEMS, default="held-out")
    parser.add_argument("--runs", type=int, default=40, help="for each cause and each ending")
    parser.add_argument("--cures", type=int, default=10, help="changed recipes to try, per cause")
    parser.add_argument("--seed", type=int, default=3000)
    options = parser.parse_args()
    problems = PROBLEMS[options.problems]
    for index, kind in enumerate([*PLANTS, "target", "stop", "cut"]):
        runs = (planted if kind in PLANTS else healthy)(kind, problems, options.seed + 200 * index)
        causes, cured = collections.Counter(), []
        for case, result in itertools.islice(runs, options.runs):
            found = diagnose(result)
            causes[found.cause] += 1
            if found.cause != (kind if kind in PLANTS else None):
                print(f"    {found.cause}: {case.name}")
            elif found.cause and len(cured) < options.cures:
                cured.append(bool(found.recipe) and case.cured(result, found.recipe))
        cures = (
            f"; the changed recipe at least halved the value in {sum(cured)} of {len(cured)}"
            * (kind in PLANTS)
        )
        print(f"{kind}: {dict(causes)}{cures}", flush=True)


if __name__ == "__main__":
    main()
