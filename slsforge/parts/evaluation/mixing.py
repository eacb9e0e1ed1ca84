"""Evaluation that reuses the points of the last generation."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from slsforge.core.generation import Sampling
from slsforge.core.model import Array, Model, Setup, Sizes
from slsforge.core.operators import Operator
from slsforge.core.part import Need, part
from slsforge.core.population import Origin, Population, Request
from slsforge.core.settings import number
from slsforge.core.slots import Evaluation

CANDIDATES = 4
"""Fresh draws for each place. One is used on average, and a run of a batch cannot draw more."""


class Sample(NamedTuple):
    """Points, and the model that they are a sample of. `switched` is where other laws held."""

    population: Population
    outcomes: Array
    center: Array
    step: Array
    shape: Operator
    switched: tuple[Any, ...]


class Mixing(NamedTuple):
    last: Sample | None
    mixed: Population | None


@part("importance-mixing")
class ImportanceMixing(Evaluation):
    """Reuses the last generation's points where the distribution has not moved away from them.

    An old point stays with probability min(1, (1 − α) p_new/p_old). Fresh draws fill the other
    places, each accepted with probability max(α, 1 − p_old/p_new), so that all together are a
    sample of p_new. One place is always drawn anew. Sun et al. 2009.
    """

    batched = True
    conflicts = (
        Need(
            "unknown-density",
            "compares the densities of two generations",
            'Use a base that states its density, or `evaluation = "direct"`.',
        ),
        Need(
            "per-offspring",
            "needs all offspring drawn from one density",
            'Use parts that treat all offspring alike, or `evaluation = "direct"`.',
        ),
    )
    refresh: float = number(0.01, "α: the least share of fresh points.", above=0, at_most=1)

    def init(self, setup: Setup) -> Mixing:
        return Mixing(None, None)

    def request(
        self, state: Mixing, offspring: Population, sampling: Sampling
    ) -> tuple[Mixing, Request]:
        if state.last is None:
            return state, Request(offspring.points)
        mixed = self._mixed(state.last, offspring, sampling)
        needed = mixed.origin != Origin.REUSED
        count = int(needed.sum(axis=-1).max())
        needed = needed[..., :count]
        request = Request(mixed.points[..., :count, :], None if needed.all() else needed)
        return Mixing(state.last, mixed), request

    def receive(
        self, state: Mixing, offspring: Population, values: Array, sampling: Sampling
    ) -> tuple[Mixing, Population]:
        if state.mixed is not None:
            offspring, count = state.mixed, values.shape[-1]
            told = np.concatenate((values, offspring.values[..., count:]), axis=-1)
            values = np.where(offspring.origin == Origin.REUSED, offspring.values, told)
        population, model = offspring.with_values(values), sampling.model
        switched = tuple(where for _, where in model.law.switched)
        last = Sample(
            population,
            sampling.outcomes_of(values),
            model.center,
            model.step,
            model.shape,
            switched,
        )
        return Mixing(last, None), population

    def _mixed(self, last: Sample, offspring: Population, sampling: Sampling) -> Population:
        """As many points as `offspring`: first those to evaluate, then the reused ones."""
        model, count, random = sampling.model, offspring.size, sampling.random
        bases = (base for base, _ in model.law.switched)
        law = model.law._replace(switched=list(zip(bases, last.switched, strict=False)))
        before = Model(last.center, last.step, last.shape, law)

        def ratio(points: Array) -> Array:
            return np.exp(model.log_density(points) - before.log_density(points))

        # The last rows are the oldest, and give way to the one place that is always drawn anew.
        old = (
            last.population.with_values(sampling.rate(last.outcomes))
            .rows(0, count - 1)
            .carried(model, Origin.REUSED)
        )
        old = attrs.evolve(old, draws=model.shape.solve(old.steps))
        stays = random.uniform(old.size) < (1 - self.refresh) * ratio(old.points)
        fresh = offspring.join(sampling.sample((CANDIDATES - 1) * count))
        chance = np.fmax(self.refresh, 1 - 1 / ratio(fresh.points))
        # Accepted draws come in their order; should they run out, the nearest misses follow.
        miss = np.maximum(1, random.uniform(fresh.size) / chance)
        miss[..., 0] = 0
        wanted = count - stays.sum(axis=-1, keepdims=True)
        taken = miss.argsort(kind="stable").argsort() < wanted
        rows = np.argsort(~np.concatenate((taken, stays), axis=-1), kind="stable")[..., :count]
        return fresh.with_values(np.zeros(miss.shape)).join(old).take(rows)

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 10 * CANDIDATES * sizes.offspring * sizes.n, 'Use `evaluation = "direct"`.'
