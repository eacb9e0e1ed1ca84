"""Write the pages of the manual that come from the code: `python docs/generate.py`."""

import ast
import importlib
import inspect
import itertools
import pkgutil
import re
import textwrap
from pathlib import Path

import typer

import slsforge as sf
from slsforge.cli.app import app
from slsforge.core.explanation import never_acting, question
from slsforge.core.register import ANY_SLOT, registered
from slsforge.core.slots import QUESTIONS, SLOTS

NOTE = "<!-- Written by docs/generate.py: change the code, not this page. -->"
HOSTS = ("cma-es", "ml-eda")


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    cells = [[" ".join(str(cell).split()).replace("|", "\\|") for cell in line] for line in lines]
    return "\n".join("| " + " | ".join(line) + " |" for line in cells)


def built_in(slot, of=None):
    kinds = registered(slot).values()
    ours = [k for k in kinds if k.slot == (of or slot) and k.__module__.startswith("slsforge.")]
    return sorted(ours, key=lambda kind: kind.name)


def values(setting):
    if setting.kind == "nested":
        return f"a {setting.slot or 'slot'} part"
    if not setting.numeric:
        return ", ".join(setting.options) or {"flag": "true, false"}.get(setting.kind, "text")
    limits = {"≥": setting.at_least, ">": setting.above, "≤": setting.at_most}
    within = [f"{sign} {limit:g}" for sign, limit in limits.items() if abs(limit) < 1e9]
    return " ".join([setting.kind, ", ".join(within)])


def python_path(kind):
    """The shortest name by which a part can be imported from `slsforge`."""
    module = kind.__module__.split(".")
    for depth in range(2, len(module) + 1):
        if getattr(importlib.import_module(".".join(module[:depth])), kind.__name__, None) is kind:
            break
    return ".".join([*module[1:depth], kind.__name__])


def part_entry(kind):
    summary, details = kind.describe()
    yield f"### {kind.name}\n\n{summary} In Python: `{python_path(kind)}`."
    yield f"```text\n{details}\n```"
    rows = []
    for key, setting in kind.settings.items():
        default = getattr(kind(), key)
        default = "not set" if default is None else f"`{str(default).lower()}`"
        rows.append([f"`{key}`", default, values(setting), setting.doc])
    if rows:
        yield table(["Setting", "Default", "Values", "Meaning"], rows)


def parts_page():
    yield "# Parts"
    for slot in SLOTS:
        yield f"## {slot}\n\n{' '.join(question(slot)).strip()}"
        for kind in built_in(slot):
            yield from part_entry(kind)
    yield "## Any slot"
    for kind in built_in("base", ANY_SLOT):
        yield from part_entry(kind)


def documented(holder):
    """The docstrings of a module's or a class's attributes, which Python does not keep."""
    body = ast.parse(inspect.getsource(holder)).body
    found = {}
    for statement, following in itertools.pairwise(
        body[0].body if inspect.isclass(holder) else body
    ):
        match statement, following:
            case (
                ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                ast.Expr(ast.Constant(str(doc))),
            ):
                found[name] = inspect.cleandoc(doc)
    return found


def signals_page():
    yield f"# Signals\n\n{inspect.getdoc(sf.signals)}"
    yield "These are in `sf.signals`. The default holds while no part publishes the signal."
    rows = [
        [f"`{name}`", f"`{signal.default}`", doc]
        for name, doc in documented(sf.signals).items()
        if isinstance(signal := getattr(sf.signals, name), sf.Signal)
    ]
    yield table(["Signal", "Default", "Meaning"], rows)


def recipes_page():
    def answer(recipe, slot):
        names = " + ".join(part.name for part in recipe.parts[slot].walk())
        if slot in never_acting(recipe):
            return f"*{names}* (no effect here)"
        return f"{names} (idle at times)" if slot in recipe.no_effect() else names

    recipes = [sf.recipe(name) for name in sf.recipe_names()]
    yield "# The catalog\n\n`slsforge show NAME` gives a recipe's settings and formulas."
    rows = [[f"`{recipe.name}`", recipe.summary, recipe.source] for recipe in recipes]
    yield table(["Recipe", "What it does", "Source"], rows)
    yield "## Algorithm × question"
    slots = [*(kind.slot for kind in QUESTIONS), "selection"]
    rows = [[f"`{recipe.name}`", *(answer(recipe, slot) for slot in slots)] for recipe in recipes]
    yield table(["Recipe", *(f"{question(slot)[0]} {slot}" for slot in slots)], rows)


