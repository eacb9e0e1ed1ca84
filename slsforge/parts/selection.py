"""How many points are drawn, and which of them are selected and survive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slsforge.core import signals
from slsforge.core.errors import RecipeError
from slsforge.core.generation import Sampling
from slsforge.core.model import Array, Counts, Setup, Sizes
from slsforge.core.part import Features, Need, part
from slsforge.core.population import Origin, Population
from slsforge.core.settings import count
from slsforge.core.slots import Selection


@part("comma", default=True)
class Comma(Selection):
    """Selects the best of the offspring; no point outlives its generation.

    The (μ/ρ, λ) scheme, or truncation selection. Hansen, Arnold and Auger 2015, Section 2.1.
    """

    batched = True
    formula_names = ("n", "offspring")
    offspring: int | None = count(None, "λ; if not set, the smallest that suits every part.")
    selected: int | None = count(None, "μ; if not set, half of λ.")
    mates: int | None = count(
        None, "ρ: each offspring's parents, drawn from the selected; if not set, all of them."
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if isinstance(self.offspring, int) and isinstance(self.selected, int):
            self._check(self.offspring, self.selected)

    def counts(self, n: int, suited: Counts, population: float) -> Counts:
        offspring = suited.offspring
        if self.offspring is not None:
            offspring = self._count("offspring", n=n)
        elif isinstance(self.selected, int):
            offspring = max(offspring, 2 * self.selected)
        offspring = max(1, round(offspring * population))
        if self.selected is None:
            selected = max(1, offspring // 2)
        elif isinstance(self.selected, str):
            selected = self._count("selected", n=n, offspring=offspring)
        else:
            selected = max(1, round(self.selected * population))
        return self._completed(n, offspring, selected)

    def parents(self, state: Any, sampling: Sampling) -> Array | None:
        available = sampling.parent_count
        if self.mates is None or available == 0:
            return None
        mates = min(self.mates, available)
        # Floyd's way to draw without replacement, which costs nothing per parent left out.
        limits = np.arange(available - mates, available)
        ranks = (sampling.random.uniform(sampling.count, mates) * (limits + 1)).astype(np.intp)
        for mate in range(1, mates):
            taken = (ranks[..., :mate] == ranks[..., mate, None]).any(axis=-1)
            ranks[..., mate][taken] = limits[mate]
        return np.sort(ranks)

    def gives(self) -> tuple[str, ...]:
        holds = {
            "one-selected": self.selected == 1,
            "mates": self.mates is not None,
            "one-mate": self.mates == 1,
        }
        return tuple(feature for feature in holds if holds[feature])

    def remark(self, features: Features) -> str | None:
        if self.mates is None or "parents" in features.reads:
            return None
        return "`mates` has no effect here: no part inherits from single parents"

    def left_out(self, key: str, sizes: Sizes) -> Any:
        return sizes.selected if key in ("mates", "survivors") else super().left_out(key, sizes)

    def _completed(self, n: int, offspring: int, selected: int) -> Counts:
        self._check(offspring, selected)
        return Counts(offspring, selected, offspring - selected)

    def _count(self, key: str, **variables: float) -> Any:
        try:
            return self.settings[key].work_out(getattr(self, key), variables)
        except RecipeError as error:
            raise error.under(key) from None

    def _check(self, offspring: int, selected: int) -> None:
        if selected > offspring:
            raise RecipeError(
                f"cannot select {selected} of {offspring} offspring. Select fewer, or draw more.",
                "selected",
            )


@part("plus")
class Plus(Comma):
    """Lets the best points survive, and compete with the next offspring.

    The (μ/ρ + λ) scheme, or with an age the (μ, κ, λ) scheme. An offspring wins a tie. The first
    offspring of a run is the start point, so that it has a value.
    Hansen, Arnold and Auger 2015, Section 2.1 and Template 1.
    """

    batched = True
    survivors: int | None = count(None, "How many of the best go on; if not set, the selected.")
    age: int | None = count(None, "κ: the most generations that a point competes in.")

    def init(self, setup: Setup) -> Array | None:
        return None if self.age is None else np.full(setup.batch, self.age)[()]

    def publish(self, state: Array) -> Mapping[Any, Any]:
        return {signals.LIFESPAN: state}

    def reads(self) -> tuple[str, ...]:
        return ("previous-points",)

    def prepare(self, offspring: Population, sampling: Sampling) -> Population:
        if sampling.number > 0:
            return offspring
        drawn = (np.arange(offspring.size) > 0)[:, None]
        points = np.where(drawn, offspring.points, sampling.model.center[..., None, :])
        draws, steps = offspring.draws * drawn, offspring.steps * drawn
        return Population(points, draws, steps, None, offspring.traits, offspring.plain)

    def rank(self, state: Any, offspring: Population, sampling: Sampling) -> Population:
        if sampling.previous is None or self.age == 1:
            return offspring.ranked()
        survivors = self.survivors or sampling.sizes.selected
        kept = sampling.previous.carried(sampling.model, Origin.SURVIVOR, survivors)
        if self.age is None:
            return offspring.join(kept).ranked()
        ages = kept.traits.get("age", np.zeros(kept.values.shape, dtype=int)) + 1
        pool = offspring.join(kept.with_traits(age=ages)).ranked()
        too_old = pool.traits["age"] >= self.age
        pool = pool.take(too_old.argsort(kind="stable"))
        # All runs need pools of one size, so a point that is too old gives its place, now one of
        # the last, to a copy of the worst living point. The copy is as old, and so never lives.
        worst = (~too_old).sum(axis=-1, keepdims=True) - 1
        filled = pool.take(np.minimum(np.arange(pool.size), worst))
        return filled.with_traits(age=pool.traits["age"], origin=pool.origin)

    def _completed(self, n: int, offspring: int, selected: int) -> Counts:
        sizes = {"n": n, "offspring": offspring, "selected": selected}
        for key in ("mates", "survivors", "age"):
            sizes[key] = self._count(key, **sizes)
        survivors = 0 if sizes["age"] == 1 else sizes["survivors"] or selected
        self._check_pool(offspring, selected, survivors, sizes["age"])
        return Counts(offspring, selected, offspring + survivors - selected)

    def _check(self, offspring: int, selected: int) -> None:
        if not (isinstance(self.survivors, str) or isinstance(self.age, str)):
            self._check_pool(offspring, selected, self.survivors or selected, self.age)

    def _check_pool(self, offspring: int, selected: int, survivors: int, age: int | None) -> None:
        pool = offspring + survivors
        if age is not None:  # All the offspring of one generation may grow too old together.
            pool = min(max(offspring, survivors), age * offspring)
        if selected > pool:
            raise RecipeError(
                f"cannot select {selected} where offspring and survivors may be only {pool}. "
                "Select fewer, draw more, or let more survive for longer.",
                "selected",
            )


@part("pairwise")
class Pairwise(Comma):
    """Lets only the better point of each mirrored pair be selected.

    The winners are ranked first, then the losers, so that z and −z never cancel in the center and
    shorten a path. Auger, Brockhoff and Hansen 2011.
    """

    batched = True
    needs = (
        Need(
            "mirrored",
            "compares each draw with its mirror image",
            'Use `base = "mirrored"`, or `selection = "comma"`.',
            "base",
        ),
    )

    def rank(self, state: Any, offspring: Population, sampling: Sampling) -> Population:
        order = offspring.values.argsort(kind="stable")
        ranks = order.argsort()
        # Rows that were moved, replaced or told in another order are no pair, and stand alone.
        draws = offspring.draws
        paired = (draws[..., 1:, :] == -draws[..., :-1, :]).all(axis=-1)
        lost = np.zeros(ranks.shape, dtype=bool)
        lost[..., 1:] = paired & (ranks[..., 1:] > ranks[..., :-1])
        lost[..., :-1] |= paired & (ranks[..., :-1] > ranks[..., 1:])
        return offspring.take((ranks + offspring.size * lost).argsort())

    def correlation(self, drawn: float) -> float:
        return 0.0

    def _check(self, offspring: int, selected: int) -> None:
        if selected > (offspring + 1) // 2:
            raise RecipeError(
                f"cannot select {selected} winners from the pairs of {offspring} offspring. "
                "Select half of them at most, or draw more.",
                "selected",
            )
