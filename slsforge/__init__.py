"""Compose evolution strategies and estimation-of-distribution algorithms from eight answers."""

from importlib import import_module as _import_module
from typing import Any as _Any

from slsforge import parts as parts
from slsforge.core import operators as operators
from slsforge.core.errors import IncompatibleParts as IncompatibleParts
from slsforge.core.errors import PartError as PartError
from slsforge.core.errors import RecipeError as RecipeError
from slsforge.core.generation import Weights as Weights
from slsforge.core.model import Counts as Counts
from slsforge.core.model import Start as Start
from slsforge.core.on_demand import on_demand as _on_demand
from slsforge.core.part import Need as Need
from slsforge.core.part import part as part
from slsforge.core.population import Request as Request
from slsforge.core.recipe import Recipe as Recipe
from slsforge.core.settings import choice as choice
from slsforge.core.settings import count as count
from slsforge.core.settings import flag as flag
from slsforge.core.settings import nested as nested
from slsforge.core.settings import number as number
from slsforge.core.slots import Base as Base
from slsforge.core.slots import Center as Center
from slsforge.core.slots import Evaluation as Evaluation
from slsforge.core.slots import Memory as Memory
from slsforge.core.slots import Reason as Reason
from slsforge.core.slots import Reference as Reference
from slsforge.core.slots import Restart as Restart
from slsforge.core.slots import Selection as Selection
from slsforge.core.slots import Shape as Shape
from slsforge.core.slots import Step as Step
from slsforge.core.slots import Switch as Switch
from slsforge.core.slots import Usage as Usage
from slsforge.files.recipes import recipe as recipe
from slsforge.files.recipes import recipe_names as recipe_names
from slsforge.optimize.checkpoint import CheckpointError as CheckpointError
from slsforge.optimize.minimize import minimize as minimize
from slsforge.optimize.optimizer import Optimizer as Optimizer

_ON_DEMAND = {
    "check_part": "lab.check",
    "OptunaSampler": "optimize.optuna_sampler",
    "scipy_method": "optimize.scipy_method",
}


def __getattr__(name: str) -> _Any:
    """The names whose modules are slow to import, or need an extra."""
    if name == "__version__":
        return _import_module("importlib.metadata").version("slsforge")
    return _on_demand(__name__, _ON_DEMAND)(name)


def __dir__() -> list[str]:
    return [*globals(), *_ON_DEMAND]
