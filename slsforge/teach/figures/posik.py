"""Pošík's (2010) Figure 1: four ways to estimate the shape, on the 2-D Rosenbrock function."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from slsforge.core.model import Array
from slsforge.files.recipes import RecipeLike, recipe
from slsforge.lab.problems import rosenbrock
from slsforge.optimize.optimizer import Optimizer
from slsforge.teach import style
from slsforge.teach.figures.result import Drawing, Row, Share

START, SIGMA = (-3.0, 1.0), 0.1
HALFWAY, LAST = 50, 100
NEAR = 0.1
ESTIMATES = {
    "ml-eda": r"eig($X_S$, mean $X_S$)",
    "eda-previous-center": r"eig($X_S$, previous center)",
    "eda-best-reference": r"eig($X_S$, mean $X_B$)",
    "eda-discarded": r"eig($X_W$, mean $X_B$)",
}


class Runs(NamedTuple):
    """The models of generations 0 to 100: (101, runs, 2) and (101, runs, 2, 2)."""

    centers: Array
    covariances: Array

    @property
    def distances(self) -> Array:
        return np.linalg.norm(self.centers - 1, axis=-1)

    def outcome(self) -> Row:
        """The shares of runs whose center is near the optimum."""
        return {f"generation_{t}": Share.of(self.distances[t] < NEAR) for t in (HALFWAY, LAST)}


def experiment(which: RecipeLike, runs: int, seed: int) -> Runs:
    """Run a recipe from the paper's start."""
    optimizer = Optimizer(which, START, SIGMA, runs=runs, seed=seed)
    models = [optimizer.model]
    for _ in range(LAST):
        points = optimizer.ask()
        optimizer.tell(points, rosenbrock(points))
        models.append(optimizer.model)
    return Runs(np.array([m.center for m in models]), np.array([m.covariance for m in models]))


def four_estimates(seed: int) -> Drawing:
    figure, panels = style.panels(2, 2, size=(8.6, 6.2), sharex=True, sharey=True)
    rows = []
    for axes, (name, estimate) in zip(panels, ESTIMATES.items(), strict=True):
        runs = experiment(name, 200, seed)
        outcome = runs.outcome()
        rows.append({"recipe": name, **outcome, "median_center": np.median(runs.centers[LAST], 0)})
        _draw_run(axes, runs)
        axes.set_title(f"{name}:  {estimate}", fontsize="medium")
        early, late = (f"{100 * reached.share:g}%" for reached in outcome.values())
        note = f"Of 200 runs, at the optimum:\n{early} in generation 50, {late} in 100"
        blank = {"facecolor": "white", "edgecolor": "none", "pad": 2}
        axes.text(0.02, 0.03, note, transform=axes.transAxes, fontsize="small", bbox=blank)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
        fontsize="small",
    )
    return figure, {"runs_within_0.1_of_the_optimum": rows}


def _draw_run(axes: Axes, runs: Runs) -> None:
    """Draw the run whose distance from the optimum is the median at the last generation."""
    run = np.argsort(runs.distances[LAST])[runs.centers.shape[1] // 2]
    centers, covariances = runs.centers[:, run], runs.covariances[:, run]
    levels = np.geomspace(1, 1e4, 9)
    style.contours(axes, rosenbrock, (-3.5, 2), (-1.1, 2.6), levels=levels, resolution=300)
    look = {"edgecolor": style.SKY, "linewidth": 0.6, "label": "sampling ellipses, 2σ"}
    style.ellipses(axes, centers, covariances, 2, **look)
    axes.plot(*centers.T, color=style.BLUE, linewidth=1.3, label="path of the center")
    star: dict[str, Any] = {"markerfacecolor": "none", "markersize": 19, "label": "optimum"}
    axes.plot(1, 1, "*", color=style.GREEN, **star)
    cross: dict[str, Any] = {"markersize": 11, "markeredgewidth": 2.2, "label": "generation 50"}
    axes.plot(*centers[HALFWAY], "x", color=style.RED, **cross)
    axes.plot(*centers[LAST], "o", color=style.BLACK, markersize=5, label="generation 100")
    axes.set(xlabel="$x_1$", ylabel="$x_2$")
    axes.label_outer()


# Each sweep is a recipe, the slot whose `count` varies, the set that this counts, and its sizes.
SWEEPS = (
    ("eda-best-reference", "reference", "X_B", (1, 2, 3, 5, 7, 10, 15, 30, 60)),
    ("eda-discarded", "reference", "X_B", (1, 3, 7, 15, 30, 45, 60)),
    ("eda-discarded", "usage", "X_W", (2, 3, 5, 15, 40, 60, 80, 110, 140)),
)


def set_sizes(seed: int) -> Drawing:
    figure, panels = style.panels(2, 3, size=(10, 5.8), sharex="col", sharey="row")
    rows = []
    for column, (name, slot, varied, sizes) in enumerate(SWEEPS):
        shares, distances = panels[column], panels[column + 3]
        results = [
            experiment(recipe(name).replace(**{slot: {"count": size}}), 50, seed) for size in sizes
        ]
        for generation, look in (
            (HALFWAY, {"color": style.RED, "marker": "x"}),
            (LAST, {"color": style.BLACK, "marker": "o", "markersize": 4}),
        ):
            away = np.array([runs.distances[generation] for runs in results])
            share, low, high = np.transpose([Share.of(one < NEAR) for one in away])
            shares.plot(sizes, share, label=f"generation {generation}", **look)
            shares.fill_between(sizes, low, high, color=look["color"], alpha=0.12, linewidth=0)
            # A center can hit the optimum exactly, which a logarithmic axis cannot show.
            distances.plot(sizes, np.maximum(np.median(away, axis=1), 1e-16), **look)
        shares.set_title(f"{name}:  {ESTIMATES[name]}", fontsize="medium")
        distances.axhline(NEAR, color=style.GREY, linewidth=0.6)
        distances.set(xscale="log", yscale="log", xlabel=f"points in ${varied}$")
        ticks = [size for size in sizes if size not in (45, 60, 110) or size == sizes[-1]]
        distances.set_xticks(ticks, map(str, ticks))
        distances.xaxis.set_minor_locator(NullLocator())
        rows += [
            {
                "recipe": name,
                "set": varied,
                "size": size,
                **runs.outcome(),
                "median_distance": np.median(runs.distances[LAST]),
            }
            for size, runs in zip(sizes, results, strict=True)
        ]
    panels[0].set_ylabel("share of 50 runs within 0.1")
    panels[3].set_ylabel("median distance to the optimum")
    panels[0].legend(frameon=False, fontsize="small")
    return figure, {"runs_within_0.1_of_the_optimum": rows}
