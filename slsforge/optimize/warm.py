"""A warm start: what becomes of the points that are told before the first ask."""

import numpy as np

from slsforge.optimize.driver import Driver
from slsforge.optimize.ledger import Ledger, Lot

FEWEST = 5
"""Fewer points, or fewer than λ, only join the first generation."""
OUTLIER = 5.0
"""How many times as far from the middle of the best points as the typical one is too far."""


def start(driver: Driver, ledgers: list[Ledger]) -> None:
    """Keep the best points, and begin each run at the best one that is not far from the rest."""
    centers = np.empty((driver.runs, len(driver.space.free)))
    for ledger in ledgers:
        loop, count = ledger.loop, _enough(ledger)
        if not np.all(ledger.own >= count):
            return
        points = np.concatenate([lot.points for lot in ledger.foreign], axis=-2)
        outcomes = np.concatenate([lot.outcomes for lot in ledger.foreign], axis=-2)
        values, violation = outcomes[..., 0], driver.constraints.excess(outcomes[..., 1:])
        rows = np.lexsort((values, violation, np.isnan(values)))[..., :count, None]
        points, outcomes = (np.take_along_axis(each, rows, -2) for each in (points, outcomes))
        ledger.foreign = [Lot(points, told=np.ones(points.shape[:-1], bool), outcomes=outcomes)]

        with np.errstate(all="ignore"):
            best = driver.frame.first_centers(points)
            distance = np.abs(best - np.median(best, axis=-2, keepdims=True)).max(axis=-1)
            fit = distance <= OUTLIER * np.median(distance, axis=-1, keepdims=True)
        fit &= outcomes[..., 0] < np.inf
        chosen = np.take_along_axis(best, fit.argmax(axis=-1)[..., None, None], -2)[..., 0, :]
        centers[loop.runs] = np.where(fit.any(axis=-1)[..., None], chosen, loop.model.center)
    if not all((centers[ledger.loop.runs] == ledger.loop.model.center).all() for ledger in ledgers):
        driver.begin_at(centers)
        for ledger, loop in zip(ledgers, driver.search.loops, strict=True):
            ledger.loop = loop


def finish(ledgers: list[Ledger]) -> None:
    """Points that have chosen the start teach no more: they could shrink the model at once."""
    for ledger in ledgers:
        if np.all(ledger.own >= _enough(ledger)):
            ledger.foreign = []
        ledger.own = 0


def _enough(ledger: Ledger) -> int:
    return max(FEWEST, ledger.loop.sizes.offspring)
