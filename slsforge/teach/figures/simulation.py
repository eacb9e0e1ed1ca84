"""The strategies that the theory is about, as recipes, and the simulated points of a figure."""

from typing import Any

import numpy as np

from slsforge.core.recipe import Recipe
from slsforge.teach.figures.result import Row
from slsforge.teach.progress import Estimate

# Eq. 1 of Hansen, Arnold and Auger (2015). Their steady states assume c → 0 as n grows, and d = 1.
CSA = {"part": "cumulative", "squared": True, "rate": "1 / sqrt(n)", "damping": 1}


def truncation_es(selected: int, offspring: int, step: Any = "constant") -> Recipe:
    """The (μ/μ, λ)-ES with isotropic mutations."""
    answers: dict[str, Any] = {
        "base": "gaussian",
        "switch": "never",
        "memory": "incremental",
        "usage": "selected",
        "center": "mean",
        "step": step,
        "shape": "fixed",
        "reference": "previous-center",
        "selection": {"offspring": offspring, "selected": selected},
    }
    return Recipe(name=f"({selected}/{selected}, {offspring})-ES", **answers)


def independent(seed: int) -> np.random.Generator:
    """A source of seeds, so that each point of a figure errs independently of the others."""
    return np.random.default_rng(seed)


def beside(case: str, dimension: int, predicted: float, simulated: Estimate) -> Row:
    """A row of the table "simulated": the theory's value, and the engine's."""
    return {
        "case": case,
        "dimension": dimension,
        "theory": predicted,
        "simulated": simulated,
        "agrees": abs(simulated.mean - predicted) <= simulated.error,
    }
