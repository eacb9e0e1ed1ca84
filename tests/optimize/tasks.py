"""Bounded, constrained and mixed-integer problems with known minima. Functions take (..., n)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint, lsq_linear

from slsforge.lab import problems


class Task(NamedTuple):
    """`inequalities` must be at most 0, and `equalities` 0."""

    function: Any
    x0: Any
    sigma0: Any
    minimum: float
    bounds: Any = None
    inequalities: Any = None
    equalities: Any = None
    integrality: Any = None
    precision: float = 1e-8

    @property
    def target(self):
        return self.minimum + self.precision * max(1, abs(self.minimum))

    @property
    def options(self):
        """The keyword arguments that `minimize` and `Optimizer` share."""
        sides = ((self.inequalities, -np.inf), (self.equalities, 0))
        return {
            "bounds": self.bounds,
            "integrality": self.integrality,
            "constraints": [NonlinearConstraint(g, low, 0) for g, low in sides if g],
        }


def by_name(formula):
    """A function of points from a formula in their coordinates, which may give a list."""

    def function(x):
        result = formula(*np.moveaxis(x, -1, 0))
        return np.stack(result, axis=-1) if isinstance(result, list) else result

    return function


def stretch(n, condition, rotated=False):
    scales = np.diag(condition ** np.linspace(0, 0.5, n))
    return scales @ problems.rotation(n, 1) if rotated else scales


def quadratic(matrix, optimum):
    return lambda x: (((x - optimum) @ matrix.T) ** 2).sum(axis=-1)


def in_box(matrix, optimum, low, high, x0, sigma0):
    n = len(matrix)
    low, high = np.broadcast_to(low, n), np.broadcast_to(high, n)
    least = 2 * lsq_linear(matrix, matrix @ optimum, (low, high), "bvls", tol=1e-15).cost
    bounds = list(zip(low, high, strict=True))
    return Task(quadratic(matrix, optimum), x0 * np.ones(n), sigma0, least, bounds)


def bounded():
    half = np.resize([-2.0, 0.5], 10)
    ranges = 10.0 ** np.arange(-4, 6)
    return {
        "sphere, corner, 5": in_box(np.eye(5), np.full(5, -2.0), -1, 4, 2, 1.25),
        "sphere, corner, 20": in_box(np.eye(20), np.full(20, -2.0), -1, 4, 2, 1.25),
        "sphere, just inside, 10": in_box(np.eye(10), np.full(10, 0.01), 0, 1, 0.5, 0.25),
        "sphere, one-sided, 10": in_box(np.eye(10), half, 0, np.inf, 3, 1),
        "ellipsoid, half on bounds, 10": in_box(stretch(10, 1e4), half, -1, 4, 2, 1.25),
        "rotated ellipsoid, inside, 10": in_box(stretch(10, 1e6, True), half, -5, 5, 3, 2.5),
        "rotated ellipsoid, on bounds, 10": in_box(stretch(10, 1e4, True), half, -1, 4, 2, 1.25),
        "ranges 1e-4 to 1e5, 10": in_box(
            np.diag(1 / ranges), half * ranges, 0, ranges, ranges / 3, ranges / 4
        ),
        "rosenbrock, inside, 8": Task(problems.rosenbrock, np.zeros(8), 0.5, 0, [(-0.5, 2)] * 8),
        "rosenbrock, corner, 8": Task(problems.rosenbrock, np.zeros(8), 0.3, 0, [(-0.5, 1)] * 8),
        "slope, corner, 10": Task(
            lambda x: x.sum(axis=-1), np.full(10, 0.5), 0.25, 0, [(0, 1)] * 10
        ),
    }


def behind_planes(matrix, count, equal=False):
    """A quadratic whose minimum lies on `count` planes, at the point of all ones."""
    n, random = len(matrix), np.random.default_rng(count)
    function, gradient = quadratic(matrix, 0), 2 * matrix.T @ matrix @ np.ones(n)
    normals = random.normal(size=(count, n)) * np.linalg.norm(gradient) / np.sqrt(n * count)
    normals += (gradient - normals.sum(axis=0)) / count
    planes = {"equalities" if equal else "inequalities": lambda x: (1 - x) @ normals.T}
    return Task(function, np.full(n, 3.0), 1, function(np.ones(n)), precision=1e-6, **planes)


def boxed(objective, constraints, bounds, minimum, **more):
    low, high = np.array(bounds, dtype=float).T
    task = Task(by_name(objective), (low + high) / 2, (high - low) / 4, minimum, bounds)
    return task._replace(inequalities=constraints and by_name(constraints), precision=1e-6, **more)


def g04(a, b, c, d, e):
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    return [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w]


def constrained():
    """The g problems are those of Runarsson and Yao 2000; 2.40 is Schwefel's."""
    return {
        "sphere, 1 plane, 10": behind_planes(np.eye(10), 1),
        "sphere, 5 planes, 10": behind_planes(np.eye(10), 5),
        "sphere, 8 planes, 20": behind_planes(np.eye(20), 8),
        "rotated ellipsoid, 3 planes, 10": behind_planes(stretch(10, 1e3, True), 3),
        "sphere, 2 equalities, 6": behind_planes(np.eye(6), 2, equal=True),
        "slope in a ball, 10": Task(
            lambda x: x.sum(axis=-1),
            np.zeros(10),
            1,
            -10,
            inequalities=lambda x: (x**2).sum(axis=-1, keepdims=True) - 10,
            precision=1e-6,
        ),
        "2.40": Task(
            lambda x: -x.sum(axis=-1),
            np.full(5, 250.0),
            100,
            -5000,
            inequalities=by_name(
                lambda *x: [sum((10 + i) * x[i] for i in range(5)) - 5e4, *(-one for one in x)]
            ),
            precision=1e-6,
        ),
        "g04": boxed(
            lambda a, b, c, d, e: 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141,
            g04,
            [(78, 102), (33, 45), (27, 45), (27, 45), (27, 45)],
            -30665.53867178,
        ),
        "g06": boxed(
            lambda a, b: (a - 10) ** 3 + (b - 20) ** 3,
            lambda a, b: [100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81],
            [(13, 100), (0, 100)],
            -6961.81387558,
        ),
        "g07": boxed(
            lambda a, b, c, d, e, f, g, h, i, j: (
                (a**2 + b**2 + a * b - 14 * a - 16 * b + (c - 10) ** 2 + 4 * (d - 5) ** 2)
                + ((e - 3) ** 2 + 2 * (f - 1) ** 2 + 5 * g**2 + 7 * (h - 11) ** 2)
                + (2 * (i - 10) ** 2 + (j - 7) ** 2 + 45)
            ),
            lambda a, b, c, d, e, f, g, h, i, j: [
                4 * a + 5 * b - 3 * g + 9 * h - 105,
                10 * a - 8 * b - 17 * g + 2 * h,
                -8 * a + 2 * b + 5 * i - 2 * j - 12,
                3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
                5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
                a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
                0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
                -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
            ],
            [(-10, 10)] * 10,
            24.30620907,
        ),
        "g09": boxed(
            lambda a, b, c, d, e, f, g: (
                ((a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6)
                + (7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g)
            ),
            lambda a, b, c, d, e, f, g: [
                2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
                7 * a + 3 * b + 10 * c**2 + d - e - 282,
                23 * a + b**2 + 6 * f**2 - 8 * g - 196,
                4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
            ],
            [(-10, 10)] * 7,
            680.63005737,
        ),
        "g10": boxed(
            lambda a, b, c, *_: a + b + c,
            lambda a, b, c, d, e, f, g, h: [
                0.0025 * (d + f) - 1,
                0.0025 * (e + g - d) - 1,
                0.01 * (h - e) - 1,
                -a * f + 833.33252 * d + 100 * a - 83333.333,
                -b * g + 1250 * e + b * d - 1250 * d,
                -c * h + 1250000 + c * e - 2500 * e,
            ],
            [(100, 1e4), (1e3, 1e4), (1e3, 1e4)] + [(10, 1e3)] * 5,
            7049.24802053,
        ),
        "g11": boxed(
            lambda a, b: a**2 + (b - 1) ** 2,
            None,
            [(-1, 1)] * 2,
            0.75,
            equalities=by_name(lambda a, b: [b - a**2]),
        ),
        "spring": boxed(
            lambda d, D, N: (N + 2) * D * d**2,
            lambda d, D, N: [
                1 - D**3 * N / (71785 * d**4),
                (4 * D**2 - d * D) / (12566 * (D * d**3 - d**4)) + 1 / (5108 * d**2) - 1,
                1 - 140.45 * d / (D**2 * N),
                (D + d) / 1.5 - 1,
            ],
            [(0.05, 0.2), (0.25, 1.3), (2, 15)],
            0.01266523279,
        ),
    }


def partly_whole(matrix, whole, bounds=None):
    n = len(matrix)
    optimum = np.where(whole, np.resize([1, -2, 0], n), 0.3)
    return Task(quadratic(matrix, optimum), np.full(n, 4.0), 2, 0, bounds, integrality=whole)


def with_bits(n, score):
    half = n // 2
    return Task(
        lambda x: (x[..., :half] ** 2).sum(axis=-1) + half - score(x[..., half:]).sum(axis=-1),
        np.repeat([2.0, 0], half),
        np.repeat([1, 0.5], half),
        0,
        [(-np.inf, np.inf)] * half + [(0, 1)] * half,
        integrality=np.arange(n) >= half,
    )


def mixed_integer():
    """After Hamano, Saito, Nomura and Shirakawa 2022."""
    last, odd = np.arange(10) >= 5, np.arange(10) % 2 == 1
    return {
        "sphere, 5 + 5": partly_whole(np.eye(10), last),
        "sphere, 10 + 10": partly_whole(np.eye(20), np.arange(20) >= 10),
        "ellipsoid, steep integers, 5 + 5": partly_whole(stretch(10, 1e6), last),
        "ellipsoid, flat integers, 5 + 5": partly_whole(stretch(10, 1e6), ~last),
        "ellipsoid, in a box, 5 + 5": partly_whole(stretch(10, 1e4), odd, [(-2, 8)] * 10),
        "rotated ellipsoid, 5 + 5": partly_whole(stretch(10, 100, True), odd),
        "sphere, 10 integers": partly_whole(np.eye(10), np.ones(10, bool)),
        "ellipsoid, 10 integers": partly_whole(stretch(10, 1e6), np.ones(10, bool)),
        "sphere and one-max, 10 + 10": with_bits(20, np.asarray),
        "sphere and leading ones, 10 + 10": with_bits(20, lambda bits: bits.cumprod(axis=-1)),
    }
