"""Q4: which ranked points teach the model, and with what weight."""

from slsforge.parts.usage.ranks import AllRanked as AllRanked
from slsforge.parts.usage.ranks import BestDiscarded as BestDiscarded
from slsforge.parts.usage.ranks import Optimal as Optimal
from slsforge.parts.usage.ranks import Selected as Selected
from slsforge.parts.usage.ranks import SelectedAndDiscarded as SelectedAndDiscarded
from slsforge.parts.usage.regressed import Regressed as Regressed
from slsforge.parts.usage.reweighted import Reweighted as Reweighted
from slsforge.parts.usage.successful import Successful as Successful
