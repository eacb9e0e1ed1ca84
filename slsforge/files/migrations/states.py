"""The parts' states of format 1, as those that the parts keep now."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core import tree
from slsforge.core.model import Array
from slsforge.core.operators import Diagonal, Product
from slsforge.core.part import Part
from slsforge.core.population import Origin, Population
from slsforge.core.state import State
from slsforge.files.migrations.recipes import FOLLOWERS
from slsforge.parts.center.anticipated import Trend
from slsforge.parts.center.means import Incumbent
from slsforge.parts.evaluation.axes import Searching
from slsforge.parts.evaluation.mixing import Mixing, Sample
from slsforge.parts.evaluation.surrogate import Surrogate
from slsforge.parts.evaluation.turns import TakingTurns
from slsforge.parts.metamodel.combined import Limited
from slsforge.parts.noise import Standstill
from slsforge.parts.ranking.lagrangian import Coefficients
from slsforge.parts.ranking.penalty import Penalties
from slsforge.parts.restart.slope import Trail

RENAMED = {"usual": "stopping", "criteria": "watch", "stagnation": "records", "fading": "marks"}
"""What the fields of the stop rules were called."""
RATED = {"outcome": "value", "outcomes": "values"}
"""The fields that hold raw outcomes, and those that held what they were ranked by."""
PLACES = {(Incumbent, "point"), (Trend, "center"), (Trail, "center")}
MOVES = {(Trend, "shift")}


class Frame(NamedTuple):
    """Format 1 took a loop's y to anchor + scale · (y − pivot). A place is that over the `unit`."""

    anchor: Array
    scale: Array
    pivot: Array
    unit: Array

    @property
    def stretch(self) -> Array:
        return self.scale / self.unit

    def scaled(self, rows: Array) -> Array:
        """Rows of y in the user's units, before the bounds bend them."""
        anchor, scale, pivot = (vector[..., None, :] for vector in self[:3])
        return anchor + scale * (rows - pivot)

    def places(self, rows: Array) -> Array:
        """A coordinate that was never stretched keeps every digit."""
        if not rows.size:
            return rows
        same = (self.scale == self.unit) & (self.anchor == 0) & (self.pivot == 0)
        return np.where(same[..., None, :], rows, self.scaled(rows) / self.unit)

    def place(self, point: Array) -> Array:
        return self.places(point[..., None, :])[..., 0, :]

    def population(self, old: Population) -> Population:
        traits = dict(old.traits)
        if "actual" in traits and old.points.size:  # It held zeros for the points not clipped.
            actual = np.where(old.origin[..., None] == Origin.FOREIGN, traits["actual"], old.points)
            traits["actual"] = self.places(actual)
        steps = old.steps * self.stretch[..., None, :] if old.steps.size else old.steps
        return attrs.evolve(old, points=self.places(old.points), steps=steps, traits=traits)


