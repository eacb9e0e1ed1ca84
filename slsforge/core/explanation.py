"""A recipe in words: the questions, their answers, and what differs between two recipes."""

import textwrap
from collections.abc import Iterator
from html import escape
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from slsforge.core import compatibility
from slsforge.core.model import Sizes
from slsforge.core.part import Features, Part
from slsforge.core.plan import plan
from slsforge.core.slots import QUESTIONS, SLOTS

if TYPE_CHECKING:
    from slsforge.core.recipe import Recipe


class Answer(NamedTuple):
    """One slot of a recipe. `part` is what runs in the dimension asked for, `given` as written.

    `number` is "Q1" to "Q8", or empty. `settings` holds (dotted key, value as text, meaning).
    """

    slot: str
    number: str
    question: str
    given: Part
    part: Part
    settings: list[tuple[str, str, str]]
    remark: str


def question(slot: str) -> tuple[str, str]:
    """A slot's number, if it has one, and its question."""
    kind = SLOTS[slot]
    return f"Q{QUESTIONS.index(kind) + 1}" if kind in QUESTIONS else "", kind.describe()[0]


def remark(part: Part, features: Features) -> str:
    """What of an answer has no effect, in the words that every view of a recipe uses."""
    why = part.no_effect(features)
    return f"no effect here: {why}" if why else part.remark(features) or ""


def answers(recipe: "Recipe", n: int) -> list[Answer]:
    if not (isinstance(n, Integral) and 1 <= n <= 10**9):
        raise ValueError(f"n must be a whole number from 1 to 1,000,000,000, not {n!r}.")
    running = compatibility.for_dimension(recipe.parts, n)
    features = compatibility.features(running)
    sizes = plan(recipe, n, runs=0).sizes
    return [
        Answer(
            slot,
            *question(slot),
            recipe.parts[slot],
            part,
            list(_settings(part, part.worked_out(sizes._asdict(), sizes), sizes)),
            remark(part, features),
        )
        for slot, part in running.items()
    ]


def _settings(
    part: Part, ready: Part, sizes: Sizes, at: str = ""
) -> Iterator[tuple[str, str, str]]:
    for key, setting in part.settings.items():
        given, value = getattr(part, key), getattr(ready, key)
        if isinstance(given, Part):
            yield at + key, given.name, setting.doc
            yield from _settings(given, value, sizes, f"{at}{key}.")
            continue
        if given is None:
            value = ready.left_out(key, sizes)
        words = f"{value:.4g}" if isinstance(value, float) else str(value).lower()
        if given is None:
            words = "not set" if value is None else f"{words} (worked out)"
        yield at + key, words if given in (None, value) else f"{given} = {words}", setting.doc


def text(recipe: "Recipe", n: int) -> str:
    rows = answers(recipe, n)
    ready = plan(recipe, n, runs=0)
    sizes = ready.sizes
    lines = [recipe.name + (f": {recipe.summary}" if recipe.summary else "")]
    lines += [f"Source: {recipe.source}"] if recipe.source else []
    lines.append(
        f"For n = {n}: offspring (λ) = {sizes.offspring}, selected (μ) = {sizes.selected}, "
        f"mu_eff = {sizes.mu_eff:.4g}; the shape suggests the rate "
        f"{ready.parts.shape.suggested_rate(sizes):.4g}."
    )
    for row in rows:
        lines += ["", f"{row.number} {row.slot}: {row.question}".strip()]
        if row.given != row.part:
            lines.append(f"  {row.given}, so for this n:")
        for part in row.part.walk():
            summary, details = part.describe()
            lines.append(f"  {part.name}: {summary}")
            lines += [textwrap.indent(details, "      ")] if details else []
        lines += [f"    {key} = {value}" for key, value, _ in row.settings]
        lines += [f"    ({row.remark})"] if row.remark else []
    return "\n".join(lines)


def html(recipe: "Recipe") -> str:
    """The table of answers, for notebooks."""

    def row(*cells: Any, tag: str = "td") -> str:
        inside = "".join(f'<{tag} style="text-align:left">{escape(str(c))}</{tag}>' for c in cells)
        return f"<tr>{inside}</tr>"

    remarks = _remarks(recipe)
    rows = [
        row(" ".join(question(slot)), slot, f"{part} ({remarks[slot]})" if remarks[slot] else part)
        for slot, part in recipe.parts.items()
    ]
    caption = escape(": ".join(filter(None, (recipe.name, recipe.summary))))
    head = row("Question", "Slot", "Answer", tag="th")
    return f"<table><caption>{caption}</caption>{head}{''.join(rows)}</table>"


def _remarks(recipe: "Recipe") -> dict[str, str]:
    """The remarks that hold in every dimension."""
    each = [
        {slot: remark(part, compatibility.features(parts)) for slot, part in parts.items()}
        for parts in compatibility.variants(recipe.parts).values()
    ]
    return {slot: each[0][slot] if all(one[slot] for one in each) else "" for slot in SLOTS}


class Differences(dict[str, tuple[Part, Part]]):
    """The two parts of each slot in which two recipes differ. It prints as a list."""

    def __init__(self, first: "Recipe", second: "Recipe") -> None:
        pairs = {slot: (part, second.parts[slot]) for slot, part in first.parts.items()}
        super().__init__({slot: pair for slot, pair in pairs.items() if pair[0] != pair[1]})
        self._remarks = _remarks(first), _remarks(second)

    def sides(self, slot: str) -> list[str]:
        """Both answers in words."""
        return [
            f"{part} ({remarks[slot]})" if remarks[slot] else str(part)
            for part, remarks in zip(self[slot], self._remarks, strict=True)
        ]

    def __repr__(self) -> str:
        rows = [f"{question(s)[0]} {s}: {' -> '.join(self.sides(s))}".strip() for s in self]
        return "\n".join(rows) or "The answers are the same."
