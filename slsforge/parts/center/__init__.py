"""Q5: where the next sample is centred."""

from slsforge.parts.center.anticipated import AnticipatedShift as AnticipatedShift
from slsforge.parts.center.classifier import Classifier as Classifier
from slsforge.parts.center.gradient import BaselineGradient as BaselineGradient
from slsforge.parts.center.means import Best as Best
from slsforge.parts.center.means import BestSoFar as BestSoFar
from slsforge.parts.center.means import Mean as Mean
from slsforge.parts.center.means import WeightedMean as WeightedMean
from slsforge.parts.center.model import ModelMinimum as ModelMinimum
from slsforge.parts.center.recombined import Recombined as Recombined
