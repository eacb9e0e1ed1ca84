"""The look that all pictures share, and the marks that several of them draw.

Importing this module loads matplotlib. It leaves matplotlib's global settings and its backend
alone, so a user's own plots are not affected.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

# The palette of Okabe and Ito, made to be told apart under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
BLACK = "#000000"
GREY = "#8C8C8C"

# Yellow is left out of the cycle: a thin yellow line vanishes on white.
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK)
# For ordered things, such as generations: its lightness rises steadily.
COLOUR_MAP = "viridis"


class Picture(Figure):
    """A matplotlib figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Make a figure of `size` inches, and list its axes row by row.

    `options` go to `Figure.subplots`, for example `sharex=True`.
    """
    figure = Picture(figsize=size or (1.0 + 4.4 * columns, 0.6 + 3.4 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    return figure, [dress(axes) for axes in grid.flat]


def dress(axes: Axes) -> Axes:
    """Give existing axes the palette and a light frame."""
    axes.set_prop_cycle(color=list(PALETTE))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize="small")
    return axes


def literal(text: str) -> str:
    """Escape a user's text, so that matplotlib does not read `$...$` in it as a formula."""
    return text.replace("$", r"\$")


def ellipse_outline(
    center: ArrayLike, covariance: ArrayLike, deviations: float = 1.0, corners: int = 64
) -> NDArray[np.float64]:
    """Give the closed line that lies `deviations` standard deviations from a 2-D center.

    Centers (..., 2) and covariances (..., 2, 2) give (..., corners + 1, 2). A singular
    covariance gives a flat ellipse.
    """
    variances, directions = np.linalg.eigh(np.asarray(covariance, dtype=float))
    angles = np.linspace(0, 2 * np.pi, corners + 1)
    circle = deviations * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    half_axes = directions * np.sqrt(np.maximum(variances, 0))[..., None, :]
    return np.asarray(center, dtype=float)[..., None, :] + circle @ half_axes.mT


def ellipses(
    axes: Axes, centers: ArrayLike, covariances: ArrayLike, deviations: float = 1.0, **look: Any
) -> PolyCollection:
    """Draw one sampling ellipse or a stack of them. `look` goes to the collection."""
    outlines = ellipse_outline(centers, covariances, deviations)
    collection = PolyCollection(
        list(outlines.reshape(-1, *outlines.shape[-2:])),
        facecolor="none",
        edgecolor=BLUE,
        linewidth=0.8,
    )
    collection.set(**look)
    axes.add_collection(collection)
    return collection


def contours(
    axes: Axes,
    function: Callable[[NDArray[np.float64]], ArrayLike],
    x_range: tuple[float, float],
    y_range: tuple[float, float],
    *,
    levels: int | ArrayLike = 12,
    resolution: int = 160,
    **look: Any,
) -> ContourSet:
    """Draw the level lines of a 2-D function that takes one point per row, and set the limits.

    A number of `levels` places the lines at quantiles of the values, closer together near the
    least. So, like a rank-based optimiser, the picture is blind to monotone transforms of f.
    """
    x, y = np.meshgrid(np.linspace(*x_range, resolution), np.linspace(*y_range, resolution))
    values = np.ma.masked_invalid(np.reshape(function(np.c_[x.ravel(), y.ravel()]), x.shape))
    if isinstance(levels, int):
        shares = np.linspace(0, 1, levels + 2)[1:-1] ** 2
        levels = np.unique(np.quantile(values.compressed(), shares)) if values.count() else [0]
    look = {"colors": "#C8C8C8", "linewidths": 0.6, "linestyles": "solid", "zorder": 0, **look}
    drawn = axes.contour(x, y, values, levels=levels, **look)
    axes.set(xlim=x_range, ylim=y_range)
    return drawn
