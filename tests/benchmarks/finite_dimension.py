"""How the engine's measurements approach the theory for n → ∞ (about 80 seconds).

python tests/benchmarks/finite_dimension.py
"""

from slsforge.teach import progress, theory
from slsforge.teach.figures.simulation import CSA, independent, truncation_es

DIMENSIONS = 100, 400, 1600
seeds = independent(0)


def row(label, predicted, estimates):
    print(f"| {label} | {predicted:.4g} |", " | ".join(map(str, estimates)), "|", flush=True)


def each(measure, recipe, settle, generations, runs, **options):
    """Measure at each dimension, after `settle` times n generations."""
    return [
        measure(
            recipe,
            n,
            warm_up=settle * n + 1,
            generations=generations,
            runs=runs,
            seed=seeds,
            **options,
        )
        for n in DIMENSIONS
    ]


def main():
    print("| Quantity | Theory |", " | ".join(f"n = {n}" for n in DIMENSIONS), "|")
    print("|---" * (2 + len(DIMENSIONS)) + "|")

    best = theory.one_plus_one_optimum()
    results = each(progress.measure, "one-plus-one-es", 0, 1000, 80, step=best.step)
    row("(1+1) at σ* = 1.224: φ*", best.progress, [r.progress for r in results])
    row("its success rate", theory.success_rate(best.step), [r.success_rate for r in results])

    for mu in (1, 2, 3):
        best = theory.sphere_optimum(mu, 4 * mu)
        results = each(progress.measure, truncation_es(mu, 4 * mu), 0, 400, 20, step=best.step)
        label = f"({mu}/{mu}, {4 * mu}) at σ* = {best.step:.3f}: φ*"
        row(label, best.progress, [r.progress for r in results])

    plain, csa = truncation_es(3, 10), truncation_es(3, 10, CSA)
    results = each(progress.measure, plain, 1, 2000, 8, step=5.6, condition=4)
    predicted = theory.cigar_progress(5.6, 3, 10, 4)
    row("cigar, ξ = 4, at σ* = 5.6: Δ*", predicted, [r.progress for r in results])

    for label, condition in (("sphere", 1), ("cigar, ξ = 10", 10)):
        results = each(progress.measure, csa, 2, 2000, 8, condition=condition)
        step, gain = theory.cigar_csa(3, 10, condition)
        row(f"CSA on the {label}: σ*", step, [r.step for r in results])
        row("its progress", gain, [r.progress for r in results])

    results = list(zip(DIMENSIONS, each(progress.measure_on_ridge, csa, 2, 2000, 8), strict=True))
    step, speed = theory.ridge_csa(3, 10, 100)
    row("CSA on the ridge: nσ", 100 * step, [r.step.scaled(n) for n, r in results])
    row("its progress nφ", 100 * speed, [r.progress.scaled(n) for n, r in results])


if __name__ == "__main__":
    main()
