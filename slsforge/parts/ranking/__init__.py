"""The order of raw outcomes."""

from slsforge.parts.ranking.feasibility import ByValue as ByValue
from slsforge.parts.ranking.feasibility import FeasibilityFirst as FeasibilityFirst
from slsforge.parts.ranking.feasibility import StochasticRanking as StochasticRanking
from slsforge.parts.ranking.lagrangian import AugmentedLagrangian as AugmentedLagrangian
from slsforge.parts.ranking.penalty import ModelPenalty as ModelPenalty
