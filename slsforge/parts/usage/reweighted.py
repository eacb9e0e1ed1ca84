"""Weights that undo the pull of the sampling density."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Setup
from slsforge.core.part import Features, Need, part
from slsforge.core.settings import flag, nested
from slsforge.core.slots import Usage
from slsforge.core.tree import lazy


@part("reweighted")
class Reweighted(Usage):
    """Selected points count more where the density was low, so that the center goes further.

    w_i ∝ w_i / p(z_i), with the w of `usage` and p the density of the base. The shape keeps its
    weights unless `spread` is set. Teytaud and Teytaud 2009.
    """

    batched = True
    conflicts = (
        Need(
            "unknown-density",
            "divides by the density of the draws",
            "Use a base that defines log_density(), or another usage.",
        ),
    )
    usage: Usage = nested("selected", "usage", "The weights before they are divided.")
    spread: bool = flag(False, "Reweight the selected points for the shape too.")

    def init(self, setup: Setup) -> Any:
        return self.usage.init(setup)

    def update(self, state: Any, generation: Generation) -> Any:
        return self.usage.update(state, generation)

    def publish(self, state: Any) -> Mapping[Any, Any]:
        return self.usage.publish(state)

    def by_rank(self, size: int, selected: int) -> tuple[Array, Array]:
        return self.usage.by_rank(size, selected)

    def weigh(self, state: Any, generation: Generation, by_rank: Weights) -> Weights:
        inner = self.usage.weigh(state, generation, by_rank)
        selected = inner.positive.shape[-1]
        density = generation.model.law.log_density(generation.whitened[..., :selected, :])
        # A point outside a bounded law has density 0: all such points share the weight.
        scores = np.log(inner.positive) - np.clip(density, -1e12, 1e12)
        positive = np.exp(scores - scores.max(axis=-1, keepdims=True))
        positive /= positive.sum(axis=-1, keepdims=True)
        signed = inner.signed
        if self.spread:
            signed = signed * np.ones_like(positive[..., :1])
            head = signed[..., :selected]
            head[...] = head.sum(axis=-1, keepdims=True) * positive[..., : head.shape[-1]]
        return _FavouringLong(positive, signed, generation.gaussian[..., :selected, :])

    def remark(self, features: Features) -> str | None:
        if "weights" in features.reads or self.spread:
            return super().remark(features)
        return 'the reweighting has no effect here: set center = "weighted-mean", or `spread`'


class _FavouringLong(Weights):
    """Weights that favour long draws, which a path would take for a step that is too short."""

    def __init__(self, positive: Array, signed: Array, draws: Array) -> None:
        super().__init__(positive, signed)
        self.draws = draws

    @lazy
    def unit(self) -> Array:
        lengths = np.vecdot(self.draws, self.draws) / self.draws.shape[-1]
        excess = self.mu_eff * np.vecdot(self.positive**2, lengths)
        return super().unit / np.sqrt(np.maximum(excess, 1))[..., None]
