"""Fitting and design tasks, and stepped, kinked and large problems. Functions take (..., n)."""

import numpy as np
from scipy import optimize

from slsforge.lab import problems
from tests.optimize.tasks import Task, quadratic, stretch


def smooth(function, x0, sigma0, near=None):
    """A task whose minimum is the one that BFGS finds from `near`, or else from the start."""

    @np.errstate(all="ignore")
    def rows(x):
        return np.apply_along_axis(function, -1, x)[()]

    x0 = np.array(x0, dtype=float)
    least = optimize.minimize(rows, x0 if near is None else near, jac="3-point", tol=1e-12).fun
    return Task(rows, x0, sigma0, least, precision=1e-6)


def curve(formula, truth, times, x0, sigma0, noise):
    """Least squares on made-up measurements, in units of their noise."""
    data = formula(times, *truth) + noise * np.random.default_rng(1).normal(size=len(times))
    return smooth(lambda x: np.mean(((formula(times, *x) - data) / noise) ** 2), x0, sigma0, truth)


def decays(t, a, b, c, d):
    return a * np.exp(-b * t) + c * np.exp(-d * t)


def ringing(t, level, height, damping, frequency, phase):
    return level + height * np.exp(-damping * t) * np.cos(frequency * t + phase)


def peaks(t, *x):
    height, place, width = np.reshape(x, (3, -1, 1))
    return (height * np.exp(-(((t - place) / width) ** 2))).sum(axis=0)


def dose_response(dose, low, high, half, slope):
    return low + (high - low) / (1 + np.exp(-slope * (dose - half)))


def rational(t, a, b, c, d, e):
    return (a + b * t + c * t * t) / (1 + (d * t) ** 2 + (e * t * t) ** 2)


def epidemic(days, spreading, recovery, first):
    healthy, ill, course = 1.0, np.exp(first), []
    for _ in days:
        course.append(ill)
        new = healthy * -np.expm1(-spreading * ill)
        healthy, ill = healthy - new, ill * np.exp(-recovery) + new
    return np.array(course)


def logistic_regression(n):
    random = np.random.default_rng(2)
    features = random.normal(size=(200, n)) @ stretch(n, 100, rotated=True) / 4
    labels = np.sign(features @ random.normal(size=n) + random.logistic(size=200))
    return smooth(lambda x: np.logaddexp(0, -labels * (features @ x)).mean(), np.zeros(n), 1)


def weibull_likelihood():
    random = np.random.default_rng(3)
    causes = np.c_[np.ones(100), random.normal(size=(100, 4))]
    lives = np.log(random.weibull(1.5, 100)) + causes @ [2, 0.5, -1, 0, 0.3]

    def loss(x):
        z = np.exp(x[0]) * (lives - causes @ x[1:])
        return np.mean(np.exp(z) - z - x[0])

    return smooth(loss, np.zeros(6), 1, [0.4, 2, 0.5, -1, 0, 0.3])


def controller(x):
    """The squared error and effort of a PID controller on three lags; x holds the gains' logs."""
    s = 1j * np.geomspace(0.01, 100, 80)
    proportional, integral, derivative = np.exp(x)
    control = proportional + integral / s + derivative * s / (1 + 0.05 * s)
    error = 1 / (1 + control / ((1 + s) * (1 + 0.5 * s) * (1 + 0.2 * s)))
    return np.mean(abs(error / s) ** 2 * abs(s) + 1e-3 * abs(control * error) ** 2)


def low_pass(n, power):
    """The p-norm of a symmetric filter's ripple."""
    frequencies = np.pi * np.r_[np.linspace(0, 0.3, 25), np.linspace(0.45, 1, 40)]
    waves, wanted = np.cos(np.outer(frequencies, np.arange(n))), frequencies < 1.2
    return lambda x: np.linalg.norm(waves @ x - wanted, power)


def hanging_chain(x):
    """The energy of weights on springs between two hooks."""
    joints = np.vstack(([0, 0], x.reshape(-1, 2), [5, 1]))
    lengths = np.linalg.norm(np.diff(joints, axis=0), axis=1)
    return joints[:, 1].sum() + 20 * ((lengths - 1) ** 2).sum()


def fastest_slide(x):
    """The time down a ramp of straight pieces: the brachistochrone."""
    depths = np.r_[0, np.abs(x), 1]
    speeds = np.sqrt(2 * depths)
    return (2 * np.hypot(3 / (len(x) + 1), np.diff(depths)) / (speeds[1:] + speeds[:-1])).sum()


def charges(x):
    """The energy of equal charges on a sphere."""
    polar, around = x.reshape(2, -1)
    places = np.c_[np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)]
    cosines = (places @ places.T)[np.triu_indices(len(polar), 1)]
    return (1 / np.sqrt(2 - 2 * cosines)).sum()


