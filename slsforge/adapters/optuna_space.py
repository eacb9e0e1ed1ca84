"""Optuna's parameters as the variables of an optimiser."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, IntDistribution

MOST_CHOICES = 32
"""A categorical with more choices is left to the independent sampler."""


class Numeric:
    """A number on its own scale: the index of its step, or else a share of its range."""

    size = 1

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        low, high, step = distribution.low, distribution.high, distribution.step
        self.integer = step is not None and not distribution.log
        self.top = round((high - low) / step) if self.integer else 1
        if distribution.log:
            # The first and the last whole number get their full share.
            half = 0 if step is None else 0.5
            low, high = math.log(low - half), math.log(high + half)
        self.low, self.high = low, high

    def encode(self, value: Any) -> list[float]:
        value = math.log(value) if self.distribution.log else value
        place = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2) * self.top
        return [min(max(round(place) if self.integer else place, 0), self.top)]

    def decode(self, variables: Sequence[float]) -> Any:
        (place,), distribution = variables, self.distribution
        if self.integer:
            value = self.low + int(place) * distribution.step
        else:
            value = (1 - place) * self.low + place * self.high
            value = math.exp(value) if distribution.log else value
        value = round(value) if isinstance(distribution, IntDistribution) else value
        return min(max(value, distribution.low), distribution.high)


class Categorical:
    """One binary variable for two choices; for more, a score for each, and the largest wins."""

    top = 1

    def __init__(self, distribution: CategoricalDistribution) -> None:
        self.distribution = distribution
        self.integer = len(distribution.choices) == 2
        self.size = 1 if self.integer else len(distribution.choices)

    def encode(self, value: Any) -> list[float]:
        index = self.distribution.to_internal_repr(value)
        return [index] if self.integer else [0.4 + 0.2 * (k == index) for k in range(self.size)]

    def decode(self, variables: Sequence[float]) -> Any:
        return self.distribution.choices[
            int(variables[0] if self.integer else np.argmax(variables))
        ]


def is_searched(distribution: Any) -> bool:
    return not distribution.single() and len(getattr(distribution, "choices", ())) <= MOST_CHOICES


class Coding:
    """The map between a trial's parameters and a point of the box from 0 to `top`."""

    def __init__(self, distributions: Mapping[str, Any]) -> None:
        self.codes: dict[str, Numeric | Categorical] = {
            name: Categorical(each) if isinstance(each, CategoricalDistribution) else Numeric(each)
            for name, each in sorted(distributions.items())
        }
        each_variable = [code for code in self.codes.values() for _ in range(code.size)]
        self.top = np.array([code.top for code in each_variable], dtype=float)
        self.integer = np.array([code.integer for code in each_variable])

    def encode(self, parameters: Mapping[str, Any], drawn: Sequence[float]) -> list[float]:
        """The point `drawn`, changed only where the parameters that are given contradict it."""
        point: list[float] = []
        for name, code in self.codes.items():
            variables = drawn[len(point) : len(point) + code.size]
            if name in parameters and not _same(code, parameters[name], code.decode(variables)):
                variables = code.encode(parameters[name])
            point += variables
        return point

    def decode(self, point: Sequence[float]) -> dict[str, Any]:
        parameters, start = {}, 0
        for name, code in self.codes.items():
            parameters[name] = code.decode(point[start : start + code.size])
            start += code.size
        return parameters


def _same(code: Numeric | Categorical, one: Any, other: Any) -> bool:
    """Equal but for the digits that a database may lose."""
    internal = code.distribution.to_internal_repr
    return math.isclose(internal(one), internal(other), rel_tol=1e-14)
