"""The commands that look at recipes: list, show and diff."""

import sys
from typing import Annotated

import typer

import slsforge as sf
from slsforge.cli.common import (
    Json,
    Plugins,
    RecipeArgument,
    load_plugins,
    print_json,
    print_table,
    printable,
)


def list_catalog(
    parts: Annotated[bool, typer.Option("--parts", help="List the parts of each slot.")] = False,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """List the built-in recipes, or the parts."""
    from slsforge.core.register import registered
    from slsforge.core.slots import SLOTS

    load_plugins(plugin)
    if parts:
        rows = [
            {"slot": slot, "name": name, "summary": kind.describe()[0]}
            for slot in SLOTS
            for name, kind in sorted(registered(slot).items())
        ]
    else:
        recipes = [sf.recipe(name) for name in sf.recipe_names()]
        rows = [{"name": r.name, "summary": r.summary, "source": r.source} for r in recipes]
    if json:
        print_json(rows)
    else:
        columns = [key for key in rows[0] if key != "source"]
        print_table([key.title() for key in columns], [[row[k] for k in columns] for row in rows])


def show(
    recipe: RecipeArgument,
    toml: Annotated[bool, typer.Option("--toml", help="Print it as a complete file.")] = False,
    n: Annotated[int, typer.Option("--dimension", "-n", help="Work settings out for this n.")] = 10,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Show a recipe as the eight questions and their answers."""
    if json and toml:
        raise ValueError("Give --json or --toml, not both.")
    load_plugins(plugin)
    found = sf.recipe(recipe)
    if json:
        print_json({**found.to_data(), "no_effect": found.no_effect()})
    elif toml:
        sys.stdout.buffer.write(found.to_toml().encode())  # TOML is UTF-8 in every locale.
    else:
        print(printable(found.explain(n)))


def diff(
    first: RecipeArgument, second: RecipeArgument, plugin: Plugins = None, json: Json = False
) -> None:
    """Show the answers in which two recipes differ."""
    from slsforge.core.explanation import question

    load_plugins(plugin)
    one, other = sf.recipe(first), sf.recipe(second)
    differences = one.diff(other)
    if json:
        print_json({slot: [p.to_data() for p in pair] for slot, pair in differences.items()})
    elif differences:
        rows = [[f"{question(s)[0]} {s}".strip(), *differences.sides(s)] for s in differences]
        print_table(["Question", one.name, other.name], rows)
    else:
        print(differences)