def coating(x):
    """The mean reflectance, in percent, of glass under thin layers; x holds their thicknesses."""
    waves, admittance = np.linspace(0.8, 1.25, 12), 1.52
    for thickness, index in zip(x, (1.7, 2.1, 1.38), strict=True):
        turn = 1j * np.tan(np.pi / 2 * thickness * waves)
        admittance = index * (admittance + index * turn) / (index + admittance * turn)
    return 100 * np.mean(abs((1 - admittance) / (1 + admittance)) ** 2)


def fitting_and_design():
    t = np.linspace(0, 10, 60)
    three_peaks = [2, 3, 1.5, 2.5, 5, 7, 0.8, 1.2, 0.6]
    joints = np.linspace([0, 0], [5, 1], 9)[1:-1].ravel()
    return {
        "two decays, 4": curve(decays, [3, 2, 1, 0.3], t, [1, 1, 1, 0.5], 0.3, 0.02),
        "ringing, 5": curve(ringing, [0.5, 2, 0.3, 2.2, 0.7], t, [0, 1, 0.5, 2, 0], 0.3, 0.05),
        "three peaks, 9": curve(peaks, three_peaks, t, [1, 1, 1, 2, 5, 8, 1, 1, 1], 0.4, 0.05),
        "dose and response, 4": curve(dose_response, [1, 9, 6, 1.4], t, [0, 5, 5, 1], 1, 0.2),
        "rational curve, 5": curve(rational, [1, 2, -1, 0.8, 0.3], t, [1] * 5, 0.5, 0.01),
        "epidemic, 3": curve(epidemic, [0.6, 0.2, -6], range(50), [0.4, 0.3, -5], 0.2, 0.005),
        "logistic regression, 12": logistic_regression(12),
        "Weibull regression, 6": weibull_likelihood(),
        "PID controller, 3": smooth(controller, [0, 0, -1], 1),
        "filter, 4-norm, 12": smooth(low_pass(12, 4), np.zeros(12), 0.2),
        "hanging chain, 14": smooth(hanging_chain, joints, 0.5),
        "fastest slide, 10": smooth(fastest_slide, np.linspace(0.2, 1, 10), 0.3),
        "six charges, 12": smooth(charges, np.r_[np.linspace(0.5, 2.5, 6), 0:6], 0.5),
        "coating, 3": smooth(coating, [1.2, 1.6, 0.8], 0.3),
    }


def from_threes(function, n, precision=1e-8):
    return Task(function, np.full(n, 3.0), 2, 0, precision=precision)


def stepped():
    def rounded(n, condition, grain):
        matrix = stretch(n, condition, rotated=True)
        return from_threes(lambda x: (np.rint(x @ matrix.T / grain) ** 2).sum(axis=-1), n)

    return {
        "rounded sphere, 3": rounded(3, 1, 0.1),
        "rounded sphere, 10": rounded(10, 1, 0.5),
        "rounded ellipsoid, 6": rounded(6, 1e3, 0.5),
        "rounded value, 8": from_threes(lambda x: np.floor(100 * problems.sphere(x)), 8),
        "rosenbrock to 3 decimals, 4": from_threes(lambda x: problems.rosenbrock(x).round(3), 4),
    }


def kinked():
    def norm(rows, n, order):
        matrix = np.random.default_rng(n).normal(size=(rows, n)) @ stretch(n, 100)
        return from_threes(lambda x: np.linalg.norm(x @ matrix.T, order, axis=-1), n, 1e-6)

    def bent(x):
        return abs(1 - x[..., 0]) + 5 * abs(x[..., 1:] - x[..., :-1] ** 2).sum(axis=-1)

    return {
        "1-norm, 4": norm(4, 4, 1),
        "1-norm, 10": norm(30, 10, 1),
        "largest error, 3": norm(6, 3, np.inf),
        "largest error, 8": norm(20, 8, np.inf),
        "cone, 6": norm(6, 6, 2),
        "bent ridge, 2": from_threes(bent, 2, 1e-6),
    }


def large(n):
    tasks = {
        f"sphere, {n}": from_threes(problems.sphere, n),
        f"ellipsoid 100, {n}": from_threes(quadratic(stretch(n, 100), 0), n),
        f"rotated cigar, {n}": from_threes(problems.rotated(problems.cigar, n, 1), n),
        f"different powers, {n}": from_threes(problems.different_powers, n, 1e-4),
    }
    if n < 100:
        tasks[f"rotated ellipsoid 1e4, {n}"] = from_threes(quadratic(stretch(n, 1e4, True), 0), n)
    return tasks
