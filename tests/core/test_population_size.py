"""λ may change in any generation, and every formula follows."""

import numpy as np
import pytest

import slsforge as sf
from slsforge.lab.problems import ellipsoid, rosenbrock
from tests.optimize.common import X0, assert_same_model, drive


@sf.part("on-a-schedule")
class OnASchedule(sf.Selection):
    """Has the recipe's λ at first, and the next of 40, 6 and 24 in each later generation."""

    def init(self, setup):
        return 0

    def update(self, state, generation):
        return state + 1

    def next_counts(self, state, usual):
        offspring = (24, 40, 6)[state % 3]
        return offspring, offspring // 2


def test_asking_for_200_points_is_the_recipe_with_200_offspring():
    recipe = sf.recipe("cma-es")
    asking = sf.Optimizer(recipe, np.ones(10), seed=0)
    large = sf.Optimizer(recipe.replace(selection={"offspring": 200}), np.ones(10), seed=0)
    while large.result.fun > 1e-8:
        points = asking.ask(200)
        asking.tell(points, ellipsoid(points))
        np.testing.assert_array_equal(points, drive(large, ellipsoid))
    assert_same_model(asking, large)
    assert asking.result.nfev < 20_000
    assert len(asking.ask()) == 10


@pytest.mark.parametrize("host", ["active-cma-es", "sep-cma-es", "xnes", "snes", "dd-cma-es"])
def test_every_formula_follows_the_selections_next_counts(host):
    """Each update is that of a recipe with this generation's λ, from the same state and points."""
    recipe = sf.recipe(host)
    optimizer = sf.Optimizer(recipe.replace(selection=OnASchedule()), X0, seed=0, history=True)
    drive(optimizer, rosenbrock, rounds=5)
    history = optimizer.history
    assert history["population"].tolist() == [7, 40, 6, 24, 40]
    assert history["selected"].tolist() == [3, 20, 3, 12, 20]
    (loop,) = optimizer._search.loops
    for _ in range(3):
        offspring, selected = loop.sizes.offspring, loop.sizes.selected
        fixed = recipe.replace(selection={"offspring": offspring, "selected": selected})
        twin = sf.Optimizer(fixed, X0, seed=0)
        (other,) = twin._search.loops
        other.states = loop.states | {"selection": other.states["selection"]}
        other.center, other.step, other.number = loop.center, loop.step, loop.number
        other.previous = loop.previous
        other.restored()
        other.request = loop.ask()
        other.offspring = loop.offspring
        other.tell(rosenbrock(drive(optimizer, rosenbrock)))
        np.testing.assert_allclose(other.model.center, optimizer.model.center, rtol=1e-12)
        np.testing.assert_allclose(other.model.covariance, optimizer.model.covariance, rtol=1e-9)


def test_a_changed_size_lasts_through_a_save(tmp_path):
    optimizer = sf.Optimizer(sf.recipe("cma-es").replace(selection=OnASchedule()), X0, seed=0)
    drive(optimizer)
    optimizer.save(tmp_path / "run.npz")
    points = drive(sf.Optimizer.load(tmp_path / "run.npz"), rounds=3)
    assert len(points) == 40 + 6 + 24
    np.testing.assert_array_equal(points, drive(optimizer, rounds=3))