def compatibility_page():
    def attempt(host, *kinds):
        try:
            return host.replace(**{kind.slot: kind() for kind in kinds})
        except sf.IncompatibleParts as refusal:
            return str(refusal)

    def named(kind):
        return f"{kind.slot} `{kind.name}`"

    kinds = [kind for slot in SLOTS for kind in built_in(slot)]
    pairs = [(a, b) for a, b in itertools.combinations(kinds, 2) if a.slot != b.slot]
    refused, idle, count = {}, {}, 0
    for host in (sf.recipe(name).replace(selection="comma") for name in HOSTS):
        alone = {kind: attempt(host, kind) for kind in kinds}
        for kind, outcome in alone.items():
            if isinstance(outcome, str):
                refused.setdefault((named(kind), "anything but what it needs"), outcome)
                continue
            for slot, why in outcome.no_effect().items():
                idle.setdefault((slot, why), set()).add(named(kind))
        for one, other in pairs:
            outcome = attempt(host, one, other)
            count += isinstance(outcome, str)
            if isinstance(outcome, str) and not any(
                isinstance(alone[k], str) for k in (one, other)
            ):
                refused.setdefault((named(one), named(other)), outcome)
    yield textwrap.dedent(f"""\
        # Compatibility

        The {len(kinds)} built-in parts form {len(pairs):,} pairs from two slots. Each is
        built, with default settings,
        into `{HOSTS[0]}` (incremental) and `{HOSTS[1]}` (from scratch). Of
        these {2 * len(pairs):,} recipes, {count} are refused, for the reasons below. The
        tests run all the others.
        Only what is undefined is refused: a poor algorithm runs, and fails.

        ## Refused""")
    yield table(["Part", "With", "Why, and the way out"], [[*k, why] for k, why in refused.items()])
    yield "## Allowed, with no effect\n\n`explain()` and `diff` mark such an answer."
    rows = [[f"`{slot}`", ", ".join(sorted(names)), why] for (slot, why), names in idle.items()]
    yield table(["The answer to", "Is idle in a recipe with", "Why, or when"], rows)


def signature(member):
    """Names and defaults only: annotations and addresses differ between installations."""
    try:
        parameters = inspect.signature(member).parameters.values()
    except ValueError:
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(bare)))


def python_entry(name, member):
    text = f"{name}{signature(member)}\n\n{textwrap.indent(inspect.getdoc(member) or '', '    ')}"
    for key, doc in documented(member).items() if inspect.isclass(member) else ():
        text += f"\n\n    .{key}\n{textwrap.indent(doc, ' ' * 8)}"
    for key, inner in vars(member).items() if inspect.isclass(member) else ():
        shown = getattr(member, key, None)
        if key[0] != "_" and (inspect.isroutine(shown) or isinstance(inner, property)):
            call = signature(shown) if callable(shown) else ""
            if doc := inspect.getdoc(shown):
                text += f"\n\n    .{key}{call}\n{textwrap.indent(doc, ' ' * 8)}"
    return f"### {name}\n\n```text\n{text.rstrip()}\n```"


def python_page():
    yield "# Python"
    listed = {"slsforge": [*sf.__all__, *sf._ON_DEMAND]}
    for layer in ("slsforge.lab", "slsforge.teach"):
        found = pkgutil.iter_modules(importlib.import_module(layer).__path__, f"{layer}.")
        for name in (layer, *(module.name for module in found)):
            listed[name] = getattr(importlib.import_module(name), "__all__", [])
    seen = set()
    for module, names in listed.items():
        members = {name: getattr(importlib.import_module(module), name) for name in sorted(names)}
        fresh = {n: m for n, m in members.items() if callable(m) and id(m) not in seen}
        seen.update(map(id, fresh.values()))
        if fresh:
            yield f"## {module}"
            yield from (python_entry(name, member) for name, member in fresh.items())


def commands_page():
    yield "# Commands"
    yield (
        "A mistake gets one message on standard error, and the exit status 2. `RECIPE` is a "
        "built-in name or a TOML file."
    )
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = " ".join(p.name.upper() if p.required else f"[{p.name.upper()}]" for p in arguments)
        yield f"## {name}\n\n`{f'slsforge {name} {usage}'.strip()}`"
        yield inspect.cleandoc(command.help)
        rows = [
            [
                f"`{p.name.upper() if p in arguments else ', '.join(p.opts + p.secondary_opts)}`",
                p.help or "",
                "" if p.default is None or p.default is False else f"`{p.default}`",
            ]
            for p in command.params
        ]
        yield table(["Argument", "Meaning", "Default"], rows)


PAGES = {
    "reference/parts.md": parts_page,
    "reference/signals.md": signals_page,
    "reference/recipes.md": recipes_page,
    "reference/python.md": python_page,
    "command-line.md": commands_page,
    "compatibility.md": compatibility_page,
}


def text(name):
    return "\n\n".join([NOTE, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        path = Path(__file__).parent / page
        path.parent.mkdir(exist_ok=True)
        path.write_text(text(page), "utf-8")
