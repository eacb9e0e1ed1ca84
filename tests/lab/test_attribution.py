import itertools

import numpy as np
import pytest

from slsforge.lab.attribution import attribute

LEVELS = dict(zip("abcdefgh", (8, 3, 3, 6, 9, 12, 7, 4), strict=True))


def sample(generator, count=1000):
    return {name: generator.integers(levels, size=count) for name, levels in LEVELS.items()}


def standard(generator, shape):
    """Effects with unit variance and no part that fewer questions explain."""
    effects = generator.normal(size=shape)
    for axis in range(effects.ndim):
        effects -= effects.mean(axis=axis, keepdims=True)
    return effects / effects.std()


def repeated(scores):
    """Two runs on one problem, with no luck."""
    return np.broadcast_to(scores[:, None, None], (len(scores), 1, 2))


def shares(found):
    return {"".join(one.questions): one for one in found.questions + found.pairs}


def test_planted_shares_are_found_in_a_sparse_sample():
    generator = np.random.default_rng(1)
    answers = sample(generator)
    planted = standard(generator, 12)
    scores = (
        0.4**0.5 * planted[answers["f"]]
        + 0.15**0.5 * standard(generator, 3)[answers["b"]]
        + 0.25**0.5 * standard(generator, (6, 4))[answers["d"], answers["h"]]
        + 0.2**0.5 * generator.normal(size=1000)
    )
    found = attribute(answers, repeated(scores))
    expected = {"f": 0.4, "b": 0.15, "dh": 0.25}
    for name, share in shares(found).items():
        assert share.share == pytest.approx(expected.get(name, 0), abs=0.06), name
        assert name not in expected or share.p < 1e-6
    assert sum(share.p < 0.05 for share in shares(found).values()) <= 4
    effects = [found.effects["f"][str(level)] for level in range(12)]
    np.testing.assert_allclose(effects, 0.4**0.5 * planted, atol=0.3)


def test_nothing_is_found_where_nothing_was_planted():
    alarms = 0
    for seed in range(20):
        generator = np.random.default_rng(seed)
        answers = dict(itertools.islice(sample(generator, 400).items(), 3, None))
        found = attribute(answers, generator.exponential(size=(400, 1, 1)))
        alarms += any(share.p < 0.05 for share in shares(found).values())
        assert sum(share.share for share in found.questions) < 0.1
    assert alarms <= 4


def test_a_complete_grid_is_split_exactly():
    first, second = np.array(list(itertools.product(range(3), range(4)))).T
    generator = np.random.default_rng(0)
    scores = 3 * standard(generator, 3)[first] + standard(generator, (3, 4))[first, second]
    found = shares(attribute({"a": first, "b": second}, repeated(scores)))
    assert {name: one.share for name, one in found.items()} == pytest.approx(
        {"a": 0.9, "b": 0.0, "ab": 0.1}, abs=1e-9
    )


def test_a_grid_of_pure_luck_is_called_luck():
    first, second = np.array(list(itertools.product(range(5), range(6)))).T
    scores = np.random.default_rng(0).normal(size=(30, 4, 10))
    found = attribute({"a": first, "b": second}, scores)
    assert found.noise > 0.6
    assert all(share.p > 0.05 for share in shares(found).values())


@pytest.mark.parametrize("shape", [(6, 5), (1, 3), (12, 1)], ids=str)
def test_luck_that_recipes_share_is_not_taken_for_an_effect(shape):
    """Only `a` changes the draws, so the 24 recipes are three sets of runs, all equally good."""
    answers = dict(zip("abc", np.indices((3, 2, 4)).reshape(3, -1), strict=True))
    generator, alarms, hits = np.random.default_rng(0), 0, 0
    for _ in range(100):
        scores = generator.normal(size=(3, *shape))[answers["a"]]
        scores += 0.05 * generator.normal(size=scores.shape)
        alarms += any(share.p < 0.05 for share in shares(attribute(answers, scores)).values())
        hits += shares(attribute(answers, scores + 0.5 * answers["b"][:, None, None]))["b"].p < 0.05
    assert alarms <= 10
    assert hits >= 90


def test_one_run_in_all_says_nothing_about_a_grid():
    assert (
        attribute({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]}, np.arange(4.0).reshape(4, 1, 1)) is None
    )


def test_refusals_do_not_make_a_bystander_significant():
    generator = np.random.default_rng(2)
    answers = sample(generator, 2000)
    valid = (answers["b"] != 0) | (answers["c"] == 0)
    answers = {name: column[valid] for name, column in answers.items()}
    scores = (answers["b"] == 0) + 0.3 * generator.normal(size=valid.sum())
    found = shares(attribute(answers, repeated(scores)))
    assert found["b"].share > 0.4
    assert found["c"].p > 0.05


def test_too_few_recipes_or_equal_scores_give_no_answer():
    generator = np.random.default_rng(0)
    assert attribute(sample(generator, 40), generator.normal(size=(40, 2, 5))) is None
    assert attribute(sample(generator), np.full((1000, 2, 5), 0.1)) is None
