"""Q3: how a new estimate of the shape meets the old shape."""

from typing import Any

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Sizes
from slsforge.core.part import part
from slsforge.core.settings import flag, number
from slsforge.core.slots import Memory


@part("from-scratch")
class FromScratch(Memory):
    """Forgets the old shape: each generation's estimate is taken whole.

    C ← S, with S the estimate. Pošík 2010, Question 3.
    """

    batched = True
    keeps = False

    def share(self, state: Any, generation: Generation, suggested: float) -> float:
        return 1.0


@part("incremental")
class Incremental(Memory):
    """Blends the estimate into the old shape.

    C ← (1 − c) C + c S, with c the rate. Hansen, Arnold and Auger 2015, Algorithm 5.
    """

    batched = True
    rate: float | None = number(
        None, "c; if not set, the shape's suggestion.", at_least=0, at_most=1
    )

    def share(self, state: Any, generation: Generation, suggested: float) -> float:
        return suggested if self.rate is None else self.rate

    def gives(self) -> tuple[str, ...]:
        return ("no-estimate",) if self.rate == 0 else ()

    def idle_at(self, parts: Any, sizes: Sizes) -> str | None:
        rate = parts.shape.suggested_rate(sizes) if self.rate is None else self.rate
        return (
            "its rate is 1, so it keeps no more than `from-scratch`"
            if self.linear and rate == 1
            else None
        )


@part("exponential")
class Exponential(Incremental):
    """Moves the shape along the natural gradient, through the exponential map.

    A ← A exp((η/2) Σ w (z zᵀ − I)), with η the rate. Beside a persistent step size the trace is
    left out, so that det A stays 1. Glasmachers et al. 2010.
    """

    batched = True
    rate: float | None = number(
        None, "η; if not set, the shape's suggestion.", at_least=0, at_most=2
    )
    trace: bool = flag(False, "Keep the trace beside a persistent step size too.")

    @property
    def keeps_volume(self) -> bool:  # type: ignore[override]
        return not self.trace

    def gives(self) -> tuple[str, ...]:
        return (*super().gives(), "exponential-map")

    def growth(self, change: Array) -> Array:
        # Only a point from far outside the distribution reaches the limit.
        return np.exp(np.minimum(np.maximum(change, -20), 20))


@part("additive")
class Additive(Incremental):
    """Adds the natural gradient to the factor A: the exponential map, to first order.

    A ← A (I + (η/2) Σ w (z zᵀ − I)), with η the rate. No axis shrinks to less than a tenth at
    once. Wierstra et al. 2008; Beyer and Sendhoff 2017.
    """

    batched = True

    def growth(self, change: Array) -> Array:
        return np.maximum(1 + change / 2, 0.1) ** 2
