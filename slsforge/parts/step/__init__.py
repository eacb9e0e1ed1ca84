"""Q6: the global step size."""

from slsforge.parts.step.cumulative import Cumulative as Cumulative
from slsforge.parts.step.fixed import Constant as Constant
from slsforge.parts.step.natural import NaturalGradient as NaturalGradient
from slsforge.parts.step.success import SuccessRule as SuccessRule
