"""Weights that depend on how a point compares with its parents."""

from typing import Any

from slsforge.core.generation import Generation, Weights
from slsforge.core.part import Features, part
from slsforge.parts.heredity import successes
from slsforge.parts.usage.ranks import Selected


@part("successful")
class Successful(Selected):
    """Only new selected points that are as good as their parent teach the shape.

    Of several parents, the middle one counts. With no success, the shape and its paths stay as they
    are. Igel, Suttorp and Hansen 2006.
    """

    def weigh(self, state: Any, generation: Generation, by_rank: Weights) -> Weights:
        succeeded = generation.shared(successes).points[..., : generation.selected_count]
        return Weights(by_rank.positive, by_rank.signed * succeeded)

    def no_effect(self, features: Features) -> str | None:
        return None if "teaching" in features.reads else super().no_effect(features)

    def remark(self, features: Features) -> str | None:
        return None if "teaching" in features.reads else super().remark(features)
