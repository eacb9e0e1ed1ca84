import numpy as np
import pytest

import slsforge as sf
from slsforge import teach
from slsforge.lab import problems

TASK = teach.Task(problems.sphere, [10.0, 10.0], max_evals=6100, runs=5)


def test_a_trial_ends_each_run_at_the_target_or_the_budget():
    solved, failed = TASK.run("cma-es"), TASK.run("ml-eda")
    assert solved
    assert not failed
    for number, cost in enumerate(solved.costs):
        run = solved.history.run(number)
        assert run["evaluations"][-1] == cost
        assert run["best_so_far"][-1] <= 1e-8 < run["best_so_far"][-2]
    assert solved.typical["evaluations"][-1] == np.median(solved.costs)
    assert failed.history["evaluations"].max() == 6000


def test_an_exercise_passes_only_an_allowed_answer_that_works(capsys):
    check, eda = TASK.exercise("ml-eda", "reference"), sf.recipe("ml-eda")
    assert not check("cma-es")
    assert "change only reference" in capsys.readouterr().out
    assert not check(eda)
    assert "collapsed on a slope" in capsys.readouterr().out
    assert check(eda.replace(reference="previous-center"))
    with pytest.raises(sf.RecipeError, match="reference"):
        TASK.exercise("ml-eda", "refrence")
