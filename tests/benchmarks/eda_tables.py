"""The tables of docs/claims/edas.md, and of the pages on switch, usage, center and reference.

    python -m tests.benchmarks.eda_tables claims|scaling|switch|usage|center|reference

A cost is the median of 9 runs to reach 1e-8 from (1, ..., 1) with sigma0 = 1, at n = 10 unless
stated. It is a dash where more than half of the runs miss within 100,000 evaluations.
"""

import argparse

import numpy as np

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated, sharp_ridge, sphere
from tests.recipes.test_edas import last_model, travel
from tests.support import generations, median_cost

ROTATED = rotated(ellipsoid, 10)
RECIPES = (
    "ml-eda umdac vs avs ct-avs sdr-avs ams amalgam iamalgam reweighted-eda "
    "isotropic-gaussian-eda isotropic-cauchy-eda classifier-eda"
)
ANSWERS = {
    "switch": [
        "never",
        "on-schedule",
        "on-stagnation",
        {"part": "on-stagnation", "to": "student-t"},
        "best-fit",
    ],
    "usage": [
        "selected",
        {"part": "selected", "weights": "log-rank"},
        "selected-and-discarded",
        "all-ranked",
        "optimal",
        "successful",
        "best-discarded",
        "reweighted",
    ],
    "center": [
        "mean",
        "weighted-mean",
        "best",
        "best-so-far",
        "anticipated-shift",
        "classifier",
    ],
    "reference": [
        "selected-mean",
        "weighted-mean",
        "next-center",
        "previous-center",
        "best-mean",
        "discarded-mean",
        "worst",
        "classifier",
    ],
}


def cost(recipe, function, n=10):
    median = median_cost(recipe, function, np.ones(n), runs=9)
    return f"{median:,.0f}" if median < np.inf else "–"


def distance(recipe, n=10):
    median = np.median(travel(recipe, n))
    return f"{median:.1f}" if median < 1000 else "leaves"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def claims():
    row("Recipe", "Sphere", "Rotated ellipsoid", "Slope", "Of 21 runs, leave it")
    for name in RECIPES.split():
        leaving = (travel(name, runs=21) > 1000).sum()
        row(f"`{name}`", cost(name, sphere), cost(name, ROTATED), distance(name), leaving)
    print("umdac on the ellipsoid from sigma0 = 2:", end=" ")
    print([median_cost("umdac", f, np.ones(10), 2.0, runs=9) for f in (ellipsoid, ROTATED)])
    print(
        "shclvnd:",
        np.median(sphere(last_model("shclvnd", lambda x: sphere(x - 1), 10, 2500).center - 1)),
    )


def scaling():
    row("n", "c", "Growth of the deviation along a slope", "At an optimum")
    for n, factor in [(2, 2), (2, 4.7), (10, 1.5), (10, 2.7), (10, 4.7)]:
        recipe = sf.recipe("vs").replace(
            step={"variance_factor": factor}, selection={"offspring": 2000}
        )
        ends = (
            last_model(recipe, f, n, 20).deviations[:, 0] for f in (lambda x: x[..., 0], sphere)
        )
        row(n, factor, *(f"{(np.median(end) / factor**0.5) ** (1 / 20):.2f}" for end in ends))
    for n in (2, 10, 30):
        recipe = sf.recipe("ct-avs").replace(step={"floor": 2, "ceiling": 2})
        run = list(generations(recipe, sphere, np.zeros(n), count=12, runs=9))[1:]
        print(f"CT fires at an optimum, n = {n}: {np.mean([g.next_step > 1 for g in run]):.0%}")
    row("Recipe", "n", "Sphere", "Rotated ellipsoid")
    per_axis = sf.recipe("avs").replace(step="constant", shape="axis-scaling")
    for n in (10, 20):
        for name, recipe in {
            "ct-avs": "ct-avs",
            "sdr-avs": "sdr-avs",
            "per axis": per_axis,
        }.items():
            row(name, n, cost(recipe, sphere, n), cost(recipe, rotated(ellipsoid, n), n))
    for name in ("isotropic-gaussian-eda", "isotropic-cauchy-eda", "amalgam"):
        ridge = last_model(name, sharp_ridge, 10, 100).center
        print(f"{name} on a sharp ridge, generation 100: {np.median(np.abs(ridge[:, 0])):.3g}")


def question(slot):
    row("Answer", "CMA: sphere", "CMA: ellipsoid", "EDA: sphere", "EDA: ellipsoid", "EDA: slope")
    for answer in ANSWERS[slot]:
        cma = sf.recipe("active-cma-es").replace(**{slot: answer})
        eda = sf.recipe("ml-eda").replace(**{slot: answer})
        cells = (cost(recipe, f) for recipe in (cma, eda) for f in (sphere, ROTATED))
        row(f"`{cma.parts[slot]}`", *cells, distance(eda))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["claims", "scaling", *ANSWERS])
    table = parser.parse_args().table
    {"claims": claims, "scaling": scaling}.get(table, lambda: question(table))()
