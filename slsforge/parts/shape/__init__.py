"""Q7: the structure of the shape A, and how it is estimated."""

from slsforge.parts.shape.axes import Diagonal as Diagonal
from slsforge.parts.shape.axes import Fixed as Fixed
from slsforge.parts.shape.axes import Isotropic as Isotropic
from slsforge.parts.shape.full import Full as Full
from slsforge.parts.shape.path import WithPath as WithPath
