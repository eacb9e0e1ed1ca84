"""A declared last word on the whole update."""

import numpy as np

from slsforge.core import signals
from slsforge.core.generation import Generation
from slsforge.core.model import Model, Setup
from slsforge.core.operators import Dense, Diagonal, Operator, spectral
from slsforge.core.part import Features, Need, part
from slsforge.core.settings import number
from slsforge.core.slots import Correction


@part("none", default=True)
class NoCorrection(Correction):
    """Leaves the update as the eight answers have made it.

    Pošík 2010, Algorithm 1.
    """

    batched = True


@part("damping")
class Damping(Correction):
    """Takes only a share of each generation's update.

    m ← m + η_m (m′ − m);  σ ← σ (σ′/σ)^η_σ;  C ← C + η_C (C′ − C), where the primes mark what the
    other answers propose. With constant shares, this is the update that Nomura, Akimoto and Ono
    (2023) adapt.
    """

    batched = True
    center: float = number(0.5, "η_m: the share of the center's move.", at_least=0, at_most=1)
    step: float = number(0.5, "η_σ: the share of the step's change.", at_least=0, at_most=1)
    shape: float = number(0.5, "η_C: the share of the shape's change.", at_least=0, at_most=1)

    @property
    def needs(self) -> tuple[Need, ...]:  # type: ignore[override]
        remedy = 'Use the shape "full" or "diagonal", or set `correction.shape = 1`.'
        need = Need("adopting-shape", "hands the shape a matrix to take", remedy, "shape")
        return () if self.shape == 1 else (need,)

    def correct(self, state: None, generation: Generation) -> Model:
        old, new = generation.model, generation.next_model
        center = old.center + self.center * (new.center - old.center)
        step = old.step * (new.step / old.step) ** self.step
        return Model(
            center, step, new.shape if self.shape == 1 else self._between(old, new), new.law
        )

    def _between(self, old: Model, new: Model) -> Operator:
        share = self.shape
        if isinstance(new.learned.shape, Diagonal):
            return Diagonal(
                np.sqrt((1 - share) * old.shape.variances + share * new.shape.variances)
            )
        # In the old shape's coordinates, so that those of the draws turn as little as they can.
        change = old.shape.solve(new.shape.dense().mT)
        root = spectral(lambda values: np.sqrt(1 - share + share * abs(values)), change.mT @ change)
        return Dense(old.shape.dense() @ root)


@part("noise-widening")
class NoiseWidening(Correction):
    """Widens a persistent step while the evaluation raises its effort against noise.

    σ ← σ · change^power, with change the factor on the effort of `noise-handling`. Farther points
    differ by more than the noise. Hansen, Niederberger, Guzzella and Koumoutsakos 2009.
    """

    batched = True
    power: float = number(1.0, "How closely the step follows the effort.", at_least=0, at_most=4)

    def init(self, setup: Setup) -> float:
        return self.power * setup.persistent

    def correct(self, state: float, generation: Generation) -> Model:
        model = generation.next_model
        return model._replace(step=model.step * signals.EFFORT_CHANGE.of(generation) ** state)

    def no_effect(self, features: Features) -> str | None:
        if "noisy-values" not in features.gives:
            return "the evaluation measures no noise"
        return None if "persistent-step" in features.gives else "the step is not persistent"
