"""Which points are really evaluated, and how often."""

from slsforge.parts.evaluation.direct import Direct as Direct
from slsforge.parts.evaluation.mixing import ImportanceMixing as ImportanceMixing
from slsforge.parts.evaluation.noise import NoiseHandling as NoiseHandling
from slsforge.parts.evaluation.surrogate import Surrogate as Surrogate
