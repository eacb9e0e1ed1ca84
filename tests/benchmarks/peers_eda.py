"""Median evaluations of the EDAs beside pypop7's, to reach 1e-8.

    python -m tests.benchmarks.peers_eda [--runs 11]

pypop7 draws its first population from a box, and we from a Gaussian of the same mean and variance.
Both start around the optimum, since neither can travel. pypop7's REMNA is left out: it moves the
selected points in place of weighting their mean, and so is another algorithm.
"""

import argparse

import numpy as np
from pypop7.optimizers.eda.emna import EMNA
from pypop7.optimizers.eda.umda import UMDA

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated, sphere
from tests.support import costs

CENTER, TARGET, BUDGET = 0.2, 1e-8, 100_000


def peer_costs(peer, function, n, offspring, selected, runs):
    problem = {
        "fitness_function": function,
        "ndim_problem": n,
        "lower_boundary": np.full(n, CENTER - 3**0.5),
        "upper_boundary": np.full(n, CENTER + 3**0.5),
    }
    options = {
        "max_function_evaluations": BUDGET,
        "fitness_threshold": TARGET,
        "n_individuals": offspring,
        "n_parents": selected,
        "verbose": False,
    }
    results = [peer(problem, {**options, "seed_rng": seed}).optimize() for seed in range(runs)]
    return [
        result["n_function_evaluations"] if result["best_so_far_y"] <= TARGET else np.inf
        for result in results
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    runs = parser.parse_args().runs
    print("| Recipe | Peer | Problem | n | λ | slsforge | pypop7 | Ratio |")
    for name, peer, problem, function, n, offspring in [
        ("ml-eda", EMNA, "sphere", sphere, 5, 400),
        ("ml-eda", EMNA, "rotated ellipsoid", rotated(ellipsoid, 5), 5, 400),
        ("umdac", UMDA, "sphere", sphere, 10, 200),
        ("umdac", UMDA, "ellipsoid", ellipsoid, 10, 200),
    ]:
        recipe = sf.recipe(name).replace(selection={"offspring": offspring})
        ours = np.median(costs(recipe, function, np.full(n, CENTER), budget=BUDGET, runs=runs))
        theirs = np.median(peer_costs(peer, function, n, offspring, int(0.3 * offspring), runs))
        print(
            f"| `{name}` | {peer.__name__} | {problem} | {n} | {offspring} "
            f"| {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |"
        )


if __name__ == "__main__":
    main()
