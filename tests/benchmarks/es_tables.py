"""The tables on evolution strategies, step rules and selections in the docs.

Run as `python -m tests.benchmarks.es_tables recipes claims steps selections`, or with some of them.
"""

import sys
from functools import partial

import numpy as np

import slsforge as sf
from slsforge.lab.problems import (
    cigar,
    discus,
    ellipsoid,
    rastrigin,
    rosenbrock,
    rotated,
    sphere,
    two_axes,
)
from tests.support import costs, generations


def cost(recipe, function, n=10, sigma0=1.0, budget=60_000):
    """The median of 15 runs from (1, ..., 1) to f < 1e-8, with the successes if not all."""
    spent = costs(recipe, function, np.ones(n), sigma0, budget=budget)
    median, solved = np.median(spent), np.isfinite(spent).sum()
    text = f"{median:,.0f}" if median < np.inf else "fails"
    return text if solved in (0, 15) else f"{text} ({solved}/15)"


def final_value(recipe, function, n=10, runs=15):
    """The median of the best value in generation 300, from (3, ..., 3) with a step of 3."""
    *_, last = generations(recipe, function, np.full(n, 3.0), 3.0, count=300, runs=runs)
    return np.median(last.values[:, 0])


def settled_step(recipe, n=100, runs=9):
    """The median of σ* = σ n / R on the sphere, in generations 150 to 300."""
    steps = [
        np.sqrt(n) * np.linalg.norm(g.model.deviations, axis=-1) / np.sqrt(sphere(g.model.center))
        for g in generations(recipe, sphere, np.ones(n), 0.1, count=300, runs=runs)
    ]
    return np.median(steps[150:])


def sized(name, selected, offspring, **changes):
    counts = {"offspring": offspring, "selected": selected}
    return sf.recipe(name).replace(selection=counts, **changes)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def recipes():
    names = "one-plus-one csa self-adaptive derandomized search-path fast correlated-mutation "
    names += "main-vector generating-set cmsa haa-cma one-plus-one-cma active-one-plus-one-cma"
    for name in (f"{name}-es" for name in names.split()):
        functions = sphere, ellipsoid, rotated(ellipsoid, 10)
        row(f"`{name}`", *(cost(name, function) for function in functions))


def claims():
    row("(1+1), step 1e-9", cost("one-plus-one-es", sphere, sigma0=1e-9))
    row("(1+1), n = 40", cost("one-plus-one-es", sphere, n=40))
    row("self-adaptive (1, 10)", cost(sized("self-adaptive-es", 1, 10), ellipsoid))
    for mu in (3, 10, 25):
        for name in ("csa-es", "search-path-es", "derandomized-es"):
            recipe = sized(name, mu, 4 * mu, center="mean")
            row(name, mu, f"{settled_step(recipe):.1f}", cost(recipe, sphere, 100))
    for function in (rastrigin, rotated(rastrigin, 10)):
        both = (sf.recipe("fast-es").replace(base=base) for base in ("cauchy", "gaussian"))
        row("fast-es", *(f"{final_value(recipe, function):.1f}" for recipe in both))
    mild, angled = partial(ellipsoid, condition=1e3), sf.recipe("correlated-mutation-es")
    for n in (2, 10):
        for recipe in (angled, angled.replace(shape={"turn": None})):
            row(recipe.shape, n, cost(recipe, mild, n), cost(recipe, rotated(mild, n), n))
    for name in ("main-vector-es", "cma-es", "one-plus-one-cma-es", "active-one-plus-one-cma-es"):
        functions = sphere, cigar, two_axes, discus, ellipsoid
        row(name, *(cost(name, rotated(function, 10), budget=20_000) for function in functions))
    for offspring in (40, 400):
        for name in ("cmsa-es", "cma-es"):
            recipe = sized(name, offspring // 4, offspring)
            row(name, offspring, cost(recipe, sphere), cost(recipe, rotated(ellipsoid, 10)))


def steps():
    names = "cumulative two-point median-success population-success success-rule self-adaptive "
    for name in (names + "natural-gradient scheduled variance-scaling constant").split():
        recipe = sf.recipe("active-cma-es").replace(step=name)
        row(
            f"`{name}`",
            cost(recipe, sphere),
            cost(recipe, sphere, sigma0=1e-6),
            cost(recipe, rotated(ellipsoid, 10)),
            cost(recipe, sphere, n=40),
        )


def selections():
    cma = sf.recipe("active-cma-es")
    choices = {
        "comma": cma,
        "comma, λ = 40": cma.replace(selection={"offspring": 40}),
        "comma, λ = 200": cma.replace(selection={"offspring": 200}),
        "plus": cma.replace(selection="plus"),
        "plus, age 2": cma.replace(selection={"part": "plus", "age": 2}),
        "comma, mirrored": cma.replace(base="mirrored"),
        "pairwise, mirrored": cma.replace(base="mirrored", selection="pairwise"),
    }
    for label, recipe in choices.items():
        row(
            label,
            cost(recipe, sphere),
            cost(recipe, sphere, n=40, budget=100_000),
            cost(recipe, rotated(ellipsoid, 10)),
            cost(recipe, lambda x: rosenbrock(x - 1)),
            f"{final_value(recipe, rotated(rastrigin, 10)):.1f}",
        )
    for mates, recombination in [
        (1, "discrete"),
        (2, "discrete"),
        (2, "intermediate"),
        (None, "discrete"),
        (None, "intermediate"),
    ]:
        center = {"part": "recombined", "recombination": recombination}
        recipe = sf.recipe("self-adaptive-es").replace(center=center, selection={"mates": mates})
        row(mates, recombination, cost(recipe, sphere), cost(recipe, ellipsoid))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (recipes, claims, steps, selections)}
    for wanted in sys.argv[1:] or tables:
        print(f"\n{wanted}")
        tables[wanted]()
