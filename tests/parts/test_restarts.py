import pickle

import numpy as np
import pytest

import slsforge as sf
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.lab.problems import rastrigin, rotated, shifted, sphere
from tests.support import costs


def attempts(recipe, function, x0, sigma0=2.0):
    """The starts of one run, but for its last."""
    search = Search(recipe, np.array(x0, float), sigma0, run_seeds(1, 1))
    while not search.stops[0]:
        search.tell(loop := search.loops[0], function(loop.ask().points))
    return search.attempts[0]


@pytest.mark.parametrize("name", ["ipop-cma-es", "bipop-cma-es"])
def test_restarts_solve_rastrigin_from_one_start(name):
    arguments = rastrigin, np.full(4, 3.0), 2.0
    assert np.isfinite(costs(name, *arguments, runs=5, budget=300_000)).all()
    assert np.isfinite(costs("active-cma-es", *arguments, runs=5)).sum() <= 1


def test_the_population_doubles_and_the_restarts_end():
    made = attempts(sf.recipe("ipop-cma-es").replace(restart={"restarts": 4}), sphere, [1, 1])
    assert [attempt.sizes.offspring for attempt in made] == [6, 12, 24, 48]
    assert len({attempt.start.center.tobytes() for attempt in made}) == 4


def test_bipop_gives_the_turn_to_the_regime_that_has_spent_less():
    made = attempts(sf.recipe("bipop-cma-es").replace(restart={"restarts": 4}), rastrigin, [3, 3])
    spent, large = {True: 0, False: 0}, [made[0]]
    for attempt in made[1:]:
        small = attempt.start.sigma < 2
        assert small == (spent[True] < spent[False])
        spent[small] += attempt.evaluations
        if small:
            assert attempt.start.sigma >= 0.02
            assert 6 <= attempt.sizes.offspring <= large[-1].sizes.offspring
            # The limit is seen at the next check.
            assert attempt.evaluations <= large[-1].evaluations / 2 + 150
        else:
            large.append(attempt)
    assert [attempt.sizes.offspring for attempt in large] == [6, 12, 24, 48]
    assert spent[True] > 0


def test_a_start_that_cannot_win_is_cut_short():
    def two_valleys(x):
        return np.minimum(sphere(x - 2), 1 + sphere(x + 2))

    plain = {"part": "increasing-population", "growth": 1, "restarts": 12}
    made = attempts(sf.recipe("cma-es").replace(restart=plain), two_valleys, [0, 0])
    first_best = next(k for k, attempt in enumerate(made) if attempt.value < 0.5)
    later = {(round(a.value), a.reasons[0].name) for a in made[first_best:]}
    assert {name for value, name in later if value == 1} == {"local-minimum"}
    assert "local-minimum" not in {name for value, name in later if value == 0}


def test_a_start_that_saw_one_value_is_repeated_wider():
    def far_hole(x):
        return np.minimum(sphere(x - 300), 250**2)

    result = sf.minimize(far_hole, [0, 0], 0.1, recipe="ipop-cma-es", target=1e-8, seed=1)
    assert result.success
    assert result.restarts


@pytest.mark.parametrize("part", ["increasing-population", "two-populations"])
@pytest.mark.parametrize("name", ["one-plus-one-es", "xnes", "ml-eda", "self-adaptive-es"])
def test_any_recipe_restarts_within_one_budget(name, part):
    recipe = sf.recipe(name).replace(restart={"part": part, "max_generations": 4})
    values = []
    result = sf.minimize(
        lambda x: values.append(sphere(x)) or values[-1], [1, 1], recipe=recipe, max_evals=3001
    )
    assert result.restarts >= 2
    assert (result.nfev, len(values), result.fun) == (3001, 3001, min(values))


def test_a_checkpoint_goes_on_through_restarts():
    def advance(optimizer):
        for _ in range(250):
            optimizer.tell(points := optimizer.ask(), rastrigin(points))
        return points, optimizer.result.restarts

    optimizer = sf.Optimizer("bipop-cma-es", [3, 3], 2, seed=1)
    _, before = advance(optimizer)
    copied, after = advance(pickle.loads(pickle.dumps(optimizer)))
    assert after > before > 0
    assert np.array_equal(copied, advance(optimizer)[0])


def test_a_start_that_creeps_along_a_cusp_makes_way():
    turned = rotated(lambda x: np.sqrt(abs(x[..., 1:])).sum(axis=-1) + x[..., 0] ** 2, 3)
    limits = {"restarts": 6, "growth": 1, "max_generations": 3000}
    made = attempts(sf.recipe("ipop-cma-es").replace(restart=limits), shifted(turned, 1), [3] * 3)
    assert np.median([attempt.evaluations for attempt in made]) < 10_000
