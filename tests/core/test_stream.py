import numpy as np
import pytest

from slsforge.core.stream import Stream, Streams, run_seeds


def test_a_run_draws_the_same_alone_and_in_a_batch_however_it_asks():
    seeds = run_seeds(5, 3)
    batch, alone = Stream(seeds, (3,)), Stream(seeds[2:], ())
    pieces = [batch.normal(size)[2] for size in (7, 1000, 1, 5000, 30)]
    np.testing.assert_array_equal(np.concatenate(pieces), alone.normal(6038))


def test_runs_get_the_children_of_the_seed():
    spawned = np.random.SeedSequence(5).spawn(3)
    assert [s.state for s in run_seeds(5, 3)] == [s.state for s in spawned]
    assert run_seeds([4, 5], 2)[1].state == run_seeds(5, 1)[0].state


def test_one_slot_leaves_the_draws_of_another_alone():
    first, second = Streams(run_seeds(1, 1), ()), Streams(run_seeds(1, 1), ())
    step = first["step"].normal(10)
    np.testing.assert_array_equal(first["base"].normal(10), base := second["base"].normal(10))
    assert not np.allclose(step, base)


def test_integers_cover_their_range_evenly():
    counts = np.bincount(Stream(run_seeds(1, 1), ()).integers(4, 40_000))
    np.testing.assert_allclose(counts, [10_000] * 4, rtol=0.04)


@pytest.mark.parametrize("seed", [-1, 1.5, "a"])
def test_bad_seed(seed):
    with pytest.raises(ValueError, match="seed must be"):
        run_seeds(seed, 1)
