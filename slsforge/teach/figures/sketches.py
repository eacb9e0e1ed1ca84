"""Figures 1 and 5 of Hansen, Arnold and Auger (2015): what a mutation looks like."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slsforge.core.model import Array
from slsforge.core.operators import spectral
from slsforge.optimize.optimizer import Optimizer
from slsforge.teach import style
from slsforge.teach.figures.result import Drawing, compared
from slsforge.teach.figures.simulation import truncation_es
from slsforge.teach.progress import Estimate, mark

COVARIANCES = {
    "isotropic": ([[1, 0], [0, 1]], "1, 1"),
    "axis-parallel": ([[0.25, 0], [0, 4]], "0.25, 4"),
    "general": ([[2.125, 1.875], [1.875, 2.125]], "0.25, 4"),
}


def _mutations(count: int, n: int, runs: int, seed: int) -> Array:
    return Optimizer(truncation_es(1, count), np.zeros(n), 1.0, runs=runs, seed=seed).ask()


def distributions(seed: int) -> Drawing:
    figure, panels = style.panels(1, 3, size=(9.6, 3.6), sharex=True, sharey=True)
    rows = []
    for axes, draws, (name, (matrix, published)) in zip(
        panels, _mutations(100, 2, 3, seed), COVARIANCES.items(), strict=True
    ):
        covariance = np.array(matrix, dtype=float)
        variances, directions = np.linalg.eigh(covariance)
        axes.plot(*(draws @ spectral(np.sqrt, covariance)).T, ".", color=style.BLUE, markersize=4)
        for deviations in (1, 2):
            style.ellipses(axes, [0, 0], covariance, deviations, edgecolor=style.RED, linewidth=1.2)
        for half_axis in (directions * np.sqrt(variances)).T:
            axes.plot(*np.outer(half_axis, [0, 2]), color=style.BLACK, linewidth=0.8)
        axes.plot(0, 0, "o", color=style.BLACK, markersize=4)
        axes.set(xlim=(-4.5, 4.5), ylim=(-4.5, 4.5), aspect="equal")
        axes.set_title(f"{name}\nC = {matrix}", fontsize="medium")
        rows.append(compared(f"eigenvalues, {name}", published, variances))
    return figure, {"published": rows}


def decomposition(seed: int) -> Drawing:
    figure, [sketch, lengths] = style.panels(1, 2, size=(8.8, 3.8))
    _sketch(sketch)
    dimensions, ratios = (2, 3, 5, 10, 20), []
    for n in dimensions:
        # The parent lies on the first axis, so the gradient points along it.
        squares = np.square(_mutations(2000, n, 16, seed)).mean(axis=1)
        ratios.append(Estimate.of(squares[:, 1:].sum(axis=1) / squares[:, 0]))
    lengths.plot([1, 21], [0, 20], label="n − 1")
    mark(lengths, dimensions, ratios, label="sampled")
    lengths.set(xlabel="dimension n", ylabel="mean squared length, across / along")
    lengths.set_xticks(dimensions)
    lengths.legend(frameon=False)
    rows = [
        compared(f"squared length across / along, n = {n}", n - 1, ratio)
        for n, ratio in zip(dimensions, ratios, strict=True)
    ]
    return figure, {"published": rows}


def _sketch(axes: Axes) -> None:
    parent, corner, offspring = (1, 0), (0.66, 0), (0.66, 0.55)

    def arrow(tail: ArrayLike, head: ArrayLike, colour: str) -> None:
        look = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.6, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tuple(np.ravel(head)), tuple(np.ravel(tail)), arrowprops=look)

    style.ellipses(axes, [0, 0], np.eye(2), edgecolor=style.GREY, linewidth=1)
    axes.plot([0, 1], [0, 0], ":", color=style.GREY)
    axes.plot(*np.transpose([(0, 0), parent, offspring]), "o", color=style.BLACK, markersize=4)
    arrow(parent, offspring, style.BLACK)
    arrow(parent, corner, style.BLUE)
    arrow(corner, offspring, style.RED)
    for x, y, text, colour in (
        (-0.1, -0.1, "optimum", style.BLACK),
        (0.3, 0.03, "R", style.BLACK),
        (1.03, -0.02, "parent x", style.BLACK),
        (0.35, 0.6, "offspring y", style.BLACK),
        (0.85, 0.29, "z", style.BLACK),
        (0.7, -0.1, r"$z_\odot$ along", style.BLUE),
        (0.34, 0.28, r"$z_\ominus$ across", style.RED),
        (0.78, 0.7, "level set of f", style.GREY),
    ):
        axes.text(x, y, text, color=colour)
    axes.set(xlim=(-0.15, 1.35), ylim=(-0.35, 0.9), aspect="equal")
    axes.set_axis_off()
