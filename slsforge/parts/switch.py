"""Q2: whether the law of the draws changes during a run."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.part import part
from slsforge.core.settings import count, nested
from slsforge.core.slots import Base, Switch
from slsforge.parts.progress import Record, challenged, no_record


@part("never")
class Never(Switch):
    """The base distribution holds for the whole run.

    Pošík 2010, Question 2.
    """

    batched = True

    def laws(self, state: Any) -> Sequence[tuple[Base, Any]]:
        return ()


@part("on-schedule")
class OnSchedule(Switch):
    """Changes the whole distribution after a set number of generations.

    From generation `after` on, each draw moves to the same quantile of `to`.
    Pošík 2010, Question 2.
    """

    batched = True
    to: Base = nested("cauchy", "base", "The law to change to.")
    after: int = count(10, "The generations that the base is used for.", at_least=0)

    def init(self, setup: Setup) -> int:
        return 0

    def update(self, state: int, generation: Generation) -> int:
        return state + 1

    def laws(self, state: int) -> Sequence[tuple[Base, Any]]:
        return [(self.to, True)] if state >= self.after else ()


class Stagnation(NamedTuple):
    record: Record
    stalled: Array
    switched: Array


@part("on-stagnation")
class OnStagnation(Switch):
    """Changes the whole distribution whenever the best value has stopped improving.

    Each stretch of `after` generations with no new best value changes from the base to `to`, or
    back. A law that keeps improving stays. Pošík 2010, Question 2.
    """

    batched = True
    to: Base = nested("cauchy", "base", "The other law.")
    after: int = count(5, "The generations without improvement that cause a change.")

    def init(self, setup: Setup) -> Stagnation:
        zero = np.zeros(setup.batch, dtype=int)[()]
        return Stagnation(no_record(setup), zero, zero > 0)

    def update(self, state: Stagnation, generation: Generation) -> Stagnation:
        record = challenged(state.record, generation)
        stalled = ~record.improved * (state.stalled + 1)
        return Stagnation(record, stalled % self.after, state.switched ^ (stalled == self.after))

    def laws(self, state: Stagnation) -> Sequence[tuple[Base, Any]]:
        return [(self.to, state.switched)]


class Fit(NamedTuple):
    """The `held` latest selected steps, first in `recent`, and each axis's law: 0 is the base."""

    recent: Array
    held: int
    chosen: Array


@part("best-fit")
class BestFit(Switch):
    """Gives each axis the law that fits the selected points best along it.

    The base, `second` and `third` compete by the correlation between their quantiles and the
    sorted coordinates, a test that needs no location or scale (Filliben 1975). Those two still
    come from the center and the shape, and the axes are the shape's. Larrañaga et al. 1999.
    """

    batched = True
    second: Base = nested("laplace", "base", "The first rival of the base.")
    third: Base = nested("uniform", "base", "The other rival.")
    sample: int = count(
        20,
        "The fewest points to test. Where fewer are selected, earlier generations add theirs.",
        at_least=4,
        at_most=10_000,
    )

    def init(self, setup: Setup) -> Fit:
        recent = np.zeros((*setup.batch, self.sample, setup.n))
        return Fit(recent, 0, np.zeros(setup.center.shape, dtype=int))

    def update(self, state: Fit, generation: Generation) -> Fit:
        new = generation.selected_count
        steps = np.concatenate((generation.whitened[..., :new, :], state.recent), axis=-2)
        recent, held = steps[..., : self.sample, :], min(self.sample, state.held + new)
        if held < self.sample:
            return Fit(recent, held, state.chosen)
        ordered = np.sort(steps[..., : max(new, self.sample), :], axis=-2)
        rivals = generation.model.law.base, self.second, self.third
        return Fit(recent, held, (_quantiles(rivals, ordered.shape[-2]) @ ordered).argmax(axis=-2))

    def laws(self, state: Fit) -> Sequence[tuple[Base, Any]]:
        return [(self.second, state.chosen == 1), (self.third, state.chosen == 2)]

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 4 * self.sample * sizes.n, "Set a smaller `switch.sample`."


@lru_cache(maxsize=64)
def _quantiles(laws: tuple[Base, ...], size: int) -> Array:
    """A row for each law: the medians of its order statistics, with mean 0 and length 1."""
    from scipy.special import ndtri

    normal = ndtri((np.arange(1, size + 1) - 0.3175) / (size + 0.365))[:, None]
    rows = np.array([law.from_gaussian(normal)[:, 0] for law in laws])
    rows -= rows.mean(axis=-1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
