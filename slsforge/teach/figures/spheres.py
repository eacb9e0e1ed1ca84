"""Figures 4, 6, 7 and 8 of Hansen, Arnold and Auger (2015): progress on the sphere."""

from typing import Any

import numpy as np

from slsforge.teach import progress, style, theory
from slsforge.teach.figures.result import Drawing, compared
from slsforge.teach.figures.simulation import CSA, beside, independent, truncation_es


def one_plus_one(seed: int) -> Drawing:
    figure, [axes] = style.panels(size=(6.4, 4.4))
    seeds, rows = independent(seed), []
    grid, steps = np.geomspace(0.1, 12, 70), (0.3, 1.224, 2.5, 5)
    for colour, n in zip((*style.PALETTE[:5], style.BLACK), (2, 3, 5, 10, 20, None), strict=True):
        axes.plot(
            grid, theory.one_plus_one_progress(grid, n), color=colour, label=f"n = {n or '∞'}"
        )
        size = n or 200
        effort: dict[str, Any] = {"warm_up": 1, "generations": 80, "runs": 500 if n else 150}
        measured = [
            progress.measure("one-plus-one-es", size, step=step, seed=seeds, **effort).progress
            for step in steps
        ]
        progress.mark(axes, steps, measured, color=colour)
        rows += [
            beside(f"σ* = {step}", size, theory.one_plus_one_progress(step, n), estimate)
            for step, estimate in zip(steps, measured, strict=True)
        ]
    axes.set(xscale="log", ylim=(0, None), xlabel="step σ*", ylabel="convergence rate n·c")
    axes.set_title("(1+1)-ES on the sphere; the black dots are at n = 200", fontsize="medium")
    axes.legend(frameon=False)
    best = theory.one_plus_one_optimum()
    published = [
        compared("best step σ*, n → ∞", 1.224, best.step),
        compared("its progress φ*", 0.202, best.progress),
        compared("its success rate", 0.27, theory.success_rate(best.step)),
    ]
    return figure, {"published": published, "simulated": rows}


# For each λ, the dimension and the generations per run of its simulated points. The formulas hold
# while σ*² is small beside n, and σ* grows with λ.
EFFORT = {4: (400, 150), 10: (800, 40), 40: (5000, 4), 100: (20_000, 1)}


def _at_the_peak(
    selected: int, offspring: int, strength: float, seeds: np.random.Generator
) -> tuple[int, float, progress.Estimate]:
    """The dimension simulated, and the predicted and measured progress per offspring."""
    n, generations = EFFORT[offspring]
    best = theory.sphere_optimum(selected, offspring, strength)
    measured = progress.measure(
        truncation_es(selected, offspring),
        n,
        step=best.step,
        noise=strength,
        warm_up=0,
        generations=generations,
        runs=16,
        seed=seeds,
    )
    return n, best.progress / offspring, measured.progress_per_evaluation


def truncation(seed: int) -> Drawing:
    figure, [axes] = style.panels(size=(6.4, 4.4))
    seeds, rows = independent(seed), []
    simulated = {4: (1, 2, 3), 10: (1, 3, 6, 8), 40: (2, 11, 28), 100: (27,)}
    for colour, (offspring, marked) in zip(style.PALETTE, simulated.items(), strict=False):
        counts = range(1, offspring + 1)
        peaks = [theory.sphere_optimum(count, offspring).progress / offspring for count in counts]
        axes.plot(np.divide(counts, offspring), peaks, color=colour, label=f"λ = {offspring}")
        for selected in marked:
            n, predicted, measured = _at_the_peak(selected, offspring, 0, seeds)
            progress.mark(axes, [selected / offspring], [measured], color=colour)
            rows.append(beside(f"μ = {selected}, λ = {offspring}", n, predicted, measured))

    def limit(ratio: np.ndarray | float) -> float:
        return ratio * theory.limit_progress_coefficient(ratio) ** 2 / 2

    ratios, best = np.linspace(1e-4, 1, 300), theory.best_truncation_ratio()
    axes.plot(ratios, limit(ratios), color=style.BLACK, label="λ → ∞")
    axes.axhline(theory.one_plus_one_optimum().progress, ls=":", color=style.GREY, label="(1+1)-ES")
    axes.set(xlim=(0, 1), ylim=(0, None), xlabel="truncation ratio μ/λ", ylabel="best φ*/λ")
    axes.set_title("(μ/μ, λ)-ES on the sphere, at the best step", fontsize="medium")
    axes.legend(frameon=False, loc="lower center")
    many = 2000
    published = [
        compared("best truncation ratio, λ → ∞", 0.27, best),
        compared("its progress per offspring", 0.202, limit(best)),
        *(
            compared(f"best σ* of the ({mu}/{mu}, {4 * mu})-ES", value, best_step)
            for mu, value in enumerate((1.029, 2.276, 3.538), start=1)
            for best_step in [theory.sphere_optimum(mu, 4 * mu).step]
        ),
        *(
            compared(f"φ*/λ with {kind} weights, λ → ∞ (ours: {many})", value, peak / many)
            for kind, value, negative in (("optimal", 0.5, True), ("positive", 0.25, False))
            for _, peak in [
                theory.weighted_optimum(theory.optimal_weights(many, negative=negative))
            ]
        ),
    ]
    return figure, {"published": published, "simulated": rows}


