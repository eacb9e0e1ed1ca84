"""Q7: the structure of the shape A, and how it is estimated."""

from slsforge.parts.shape.axes import Diagonal as Diagonal
from slsforge.parts.shape.axes import Fixed as Fixed
from slsforge.parts.shape.axes import Isotropic as Isotropic
from slsforge.parts.shape.chain import Chain as Chain
from slsforge.parts.shape.classifier import Classifier as Classifier
from slsforge.parts.shape.curvature import WithCurvature as WithCurvature
from slsforge.parts.shape.derandomized import Derandomized as Derandomized
from slsforge.parts.shape.derandomized import GeneratingSet as GeneratingSet
from slsforge.parts.shape.derandomized import MainVector as MainVector
from slsforge.parts.shape.encoding import AdaptiveEncoding as AdaptiveEncoding
from slsforge.parts.shape.factored import Factored as Factored
from slsforge.parts.shape.factored import Triangular as Triangular
from slsforge.parts.shape.full import Full as Full
from slsforge.parts.shape.limited import LimitedMemory as LimitedMemory
from slsforge.parts.shape.path import WithPath as WithPath
from slsforge.parts.shape.self_adaptive import SelfAdaptive as SelfAdaptive
from slsforge.parts.shape.triggered import AxisScaling as AxisScaling