class Translation:
    """Puts what one loop's parts knew into the states of a `fresh` loop.

    A field that format 1 did not have keeps its fresh value, and a user's state stays as it is.
    """

    def __init__(self, fresh: State, frame: Frame, lagrangian: dict[str, Any] | None) -> None:
        self._fresh, self._frame, self._lagrangian = fresh, frame, lagrangian
        self._ranking: Any = lagrangian and _coefficients(lagrangian)
        if lagrangian and isinstance(first := fresh.states["ranking"], Penalties):
            self._ranking = first._replace(otherwise=self._ranking)

    def states(self, old: dict[str, Any], evaluations: Any) -> dict[str, Any]:
        """The state of each slot, in a start that has had so many evaluations."""
        parts, states = self._fresh.parts, dict(self._fresh.states)
        for slot, state in old.items():
            part, fresh = getattr(parts, slot), states[slot]
            if part.name == FOLLOWERS.get(slot):
                states[slot] = fresh._replace(otherwise=self._carried(state, fresh.otherwise))
            elif slot != "evaluation" or not begins_afresh(part):
                states[slot] = self._carried(state, fresh)
        if "metamodel" in states:
            states["metamodel"] = _changed(
                states["metamodel"],
                Limited,
                lambda s: s._replace(working=bool(evaluations < s.left)),
            )
        tests = list(records(old["evaluation"], "waiting", "lines"))
        if tests and all(test.waiting == np.inf and test.lines is None for test in tests):
            states["evaluation"] = _changed(
                states["evaluation"], Searching, lambda s: s._replace(due=np.inf)
            )
        return states | ({"ranking": self._ranking} if self._ranking else {})

    def outcomes(self, values: Array) -> Array:
        """The raw outcomes behind values. Under constraints the Lagrangian had kept them."""
        values = np.asarray(values)
        if not self._lagrangian:
            return values[..., None]
        known = np.concatenate((self._lagrangian["kept"], self._lagrangian["fresh"]))
        if not len(known):
            return np.full((*values.shape, known.shape[1]), np.inf)
        keys = self._fresh.parts.ranking.keys(self._ranking, known)
        nearest = np.fmin(abs(values[..., None] - keys), np.inf).argmin(axis=-1)
        return np.where(np.isfinite(values)[..., None], known[nearest], values[..., None])

    def _carried(self, old: Any, fresh: Any) -> Any:
        if isinstance(fresh, Standstill):
            return fresh
        if isinstance(old, Population):
            return self._frame.population(old)
        if isinstance(fresh, Mixing):
            return Mixing(old.last and self._sample(old.last), self._carried(old.mixed, None))
        children, templates = tree.branches(old), tree.branches(fresh)
        if children is None or templates is None or isinstance(fresh, tree.Node):
            return old
        if hasattr(fresh, "_fields") and type(fresh).__module__.startswith("slsforge."):
            return tree.like(fresh, {key: self._field(children, fresh, key) for key in templates})
        if children.keys() != templates.keys():
            return old
        return tree.like(fresh, {k: self._carried(children[k], templates[k]) for k in templates})

    def _field(self, old: dict[str, Any], fresh: Any, name: str) -> Any:
        if (type(fresh), name) in PLACES:
            return self._frame.place(old[name])
        if (type(fresh), name) in MOVES:
            return old[name] * self._frame.stretch
        if RATED.get(name) in old:
            return self.outcomes(old[RATED[name]])
        stored, template = name if name in old else RENAMED.get(name), getattr(fresh, name)
        return self._carried(old[stored], template) if stored in old else template

    def _sample(self, old: Any) -> Sample:
        frame, outcomes = self._frame, self.outcomes(old.population.values)
        stretched = (frame.stretch != 1).any()
        shape = Product(Diagonal(frame.stretch), old.shape) if stretched else old.shape
        population, center = frame.population(old.population), frame.place(old.center)
        return Sample(population, outcomes, center, old.step, shape, old.switched)


def begins_afresh(evaluation: Part) -> bool:
    """Whether an evaluation has nothing in common with the state that format 1 kept for it."""
    rebuilt = (isinstance(part, TakingTurns | Surrogate) for part in evaluation.walk())
    return evaluation.name == "direct" or any(rebuilt)


def takes_offspring(evaluation: Any) -> bool:
    """Whether an evaluation, in its fresh state, can receive one value for each offspring."""
    while isinstance(evaluation, TakingTurns):
        evaluation = evaluation.otherwise
    return bool(evaluation.name == "direct")


def records(state: Any, *fields: str) -> Iterator[Any]:
    """The named tuples in a stored state that have these fields."""
    if set(fields) <= set(getattr(state, "_fields", ())):
        yield state
    for child in (tree.branches(state) or {}).values():
        yield from records(child, *fields)


def _changed(state: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A state with `change` applied to each named tuple of one kind."""
    if not hasattr(state, "_fields"):
        return state
    state = state._make(_changed(child, kind, change) for child in state)
    return change(state) if isinstance(state, kind) else state


def _coefficients(old: dict[str, Any]) -> Coefficients:
    fields = {name: old[name] for name in Coefficients._fields if name in old}
    return Coefficients(**fields)._replace(fresh=old["fresh"][np.isfinite(old["fresh"]).all(1)])
