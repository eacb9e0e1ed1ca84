"""Weights that undo the pull of the sampling density."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from slsforge.core.generation import Generation, Weights
from slsforge.core.model import Array, Setup
from slsforge.core.part import Features, Need, part
from slsforge.core.settings import flag, nested
from slsforge.core.slots import Usage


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

    def publish(self, state: Any) -> Mapping[str, Array]:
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
        weights = Weights(positive, signed)
        # These weights favour long draws, which a path would take for a step that is too short.
        draws = generation.gaussian[..., :selected, :]
        expected = np.vecdot(positive**2, np.vecdot(draws, draws)) / generation.sizes.n
        weights.unit = positive / np.sqrt(np.maximum(expected, 1 / weights.mu_eff))[..., None]
        return weights

    def remark(self, features: Features) -> str | None:
        if "weights" in features.reads or self.spread:
            return super().remark(features)
        return 'the reweighting has no effect here: set center = "weighted-mean", or `spread`'

    def reads(self) -> Collection[str]:
        return ()
