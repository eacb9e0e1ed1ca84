"""Adaptive variance scaling, with its triggers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.errors import RecipeError
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Counts, Setup
from slsforge.core.part import Features, part
from slsforge.core.settings import choice, count, flag, number
from slsforge.core.slots import Step
from slsforge.parts.progress import Record, challenged, density_correlation, no_record

THRESHOLDS = {"correlation": -0.55, "deviation-ratio": 1.0}


class Scaling(NamedTuple):
    """`factor` is c, `applied` the factor in use, and `stalled` the failures at the floor."""

    record: Record
    factor: Array
    applied: Array
    stalled: Array


@part("variance-scaling")
class VarianceScaling(Step):
    """Enlarges the shape more while the best value improves, and less while it does not (AVS).

    Points are drawn from N(m, c · C). c ← η c after an improvement, and else c/η, between `floor`
    and `ceiling`. The trigger "correlation" (CT) draws with c only while the rank correlation
    between density and value of the selected points is above the threshold, and else with 1.
    "deviation-ratio" (SDR) lets c grow only if the mean of the improving points is more than the
    threshold, in deviations, from the center along some axis of the shape.
    Grahl, Bosman and Rothlauf 2006; Bosman, Grahl and Rothlauf 2007.
    """

    batched = True
    persistent = False
    trigger: str = choice(
        "deviation-ratio", ("always", "correlation", "deviation-ratio"), "What shows a slope."
    )
    threshold: float | None = number(
        None, "Of the trigger; if not set, −0.55 for the correlation and 1 for the ratio."
    )
    growth: float = number(1 / 0.9, "η, the change of c in one generation.", at_least=1)
    floor: float = number(1.0, "The least c.", above=0)
    ceiling: float | None = number(None, "The largest c; if not set, there is none.", above=0)
    wraps: bool = flag(False, "A c that falls below the floor starts again at the ceiling.")
    patience: int | None = count(
        None,
        "After so many failures at the floor, c sinks below it until the next improvement, as in "
        "AMaLGaM; if not set, never.",
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.wraps and (self.ceiling is None or self.patience is not None):
            raise RecipeError("needs a `ceiling` to start again from, and no `patience`.", "wraps")
        if self.trigger == "always" and self.threshold is not None:
            raise RecipeError('the trigger "always" has none. Leave it out.', "threshold")
        numbers = isinstance(self.floor, float) and isinstance(self.ceiling, float)
        if numbers and self.ceiling is not None and self.ceiling < self.floor:
            raise RecipeError(
                f"must be at least the floor, {self.floor:g}, not {self.ceiling:g}.", "ceiling"
            )

    def init(self, setup: Setup) -> Scaling:
        one = np.ones(setup.batch)[()]
        return Scaling(no_record(setup), one, one, 0 * one)

    def update(self, state: Scaling, generation: Generation) -> Scaling:
        record = challenged(state.record, generation)
        if generation.number == 0:  # There was nothing to improve on.
            return state._replace(record=record)
        threshold = THRESHOLDS.get(self.trigger) if self.threshold is None else self.threshold
        raised = np.maximum(state.factor, self.floor)
        if self.trigger == "deviation-ratio":
            far = _deviation_ratio(generation, generation.rate(state.record.outcome)) > threshold
            raised = np.where(far, raised * self.growth, raised)
        else:
            raised = raised * self.growth
        stalled = ~record.improved * (state.stalled + (state.factor <= self.floor))
        factor = np.where(record.improved, raised, self._lowered(state.factor, stalled))
        applied = factor = np.minimum(factor, self.ceiling or np.inf)
        if self.trigger == "correlation":
            draws = generation.gaussian[..., : max(3, generation.selected_count), :]
            on_slope = density_correlation(np.vecdot(draws, draws)) > threshold
            applied = np.where(on_slope, factor, 1.0)[()]
        return Scaling(record, factor, applied, stalled)

    def _lowered(self, factor: Array, stalled: Array) -> Array:
        lower = factor / self.growth
        held = (lower < self.floor) & (stalled < (self.patience or np.inf))
        return np.where(held, self.ceiling if self.wraps and self.ceiling else self.floor, lower)

    def next_step(self, state: Scaling, generation: Generation) -> Array:
        return np.sqrt(state.applied)

    def publish(self, state: Scaling) -> Mapping[Any, Any]:
        return {signals.VARIANCE_FACTOR: state.applied}

    def suits(self, n: int, features: Features) -> Counts:
        return Counts(selected=10 if self.trigger == "correlation" else 1)


def _deviation_ratio(generation: Generation, record: Array) -> Array:
    """The largest whitened coordinate of the mean of the points that beat the record."""
    improving = generation.values < record[..., None]
    total = np.where(improving[..., None], generation.gaussian, 0).sum(axis=-2)
    return np.abs(total).max(axis=-1) / np.maximum(improving.sum(axis=-1), 1)
