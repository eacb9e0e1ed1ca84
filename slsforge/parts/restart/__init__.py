"""When a run stops, and whether it starts again."""

from slsforge.parts.restart.populations import IncreasingPopulation as IncreasingPopulation
from slsforge.parts.restart.populations import TwoPopulations as TwoPopulations
from slsforge.parts.restart.portfolio import Portfolio as Portfolio
from slsforge.parts.restart.stopping import Never as Never
