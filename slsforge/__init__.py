"""Compose evolution strategies and estimation-of-distribution algorithms from eight answers."""

from slsforge import parts as parts
from slsforge.core.errors import IncompatibleParts as IncompatibleParts
from slsforge.core.errors import PartError as PartError
from slsforge.core.errors import RecipeError as RecipeError
from slsforge.core.part import part as part
from slsforge.core.recipe import Recipe as Recipe
from slsforge.core.slots import Base as Base
from slsforge.core.slots import Center as Center
from slsforge.core.slots import Evaluation as Evaluation
from slsforge.core.slots import Memory as Memory
from slsforge.core.slots import Reference as Reference
from slsforge.core.slots import Restart as Restart
from slsforge.core.slots import Selection as Selection
from slsforge.core.slots import Shape as Shape
from slsforge.core.slots import Step as Step
from slsforge.core.slots import Switch as Switch
from slsforge.core.slots import Usage as Usage
from slsforge.files.recipes import recipe as recipe
from slsforge.files.recipes import recipe_names as recipe_names
from slsforge.optimize.optimizer import Optimizer as Optimizer
