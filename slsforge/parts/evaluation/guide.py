"""How a model of the objective leads the search."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slsforge.core.generation import Generation
from slsforge.core.model import Array, Model


class Guide(NamedTuple):
    """What a finished generation makes of the center, the step and the shape's axes."""

    center: Array
    step: Array
    axes: Array | None


def axes_towards(curvatures: Array, directions: Array, rate: float, model: Model) -> Array | None:
    """The shape's axes, one per row, moved towards an inverse Hessian at a constant volume.

    The Hessian is in the shape's coordinates, and given by its eigenvalues and eigenvectors.
    """
    logs = np.log(curvatures)
    stretch = (directions * np.exp(rate / 2 * (logs.mean() - logs))).dot(directions.T)
    axes = stretch.dot(model.shape.dense().T)
    return axes if np.isfinite(axes).all() else None


def published(guide: Guide | None) -> Mapping[str, Any]:
    """For the shape `with-curvature`, and for the stop rules."""
    return {"model_axes": guide and guide.axes, "steered": guide is not None}


def followed(guide: Guide | None, generation: Generation) -> Model:
    if guide is None:
        return generation.next_model
    return generation.next_model._replace(center=guide.center, step=guide.step)
