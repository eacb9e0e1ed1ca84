"""Weights that depend on how a point compares with its forebears."""

from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Setup
from slsforge.core.operators import per_run
from slsforge.core.part import Features, part
from slsforge.core.runs import at_least, how_many, in_any, where
from slsforge.core.settings import count
from slsforge.parts.heredity import fresh, successes
from slsforge.parts.usage.ranks import Selected


class Ancestors(NamedTuple):
    """Their raw outcomes, the parent's first."""

    outcomes: Array


@part("successful")
class Successful(Selected):
    """Only new selected points that are as good as their parent teach the shape.

    Of several parents, the middle one counts. With an `ancestor`, each of the λ new points that is
    discarded and worse than that ancestor has the weight −1/λ. Where no point has a weight, the
    shape and its paths stay as they are. Igel, Suttorp and Hansen 2006; Arnold and Hansen 2010.
    """

    batched = True
    ancestor: int | None = count(
        None, "How far back, the parent being 1; if not set, no weight is negative.", at_most=1000
    )

    def init(self, setup: Setup) -> Ancestors | None:
        if self.ancestor is None:
            return None
        return Ancestors(np.full((*setup.batch, self.ancestor, 1), np.inf))

    def update(self, state: Ancestors | None, generation: Generation) -> Ancestors | None:
        if state is None:
            return None
        selected = generation.selected_count
        renewed = how_many(generation.shared(fresh)[..., :selected]) > 0
        if not in_any(renewed):
            return state
        parent = generation.outcomes[..., (selected - 1) // 2, None, :]
        line = np.empty((*state.outcomes.shape[:-1], parent.shape[-1]))
        line[..., :1, :], line[..., 1:, :] = parent, state.outcomes[..., :-1, :]
        return Ancestors(where(per_run(renewed, 2), line, state.outcomes))

    def weigh(self, state: Ancestors | None, generation: Generation, by_rank: Weights) -> Weights:
        selected = generation.selected_count
        signed = by_rank.signed * generation.shared(successes).points[..., :selected]
        if state is not None:
            new = generation.shared(fresh)
            ancestor = generation.rate(state.outcomes[..., -1:, :]).T[0]
            worse = new & ~(generation.values <= per_run(ancestor))
            weight = where(ancestor < np.inf, -1 / at_least(how_many(new), 1), 0.0)
            negative = worse[..., selected:] * per_run(weight)
            signed = np.concatenate((signed, negative), axis=-1)
        return by_rank.with_signed(signed)

    def no_effect(self, features: Features) -> str | None:
        return None if "teaching" in features.reads else super().no_effect(features)

    def remark(self, features: Features) -> str | None:
        if "teaching" in features.reads and self.ancestor is None:
            return None
        return super().remark(features)
