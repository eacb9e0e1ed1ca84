"""Finding recipes: in the catalog by name, or in a file by path."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import slsforge.parts  # noqa: F401 (the built-in parts register as they are imported)
from slsforge.core.errors import RecipeError, shown, unknown
from slsforge.core.recipe import FORMAT, Recipe
from slsforge.core.register import normal_keys
from slsforge.core.settings import spelled
from slsforge.files.migrations import recipes as migration
from slsforge.files.migrations.hints import register_hints
from slsforge.files.migrations.recipes import Reading
from slsforge.files.text import read_toml

RecipeLike = Recipe | str | os.PathLike[str]
LONGEST_CHAIN = 100

register_hints()


def recipe_names() -> list[str]:
    """The names of the built-in recipes."""
    return sorted(_catalog())


def recipe(name: RecipeLike) -> Recipe:
    """The built-in recipe of that name, or the recipe in that TOML file."""
    if isinstance(name, Recipe):
        return name
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"A recipe is a name, a path or a Recipe, not {shown(name)}.")
    return _find(name, Path(), ()).recipe


def recipe_from_table(table: dict[str, Any], folder: Path = Path()) -> Recipe:
    """The recipe that a file in `folder` with this content would hold."""
    return _build(table, folder, ()).recipe


@cache
def _catalog() -> dict[str, Any]:
    entries = files("slsforge_recipes").iterdir()
    return {e.name.removesuffix(".toml"): e for e in entries if e.name.endswith(".toml")}


@cache
def _built_in(name: str) -> Reading:
    return migration.built_in(_load(_catalog()[name], name, Path(), (), format=FORMAT).recipe)


def _find(name: str | os.PathLike[str], folder: Path, chain: tuple[Path, ...]) -> Reading:
    if isinstance(name, str) and spelled(name) in _catalog():
        return _built_in(spelled(name))
    path = folder / os.path.expanduser(name)
    if isinstance(name, str) and not (path.suffix or "/" in name or os.path.isfile(path)):
        beside = path.name + ".toml"
        hint = f' For the file, write "{beside}".' if os.path.isfile(folder / beside) else ""
        raise RecipeError(unknown("recipe", name, _catalog()) + hint)
    chain = (*chain, Path(os.path.realpath(path)))
    if chain[-1] in chain[:-1]:
        circle = " -> ".join(file.name for file in chain[chain.index(chain[-1]) :])
        raise RecipeError(f"the files extend each other in a cycle: {circle}.")
    if len(chain) > LONGEST_CHAIN:
        raise RecipeError(f"a chain of extends may be {LONGEST_CHAIN} files long at most.")
    return _load(path, path.stem, path.parent, chain)


def _load(file: Any, name: str, folder: Path, chain: tuple[Path, ...], **implied: Any) -> Reading:
    table = read_toml(file)
    try:
        return _build({"name": name, **implied, **normal_keys(table)}, folder, chain)
    except RecipeError as error:
        error.file = error.file or str(file)
        raise


def _build(table: dict[str, Any], folder: Path, chain: tuple[Path, ...]) -> Reading:
    table = normal_keys(table)
    if "extends" not in table:
        return migration.read(table)
    extends = table.pop("extends")
    try:
        if not isinstance(extends, str):
            raise RecipeError(f"must be a recipe's name or path, not {shown(extends)}.")
        parent = _find(extends, folder, chain)
    except RecipeError as error:
        if error.file and os.path.exists(error.file):
            raise
        raise RecipeError(str(error), "extends") from None
    return migration.read(table, parent)
