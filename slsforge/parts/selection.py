"""How many points are drawn, and which of them are selected and survive."""

from slsforge.core.errors import RecipeError
from slsforge.core.model import Counts
from slsforge.core.part import part
from slsforge.core.settings import count
from slsforge.core.slots import Selection


@part("comma", default=True)
class Comma(Selection):
    """Selects the best of the offspring; no point outlives its generation.

    The (μ, λ) scheme, or truncation selection. Hansen, Arnold and Auger 2015, Section 2.1.
    """

    batched = True
    formula_names = ("n", "offspring")
    offspring: int | None = count(None, "λ; if not set, the smallest that suits every part.")
    selected: int | None = count(None, "μ; if not set, half of λ.")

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
        self._check(offspring, selected)
        return Counts(offspring, selected, offspring - selected)

    def gives(self) -> tuple[str, ...]:
        return ("one-selected",) if self.selected == 1 else ()

    def _count(self, key: str, **variables: float) -> int:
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
