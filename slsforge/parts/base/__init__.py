"""Q1: the law of the draws z."""

from slsforge.parts.base.laws import Cauchy as Cauchy
from slsforge.parts.base.laws import Gaussian as Gaussian
