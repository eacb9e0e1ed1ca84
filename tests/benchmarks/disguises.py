"""The default call on problems in disguise: other units, offsets, loose bounds and the like.

    python -m tests.benchmarks.disguises [--cases 2000] [--first 0] [--workers 1] [--verbose]

Each case takes a problem with one known minimum and applies, each by chance: units per variable
from 1e-12 to 1e12, offsets of x and f, a unit of f, loose bounds, idle variables, failures and
noise. `minimize` gets neither a recipe, a sigma0 nor a budget. A result is wrong if its true value
has closed less than all but 1e-6 of the start's gap, or 1e-3 under noise. The cost is the
evaluations over those for the plain problem, with the same seed.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import slsforge as sf
from slsforge.lab.problems import rotation


def valley(y):
    """Bent valleys in separate pairs of variables, which leave no second minimum."""
    x = y + 1
    return ((1 - x) ** 2).sum() + 20 * ((x[1:] - x[:-1] ** 2) ** 2)[::2].sum()


def ellipsoid(y):
    return np.logspace(0, 3, len(y)) @ (rotation(len(y), 1) @ y) ** 2


FUNCTIONS = {
    "sphere": lambda y: y @ y,
    "ellipsoid": ellipsoid,
    "valley": valley,
    "soft cone": lambda y: np.sqrt(1 + ellipsoid(y)) - 1,
    "exponential": lambda y: (np.expm1(np.minimum(y, 500)) - y).sum() + y.sum() ** 2,
}
"""Each has its only minimum, 0, at the origin."""


class Outcome(NamedTuple):
    case: int
    disguises: tuple[str, ...]
    success: bool
    right: bool
    cost: float
    stop: tuple[str, ...]


@np.errstate(all="ignore")
def trial(case):
    random = np.random.default_rng(case)

    def chance(probability):
        return random.random() < probability

    name, n = random.choice(list(FUNCTIONS)), int(random.integers(2, 7))
    function, minimum = FUNCTIONS[name], random.normal(size=n)
    start = np.zeros(n) if chance(0.3) else random.normal(size=n) * (random.random(n) < 0.85)
    gap, applied = function(start - minimum), [str(name)]
    plain = sf.minimize(lambda x: function(x - minimum), start, seed=case)

    def drawn(label, probability, value, otherwise):
        if not chance(probability):
            return otherwise
        applied.append(label)
        return value

    idle = drawn("idle variables", 0.3, int(random.integers(1, 4)), 0)
    size, order = n + idle, random.permutation(n + idle)
    units = drawn("units", 0.8, 10 ** random.uniform(-12, 12, size), np.ones(size))
    far = random.choice([-1, 0, 1], size) * 10 ** random.uniform(0, 5, size)
    offsets = drawn("offsets", 0.4, far, np.zeros(size))
    factor = drawn("unit of f", 0.5, 10 ** random.uniform(-12, 12), 1.0)
    level = drawn("offset of f", 0.3, random.normal() * 10 ** random.uniform(0, 4) * gap, 0.0)
    x0 = (np.append(start, random.normal(size=idle))[order] + offsets) * units
    reach = np.full(size, 1e20) if chance(0.5) else abs(x0) + units * 10 ** random.uniform(2, 8)
    bounds = drawn("loose bounds", 0.4, np.stack((-reach, reach), axis=1), None)
    failure = drawn("failures", 0.2, random.choice([np.nan, np.inf, 1e30 * factor]), None)
    noise = drawn("noise", 0.15, gap * 10 ** random.uniform(-8, -2), 0.0)

    def truth(x):
        return function((x / units - offsets)[order.argsort()][:n] - minimum)

    def objective(x):
        if failure is not None and chance(0.1):
            return failure
        return factor * (truth(x) + level + noise * random.normal())

    found = sf.minimize(objective, x0, bounds=bounds, seed=case)
    right = bool(truth(found.x) < (1e-3 if noise else 1e-6) * gap)
    return Outcome(case, tuple(applied), found.success, right, found.nfev / plain.nfev, found.stop)


def is_exact(outcome):
    return {"noise", "failures"}.isdisjoint(outcome.disguises)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="List the poor cases.")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers) as pool:
        outcomes = list(pool.map(trial, range(given.first, given.first + given.cases)))
    exact = list(filter(is_exact, outcomes))
    groups = {"No noise, no failures": exact}
    for label in ("units", "offsets", "offset of f", "loose bounds", "idle variables"):
        groups[f"of these, with {label}"] = [one for one in exact if label in one.disguises]
    groups["Failures, no noise"] = [
        one for one in outcomes if not is_exact(one) and "noise" not in one.disguises
    ]
    groups["Noise"] = [one for one in outcomes if "noise" in one.disguises]
    print("| Cases | Count | Right | Success | Success, but wrong | Median cost | 90% cost under |")
    print("|---|" + "--:|" * 6)
    for label, group in groups.items():
        right, success, cost = np.array([(one.right, one.success, one.cost) for one in group]).T
        shares = f"{right.mean():.1%} | {success.mean():.1%} | {(success > right).sum()}"
        costs = f"{np.median(cost):.2f} | {np.quantile(cost, 0.9):.1f}"
        print(f"| {label} | {len(group):,} | {shares} | {costs} |")
    for one in outcomes if given.verbose else ():
        if not one.right or (is_exact(one) and (one.cost > 4 or not one.success)):
            print(*one)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
