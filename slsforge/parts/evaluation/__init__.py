"""Which points are really evaluated, and how often."""

from slsforge.parts.evaluation.direct import Direct as Direct
