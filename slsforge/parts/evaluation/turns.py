"""Evaluation parts that take some generations themselves, and leave the rest to another."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.generation import Generation, Sampling
from slsforge.core.model import Array, Model, Setup
from slsforge.core.part import part
from slsforge.core.population import Population, Request
from slsforge.core.settings import count, nested
from slsforge.core.slots import Evaluation


class Turns(NamedTuple):
    """The two parts' states, whether this generation is `mine`, and the points last `asked`."""

    own: Any
    other: Any
    mine: bool = False
    asked: Array | None = None


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class TakingTurns(Evaluation):
    """Its own `open` and `answer` stand for `request` and `receive`. They may pass, with None."""

    otherwise: Evaluation = nested("direct", "evaluation", "The part for the other generations.")

    def begin(self, setup: Setup) -> Any:
        raise NotImplementedError

    def open(
        self, own: Any, offspring: Population, sampling: Sampling
    ) -> tuple[Any, Request | None]:
        raise NotImplementedError

    def answer(
        self, own: Any, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Any, Request | Population | None]:
        raise NotImplementedError

    def witness(self, own: Any, points: Array, values: Array) -> Any:
        """The state after any evaluation, whoever asked for it."""
        return own

    def close(self, own: Any, generation: Generation) -> Any:
        """`update`, for a generation of its own."""
        return own

    def steer(self, own: Any, generation: Generation) -> Model:
        """`revise`, for a generation of its own."""
        return generation.next_model

    def shares(self, own: Any) -> Mapping[str, Array]:
        """`publish`, for its own state."""
        return {}

    def init(self, setup: Setup) -> Turns:
        return Turns(self.begin(setup), self.otherwise.init(setup))

    def request(
        self, state: Turns, offspring: Population, sampling: Sampling
    ) -> tuple[Turns, Request]:
        own, request = self.open(state.own, offspring, sampling)
        if request is None:
            return self._pass(own, state.other, offspring, sampling)
        return Turns(own, state.other, True, request.points), request

    def receive(
        self, state: Turns, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Turns, Request | Population]:
        assert state.asked is not None
        own, other = self.witness(state.own, state.asked, values), state.other
        if state.mine:
            own, outcome = self.answer(own, offspring, values, sampling)
        else:
            other, outcome = self.otherwise.receive(other, offspring, values, sampling)
        if outcome is None:
            return self._pass(own, other, offspring, sampling)
        asked = outcome.points if isinstance(outcome, Request) else None
        return Turns(own, other, state.mine, asked), outcome

    def update(self, state: Turns, generation: Generation) -> Turns:
        if state.mine:
            return Turns(self.close(state.own, generation), state.other, True)
        return Turns(state.own, self.otherwise.update(state.other, generation))

    def revise(self, state: Turns, generation: Generation) -> Model:
        if state.mine:
            return self.steer(state.own, generation)
        return self.otherwise.revise(state.other, generation)

    def publish(self, state: Turns) -> Mapping[str, Array]:
        own, other = self.shares(state.own), self.otherwise.publish(state.other)
        return {**other, **own} if state.mine else {**own, **other}

    def _pass(
        self, own: Any, other: Any, offspring: Population, sampling: Sampling
    ) -> tuple[Turns, Request]:
        other, request = self.otherwise.request(other, offspring, sampling)
        return Turns(own, other, False, request.points), request


class Allowance(NamedTuple):
    left: int
    first: Any
    rounded: bool


@part("at-first")
class AtFirst(TakingTurns):
    """Uses one part for a run's first evaluations, over all its starts, and another from then on.

    A model pays while evaluations are few. A run that goes on for long has a cheap objective.
    A model of rounded variables that has not finished by then may have spoiled the shape, so a
    `portfolio` starts again.
    """

    first: Evaluation = nested("surrogate", "evaluation", "The part for the first evaluations.")
    evaluations: int = count("1000 * n", "How many they are.", at_least=0)
    if_distorted: int = count(
        "40 * n", "The most under constraints or with integers, which mislead a model.", at_least=0
    )

    def begin(self, setup: Setup) -> Allowance:
        spent, _, distorted = setup.circumstances
        allowed = min(self.evaluations, self.if_distorted) if distorted else self.evaluations
        return Allowance(allowed - int(spent), self.first.init(setup), "rounding" in distorted)

    def open(
        self, own: Allowance, offspring: Population, sampling: Sampling
    ) -> tuple[Allowance, Request | None]:
        if own.left <= 0:
            return own._replace(first=None), None
        first, request = self.first.request(own.first, offspring, sampling)
        return own._replace(first=first), request

    def answer(
        self, own: Allowance, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Allowance, Request | Population]:
        first, outcome = self.first.receive(own.first, offspring, values, sampling)
        return own._replace(left=own.left - len(values), first=first), outcome

    def close(self, own: Allowance, generation: Generation) -> Allowance:
        return own._replace(first=self.first.update(own.first, generation))

    def steer(self, own: Allowance, generation: Generation) -> Model:
        return self.first.revise(own.first, generation)

    def shares(self, own: Allowance) -> Mapping[str, Any]:
        if own.first is None:
            return {"misled": np.False_, "steered": False}
        misled = own.rounded and own.left <= 0
        return {**self.first.publish(own.first), "misled": np.bool_(misled)}
