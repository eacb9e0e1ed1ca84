"""A recipe in words: the questions, their answers, and what differs between two recipes."""

import textwrap
from collections.abc import Iterator
from html import escape
from numbers import Integral
from typing import Any, NamedTuple, Protocol

from slsforge.core import compatibility
from slsforge.core.errors import RecipeError
from slsforge.core.model import Sizes
from slsforge.core.part import Part
from slsforge.core.plan import plan
from slsforge.core.register import default_part
from slsforge.core.slots import QUESTIONS, SLOTS

FEW_VARIABLES = 64
"""Up to this n, `no_effect` looks for answers that are idle in a low dimension only."""


class Recipe(compatibility.Answers, Protocol):
    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def source(self) -> str: ...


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


def stated(recipe: Recipe) -> list[str]:
    """The eight questions, and the other slots where they are not at their default."""
    return [s for s, part in recipe.parts.items() if question(s)[0] or part != default_part(s)]


def never_acting(recipe: Recipe) -> dict[str, str]:
    """The slots whose answer changes nothing in any run, with the reasons."""
    each = []
    for parts in compatibility.variants(recipe.parts).values():
        known = compatibility.features(parts)
        each.append({slot: part.no_effect(known) for slot, part in parts.items()})
    return {slot: each[0][slot] or "" for slot in stated(recipe) if all(one[slot] for one in each)}


def no_effect(recipe: Recipe) -> dict[str, str]:
    """Those, and the slots whose answer is idle at times, with the condition."""
    turns = list(compatibility.variants(recipe.parts))
    found = _idle(recipe, 1)
    for slot, why in found.items():
        fixed = not any(type(p).idle_at is not Part.idle_at for p in recipe.parts[slot].walk())
        sizes = turns if fixed else sorted({*turns, *range(1, FEW_VARIABLES + 2)})
        if acting := next((n for n in sizes[1:] if slot not in _idle(recipe, n)), None):
            found[slot] = f"up to n = {acting - 1}, {why}"
    return found | never_acting(recipe)


def _idle(recipe: Recipe, n: int) -> dict[str, str]:
    """Why or when each answer does nothing with `n` variables, if so."""
    parts = compatibility.for_dimension(recipe.parts, n)
    known, led = compatibility.features(parts), compatibility.features(parts, led=True)
    try:
        ready = plan(recipe, n, runs=0)
    except RecipeError:
        ready = None
    found = {}
    for slot in stated(recipe):
        part = parts[slot]
        why = part.no_effect(known) or part.idle_when(known)
        if not why and question(slot)[0] and "belief" in known.gives and part.no_effect(led):
            why = "it acts only while the metamodel rests or offers no curvature"
        if not why and ready is not None:
            why = getattr(ready.parts, slot).idle_at(ready.parts, ready.sizes)
        if why:
            found[slot] = why
    return found


def _remark(why: str | None, part: Part, parts: compatibility.Parts) -> str:
    """What of an answer has no effect, in the words that every view of a recipe uses."""
    known = compatibility.features(parts)
    if why:
        return f"no effect here: {why}" if part.no_effect(known) else f"idle at times: {why}"
    return next(filter(None, (inner.remark(known) for inner in part.walk())), "")


def answers(recipe: Recipe, n: int) -> list[Answer]:
    if not (isinstance(n, Integral) and 1 <= n <= 10**9):
        raise ValueError(f"n must be a whole number from 1 to 1,000,000,000, not {n!r}.")
    running = compatibility.for_dimension(recipe.parts, n)
    sizes, idle = plan(recipe, n, runs=0).sizes, _idle(recipe, n)
    return [
        Answer(
            slot,
            *question(slot),
            recipe.parts[slot],
            part,
            list(_settings(part, part.worked_out(sizes._asdict(), sizes), sizes)),
            _remark(idle.get(slot), part, running),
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


def text(recipe: Recipe, n: int) -> str:
    rows = [row for row in answers(recipe, n) if row.slot in stated(recipe)]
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


def html(recipe: Recipe) -> str:
    """The table of answers, for notebooks."""

    def row(*cells: Any, tag: str = "td") -> str:
        inside = "".join(f'<{tag} style="text-align:left">{escape(str(c))}</{tag}>' for c in cells)
        return f"<tr>{inside}</tr>"

    remarks = _remarks(recipe)
    rows = [
        row(" ".join(question(slot)), slot, f"{part} ({remarks[slot]})" if remarks[slot] else part)
        for slot, part in recipe.parts.items()
        if slot in stated(recipe)
    ]
    caption = escape(": ".join(filter(None, (recipe.name, recipe.summary))))
    head = row("Question", "Slot", "Answer", tag="th")
    return f"<table><caption>{caption}</caption>{head}{''.join(rows)}</table>"


def _remarks(recipe: Recipe) -> dict[str, str]:
    """The remarks that hold in every dimension, or say in which they do."""
    idle, variants = no_effect(recipe), compatibility.variants(recipe.parts).values()
    each = [{s: _remark(idle.get(s), part, v) for s, part in v.items()} for v in variants]
    return {slot: each[0][slot] if all(one[slot] for one in each) else "" for slot in SLOTS}


class Differences(dict[str, tuple[Part, Part]]):
    """The two parts of each slot in which two recipes differ. It prints as a list."""

    def __init__(self, first: Recipe, second: Recipe) -> None:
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
