"""Evolution strategies against short transcriptions of their papers, on shared draws.

A transcription yields the points that it evaluates in each generation. Its `z`, `xi` and `xis` give
the normal numbers that the engine hands to the slots base, step and shape.
"""

import itertools
from math import gamma

import numpy as np
import pytest
from scipy.linalg import sqrtm

import slsforge as sf
from slsforge.core.search import Search
from slsforge.core.stream import Streams, run_seeds
from slsforge.lab.problems import ellipsoid, rotated

SIGMA = 0.02
HALF_NORMAL = np.sqrt(2 / np.pi)


def chi(n):
    return np.sqrt(2) * gamma((n + 1) / 2) / gamma(n / 2)


def algorithm_1(f, x, n, z, xi, xis):
    sigma = SIGMA
    z(1, n)
    yield x[None]
    while True:
        (x1,) = x + sigma * z(1, n)
        yield x1[None]
        sigma *= np.exp((float(f(x1) <= f(x)) - 1 / 5) / np.sqrt(n + 1))
        if f(x1) <= f(x):
            x = x1


def algorithm_2(f, x, n, z, xi, xis):
    lam, sigma = 5 * n, np.full(n, SIGMA)
    while True:
        sigmas = sigma * np.exp(xis(lam, n) / n**0.25) * np.exp(xi(lam, 1) / n**0.5)
        xs = x + sigmas * z(lam, n)
        yield xs
        best = np.argsort(f(xs))[: lam // 4]
        sigma, x = sigmas[best].mean(axis=0), xs[best].mean(axis=0)


def algorithm_3(f, x, n, z, xi, xis):
    sigma = np.full(n, SIGMA)
    while True:
        change, zs = xi(10, 1) / 3, z(10, n)
        xs = x + np.exp(change) * sigma * zs
        sigmas = sigma * np.exp((abs(zs) / HALF_NORMAL - 1) / n) * np.exp(change / np.sqrt(n))
        yield xs
        best = np.argmin(f(xs))
        sigma, x = sigmas[best], xs[best]


def algorithm_4(f, x, n, z, xi, xis, equation_1=False):
    lam = 4 + int(3 * np.log(n))
    mu = int(lam / 4 + 0.5)
    c, d = np.sqrt(mu / (n + mu)), 1 + np.sqrt(mu / n)
    sigma, s = np.full(n, SIGMA), np.zeros(n)
    while True:
        zs = z(lam, n)
        xs = x + sigma * zs
        yield xs
        best = np.argsort(f(xs))[:mu]
        s = (1 - c) * s + np.sqrt(c * (2 - c)) * np.sqrt(mu) / mu * zs[best].sum(axis=0)
        if equation_1:
            # The limit of a factor e is ours, not the paper's.
            sigma = sigma * np.exp(min(1, c / d / 2 * (s @ s / n - 1)))
        else:
            sigma = sigma * np.exp((abs(s) / HALF_NORMAL - 1) / (3 * n))
            sigma = sigma * np.exp(c / d * (np.linalg.norm(s) / chi(n) - 1))
        x = xs[best].mean(axis=0)


def algorithm_4_with_equation_1(*arguments):
    return algorithm_4(*arguments, equation_1=True)


def algorithm_5(f, x, n, z, xi, xis):
    lam = 4 + int(3 * np.log(n))
    w = np.log(lam / 2 + 1 / 2) - np.log(np.arange(1, lam // 2 + 1))
    w /= w.sum()
    mu_w = 1 / (w @ w)
    cs, d, cc = mu_w / (n + mu_w), 1 + np.sqrt(mu_w / n), (4 + mu_w / n) / (n + 4 + 2 * mu_w / n)
    c1, cmu = 2 / (n**2 + mu_w), mu_w / (n**2 + mu_w)
    sigma, ss, sc, covariance = SIGMA, np.zeros(n), np.zeros(n), np.eye(n)
    while True:
        zs = z(lam, n)
        ys = zs @ sqrtm(covariance)
        yield x + sigma * ys
        best = np.argsort(f(x + sigma * ys))[: len(w)]
        x = x + sigma * w @ ys[best]
        ss = (1 - cs) * ss + np.sqrt(cs * (2 - cs) * mu_w) * w @ zs[best]
        h = ss @ ss / n < 2 + 4 / (n + 1)
        sc = (1 - cc) * sc + h * np.sqrt(cc * (2 - cc) * mu_w) * w @ ys[best]
        sigma *= np.exp(cs / d * (np.linalg.norm(ss) / chi(n) - 1))
        kept = 1 - c1 + c1 * (1 - h) * cc * (2 - cc) - cmu
        covariance = kept * covariance + c1 * np.outer(sc, sc) + cmu * ys[best].T * w @ ys[best]


def suttorp_2009(f, x, n, z, xi, xis):
    sigma, rate, p, factor = SIGMA, 2 / 11, np.zeros(n), np.eye(n)
    cc, plus = 2 / (n + 2), 2 / (n**2 + 6)
    z(1, n)
    yield x[None]
    while True:
        y = factor @ z(n)
        x1 = x + sigma * y
        yield x1[None]
        rate = (11 * rate + (f(x1) <= f(x))) / 12
        sigma *= np.exp((rate - 2 / 11) / (9 / 11 * (1 + n / 2)))
        if f(x1) <= f(x):
            x, h = x1, rate < 0.44
            p = (1 - cc) * p + h * np.sqrt(cc * (2 - cc)) * y
            a, u = 1 - plus + (1 - h) * plus * cc * (2 - cc), np.linalg.solve(factor, p)
            r = np.sqrt(1 + plus / a * (u @ u))
            factor = np.sqrt(a) * (factor + plus / a / (r + 1) * np.outer(p, u))


def beyer_2008(f, x, n, z, xi, xis):
    sigma, covariance, horizon = SIGMA, np.eye(n), 1 + n * (n + 1) / (2 * n)
    while True:
        sigmas = sigma * np.exp(xi(4 * n, 1) / np.sqrt(2 * n))
        ys = z(4 * n, n) @ sqrtm(covariance)
        xs = x + sigmas * ys
        yield xs
        best = np.argsort(f(xs))[:n]
        x, sigma = xs[best].mean(axis=0), sigmas[best].mean()
        covariance = (1 - 1 / horizon) * covariance + ys[best].T @ ys[best] / n / horizon


def poland_2001(f, x, n, z, xi, xis):
    c, cv = 4 / (n + 4), 2 / (n + np.sqrt(2)) ** 2
    sigma, v, p, s = SIGMA, np.zeros(n), np.zeros(n), np.zeros(n)
    while True:
        zs = z(10, n)
        ys = zs @ sqrtm(np.eye(n) + 9 * np.outer(v, v))
        yield x + sigma * ys
        best = np.argmin(f(x + sigma * ys))
        x = x + sigma * ys[best]
        p = (1 - c) * p + np.sqrt(c * (2 - c)) * ys[best]
        s = (1 - c) * s + np.sqrt(c * (2 - c)) * zs[best]
        v = (1 - cv) * (-1 if v @ p < 0 else 1) * v + cv * p
        sigma *= np.exp(c / (1 + c) * (np.linalg.norm(s) / chi(n) - 1))


EAGER = {"period": 1, "factor": "symmetric"}
CASES = {
    "one-plus-one-es": (algorithm_1, {}),
    "self-adaptive-es": (algorithm_2, {}),
    "derandomized-es": (algorithm_3, {}),
    "search-path-es": (algorithm_4, {}),
    "csa-es": (algorithm_4_with_equation_1, {}),
    "haa-cma-es": (algorithm_5, {"shape": {"shape": EAGER}}),
    "one-plus-one-cma-es": (suttorp_2009, {}),
    "cmsa-es": (beyer_2008, {"shape": EAGER}),
    "main-vector-es": (poland_2001, {}),
}


@pytest.mark.parametrize("n", [5, 10])
@pytest.mark.parametrize("name", CASES)
def test_recipe_asks_for_the_points_of_its_transcription(name, n):
    transcription, changes = CASES[name]
    f, x0 = rotated(lambda x: ellipsoid(x, condition=100), n, seed=3), np.full(n, 2.0)
    streams = Streams(run_seeds(7, 1), ())
    normals = (streams[slot].normal for slot in ("base", "step", "shape"))
    (loop,) = Search(sf.recipe(name).replace(**changes), x0, SIGMA, run_seeds(7, 1)).loops
    count = 400 if name.startswith("one-plus-one") else 60
    for expected in itertools.islice(transcription(f, x0, n, *normals), count):
        points, spread = loop.ask().points, loop.model.deviations.min()
        np.testing.assert_allclose(points, expected, rtol=0, atol=1e-6 * spread)
        loop.tell(f(points))