def noise(seed: int) -> Drawing:
    figure, [axes] = style.panels(size=(6.4, 4.4))
    seeds, rows, limits = independent(seed), [], []
    grid = np.geomspace(0.1, 100, 150)
    simulated = {4: (0.3, 1, 2), 10: (0.5, 2, 4), 40: (3, 12), 100: (25,)}
    for colour, (offspring, marked) in zip(style.PALETTE, simulated.items(), strict=False):
        peaks = [theory.sphere_optimum(mu, offspring, grid).progress for mu in range(1, offspring)]
        axes.plot(grid, np.max(peaks, axis=0) / offspring, color=colour, label=f"λ = {offspring}")
        for strength in marked:
            selected = theory.best_selected(offspring, strength)
            n, predicted, measured = _at_the_peak(selected, offspring, strength, seeds)
            progress.mark(axes, [strength], [measured], color=colour)
            case = f"μ = {selected}, λ = {offspring}, σ_ε* = {strength}"
            rows.append(beside(case, n, predicted, measured))
        limit = theory.noise_limit(offspring // 2, offspring)
        limits.append({"offspring": offspring, "no_progress_from_noise": limit})

    grid = np.geomspace(0.1, 5, 24)
    peaks = [theory.one_plus_one_optimum(noise=strength).progress for strength in grid]
    axes.plot(grid, peaks, "--", color=style.BLACK, label="(1+1)-ES")
    for strength in (0.4, 0.8, 1.5):
        n, best = 200, theory.one_plus_one_optimum(noise=strength)
        effort: dict[str, Any] = {"warm_up": 100, "generations": 200, "runs": 50, "seed": seeds}
        result = progress.measure("one-plus-one-es", n, step=best.step, noise=strength, **effort)
        progress.mark(axes, [strength], [result.progress], color=style.BLACK)
        rows.append(beside(f"(1+1), σ_ε* = {strength}", n, best.progress, result.progress))
    axes.set(xscale="log", xlim=(0.1, 100), ylim=(0, None), ylabel="best φ*/λ")
    axes.set_xlabel(r"noise strength $\sigma_\epsilon^*$")
    axes.set_title("The noisy sphere, at the best step and the best μ", fontsize="medium")
    axes.legend(frameon=False, loc="lower left")
    return figure, {"limits": limits, "simulated": rows}


def csa_in_noise(seed: int) -> Drawing:
    figure, [steps, rates] = style.panels(1, 2, size=(8.8, 3.8), sharex=True)
    seeds, rows = independent(seed), []
    selected, offspring, n = 3, 10, 400
    coefficient = theory.progress_coefficient(selected, offspring)
    units = selected * coefficient, selected * coefficient**2
    grid, marked = np.union1d(np.linspace(0, 2, 400), np.sqrt(2)), (0, 0.4, 0.8, 1.2)
    adapted = theory.sphere_csa(selected, offspring, grid * units[0])
    best = theory.sphere_optimum(selected, offspring, grid * units[0])
    strategy = truncation_es(selected, offspring, CSA)
    effort: dict[str, Any] = {"warm_up": n, "generations": n, "runs": 6, "seed": seeds}
    measured = [progress.measure(strategy, n, noise=e * units[0], **effort) for e in marked]
    for index, (axes, name) in enumerate([(steps, "σ*/(μc)"), (rates, "φ*/(μc²)")]):
        unit = units[index]
        axes.plot(grid, adapted[index] / unit, label="CSA")
        axes.plot(grid, best[index] / unit, "--", label="best step")
        points = [result[index].scaled(1 / unit) for result in measured]
        progress.mark(axes, marked, points, color=style.BLUE, label=f"{strategy.name}, n = {n}")
        axes.set(ylim=(0, None), xlabel=r"noise strength $\sigma_\epsilon^*$/(μc)", ylabel=name)
        for e, point in zip(marked, points, strict=True):
            predicted = theory.sphere_csa(selected, offspring, e * units[0])[index] / unit
            rows.append(beside(f"{name} at σ_ε*/(μc) = {e}", n, predicted, point))
    rates.legend(frameon=False)
    published = [
        compared("CSA's σ*/(μc) without noise", "√2", adapted.step[0] / units[0]),
        compared("its share of the best progress", "over 0.8", adapted[1][0] / best[1][0]),
    ]
    return figure, {"published": published, "simulated": rows}
