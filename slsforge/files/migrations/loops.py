"""A loop of format 1 and the books of its open generation, as those of format 2."""

import copy
from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.model import Array
from slsforge.core.population import Population, Request
from slsforge.files.migrations.states import (
    Frame,
    Translation,
    begins_afresh,
    records,
    takes_offspring,
)


def stored(kind: str, **saved: Any) -> Any:
    """An object of the engine as a file holds it. `tree.restore` leaves the rest of it fresh."""
    bare = object.__new__(tree.Node.kinds[kind])
    for name, value in saved.items():
        setattr(bare, name, value)
    return bare


def of_one_run(loop: dict[str, Any], ledger: dict[str, Any], row: int) -> tuple[Any, Any]:
    """One run of a batch's loop and ledger, without the run axis."""
    streams = {
        slot: {**stream, "words": stream["words"][row, None], "unused": stream["unused"][row]}
        for slot, stream in loop["streams"].items()
    }
    rest, ledger = tree.take_runs(({**loop, "streams": None}, ledger), row)
    return {**rest, "streams": streams}, ledger


class OldLoop:
    """Upgrades one loop, given a `fresh` one at the same start, and the problem's `space`.

    The points that are out stay out. If today's evaluation cannot take their values as its own
    request's, they become spare points, which join the next generation that ends.
    """

    def __init__(
        self,
        fresh: Any,
        loop: dict[str, Any],
        ledger: dict[str, Any],
        driver: dict[str, Any],
        space: Any,
    ) -> None:
        self.fresh, self.loop, self.ledger, self.space = fresh, dict(loop), dict(ledger), space
        runs = fresh.runs[()]
        vectors = (driver["frame"][name][runs] for name in Frame._fields[:3])
        self.frame = Frame._make((*vectors, space.unit))
        self.evaluations = driver["search"]["evaluations"][runs]
        self.lagrangian = None if fresh.runs.ndim else driver["lagrangians"].get(int(runs))
        self.was_batched = False
        """Whether it shared its requests with other runs, and no longer does."""

    @property
    def keeps_request(self) -> bool:
        offspring, request = self.loop["offspring"], self.loop["request"]
        evaluation = self.fresh.parts.evaluation
        if request is None:
            return True
        plain = request.needed is None and np.array_equal(request.points, offspring.points)
        if plain and takes_offspring(evaluation):
            return True
        return not (begins_afresh(evaluation) or self.was_batched)

    def draw_ahead(self, loop: Any) -> None:
        """Draw the next offspring to the last digit as format 1 would have, with a spare `loop`.

        A journal knows a point only by a hash, and so answers for no other than the same one.
        """
        old = self.loop
        turns = records(old["states"]["evaluation"], "own", "mine")
        choosing = any(turn.mine and not hasattr(turn.own, "first") for turn in turns)
        if old["request"] is not None or self.ledger["spares"] or not old["number"]:
            return
        if choosing or not takes_offspring(loop.parts.evaluation):
            return
        zeros = np.zeros_like(self.frame.unit)
        as_it_was = self._loop(Frame(zeros, self.frame.unit, zeros, self.frame.unit))
        offspring = tree.restore(loop, as_it_was).sample(loop.sizes.offspring)
        points = offspring.points
        if not self.space.identity:
            unscaled = copy.copy(self.space)
            unscaled.unit = 1.0
            points = unscaled.outward(self.frame.scaled(points))
        old["offspring"], old["request"] = offspring, Request(offspring.points)
        old["streams"] = {
            slot: {"words": one.words, "unused": one.unused, "position": one.advance(0)}
            for slot, one in loop.streams.made.items()
        }
        self.ledger["request"] = {"points": points}

    def upgraded(self) -> Any:
        return self._loop(self.frame)

    def latest(self) -> Array:
        """The evaluations that its models had kept: rows of a place and a value, newest first."""
        archives = [one.archive for one in records(self.loop["states"]["evaluation"], "archive")]
        # Under constraints they held the Lagrangian's values, which are no raw outcomes.
        if not archives or self.space.constrained or not self.fresh.usual.recalls:
            return np.empty((0, 0))
        points, values = max(archives, key=lambda archive: len(archive.values))
        return np.column_stack((self.frame.places(points), values))

    def open_generation(self) -> Any:
        ledger, center = self.ledger, self.frame.place(self.loop["center"])[..., None, :]
        drawn = [self.frame.population(lot["population"]) for lot in ledger["spares"]]
        spares = [
            self._lot(lot, population.points, population)
            for lot, population in zip(ledger["spares"], drawn, strict=True)
        ]
        foreign = [
            self._lot(lot, self.space.inward(lot["points"], center)) for lot in ledger["foreign"]
        ]
        request = ledger["request"] and self._lot(ledger["request"], self._requested())
        if request and not self.keeps_request:
            offspring = self.frame.population(self.loop["offspring"])
            if np.array_equal(request.places, offspring.points):
                request.drawn = offspring
            request, spares = None, [request, *spares]
        return stored(
            "OpenGeneration", request=request, spares=spares, foreign=foreign, own=ledger["own"]
        )

    def _loop(self, frame: Frame) -> Any:
        old, fresh = self.loop, self.fresh
        translation = Translation(fresh, frame, self.lagrangian)
        previous, offspring, request = old["previous"], None, None
        if previous is not None:
            previous = frame.population(previous)
            if fresh.plan.ranks:
                previous = previous.with_traits(outcomes=translation.outcomes(previous.values))
        if old["request"] is not None and self.keeps_request:
            offspring = frame.population(old["offspring"])
            request = Request(frame.places(old["request"].points), old["request"].needed)
        streams = {
            slot: stored(
                "Stream",
                _batch=fresh.runs.shape,
                _position=stream["position"],
                unused=stream["unused"],
                words=stream["words"],
            )
            for slot, stream in old["streams"].items()
        }
        return stored(
            "Loop",
            runs=fresh.runs,
            number=old["number"],
            evaluations=self.evaluations,
            streams=stored("Streams", made=streams),
            states=translation.states(old["states"], self.evaluations),
            center=frame.place(old["center"]),
            step=old["step"],
            stretch=frame.stretch if (frame.stretch != 1).any() else None,
            previous=previous,
            selected=0 if previous is None else min(fresh.sizes.selected, previous.size),
            offspring=offspring,
            request=request,
            marks={**fresh.marks, "generation": len(self.latest())},
        )

    def _requested(self) -> Array:
        """The places of the ledger's request, which leaves out what no run of its loop needed."""
        request, count = self.loop["request"], self.ledger["request"]["points"].shape[-2]
        points = request.points
        if points.shape[-2] != count:
            points = points[..., self.loop["columns"], :]
        return self.frame.places(points)

    def _lot(self, old: dict[str, Any], places: Array, drawn: Population | None = None) -> Any:
        outcomes = old.get("outcomes")
        return tree.Node.kinds["Lot"](  # type: ignore[call-arg]
            points=old["points"],
            places=places,
            needed=old.get("needed"),
            drawn=drawn,
            issued=old.get("issued", 0),
            told=old.get("told"),
            outcomes=None if outcomes is None else _unsigned(outcomes, self.space.constraints),
        )


def _unsigned(outcomes: Array, constraints: Any) -> Array:
    """What the user's functions gave, from rows (f, g − high for each high, low − g for each low).

    A value with neither limit was not stored, and is NaN.
    """
    if not constraints.widths:
        return outcomes
    pairs = list(zip(constraints.each, constraints.widths, strict=True))
    low = np.concatenate([np.broadcast_to(one.low, width) for one, width in pairs])
    high = np.concatenate([np.broadcast_to(one.high, width) for one, width in pairs])
    upper, lower = high < np.inf, (low > -np.inf) & (low < high)
    values, above, below = np.split(outcomes, [1, 1 + upper.sum()], axis=-1)
    raw = np.full((*outcomes.shape[:-1], len(low)), np.nan)
    raw[..., lower] = low[lower] - below
    raw[..., upper] = high[upper] + above
    return np.concatenate((values, raw), axis=-1)
