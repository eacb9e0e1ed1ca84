"""Q6: the global step size."""

from slsforge.parts.step.cumulative import Cumulative as Cumulative
from slsforge.parts.step.fixed import Constant as Constant
from slsforge.parts.step.fixed import Scheduled as Scheduled
from slsforge.parts.step.model import MoveLength as MoveLength
from slsforge.parts.step.natural import NaturalGradient as NaturalGradient
from slsforge.parts.step.ranked import MedianSuccess as MedianSuccess
from slsforge.parts.step.ranked import PopulationSuccess as PopulationSuccess
from slsforge.parts.step.ranked import TwoPoint as TwoPoint
from slsforge.parts.step.scaling import VarianceScaling as VarianceScaling
from slsforge.parts.step.self_adaptive import SelfAdaptive as SelfAdaptive
from slsforge.parts.step.success import SuccessRule as SuccessRule
