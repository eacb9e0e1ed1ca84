"""Random numbers for a batch of runs, each run from a generator of its own."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slsforge.core.tree import Stateful

BLOCK = 1024


class Stream(Stateful):
    """The random numbers of one slot. Each method puts the run axis, if any, before `shape`.

    All numbers derive from one sequence of normal draws per run, so a run gets the same ones
    alone as in any batch, provided that a batched part draws the same amount whatever its data.
    """

    saved = ("_batch", "_position", "unused", "words")

    def __init__(self, seeds: Sequence[np.random.SeedSequence], batch: tuple[int, ...]) -> None:
        self._generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self._batch = batch
        self._block, self._used = np.empty((*batch, 0)), 0
        self._rows: Any = ...
        """The rows of `_block` whose runs are left: dropping a run copies nothing."""
        self._position = 0

    def normal(self, *shape: int) -> NDArray[Any]:
        """Standard normal numbers."""
        size = math.prod(shape)
        if type(size) is not int or size < 0:
            _check_shape(shape)
        if self._used + size > self._block.shape[-1]:
            self._refill(size)
        start, self._used = self._used, self._used + size
        return self._block[self._rows, start : self._used].reshape(self._batch + shape)

    def _refill(self, size: int) -> None:
        unused = self.unused
        left, length = unused.shape[-1], max(size, BLOCK // size * size)
        block = np.empty((*self._batch, length))
        block[..., :left] = unused
        rows = block.reshape(-1, length)
        for run, generator in enumerate(self._generators):
            generator.standard_normal(out=rows[run, left:])
        self._block, self._rows, self._used = block, ..., 0

    def uniform(self, *shape: int) -> NDArray[Any]:
        """Numbers between 0 and 1, never on either end."""
        from scipy.special import ndtr

        return np.minimum(ndtr(self.normal(*shape)), 1 - 2**-53)

    def integers(self, high: int, *shape: int) -> NDArray[Any]:
        """Whole numbers from 0 to `high` - 1."""
        return (self.uniform(*shape) * high).astype(np.intp)

    def advance(self, count: int) -> int:
        """Claim the next `count` places of a fixed sequence, and return the first."""
        self._position += count
        return self._position - count

    def keep(self, mask: NDArray[Any]) -> None:
        """Drop the runs outside `mask`."""
        self._generators = list(compress(self._generators, mask.tolist()))
        self._batch = (len(self._generators),)
        self._rows = np.flatnonzero(mask) if self._rows is ... else self._rows[mask]

    @property
    def unused(self) -> NDArray[Any]:
        """The numbers that are drawn but not handed out."""
        return self._block[self._rows, self._used :]

    @unused.setter
    def unused(self, numbers: NDArray[Any]) -> None:
        self._block, self._rows, self._used = numbers, ..., 0

    @property
    def words(self) -> NDArray[Any]:
        """The state of each run's generator."""
        return np.array([g.bit_generator.state["state"]["state"] for g in self._generators])

    @words.setter
    def words(self, words: NDArray[Any]) -> None:
        self._generators = [np.random.Generator(np.random.SFC64(0)) for _ in words]
        for generator, own in zip(self._generators, words, strict=True):
            bits = generator.bit_generator
            bits.state = {**bits.state, "state": {"state": own}}


def _check_shape(shape: tuple[Any, ...]) -> None:
    if not all(isinstance(length, int | np.integer) and length >= 0 for length in shape):
        raise ValueError(
            f"A stream takes the lengths of its result, as in normal(count, n), not {shape}. "
            "Scale and shift the numbers afterwards."
        )


class Streams(Stateful):
    """One stream per name, made on first use, so that one slot's draws leave the others alone."""

    saved = ("seeds", "batch", "made")

    def __init__(self, seeds: Sequence[np.random.SeedSequence], batch: tuple[int, ...]) -> None:
        self.seeds, self.batch = list(seeds), batch
        self.made: dict[str, Stream] = {}

    def __getitem__(self, name: str) -> Stream:
        if name not in self.made:
            key = int.from_bytes(name.encode(), "little")
            self.made[name] = Stream([child(seed, key) for seed in self.seeds], self.batch)
        return self.made[name]

    def keep(self, mask: NDArray[Any]) -> None:
        self.seeds = list(compress(self.seeds, mask.tolist()))
        self.batch = (len(self.seeds),)
        for stream in self.made.values():
            stream.keep(mask)


def child(seed: np.random.SeedSequence, key: int) -> np.random.SeedSequence:
    """What `seed.spawn` gives at index `key`, without changing `seed`."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, key))


def run_seeds(seed: Any, runs: int) -> list[np.random.SeedSequence]:
    """One seed per run: run k gets `SeedSequence(seed).spawn(runs)[k]`.

    A list gives each run the seed with which it would run alone.
    """
    if isinstance(seed, list | tuple | range) or np.ndim(seed) == 1:
        if len(seed) != runs:
            raise ValueError(f"seed lists {len(seed)} seeds for {runs} runs.")
        return [run_seeds(one, 1)[0] for one in seed]
    if isinstance(seed, np.random.Generator):
        seed = int(seed.integers(2**63))
    if isinstance(seed, np.random.SeedSequence):
        if runs == 1:
            return [seed]
    elif seed is None or (isinstance(seed, int | np.integer) and seed >= 0):
        seed = np.random.SeedSequence(None if seed is None else int(seed))
    else:
        raise ValueError(
            f"seed must be None, a whole number from 0, a SeedSequence or a Generator: {seed!r}."
        )
    return [child(seed, run) for run in range(runs)]
