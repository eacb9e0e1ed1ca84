"""Figures 9 and 10 of Hansen, Arnold and Auger (2015), and their Eqs. 21 to 23 as a picture."""

from typing import Any

import numpy as np

from slsforge.teach import progress, style, theory
from slsforge.teach.figures.result import Drawing, compared
from slsforge.teach.figures.simulation import CSA, beside, independent, truncation_es

SIZES = 3, 10
COEFFICIENT = theory.progress_coefficient(*SIZES)
STEP_UNIT, GAIN_UNIT = SIZES[0] * COEFFICIENT, SIZES[0] * COEFFICIENT**2


def cigar(seed: int) -> Drawing:
    figure, [axes] = style.panels(size=(6.4, 4.4))
    seeds, rows, n = independent(seed), [], 300
    strategy = truncation_es(*SIZES)
    simulated = {1: (0.3, 1), 4: (0.8, 1.2, 1.75), 100: (1, 1.6)}
    for colour, (condition, marked) in zip(style.PALETTE, simulated.items(), strict=False):
        corner = theory.cigar_optimum(*SIZES, condition).step / STEP_UNIT
        grid = np.union1d(np.linspace(0, 2, 200), corner)
        gains = theory.cigar_progress(grid * STEP_UNIT, *SIZES, condition) / GAIN_UNIT
        axes.plot(grid, gains, color=colour, label=f"ξ = {condition}")
        # The center settles at its distance from the axis in some n generations.
        effort: dict[str, Any] = {
            "warm_up": 0 if condition == 1 else 3 * n,
            "generations": n,
            "runs": 6,
        }
        for relative in marked:
            step = relative * STEP_UNIT
            result = progress.measure(
                strategy, n, step=step, condition=condition, seed=seeds, **effort
            )
            point = result.progress.scaled(1 / GAIN_UNIT)
            progress.mark(axes, [relative], [point], color=colour)
            predicted = theory.cigar_progress(step, *SIZES, condition) / GAIN_UNIT
            rows.append(beside(f"ξ = {condition}, σ*/(μc) = {relative}", n, predicted, point))
    adapted = theory.cigar_csa(*SIZES, 4).step / STEP_UNIT
    axes.axvline(adapted, color=style.GREY, linestyle=":", label="CSA's step")
    axes.set(xlim=(0, 2), ylim=(0, None), xlabel="step σ*/(μc)", ylabel="quality gain Δ*/(μc²)")
    axes.set_title(f"The cigar; dots are the {strategy.name} at n = {n}", fontsize="medium")
    axes.legend(frameon=False, loc="upper left")
    return figure, {"published": [compared("CSA's σ*/(μc)", "√2", adapted)], "simulated": rows}


def csa_on_cigar(seed: int) -> Drawing:
    figure, [steps, gains] = style.panels(1, 2, size=(8.8, 3.8), sharex=True)
    seeds, rows, n = independent(seed), [], 300
    grid, marked = np.geomspace(1, 100, 300), (1.5, 4, 10, 100)
    adapted, best = theory.cigar_csa(*SIZES, grid), theory.cigar_optimum(*SIZES, grid)
    strategy = truncation_es(*SIZES, CSA)
    effort: dict[str, Any] = {"warm_up": 2 * n, "generations": n, "runs": 6, "seed": seeds}
    measured = [progress.measure(strategy, n, condition=value, **effort) for value in marked]
    for index, (axes, name, unit) in enumerate(
        [(steps, "σ*/(μc)", STEP_UNIT), (gains, "Δ*/(μc²)", GAIN_UNIT)]
    ):
        axes.plot(grid, adapted[index] / unit, label="CSA")
        axes.plot(grid, best[index] / unit, "--", label="best step")
        points = [result[index].scaled(1 / unit) for result in measured]
        progress.mark(axes, marked, points, color=style.BLUE, label=f"{strategy.name}, n = {n}")
        axes.set(xscale="log", xlabel="condition number ξ", ylabel=name)
        for condition, point in zip(marked, points, strict=True):
            predicted = theory.cigar_csa(*SIZES, condition)[index] / unit
            rows.append(beside(f"{name} at ξ = {condition}", n, predicted, point))
    steps.set_ylim(0, 2.1)
    gains.set_yscale("log")
    gains.legend(frameon=False, loc="lower left")
    share = adapted.progress / best.progress
    published = [
        compared("CSA's share of the best gain, ξ = 1", "over 0.8", share[0]),
        compared("CSA's share of the best gain, ξ = 100", "over 0.5", share[-1]),
    ]
    return figure, {"published": published, "simulated": rows}


def parabolic_ridge(seed: int) -> Drawing:
    figure, [axes] = style.panels(size=(6.4, 4.4))
    seeds, rows, n = independent(seed), [], 300
    step_unit, progress_unit = STEP_UNIT / n, GAIN_UNIT / n
    grid = np.linspace(0, 6.3, 200)
    axes.plot(grid, theory.ridge_progress(grid * step_unit, *SIZES, n) / progress_unit)
    effort: dict[str, Any] = {"warm_up": n, "generations": n, "runs": 8, "seed": seeds}
    held = 0.4, 1.5, 3, 6
    for relative in held:
        step = relative * step_unit
        result = progress.measure_on_ridge(truncation_es(*SIZES), n, step=step, **effort)
        point = result.progress.scaled(1 / progress_unit)
        label = "σ held" if relative == held[0] else None
        progress.mark(axes, [relative], [point], color=style.BLUE, label=label)
        predicted = theory.ridge_progress(step, *SIZES, n) / progress_unit
        rows.append(beside(f"φ nξ/(μc²) at σ nξ/(μc) = {relative}", n, predicted, point))

    adapted = np.divide(theory.ridge_csa(*SIZES, n), (step_unit, progress_unit))
    result = progress.measure_on_ridge(truncation_es(*SIZES, CSA), n, **effort)
    x, y = result.step.scaled(1 / step_unit), result.progress.scaled(1 / progress_unit)
    axes.plot(*adapted, "*", color=style.RED, fillstyle="none", markersize=16, label="CSA, theory")
    progress.mark(axes, [x], [y], color=style.RED, label="CSA, simulated")
    rows += [
        beside("CSA's σ nξ/(μc)", n, adapted[0], x),
        beside("CSA's φ nξ/(μc²)", n, adapted[1], y),
    ]
    axes.axhline(1, color=style.GREY, linestyle=":", label="limit for σ → ∞")
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="step σ nξ/(μc)", ylabel="progress φ nξ/(μc²)")
    axes.set_title(f"The parabolic ridge; dots are the (3/3, 10)-ES at n = {n}", fontsize="medium")
    axes.legend(frameon=False, loc="lower right")
    published = [compared("CSA's share of the limit", 0.5, adapted[1])]
    return figure, {"published": published, "simulated": rows}
