"""When a local model should leave the search to the recipe's own answers, and for how long."""

import math
from typing import NamedTuple

import numpy as np

from slsforge.core.generation import Sampling
from slsforge.core.model import Array
from slsforge.parts.evaluation.kernel import Regression

SUSPECT, TOO_MUCH = 0.3, 0.68
"""The doubt from which noise is tested for, and from which the model rests."""
MEMORY, FIRST_REST = 3, 6
"""In generations per variable. Each rest is twice as long as the last."""
FINISHED, NARROW, WAY_OUT = 1e-7, 0.02, 0.05
"""Shares of the widest step. A model that fails between the first two has led the search onto a
ridge or into a crevice, and leaves it the third."""


class Trust(NamedTuple):
    """The recent step sizes, and the generation in which the model `resumes` after its `rests`.

    `doubt` is the recent rank error: 0 for none, and 1 for guessing. `idle` counts the generations
    since the last gain. `noise` is the difference between two values of one point, once measured.
    The model is `lost` if it has left a step and a shape with which the search could only creep.
    """

    steps: Array
    resumes: float
    rests: int = 0
    doubt: float = 0.0
    idle: int = 0
    noise: float | None = None
    widest: float = 0.0
    lost: bool = False


def rank_error(model: Regression, guesses: Array, values: Array) -> float:
    """The share of the points nearby that lie on the wrong side of a guess; ∞ on a plateau."""
    if (values == model.heights[model.best]).any():
        return math.inf
    wrong = (model.heights < values[:, None]) != (model.warped < guesses[:, None])
    return float(np.where(np.isfinite(values), wrong.dot(model.nearness), 1).sum()) / len(values)


def suspects_noise(trust: Trust) -> bool:
    """A lucky value is never beaten, and the search would shrink around it."""
    return trust.noise is None and trust.idle >= 3 and trust.doubt > SUSPECT


def judge(
    trust: Trust, error: float, gained: bool, gap: float, step: Array, sampling: Sampling
) -> tuple[Trust, Array]:
    """The trust after a generation, and the next step size.

    A model that fails shrinks the step for nothing, so a rest begins at the largest recent one.
    """
    memory = MEMORY * sampling.sizes.n
    trust = trust._replace(
        steps=np.append(trust.steps, sampling.model.step)[-memory:],
        doubt=trust.doubt + (min(1, 2 * error) - trust.doubt) / memory,
        idle=0 if gained else trust.idle + 1,
        widest=max(trust.widest, float(sampling.model.step)),
    )
    if gap < 10 * (trust.noise or 0):
        return trust._replace(resumes=math.inf), trust.steps.max()
    if trust.doubt > TOO_MUCH or error == math.inf:
        if error < math.inf and FINISHED < trust.steps.max() / trust.widest < NARROW:
            return trust._replace(resumes=math.inf, lost=True), np.multiply(WAY_OUT, trust.widest)
        return resting(trust, sampling), trust.steps.max()
    return trust, step


def resting(trust: Trust, sampling: Sampling) -> Trust:
    resumes = sampling.number + FIRST_REST * sampling.sizes.n * 2 ** min(30, trust.rests)
    return Trust(trust.steps[:0], resumes, trust.rests + 1, TOO_MUCH / 2, widest=trust.widest)
