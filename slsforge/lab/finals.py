"""The end of `design`: the leaders meet on new instances, and then the slow recipes challenge."""

from __future__ import annotations

import math
from collections.abc import Sequence

from slsforge.core.recipe import Recipe
from slsforge.lab.contest import Contest, Times

#: A slow challenger that is not eliminated runs on a third of a unit of instances, on 1, then on 3.
SLOW_RUNGS = (1 / 3, 1, 3)


class Finals:
    """`ranking` has the finalists, best first, on instances that chose none of them."""

    def __init__(self, contest: Contest, finalists: Sequence[Recipe], instances: range) -> None:
        self.contest, self.instances = contest, instances
        self._times = dict(zip(finalists, contest.run(finalists, instances), strict=True))
        self.ranking = sorted(finalists, key=lambda one: contest.cost(self._times[one]))
        self.eliminated = 0

    def winner(self, challengers: Sequence[Recipe], unit: int) -> Recipe:
        """The best finalist, or a challenger that beats it on the same instances.

        A third of the challengers pass each rung. From the second on, they must also lead it.
        """
        holder, alive, done = self.ranking[0], list(challengers), 0
        times: dict[Recipe, Times] = {}
        for rung in SLOW_RUNGS:
            count = math.ceil(rung * unit)
            self.eliminated = len(challengers) - len(alive)
            costs = self.contest.go_on(times, alive, self.instances[done:count])
            alive = sorted(alive, key=costs.__getitem__)[: math.ceil(len(alive) / 3)]
            if done:
                bar = self.contest.cost(Times(*(one[..., :count] for one in self._times[holder])))
                alive = [one for one in alive if costs[one] < bar]
            done = count
        return alive[0] if alive else holder
