"""Wrappers that keep a base's law for each draw, and spread a generation's draws more evenly."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import attrs
import numpy as np

from slsforge.core.errors import IncompatibleParts, RecipeError
from slsforge.core.generation import Generation
from slsforge.core.model import Array, Setup, Sizes
from slsforge.core.part import Part, part
from slsforge.core.settings import nested
from slsforge.core.slots import Base
from slsforge.core.stream import Stream

SOBOL_DIMENSIONS = 21_201
"""As many as SciPy has direction numbers for."""
SOBOL_POINTS = 1024
_CELLS = 2**30


@attrs.frozen(kw_only=True, slots=False, eq=False, repr=False)
class Spread(Base):
    """A base with the law of another, whose draws depend on each other."""

    batched = True
    base: Base = nested("gaussian", "base", "The law of each draw.")

    @property
    def gaussian(self) -> bool:
        return self.base.gaussian

    def init(self, setup: Setup) -> Any:
        return self.base.init(setup)

    def update(self, state: Any, generation: Generation) -> Any:
        return self.base.update(state, generation)

    def publish(self, state: Any) -> Mapping[Any, Any]:
        return self.base.publish(state)

    def to_gaussian(self, draws: Array) -> Array:
        return self.base.to_gaussian(draws)

    def from_gaussian(self, draws: Array) -> Array:
        return self.base.from_gaussian(draws)

    def log_density(self, draws: Array) -> Array:
        return self.base.log_density(draws)

    def _refuse_inside(self, *kinds: type[Part]) -> None:
        for inner in self.base.walk():
            if isinstance(inner, kinds):
                raise IncompatibleParts(
                    f'"{self.name}" would undo the pattern of the "{inner.name}" draws inside it. '
                    'From the outside in, nest "mirrored", "orthogonal", "quasi-random".'
                )


@part("mirrored")
class Mirrored(Spread):
    """Follows each draw with its mirror image, so that one of the two goes downhill.

    The draws are z₁, −z₁, z₂, −z₂, … Selected images cancel, which would shorten every path and
    shrink the step. So unless selection is pairwise, paths take 1/μ_eff − (1 − 1/μ_eff)/(λ − 1)
    for the variance of the mean. Brockhoff et al. 2010; Glasmachers and Krause 2020.
    """

    batched = True

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        half = self.base.draw(state, random, (count + 1) // 2, n)
        pairs = np.stack((half, -half), axis=-2)
        return pairs.reshape(*half.shape[:-2], -1, n)[..., :count, :]

    def correlation(self, count: int) -> float:
        return -2 * (count // 2) / max(1, count * (count - 1))

    def gives(self) -> Collection[str]:
        return ("mirrored",)


@part("orthogonal")
class Orthogonal(Spread):
    """Puts the draws at right angles to each other, n at a time, and keeps their lengths.

    Gram-Schmidt on the Gaussian images of the draws. Wang, Emmerich and Bäck 2014.
    """

    batched = True

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self._refuse_inside(Mirrored)

    def draw(self, state: Any, random: Stream, count: int, n: int) -> Array:
        draws = self.to_gaussian(self.base.draw(state, random, count, n))
        batch, whole = draws.shape[:-2], count // n * n
        blocks = _at_right_angles(draws[..., :whole, :].reshape(*batch, whole // n, n, n))
        rest = _at_right_angles(draws[..., whole:, :])
        return self.from_gaussian(np.concatenate((blocks.reshape(*batch, whole, n), rest), axis=-2))


def _at_right_angles(rows: Array) -> Array:
    if not rows.size:
        return rows
    directions, triangle = np.linalg.qr(rows.mT)
    # Without the signs of the diagonal, the directions would lean to one side.
    lengths = np.copysign(np.linalg.norm(rows, axis=-1), np.linalg.diagonal(triangle))
    return directions.mT * lengths[..., None]


@part("quasi-random")
class QuasiRandom(Spread):
    """Takes the draws from a Sobol sequence, which fills space more evenly than chance does.

    z = Φ⁻¹(u), moved to the same quantile of `base`. The sequence goes on across generations. Each
    run, and each 1,024 points, have a random digital shift of their own. Paths allow for the
    draws' cancelling, as with mirrored ones. Teytaud and Gelly 2007.
    """

    batched = True

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self._refuse_inside(Spread)

    def for_dimension(self, n: int) -> Part:
        if n > SOBOL_DIMENSIONS:
            raise RecipeError(
                f'"quasi-random" has a sequence for up to {SOBOL_DIMENSIONS:,} variables, not '
                f'{n:,}. Use "orthogonal" or "mirrored".'
            )
        return super().for_dimension(n)

    def init(self, setup: Setup) -> Array:
        return setup.random.uniform(setup.n)

    def update(self, state: Array, generation: Generation) -> Array:
        return state

    def publish(self, state: Array) -> Mapping[Any, Any]:
        return {}

    def draw(self, state: Array, random: Stream, count: int, n: int) -> Array:
        from scipy.special import ndtri

        rounds, places = np.divmod(random.advance(count) + np.arange(count), SOBOL_POINTS)
        shifts = ((rounds[:, None] + 1) * state[..., None, :] % 1 * _CELLS).astype(np.uint32)
        return self.from_gaussian(ndtri(((_sobol(n)[places] ^ shifts) + 0.5) / _CELLS))

    def correlation(self, count: int) -> float:
        # The sum of consecutive draws varies about as much as two independent ones would.
        return -max(0, count - 2) / max(1, count * (count - 1))

    def footprint(self, sizes: Sizes) -> tuple[float, str]:
        return 3 * sizes.offspring * sizes.n, ""


@lru_cache(maxsize=8)
def _sobol(n: int) -> Array:
    """The first points of the sequence, as whole numbers of cells."""
    from scipy.stats import qmc

    return (qmc.Sobol(n, scramble=False).random(SOBOL_POINTS) * _CELLS).astype(np.uint32)
