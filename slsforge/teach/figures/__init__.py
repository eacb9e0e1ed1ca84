"""The figures of Pošík (2010) and of Hansen, Arnold and Auger (2015), redrawn by the engine.

This module only lists them: matplotlib is loaded when one is drawn.
"""

import importlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slsforge.core.errors import unknown

if TYPE_CHECKING:
    from slsforge.teach.figures.result import Reproduction

__all__ = ["draw", "names"]


class _Entry(NamedTuple):
    """A function in a module of this package, which takes a seed and gives a figure and tables."""

    module: str
    function: str
    title: str


_FIGURES = {
    "posik-figure-1": _Entry("posik", "four_estimates", "Four estimates of the shape"),
    "posik-set-sizes": _Entry("posik", "set_sizes", "How the sizes of X_B and X_W matter"),
    "haa-figure-1": _Entry("sketches", "distributions", "Three normal distributions"),
    "haa-figure-2": _Entry("runs", "step_control", "The (1+1)-ES with and without step control"),
    "haa-figure-3": _Entry("runs", "adaptation", "CMA-ES on a rotated ellipsoid"),
    "haa-figure-4": _Entry("spheres", "one_plus_one", "Convergence rate of the (1+1)-ES"),
    "haa-figure-5": _Entry("sketches", "decomposition", "A mutation along and across the gradient"),
    "haa-figure-6": _Entry("spheres", "truncation", "Progress against the truncation ratio"),
    "haa-figure-7": _Entry("spheres", "noise", "Progress on the noisy sphere"),
    "haa-figure-8": _Entry("spheres", "csa_in_noise", "CSA on the noisy sphere"),
    "haa-figure-9": _Entry("ridges", "cigar", "Quality gain on the cigar"),
    "haa-figure-10": _Entry("ridges", "csa_on_cigar", "CSA on the cigar"),
    "haa-ridge": _Entry("ridges", "parabolic_ridge", "Progress on the parabolic ridge"),
}
_GROUPS = {
    "all": list(_FIGURES),
    **{paper: [name for name in _FIGURES if name.startswith(paper)] for paper in ("posik", "haa")},
}


def names(which: str = "all") -> list[str]:
    """The figures that `which` stands for: one figure's name, "posik", "haa" or "all"."""
    key = str(which).strip().lower().replace("_", "-").replace("š", "s").replace("í", "i")
    if key in _FIGURES:
        return [key]
    if key in _GROUPS:
        return list(_GROUPS[key])
    raise ValueError(unknown("figure", which, [*_FIGURES, *_GROUPS]))


def draw(name: str, seed: int = 0) -> "Reproduction":
    """Run one figure's experiment and draw it. The same seed gives the same result."""
    from slsforge.teach.figures.result import Reproduction

    found = names(name)
    if len(found) > 1:
        raise ValueError(f"{name!r} is {len(found)} figures. Draw each of names({name!r}).")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"`seed` must be a whole number from 0, but is {seed!r}.")
    module, function, title = _FIGURES[found[0]]
    experiment = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    return Reproduction(found[0], title, int(seed), *experiment(int(seed)))
