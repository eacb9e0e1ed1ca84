"""Q5: where the next sample is centred."""

from slsforge.parts.center.anticipated import AnticipatedShift as AnticipatedShift
from slsforge.parts.center.means import Best as Best
from slsforge.parts.center.means import Mean as Mean
from slsforge.parts.center.means import WeightedMean as WeightedMean
