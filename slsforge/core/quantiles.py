"""The quantiles of a base that does not state its own."""

from functools import lru_cache
from typing import Any

import numpy as np

from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.stream import Stream, Streams

SAMPLE = 200_000


@lru_cache(maxsize=64)
def table(base: Any, n: int) -> tuple[Array, Array]:
    """Quantiles of one coordinate of the base, and the same quantiles of a standard normal."""
    from scipy.special import ndtr

    seeds, count, one = [np.random.SeedSequence(0)], max(2, SAMPLE // n), np.ones(())[()]
    sizes = Sizes(n, count, count // 2, count // 2)
    setup = Setup(sizes, np.zeros(n), one, one, None, Streams(seeds, ()), "base")
    draws = base.draw(base.init(setup), Stream(seeds, ()), count, n)
    gaussian = np.linspace(-4, 4, 80)
    own, tie = np.unique(np.quantile(draws, ndtr(gaussian)), return_inverse=True)
    # A value that has a probability of its own stands for the root mean square of its quantiles.
    density = np.exp(-(gaussian**2) / 2)
    square = np.bincount(tie, density * gaussian**2) / np.bincount(tie, density)
    return own, np.maximum.accumulate(np.sign(np.bincount(tie, gaussian)) * np.sqrt(square))
