"""Whether a distribution that shrinks does so on a slope, or around a minimum.

Around a minimum, the way that the center came says little about where the good points lie now.
On a slope, the point farthest ahead is among the better ones and the point farthest behind among
the worse, check after check.

A small population gives too little of that evidence, and counts wins in its place. On a slope half
of the new points beat their parents' mean value, however small the steps; near a minimum fewer do.
In one variable no count is needed: on a slope the best point is always the outermost on one side.
"""

from typing import NamedTuple

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Model, Setup
from slsforge.core.operators import per_run
from slsforge.core.runs import at_most, in_any, summed, where
from slsforge.parts.heredity import fresh

FEWEST = 20
"""A smaller population gives too little evidence: a healthy one on a ridge looks the same."""
CHANCE, CERTAIN = 0.35, 0.8
"""The share of checks that see a slope: around a minimum, and at least on a slope."""
HORIZON, LOSING, WINNING = 150, 0.38, 0.42
"""Of about HORIZON recent points on a slope, the share that wins is seldom below WINNING, and
hardly ever below LOSING."""


class Trail(NamedTuple):
    """The center at the last check, and the recent share of checks that saw a slope.

    The spread of the values was `before` until the slope was seen, and `last` at the last check
    that could tell.
    """

    center: Array
    share: Array
    before: Array
    last: Array


def start(setup: Setup) -> Trail:
    return Trail(setup.center, *np.zeros((3, *setup.batch)))


def follow(trail: Trail, generation: Generation, spread: Array, telling: Array) -> Trail:
    """Add a generation's evidence, in the runs whose values are `telling`, not rounding errors."""
    model, size = generation.model, generation.population.size
    if size < FEWEST:
        return trail
    came = model.shape.solve((model.center - trail.center)[..., None, :])[..., 0, :]
    ahead = np.matvec(generation.whitened, came)
    sloping = (2 * ahead.argmax(axis=-1) < size - 1) & (2 * ahead.argmin(axis=-1) >= size)
    share = trail.share + 0.2 * telling * (sloping - trail.share)
    last = where(telling, spread, trail.last)
    return Trail(model.center, share, where(share < CHANCE, last, trail.before), last)


class Wins(NamedTuple):
    """The recent share of wins, each weighted within its generation by how far it won.

    New values differed from that mean by `last`, and by `before` when it was last low. In one
    variable these are widths, and the best point was last the outermost on this `side`, or on none.
    """

    share: Array
    before: Array
    last: Array
    side: Array


def no_wins(setup: Setup) -> Wins:
    return Wins(np.full(setup.batch, WINNING)[()], *np.zeros((3, *setup.batch)))


def count_wins(wins: Wins, generation: Generation) -> Wins:
    """Add the new points whose values differ from their parents' mean by more than rounding."""
    n, offspring, _, _ = generation.sizes
    if signals.STEERED.of(generation):  # A model that leads to a minimum wins as on a slope.
        return wins._replace(share=0 * wins.share)
    if n == 1:
        return wins if offspring >= FEWEST else _follow_side(wins, generation)
    # One point a generation is enough to raise a suspicion; then all of them count.
    suspect = wins.share > LOSING
    due = True if generation.number % offspring == 0 else suspect
    if not in_any(due) or offspring >= FEWEST:
        return wins
    previous, weights = generation.previous, generation.weights.positive
    if previous is None or previous.size < weights.shape[-1]:
        return wins
    parent = summed(previous.values[..., : weights.shape[-1]] * weights)
    gaps = generation.values - per_run(parent)
    if "origin" in generation.traits:
        gaps[~generation.shared(fresh)] = 0
    total = summed(abs(gaps))
    won = (1 - summed(gaps) / total) / 2
    # An invalid value is a loss.
    won, telling = where(won == won, won, 0.0), where(total <= 1e-12 * abs(parent), False, due)
    horizon = HORIZON + where(suspect, 20 * offspring, 0)
    # At first the share is nearly the mean of all that was seen: a collapse can be over quickly.
    horizon = at_most(horizon, 30 + (generation.number + 5) * offspring)
    share = wins.share + where(telling, offspring / horizon, 0.0) * (won - wins.share)
    last = where(telling, where(total < np.inf, total, wins.last), wins.last)
    before = where((share < LOSING) | (wins.before == 0), last, wins.before)
    return Wins(share, before, last, wins.side)


def _follow_side(wins: Wins, generation: Generation) -> Wins:
    """A best point between others, or on the other side, shows a minimum and starts all anew."""
    places, values = generation.population.points[..., 0].T, generation.values.T
    ordered = np.sort(places, axis=0)
    side = 1.0 * (places[0] == ordered[-1]) - (places[0] == ordered[0])
    telling = ~(values[-1] - values[0] <= 1e-12 * abs(values[0]))  # An invalid value tells too.
    last = where(telling, ordered[-1] - ordered[0], wins.last)
    before = where(telling & (side * wins.side <= 0), last, wins.before)
    return Wins(where(telling, 1.0, wins.share), before, last, where(telling, side, wins.side))


def kept_winning(wins: Wins) -> Array:
    """Whether the differences between values have all but vanished, with no fall in the wins."""
    return (wins.share > WINNING) & (wins.last < 1e-6 * wins.before)


def is_fading(trail: Trail) -> Array:
    """On a slope with a spread that has faded: one that ends in a plateau ends abruptly."""
    return (trail.share > CERTAIN) & (trail.last < 0.01 * trail.before)


def has_flattened(trail: Trail, model: Model, level: Array) -> Array:
    """Whether the distribution has lost its extent down the slope, though not across it."""
    suspect = (trail.share > CERTAIN) & (trail.last < 1e-4 * trail.before)
    if not in_any(suspect):
        return suspect
    return suspect & (is_thin(model) | (trail.last < 1e-13 * abs(level)))


def is_thin(model: Model) -> Array:
    """Whether the shortest axis is a millionth of the longest or less, without a decomposition."""
    # A direction that is aligned with nothing is stretched as much as the thinnest axis is short.
    direction = np.sin(np.arange(1, model.center.shape[-1] + 1))
    whitened = model.shape.solve(np.broadcast_to(direction, model.center.shape)[..., None, :])
    stretch = np.abs(whitened).max(axis=(-2, -1))
    return stretch * np.sqrt(model.shape.variances.max(axis=-1)) > 1e6
