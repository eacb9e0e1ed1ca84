import pickle

import numpy as np
import pytest
import scipy.optimize

from slsforge.lab import problems

X = np.array([0.5, -2.0, 1.5])
BY_HAND = {
    "sphere": 6.5,
    "ellipsoid": 0.25 + 4e3 + 2.25e6,
    "cigar": 0.25 + 6.25e6,
    "discus": 0.25e6 + 6.25,
    "two-axes": 0.25e6 + 6.25,
    "double-sum": 0.25 + 2.25,
    "different-powers": 0.25 + 16 + 1.5**6,
    "rosenbrock": scipy.optimize.rosen(X),
    "rastrigin": 6.5 + 40,
    "ackley": 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(6.5 / 3)) - np.exp(-1 / 3),
    "griewank": 1 + 6.5 / 4000 - np.cos(0.5) * np.cos(2 / 2**0.5) * np.cos(1.5 / 3**0.5),
    "slope": 0.5,
    "parabolic-ridge": 6.75,
    "sharp-ridge": 250.5,
}


@pytest.mark.parametrize("name", problems.problem_names())
def test_values_alone_and_over_leading_axes(name):
    problem = problems.problem(name)
    assert problem.function(list(X)) == pytest.approx(BY_HAND[name])
    points = np.random.default_rng(0).normal(size=(2, 3, 4))
    one_by_one = [[problem.function(x) for x in run] for run in points]
    np.testing.assert_allclose(problem.function(points), one_by_one, rtol=1e-14)
    problem.function(np.full(3, 1e300))  # warnings are errors here
    if problem.minimum is not None:
        assert problem.function(np.full(4, name == "rosenbrock")) == problem.minimum


def test_wrappers_compose_and_pickle():
    function = problems.shifted(problems.rotated(problems.ellipsoid, 3, seed=1), X)
    function = pickle.loads(pickle.dumps(function))
    assert function(X) == 0
    assert function(X + problems.rotation(3, 1)[2]) == pytest.approx(1e6)


@pytest.mark.parametrize(("relative", "spread"), [(False, 0.1), (True, 0.65)])
def test_noise_is_seeded_and_has_its_level(relative, spread):
    first, second = (
        problems.noisy(problems.sphere, 0.1, seed=3, relative=relative)(np.tile(X, (4000, 1)))
        for _ in range(2)
    )
    assert (first == second).all()
    assert first.std() == pytest.approx(spread, rel=0.1)


def test_lookup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_losses.py").write_text("def loss(x): return 7\nsize = 3\n")
    assert problems.problem("Sharp_Ridge").function is problems.sharp_ridge
    assert problems.problem("my_losses:loss").function(X) == 7
    assert problems.problem("my_losses.py:loss").function(X) == 7
    for name, message in {
        "rosenbrok": 'Did you mean "rosenbrock"',
        "bbob-f3": "BBOB is for `study`",
        "my_losses:los": 'Did you mean "loss"',
        "my_losses:size": "not a function",
        "no_such_module:loss": "no module",
        ":loss": "module:function",
    }.items():
        with pytest.raises(ValueError, match=message):
            problems.problem(name)


def test_a_file_that_another_module_hides_is_refused(tmp_path):
    (tmp_path / "json.py").write_text("def loads(x): return 0")
    with pytest.raises(ValueError, match="is hidden by"):
        problems.problem("json:loads", tmp_path)
