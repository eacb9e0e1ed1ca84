"""Theory, pictures, diagnosis, the figures of the papers and the playground."""

from importlib import import_module
from typing import Any

_ON_DEMAND = {
    "plot_run": "plots",
    "plot_progress": "plots",
    "plot_trajectory": "trajectory",
    "animate": "animation",
    "diagnose": "diagnosis",
    "Diagnosis": "diagnosis",
    "Task": "tasks",
}
__all__ = list(_ON_DEMAND)


def __getattr__(name: str) -> Any:
    """Loads matplotlib only for those who draw."""
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'slsforge.teach' has no attribute {name!r}")
    return getattr(import_module(f"slsforge.teach.{_ON_DEMAND[name]}"), name)
