"""Ask and tell."""

from typing import Any

import numpy as np

from slsforge.core.model import Array, Model
from slsforge.core.search import Search
from slsforge.core.stream import run_seeds
from slsforge.files.recipes import RecipeLike
from slsforge.files.recipes import recipe as find_recipe


class Optimizer:
    """A recipe at work: ask for points, evaluate them, and tell their values."""

    def __init__(
        self,
        recipe: RecipeLike,
        x0: Any,
        sigma0: Any = None,
        *,
        seed: Any = None,
        runs: int | None = None,
    ) -> None:
        self.recipe = find_recipe(recipe)
        x0 = np.array(x0, dtype=float, ndmin=1)
        batch = () if runs is None else (runs,)
        centers = np.broadcast_to(x0, (*batch, x0.shape[-1]))
        sigma = 1.0 if sigma0 is None else sigma0
        self._search = Search(self.recipe, centers, sigma, run_seeds(seed, runs or 1))
        self._x, self._fun = centers.copy(), np.full(batch, np.inf)
        self._nfev = self._nit = 0

    def ask(self) -> Array:
        """The points to evaluate: (k, n), or (runs, k, n)."""
        loops = self._search.loops
        if loops[0].runs.shape == self._search.batch:
            return loops[0].ask().points.copy()
        return np.stack([loop.ask().points for loop in loops])

    def tell(self, points: Array, values: Any) -> None:
        """The values of the points of the last `ask`."""
        values = np.array(values, dtype=float)
        best = np.argsort(values)[..., :1]
        least = np.take_along_axis(values, best, -1)[..., 0]
        better = least < self._fun
        point = np.take_along_axis(points, best[..., None], -2)[..., 0, :]
        self._x = np.where(better[..., None], point, self._x)
        self._fun = np.where(better, least, self._fun)
        self._nfev, self._nit = self._nfev + values.shape[-1], self._nit + 1
        for loop in self._search.loops:
            self._search.tell(loop, values[loop.runs] if self._search.batch else values)

    @property
    def model(self) -> Model:
        return self._search.loops[0].model

    @property
    def stop(self) -> Any:
        names = [tuple(reason.name for reason in reasons) for reasons in self._search.stops]
        return names if self._search.batch else names[0]

    @property
    def result(self) -> Any:
        from scipy.optimize import OptimizeResult

        return OptimizeResult(x=self._x.copy(), fun=self._fun[()], nfev=self._nfev, nit=self._nit)
