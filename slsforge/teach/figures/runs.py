"""Figures 2 and 3 of Hansen, Arnold and Auger (2015): whole runs, in ten dimensions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps

from slsforge.core.model import Array
from slsforge.core.recipe import Recipe
from slsforge.files.recipes import RecipeLike, recipe
from slsforge.lab import problems
from slsforge.optimize.optimizer import Optimizer
from slsforge.teach import progress, style
from slsforge.teach.figures.result import Drawing, Share, compared
from slsforge.teach.figures.simulation import truncation_es
from slsforge.teach.progress import Estimate

N = 10


class _Trace(NamedTuple):
    """Each generation's values and the model that it led to. Arrays lead with (generation, run)."""

    evaluations: Array
    values: Array
    centers: Array
    steps: Array
    shapes: Array


def _trace(
    which: RecipeLike,
    function: Callable[[Array], Array],
    sigma: float,
    generations: int,
    runs: int,
    seed: int,
) -> _Trace:
    optimizer = Optimizer(which, np.ones(N), sigma, runs=runs, seed=seed)
    rows, evaluations = [], 0
    for _ in range(generations):
        points = optimizer.ask()
        values = function(points)
        optimizer.tell(points, values)
        model, evaluations = optimizer.model, evaluations + values.shape[-1]
        rows.append((evaluations, values, model.center, model.step, model.shape.dense()))
    return _Trace(*map(np.array, zip(*rows, strict=True)))


def _one_fifth_rule() -> Recipe:
    """Algorithm 1, with the damping of Figure 2's caption."""
    return recipe("one-plus-one-es").replace(step={"damping": "1 + n / 3"})


def step_control(seed: int) -> Drawing:
    figure, [linear, logarithmic] = style.panels(1, 2, size=(9.6, 4.2), sharey=True)
    longest, shown = 5000, 1500
    held = recipe("one-plus-one-es").replace(step="constant")
    constant = _trace(held, problems.sphere, 1e-2, longest, 12, seed)
    adaptive = _trace(_one_fifth_rule(), problems.sphere, 1e-9, shown, 12, seed)
    # Random search learns nothing, so it is one generation: uniform in the box from −0.2 to 1.
    blind = truncation_es(1, longest).replace(base="uniform")
    points = Optimizer(blind, np.full(N, 0.4), 1.2 / np.sqrt(12), runs=3, seed=seed).ask()
    distances = {
        "random search": np.minimum.accumulate(np.linalg.norm(points, axis=-1).T),
        "constant σ = 0.01": np.linalg.norm(constant.centers, axis=-1),
        "1/5th success rule": np.linalg.norm(adaptive.centers, axis=-1),
    }
    for axes in (linear, logarithmic):
        for colour, (label, away) in zip(style.PALETTE, distances.items(), strict=False):
            lines = axes.plot(np.arange(len(away)) + 1, away[:, :3], color=colour, linewidth=1)
            lines[0].set_label(label)
        axes.set_xlabel("evaluations")
    label = "its step σ, in one run"
    linear.plot(adaptive.evaluations, adaptive.steps[:, 0], color=style.RED, lw=0.8, label=label)
    linear.set(xlim=(0, shown), yscale="log", ylim=(1e-9, 10), ylabel="distance to the optimum")
    logarithmic.set(xscale="log", xlim=(1, longest))
    logarithmic.legend(*linear.get_legend_handles_labels(), frameon=False, loc="lower left")

    window = 50
    logs = np.log(distances["constant σ = 0.01"])
    fastest = np.argmax(logs[:-window] - logs[window:], axis=0) + window / 2
    rate = N * np.log(distances["1/5th success rule"][[499, -1]]).T @ [1, -1] / (shown - 500)
    published = [
        compared("constant σ: evaluation of fastest progress", "700 to 800", Estimate.of(fastest)),
        compared("1/5th rule: convergence rate n·c", "linear, no number", Estimate.of(rate)),
    ]
    return figure, {"published": published}


