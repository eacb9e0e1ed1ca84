"""Q1: the law of the draws z."""

from slsforge.parts.base.laws import Cauchy as Cauchy
from slsforge.parts.base.laws import Gaussian as Gaussian
from slsforge.parts.base.laws import Laplace as Laplace
from slsforge.parts.base.laws import Uniform as Uniform
from slsforge.parts.base.radial import Isotropic as Isotropic
from slsforge.parts.base.radial import StudentT as StudentT
from slsforge.parts.base.spread import Mirrored as Mirrored
from slsforge.parts.base.spread import Orthogonal as Orthogonal
from slsforge.parts.base.spread import QuasiRandom as QuasiRandom
