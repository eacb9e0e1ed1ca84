"""Points out and values in, in any order and in any pieces, for all the loops of a search."""

from typing import Any

import numpy as np

from slsforge.core.model import Array
from slsforge.core.population import Population
from slsforge.core.runs import each_run, in_all
from slsforge.optimize import warm
from slsforge.optimize.driver import Driver
from slsforge.optimize.ledger import Ledger, Lot, as_float32, key

MOST_LATE = 20_000
"""How many points of past generations are still recognised; older ones count as the user's own."""
FEW = 10_000
"""Up to so many numbers, two arrays are quicker to compare as bytes."""


class Exchange:
    """Hands out the driver's points, matches what comes back, and decides when to learn.

    A generation ends when all that was asked has been told. While points are out it ends at the
    next ask, if it has enough values by then; the missing ones join a later generation.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.ledgers = [Ledger(loop) for loop in driver.search.loops]
        self.needed: Array | None = None
        self.last: Array = np.empty(0)
        self.whole = False
        """Whether the last ask was each loop's whole request, and nothing else is out."""
        self.begun = False
        self._late: dict[bytes, int] = {}
        self._filler = np.zeros(driver.runs, dtype=int)
        self._loops = driver.search.loops

    def ask(self, count: int | None) -> Array:
        """The next points, which are shared with the books: do not change them."""
        if not self.begun:
            warm.finish(self.ledgers)
            self.begun = True
        if count is None and self.driver.space.fixed:
            count = 1
        self._open(count)
        outward, lots, whole = self.driver.outward, [], True
        for ledger in self.ledgers:
            request = ledger.request
            assert request is not None
            if request.issued or ledger.spares or (count and count != request.size):
                lots.append(_joined(list(ledger.issue(count, outward))))
                whole = False
            else:
                request.issued = request.size
                lots.append((request.points, request.needed))
        self.last, self.needed = self._stacked(lots)
        self.whole = whole
        if self.needed is not None:
            self._filler += (~self.needed).sum(axis=-1)
        return self.last

    def is_last_ask(self, points: Array) -> bool:
        """Whether the points are all that is out, in order, so that none needs to be looked up."""
        return self.whole and (points is self.last or _identical(points, self.last))

    def tell(self, points: Array, outcomes: Array) -> None:
        """Take any points, each with its value and signed constraints."""
        if self.is_last_ask(points):
            self._take_last_ask(outcomes)
        elif points.size:
            real, space = self._match(points, outcomes), self.driver.space
            if not space.open:
                allowed = (space.nearest(points) == points).all(axis=-1, keepdims=True)
                points = np.where(allowed, points, space.x0[..., None, :])
                outcomes = np.where(allowed, outcomes, np.nan)
            self.driver.best.add(points, outcomes, None if in_all(real) else real)
            self._settle()

    def _take_last_ask(self, outcomes: Array) -> None:
        self.whole = False
        self.driver.best.add(self.last, outcomes, self.needed)
        if self.needed is not None:
            self._filler[:] = 0
        alone = len(self.ledgers) == 1 and self.ledgers[0].loop.runs.ndim == outcomes.ndim - 2
        for ledger in self.ledgers:
            request = ledger.request
            assert request is not None
            request.outcomes = outcomes if alone else outcomes[ledger.loop.runs, : request.size]
            self._answer(ledger)

    def _match(self, points: Array, outcomes: Array) -> Array:
        """Enter any points in the books, and return which of them are not filler."""
        whole, self.whole = self.whole, False
        batch, count = self.driver.search.batch, points.shape[-2]
        if whole and not batch and _identical(points, self.last[:count]):
            self.ledgers[0].lots[0].fill(slice(count), outcomes)
            return np.ones(count, bool)
        points = points.reshape(-1, *points.shape[-2:])
        outcomes = outcomes.reshape(-1, *outcomes.shape[-2:])
        x0 = np.atleast_2d(self.driver.space.x0)
        fillers = (x0, as_float32(x0)) if self._filler.any() else ()
        real, (foreign, own) = np.ones((len(x0), count), bool), np.zeros((2, len(x0), count), bool)
        for ledger in self.ledgers:
            ledger.index()
            runs = ledger.loop.runs
            for run in runs.reshape(-1).tolist():
                for column, point in enumerate(points[run]):
                    name = key(run, point)
                    if ledger.take(name, outcomes[run, column]):
                        continue
                    if self._filler[run] and any((point == x[run]).all() for x in fillers):
                        self._filler[run] -= 1
                        real[run, column] = False
                    else:
                        foreign[run, column], own[run, column] = True, not self._is_late(name)
            if (columns := np.atleast_2d(foreign[runs]).any(axis=0)).any():
                lot = Lot(points[runs][..., columns, :], told=foreign[runs][..., columns])
                lot.outcomes = outcomes[runs][..., columns, :]
                ledger.foreign.append(lot)
                ledger.own = ledger.own + own[runs].sum(axis=-1)
        return real.reshape(*batch, count)

    def _settle(self) -> None:
        """Learn wherever nothing more is expected."""
        if not self.begun:
            warm.start(self.driver, self.ledgers)
            return
        for ledger in self.ledgers:
            if not ledger.expecting():
                self._close(ledger)

    def pending(self) -> list[Array]:
        """For each run, the points of the open generation that are out."""
        pending = [np.empty((0, self.driver.space.n))] * self.driver.runs
        for ledger in self.ledgers:
            for lot in ledger.lots:
                out, points = lot.out(), lot.points[..., : lot.issued, :]
                for row, run in each_run(ledger.loop.runs):
                    pending[run] = np.concatenate((pending[run], points[row][out[row]]))
        return pending

    def _open(self, count: int | None) -> None:
        """Give each loop a request that needs a point."""
        for ledger in self.ledgers:
            if ledger.request is not None or ledger.spares:
                self._close(ledger)
        while True:
            for ledger in self.ledgers:
                if ledger.request is None and not ledger.open(count, self.driver.outward).size:
                    self._answer(ledger)
                    break
            else:
                return

    def _close(self, ledger: Ledger) -> None:
        if ledger.answered():
            self._answer(ledger)
        elif ledger.enough():
            population = self._gathered(ledger, lapsed=True)
            assert population is not None
            self._remember(ledger.index())
            self.driver.learn(ledger.loop, population)
            self._renew(ledger)

    def _answer(self, ledger: Ledger) -> None:
        """Give the recipe the values of its round."""
        loop, lot, request = ledger.loop, ledger.request, ledger.loop.request
        assert lot is not None
        assert request is not None
        if request.needed is None:
            values = self.driver.values(loop, lot.points, lot.outcomes)
        else:
            values = np.zeros(request.needed.shape)
            if lot.size:
                some = self.driver.values(loop, lot.points, lot.outcomes, lot.needed)
                values[..., ledger.columns()] = np.where(lot.needed, some, 0)  # type: ignore[arg-type]
        ledger.request = None
        if not (ledger.spares or ledger.foreign):
            if self.driver.tell(loop, values, None):
                self._renew(ledger)
            return
        out = ledger.index()
        if self.driver.tell(loop, values, self._gathered(ledger, lapsed=False)):
            self._remember(out)
            self._renew(ledger)

    def _gathered(self, ledger: Ledger, lapsed: bool) -> Population | None:
        if (gathered := ledger.gathered(lapsed, self.driver.frame.inward)) is None:
            return None
        population, points, outcomes = gathered
        return population.with_values(self.driver.values(ledger.loop, points, outcomes))

    def _renew(self, ended: Ledger) -> None:
        """Open new books for the loop, or for those that have taken its runs."""
        ended.clear()
        loops = self.driver.search.loops
        if loops is not self._loops:
            known = {id(ledger.loop): ledger for ledger in self.ledgers}
            self.ledgers = [known.get(id(loop)) or Ledger(loop) for loop in loops]
            self._loops = loops

    def _remember(self, out: dict[bytes, Any]) -> None:
        """Note the points that are out as their generation ends."""
        for name, places in out.items():
            self._late[name] = self._late.get(name, 0) + len(places)
        if len(self._late) > 2 * MOST_LATE:
            self._late = dict(list(self._late.items())[-MOST_LATE:])

    def _is_late(self, name: bytes) -> bool:
        if (count := self._late.pop(name, 0)) > 1:
            self._late[name] = count - 1
        return count > 0

    def _stacked(self, lots: list[tuple[Array, Array | None]]) -> tuple[Array, Array | None]:
        """The loops' points as one array, with x0 as filler."""
        points, needed = lots[0]
        if not self.driver.search.batch:
            return points, None
        if len(lots) == 1 and needed is None and points.ndim == 3:
            return points, None
        filler = self.driver.space.x0[:, None, :]
        points = np.repeat(filler, max(lot[0].shape[-2] for lot in lots), axis=1)
        needed = np.zeros(points.shape[:-1], bool)
        for ledger, (rows, mask) in zip(self.ledgers, lots, strict=True):
            place = ledger.loop.runs, slice(rows.shape[-2])
            points[place], needed[place] = rows, True if mask is None else mask
        if needed.all():
            return points, None
        return np.where(needed[..., None], points, filler), needed

    def snapshot(self) -> dict[str, Any]:
        names = np.frombuffer(b"".join(self._late), np.uint8).reshape(-1, 12)
        return {
            "ledgers": [ledger.snapshot() for ledger in self.ledgers],
            "last": self.last,
            "needed": self.needed,
            "whole": self.whole,
            "begun": self.begun,
            "late": (names, np.array(list(self._late.values()), dtype=int)),
            "filler": self._filler,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for ledger, stored in zip(self.ledgers, snapshot["ledgers"], strict=True):
            ledger.restore(stored)
        self.last, self.needed = snapshot["last"], snapshot["needed"]
        self.whole, self.begun = snapshot["whole"], snapshot["begun"]
        names, counts = snapshot["late"]
        self._late = dict(zip(map(bytes, names), counts.tolist(), strict=True))
        self._filler = snapshot["filler"]


def _identical(points: Array, asked: Array) -> bool:
    if points.shape != asked.shape or points.dtype != asked.dtype:
        return False
    return points.tobytes() == asked.tobytes() if points.size < FEW else in_all(points == asked)


def _joined(pieces: list[tuple[Array, Array | None]]) -> tuple[Array, Array | None]:
    if len(pieces) == 1:
        return pieces[0]
    masks = [np.ones(rows.shape[:-1], bool) if mask is None else mask for rows, mask in pieces]
    return np.concatenate([rows for rows, _ in pieces], axis=-2), np.concatenate(masks, axis=-1)