# A shape has adapted once the ellipsoid, seen through it, has an axis ratio below this. On the
# sphere itself, sampling noise keeps that ratio near 2.
ADAPTED = 3


def adaptation(seed: int) -> Drawing:
    ellipsoid = problems.rotated(problems.ellipsoid, N, seed)
    # The paper calls its first step "far too small"; this one climbs for its 400 evaluations.
    trace = _trace("haa-cma-es", ellipsoid, 1e-3, 650, 32, seed)
    scales = np.logspace(0, 3, N)
    lengths = np.linalg.svd(trace.shapes, compute_uv=False)
    ratios = lengths[..., 0] / lengths[..., -1]
    adapted = np.linalg.cond(scales[:, None] * problems.rotation(N, seed) @ trace.shapes) < ADAPTED
    when = np.where(adapted.any(axis=0), trace.evaluations[adapted.argmax(axis=0)], np.inf)
    run = np.argsort(when)[len(when) // 2]

    figure, [overview, center, principal, coordinates] = style.panels(
        2, 2, size=(9.6, 7), sharex=True
    )
    x, step = trace.evaluations, trace.steps[:, run]
    deviations = np.linalg.norm(trace.shapes[:, run], axis=-1)
    best, median, worst = np.quantile(trace.values[:, run], [0, 0.5, 1], axis=-1)
    overview.plot(x, best, color=style.BLUE, linewidth=2, label="best f", zorder=3)
    overview.plot(x, np.c_[median, worst], color=style.SKY, lw=0.6, label=["median, worst f", "_"])
    overview.plot(x, ratios[:, run], color=style.RED, label="axis ratio")
    extremes = step[:, None] * np.c_[deviations.min(axis=1), deviations.max(axis=1)]
    overview.plot(x, extremes, color=style.PURPLE, lw=0.8, label=["least, most deviation", "_"])
    overview.plot(x, step, color=style.GREEN, label="step σ")
    overview.legend(frameon=False, fontsize="small", loc="lower left")
    overview.set(yscale="log", title="values, step and axis ratio")
    for axes, series, title, scale in (
        (center, trace.centers[:, run], "center", "linear"),
        (principal, lengths[:, run], "principal axis lengths, without σ", "log"),
        (coordinates, deviations, "deviations of the coordinates, without σ", "log"),
    ):
        axes.set_prop_cycle(color=colormaps[style.COLOUR_MAP](np.linspace(0, 0.9, N)))
        axes.plot(x, series, linewidth=0.9)
        axes.set(yscale=scale, title=title)
    for axes in figure.axes:
        axes.axvline(5500, color=style.GREY, linestyle=":")
    principal.set(xlim=(0, x[-1]), xlabel="evaluations")
    coordinates.set_xlabel("evaluations")

    mark = int(np.searchsorted(x, 5500))
    first, last = ellipsoid(trace.centers[[mark, -1]])
    speed = N / 2 * np.log(first / last) / (x[-1] - x[mark])
    reference = progress.measure(_one_fifth_rule(), N, warm_up=100, runs=400, seed=seed).progress
    # The climb ends when the step first shrinks, after it has grown tenfold.
    steps = trace.steps
    climb = x[((steps[1:] < steps[:-1]) & (steps[:-1] > 10 * steps[0])).argmax(axis=0)]
    published = [
        compared("evaluations until adapted, median run", "at most 5500", when[run]),
        compared(
            "the same, 10% and 90% of 32 runs", "", np.quantile(when, [0.1, 0.9], method="nearest")
        ),
        compared("share of runs adapted by 5500", "", Share.of(when <= 5500)),
        compared("axis ratio at 5500", 1000, Estimate.of(ratios[mark])),
        compared("axis ratio at 6500", 1000, Estimate.of(ratios[-1])),
        compared("evaluations until σ stops climbing", 400, Estimate.of(climb)),
        compared("final speed over the (1+1)-ES's", 0.6, Estimate.of(speed / reference.mean)),
    ]
    return figure, {"published": published}
