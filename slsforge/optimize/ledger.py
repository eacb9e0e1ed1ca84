"""The books of one generation: which points are out, and which values have come back."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import attrs
import numpy as np

from slsforge.core.loop import Loop
from slsforge.core.model import Array
from slsforge.core.population import Population

Change = Callable[[Loop, Array], Array]


def key(run: int, point: Array) -> bytes:
    """What a point of one run is known by, in any process."""
    return hashlib.blake2b((point + 0.0).tobytes(), digest_size=12, salt=b"%d" % run).digest()


@np.errstate(all="ignore")
def as_float32(points: Array) -> Array:
    return points.astype(np.float32).astype(float)


@attrs.define(eq=False)
class Lot:
    """Points in the user's coordinates, (..., k, n), of which the first `issued` are handed out.

    `outcomes`, (..., k, 1 + m), holds the value and the constraints of those that are `told`.
    `needed` and `told` are (..., k), and None stands for all points and for none.
    """

    points: Array
    needed: Array | None = None
    population: Population | None = None
    issued: int = 0
    indexed: int = 0
    told: Any = None
    outcomes: Any = None

    @property
    def size(self) -> int:
        return self.points.shape[-2]

    def open(self) -> Array:
        """Which points still lack a value."""
        untold = np.ones(self.points.shape[:-1], bool) if self.told is None else ~self.told
        return untold if self.needed is None else untold & self.needed

    def out(self) -> Array:
        """Which points are handed out and still lack a value."""
        return self.open()[..., : self.issued]

    def fill(self, place: Any, outcome: Array) -> None:
        if self.told is None:
            self.told = np.zeros(self.points.shape[:-1], bool)
            self.outcomes = np.full((*self.told.shape, outcome.shape[-1]), np.nan)
        self.told[place], self.outcomes[place] = True, outcome


class Ledger:
    """The open generation of one loop.

    `request` is the round that the recipe waits for. `spares` are further draws, for whoever asks
    for more. `foreign` are late points and the user's own, and `own` counts the latter per run.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.clear()

    def clear(self) -> None:
        self.request: Lot | None = None
        self.spares: list[Lot] = []
        self.foreign: list[Lot] = []
        self.own: Any = 0
        self._index: dict[bytes, deque[tuple[Lot, tuple[int, ...]]]] = {}
        self._cast: dict[bytes, deque[bytes]] = {}
        """The keys in `_index`, by the keys of the same points as float32."""

    @property
    def lots(self) -> list[Lot]:
        return self.spares if self.request is None else [self.request, *self.spares]

    def open(self, count: int | None, outward: Change) -> Lot:
        """Start the next round. Columns that no run needs are left out."""
        loop = self.loop
        larger = count is not None and count > loop.sizes.offspring and not self.spares
        request = loop.ask(count if larger else None)
        points, needed = request.points, request.needed
        if needed is not None:
            columns = self.columns()
            points, needed = points[..., columns, :], needed[..., columns]
        self.request = Lot(outward(loop, points), needed)
        return self.request

    def columns(self) -> Any:
        assert self.loop.request is not None
        needed = self.loop.request.needed
        return slice(None) if needed is None else np.atleast_2d(needed).any(axis=0)

    def requested(self) -> Array:
        """The points of `request`, in the engine's coordinates."""
        assert self.loop.request is not None
        return self.loop.request.points[..., self.columns(), :]

    def issue(self, count: int | None, outward: Change) -> Iterator[tuple[Array, Array | None]]:
        """Pieces that make up `count` points: by default the rest of the round, or else λ more."""
        assert self.request is not None
        loop = self.loop
        left = count or self.request.size - self.request.issued or loop.sizes.offspring
        lot = self.request
        while left:
            if lot.issued == lot.size:
                if not self.spares or self.spares[-1].issued == self.spares[-1].size:
                    with np.errstate(all="ignore"):
                        # Lots that double stay few, however many points are out.
                        spare = sum(lot.size for lot in self.spares)
                        drawn = loop.sample(max(left, loop.sizes.offspring, spare))
                    self.spares.append(Lot(outward(loop, drawn.points), None, drawn))
                lot = self.spares[-1]
            rows = slice(lot.issued, min(lot.size, lot.issued + left))
            lot.issued, left = rows.stop, left - (rows.stop - rows.start)
            yield lot.points[..., rows, :], None if lot.needed is None else lot.needed[..., rows]

    def take(self, name: bytes, outcome: Array) -> bool:
        """Give an outcome to the earliest point out under that key, as it is or as float32."""
        originals = self._cast.get(name)
        while not (places := self._index.get(name)):
            if not originals:
                return False
            name = originals.popleft()
        lot, place = places.popleft()
        lot.fill(place, outcome)
        if not places:
            del self._index[name]
        return True

    def index(self) -> dict[bytes, Any]:
        """The places of the points that are out, by key."""
        for lot in self.lots:
            if lot.indexed < lot.issued:
                cast = as_float32(lot.points[..., lot.indexed : lot.issued, :])
                for *row, column in np.argwhere(lot.out()[..., lot.indexed :]).tolist():
                    place = (*row, column + lot.indexed)
                    run = int(self.loop.runs[tuple(row)])
                    name = key(run, lot.points[place])
                    self._cast.setdefault(key(run, cast[(*row, column)]), deque()).append(name)
                    self._index.setdefault(name, deque()).append((lot, place))
                lot.indexed = lot.issued
        return self._index

    def answered(self) -> bool:
        """Whether the recipe's round has all its values."""
        return self.request is not None and not self.request.open().any()

    def expecting(self) -> bool:
        """Whether more points are out than the user has made up for with points of their own."""
        return bool(np.any(sum(lot.out().sum(axis=-1) for lot in self.lots) > self.own))

    def enough(self) -> bool:
        """Whether every run has a generation's worth of values, in whatever way they came."""
        told = sum(lot.told.sum(axis=-1) for lot in self.lots if lot.told is not None)
        size = max(self.loop.sizes.offspring, self.request.size if self.request else 0)
        return bool(np.all(told + self.own >= size))

    def gathered(self, lapsed: bool, inward: Change) -> tuple[Population, Array, Array] | None:
        """What was told beside the request, or with it if it has `lapsed`.

        The points as the engine and as the user sees them, and their outcomes.
        """
        loop = self.loop
        lots = [lot for lot in (self.lots if lapsed else self.spares) if lot.told is not None]
        populations = [self._drawn(lot) for lot in lots]
        if self.foreign:
            points = np.concatenate([lot.points for lot in self.foreign], axis=-2)
            populations.append(self._injected(inward(loop, points)))
        if not populations:
            return None
        lots += self.foreign
        told = np.concatenate([lot.told for lot in lots], axis=-1)
        # The runs of a loop need equally many points.
        rows = np.argsort(~told, kind="stable")[..., : told.sum(axis=-1).min()]
        if not rows.size:
            return None
        population = reduce(Population.join, populations).take(rows)
        points, outcomes = (
            np.take_along_axis(np.concatenate(arrays, axis=-2), rows[..., None], axis=-2)
            for arrays in ([lot.points for lot in lots], [lot.outcomes for lot in lots])
        )
        return population, points, outcomes

    def _drawn(self, lot: Lot) -> Population:
        if lot.population is not None:
            return lot.population
        offspring, points = self.loop.offspring, self.requested()
        assert offspring is not None
        return offspring if np.array_equal(points, offspring.points) else self._injected(points)

    @np.errstate(all="ignore")
    def _injected(self, points: Array) -> Population:
        count = points.shape[-2]
        drawn = self.loop.sample(max(count, self.loop.sizes.offspring))
        return drawn.rows(0, count).injected(self.loop.model, points)

    def snapshot(self) -> dict[str, Any]:
        def stored(lot: Lot) -> dict[str, Any]:
            return {**attrs.asdict(lot, recurse=False), "indexed": 0}

        return {
            "request": self.request and stored(self.request),
            "spares": [stored(lot) for lot in self.spares],
            "foreign": [stored(lot) for lot in self.foreign],
            "own": self.own,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.request = snapshot["request"] and Lot(**snapshot["request"])
        self.spares = [Lot(**lot) for lot in snapshot["spares"]]
        self.foreign = [Lot(**lot) for lot in snapshot["foreign"]]
        self.own = snapshot["own"]
