"""Whether a run has stopped, why, and whether that is a success. Nothing else decides these."""

import numpy as np

from slsforge.core import tree
from slsforge.core.archive import Best
from slsforge.core.model import Array
from slsforge.core.search import Search
from slsforge.core.starts import DIVERGED, Attempt, Reason, agree
from slsforge.optimize.space import Space
from slsforge.parts.restart.reasons import NO_VALID_VALUE, RAN_AWAY

TARGET = Reason("target", "The target was reached.", converged=True)
BUDGET = Reason("max-evals", "The budget of evaluations is spent.")
CALLBACK = Reason("callback", "The callback stopped the run.")
FAILED = Reason("exception", "An exception ended the run.")
ALL_FIXED = Reason("all-fixed", "The bounds fix every variable.", converged=True)

EARLIER = "A start had converged at the best point before that."
NO_VALUE = "No value was valid: the objective gave only NaN or +inf."
INFEASIBLE = "No feasible point was found: x is the least violating one, and misses by {:.3g}."
NOISY = "The values are noisy, so x may be a lucky sample: prefer `recommended`, the center."

FAR = 1e3
"""The distance from x0, over sigma0, from which a best point is probed."""
PROBES = (1e-4, 1e-3, 1e-2)
"""How much further out each probe lies, as a share of that distance."""


class Verdict(tree.Stateful):
    """Judges each run by the best point that was evaluated, since that is the one reported.

    A single run may have a `target`, and a reason of the caller's, its `ending`. Its probes have
    been made for the best point with the key `probed`, which goes back to the start `finder`.
    `downhill` counts those that have beaten it, and is -1 once one has not.
    """

    saved = ("probed", "finder", "downhill")

    def __init__(self, search: Search, space: Space) -> None:
        self.search, self.space = search, space
        self.probed, self.finder, self.downhill = (np.nan, np.nan), 0, -1
        self.target: float | None = None
        self.ending: Reason | None = None

    def reasons(self, best: Best, run: int) -> tuple[Reason, ...]:
        """Why a run has stopped: the caller's reason, then what its starts have established."""
        if self.space.fixed and best.number[run] >= 0 and self.ending is not TARGET:
            return (ALL_FIXED,)
        ran_away = self.downhill == len(PROBES) and best.key(run) == self.probed
        if (ending := self.ending) is None:
            reasons = self.search.stops[run] and self._established(best, run)
            return (RAN_AWAY,) if reasons and ran_away and DIVERGED not in reasons else reasons
        if ending in (TARGET, FAILED) or self.target is not None or best.excess[run]:
            return (ending,)
        if ran_away:
            return ending, RAN_AWAY
        if self.probe(best) is not None:  # Until it is probed, the best point is in doubt.
            return (ending,)
        settled = [reason for reason in self._established(best, run) if reason.converged]
        return ending, *(reason._replace(message=EARLIER) for reason in settled[:1])

    def success(self, best: Best, run: int, reasons: tuple[Reason, ...]) -> tuple[bool, str]:
        """Whether a run that has stopped for these reasons has succeeded, and a message."""
        if best.number[run] < 0 and not reasons:
            return False, "Nothing has been evaluated yet."
        value, feasible = float(best.outcome[run, 0]), not best.excess[run]
        valid = value < np.inf
        sentences = [reason.message for reason in reasons] or ["The run has not stopped."]
        if not valid and best.number[run] >= 0 and NO_VALID_VALUE not in reasons:
            sentences.insert(0, NO_VALUE)
        elif valid and not feasible:
            sentences.insert(0, INFEASIBLE.format(best.violation[run]))
        if self.target is None:
            success = valid and feasible and any(reason.converged for reason in reasons)
        elif not (success := self.is_reached(best)) and reasons:
            sentences.append(f"The target {self.target:g} was not reached.")
        evaluation = self.search.recipe.parts["evaluation"]
        if valid and any("noisy-values" in part.gives() for part in evaluation.walk()):
            sentences.append(NOISY)
        return success, " ".join(sentences)

    def is_reached(self, best: Best) -> bool:
        if self.target is None or best.excess[0]:
            return False
        return bool(best.outcome[0, 0] <= self.target)

    @np.errstate(all="ignore")
    def probe(self, best: Best) -> Array | None:
        """A point further out than a single run's best one, if that is far from x0 and in doubt.

        On a slope that flattens, floats give out long before the deviations pass any limit, and
        the start stops as it would at a minimum. Only values from further out tell the two apart.
        """
        if best.key(0) != self.probed:
            if not (finders := [i for i, a in enumerate(self._ended(0)) if a.least == best.key(0)]):
                return None
            self.probed, self.finder, self.downhill = best.key(0), finders[0], 0
        if not 0 <= self.downhill < len(PROBES):
            return None
        space, x = self.space, best.point[0]
        way = x - space.x0
        far = np.isinf(np.where(way > 0, space.high, space.low)) & (abs(way) > FAR * space.sigma0)
        point = space.nearest(x + PROBES[self.downhill] * far * way)
        usable = not best.excess[0] and np.isfinite([best.outcome[0, 0], *point]).all()
        return point if usable and (point != x).any() else None

    def take_probe(self, best: Best) -> None:
        """Note the best point after a probe has competed for it."""
        self.downhill = -1 if best.key(0) == self.probed else self.downhill + 1
        self.probed = best.key(0)

    def _ended(self, run: int) -> list[Attempt]:
        return [*self.search.attempts[run], *filter(None, [self.search.final[run]])]

    def _established(self, best: Best, run: int) -> tuple[Reason, ...]:
        """The reasons of a start that converged at the best point; else of one that did not.

        A start that evaluated that point's value counts, and so does any other in the same minimum.
        A run that has not stopped has reasons of the first kind only.
        """
        if not (ended := self._ended(run)):
            return ()
        finders = [attempt for attempt in ended if attempt.least == best.key(run)]
        if best.key(run) == self.probed:
            finders.insert(0, ended[self.finder])
        elif self.search.stops[run]:  # Whoever goes on after the stop goes on with the last start.
            finders = finders or ended[-1:]
        found = ended[0]._replace(center=self.space.inward(best.point[run]), value=best.key(run)[1])
        witnesses = [*finders, *(a for a in ended if agree(a, found, found.start.sigma))]
        for witness in witnesses:
            if _has_converged(witness):
                return witness.reasons
        if not self.search.stops[run]:
            return ()
        # The last start may have converged elsewhere, which says nothing about the best point.
        if finders and _has_converged(ended[-1]):
            return finders[0].reasons
        return ended[-1].reasons


def _has_converged(attempt: Attempt) -> bool:
    return any(reason.converged for reason in attempt.reasons)
