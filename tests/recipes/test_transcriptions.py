"""Recipes against short transcriptions of their papers, on shared draws."""

import numpy as np
import pytest
from scipy.linalg import expm, sqrtm
from scipy.special import gamma

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rotated
from tests.support import generations

EAGER = {"period": 1, "factor": "symmetric"}


def problem(n):
    return rotated(lambda x: ellipsoid(x, condition=100), n, seed=3)


def shared_draws(recipe, n, count):
    """Each generation's draws, in an order that hides their ranks, and the model that follows."""
    for generation in generations(recipe, problem(n), np.full(n, 2.0), 0.01, count=count):
        order = np.argsort(generation.draws[:, 0])
        yield generation.draws[order], generation.population.origin[order], generation.next_model


def assert_same(model, center, covariance):
    scale = np.abs(covariance).max()
    np.testing.assert_allclose(model.center, center, rtol=0, atol=1e-6 * scale**0.5)
    np.testing.assert_allclose(model.covariance, covariance, rtol=0, atol=1e-6 * scale)


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("n", [3, 10])
def test_cma_es_is_hansen_2016(n, active):
    lam = 4 + int(3 * np.log(n))
    mu = lam // 2
    raw = np.log((lam + 1) / 2) - np.log(np.arange(1, lam + 1))
    mu_eff = raw[:mu].sum() ** 2 / (raw[:mu] ** 2).sum()
    mu_minus = raw[mu:].sum() ** 2 / (raw[mu:] ** 2).sum()
    cs = (mu_eff + 2) / (n + mu_eff + 5)
    ds = 1 + cs + 2 * max(0, np.sqrt((mu_eff - 1) / (n + 1)) - 1)
    cc = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
    c1 = 2 / ((n + 1.3) ** 2 + mu_eff)
    cmu = min(1 - c1, 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
    alpha = min(1 + c1 / cmu, 1 + 2 * mu_minus / (mu_eff + 2), (1 - c1 - cmu) / (n * cmu))
    w = np.r_[raw[:mu] / raw[:mu].sum(), active * alpha * raw[mu:] / -raw[mu:].sum()]
    chi = np.sqrt(2) * gamma((n + 1) / 2) / gamma(n / 2)
    m, sigma, C, ps, pc = np.full(n, 2.0), 0.01, np.eye(n), np.zeros(n), np.zeros(n)

    recipe = sf.recipe("cma-es").replace(shape={"shape": EAGER})
    recipe = recipe.replace(usage="selected-and-discarded") if active else recipe
    stalls = 0
    for t, (z, _, model) in enumerate(shared_draws(recipe, n, 80), 1):
        y = z @ sqrtm(C)
        order = np.argsort(problem(n)(m + sigma * y))
        z, y = z[order], y[order]
        m = m + sigma * w[:mu] @ y[:mu]
        ps = (1 - cs) * ps + np.sqrt(cs * (2 - cs) * mu_eff) * w[:mu] @ z[:mu]
        h = np.linalg.norm(ps) / np.sqrt(1 - (1 - cs) ** (2 * t)) < (1.4 + 2 / (n + 1)) * chi
        pc = (1 - cc) * pc + h * np.sqrt(cc * (2 - cc) * mu_eff) * w[:mu] @ y[:mu]
        w0 = np.where(w < 0, w * n / (z**2).sum(axis=1), w)
        C = (1 + c1 * (1 - h) * cc * (2 - cc) - c1 - cmu * w.sum()) * C
        C += c1 * np.outer(pc, pc) + cmu * (w0 * y.T) @ y
        sigma *= np.exp(cs / ds * (np.linalg.norm(ps) / chi - 1))
        stalls += not h
        assert_same(model, m, sigma**2 * C)
    assert 0 < stalls < 80


@pytest.mark.parametrize("n", [2, 3, 10])
def test_xnes_is_glasmachers_2010(n):
    lam = 4 + int(3 * np.log(n))
    w = np.maximum(0, np.log(lam / 2 + 1) - np.log(np.arange(1, lam + 1)))
    u = w / w.sum() - 1 / lam
    eta = 0.6 * (3 + np.log(n)) / n**1.5
    m, sigma, A = np.full(n, 2.0), 0.01, np.eye(n)
    for z, _, model in shared_draws(sf.recipe("xnes").replace(shape={"period": 1}), n, 60):
        z = z[np.argsort(problem(n)(m + sigma * z @ A.T))]
        G = sum(ui * (np.outer(zi, zi) - np.eye(n)) for ui, zi in zip(u, z, strict=True))
        g = np.trace(G) / n
        m = m + sigma * A @ (u @ z)
        sigma *= np.exp(eta * g / 2)
        A = A @ expm(eta / 2 * (G - g * np.eye(n)))
        assert_same(model, m, sigma**2 * A @ A.T)


def test_ml_eda_is_posik_2010():
    m, C = np.full(4, 2.0), 1e-4 * np.eye(4)
    for z, _, model in shared_draws("ml-eda", 4, 20):
        x = m + z @ sqrtm(C)
        selected = x[np.argsort(problem(4)(x))[:60]]
        m, C = selected.mean(axis=0), np.cov(selected.T)
        assert_same(model, m, C)


def test_ams_is_bosman_2008():
    m, C, shift = np.full(4, 2.0), 1e-4 * np.eye(4), np.zeros(4)
    for t, (z, origin, model) in enumerate(shared_draws("ams", 4, 20)):
        assert np.count_nonzero(origin) == (30 if t >= 2 else 0)
        x = m + z @ sqrtm(C)
        x[origin != 0] += 2 * shift
        selected = x[np.argsort(problem(4)(x))[:60]]
        shift, m = selected.mean(axis=0) - m, selected.mean(axis=0)
        C = np.cov(selected.T, bias=True)
        assert_same(model, m, C)
