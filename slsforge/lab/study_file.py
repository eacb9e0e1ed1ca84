"""Studies from TOML: a ready-made one by name, or a file by path."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import attrs

from slsforge.core.errors import RecipeError, shown, unknown
from slsforge.core.register import normal_keys
from slsforge.core.settings import spelled
from slsforge.files.recipes import recipe, recipe_from_table
from slsforge.files.text import read_toml
from slsforge.lab import bbob, problems
from slsforge.lab.problems import Problem
from slsforge.lab.space import Grid, Sample
from slsforge.lab.study import Layout, Study, listed, under

FORMAT = 1

StudyLike = Study | str | os.PathLike[str]


def study_names() -> list[str]:
    """The names of the ready-made studies."""
    return sorted(_ready_made())


def load_study(name: str | os.PathLike[str]) -> Study:
    """The ready-made study of that name, or the study in that TOML file.

    This imports the modules of the objectives that the file names.
    """
    file = _locate(name)
    table = read_toml(file)
    try:
        return _study(normal_keys(table), file.name.removesuffix(".toml"), Path(str(file)).parent)
    except RecipeError as error:
        error.file = error.file or str(file)
        raise


def layout_of(study: StudyLike) -> Layout:
    """A study checked and worked out; an error names the file, if there is one."""
    if isinstance(study, Study):
        return Layout(study)
    try:
        return Layout(load_study(study))
    except RecipeError as error:
        error.file = error.file or str(_locate(study))
        raise


def _ready_made() -> dict[str, Any]:
    entries = (files("slsforge_recipes") / "studies").iterdir()
    return {one.name.removesuffix(".toml"): one for one in entries if one.name.endswith(".toml")}


def _locate(name: str | os.PathLike[str]) -> Any:
    if isinstance(name, str) and spelled(name) in _ready_made():
        return _ready_made()[spelled(name)]
    path = Path(name).expanduser()
    if isinstance(name, str) and not (path.suffix or "/" in name or path.is_file()):
        raise RecipeError(f"{unknown('study', name, _ready_made())} Or give a .toml file.")
    return path


def _check_keys(table: dict[str, Any], valid: list[str]) -> None:
    for key in table:
        if key not in valid:
            raise RecipeError(unknown("key", key, valid), key)


def _check_none_is_the_studys(table: dict[str, Any], header: str) -> None:
    """In TOML, a line that is added at the end of a file lands in the last table."""
    for key in table:
        if key in attrs.fields_dict(Study) and key not in ("name", "summary", "memory"):
            raise RecipeError(f"is a key of the whole study. Put it above [{header}].", key)


def _study(table: dict[str, Any], name: str, folder: Path) -> Study:
    _check_keys(table, [*attrs.fields_dict(Study), "format", "grid", "sample"])
    if (version := table.pop("format", FORMAT)) != FORMAT:
        raise RecipeError(f"this slsforge reads format {FORMAT}, not {shown(version)}.", "format")
    with under("recipes"):
        recipes = [_recipe(entry, folder) for entry in listed(table.get("recipes", []))]
    for key in ("grid", "sample"):
        if key in table:
            with under(key):
                recipes.append(_family(key, table.pop(key), folder))
    with under("problems"):
        table["problems"] = [_problem(one, folder) for one in listed(table.get("problems", []))]
    if "baseline" in table:
        with under("baseline"):
            table["baseline"] = _recipe(table["baseline"], folder)
    with under("paths"):
        table["paths"] = [
            [_recipe(end, folder) for end in listed(pair)]
            for pair in listed(table.get("paths", []))
        ]
    return Study(**{"name": name, **table, "recipes": recipes})


def _recipe(entry: Any, folder: Path) -> Any:
    """A table or a file beside the study as a recipe; a name stays a name."""
    if isinstance(entry, dict):
        _check_none_is_the_studys(normal_keys(entry), "[recipes]")
        return recipe_from_table(entry, folder)
    if not isinstance(entry, str):
        raise RecipeError(f"{shown(entry)} is no recipe's name, file or table.")
    return recipe(folder / os.path.expanduser(entry)) if entry.lower().endswith(".toml") else entry


def _family(kind: str, table: Any, folder: Path) -> Grid | Sample:
    if not isinstance(table, dict):
        raise RecipeError(f"must be a table that starts with [{kind}], not {shown(table)}.")
    vary = _dotted(normal_keys(table))
    _check_none_is_the_studys(vary, kind)
    extends = _recipe(vary.pop("extends"), folder) if "extends" in vary else None
    if kind == "sample":
        return Sample(vary.pop("count", None), vary, extends)
    if extends is None:
        raise RecipeError('say which recipe is varied, as in extends = "cma-es".')
    return Grid(extends, vary)


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `step.rate = [...]` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _problem(entry: Any, folder: Path) -> Any:
    if isinstance(entry, str) and ":" in entry:
        entry = {"function": entry}
    if not isinstance(entry, dict):
        return entry
    table = normal_keys(entry)
    _check_none_is_the_studys(table, "[problems]")
    _check_keys(table, list(attrs.fields_dict(Problem)))
    function = table.pop("function", None)
    if not isinstance(function, str):
        raise RecipeError('a table needs function = "module:function", or a built-in name.')
    if spelled(function) in bbob.selections():
        raise RecipeError(f'BBOB takes no settings. List it as "{function}", without a table.')
    found = problems.problem(function, folder)
    try:
        return attrs.evolve(found, **table)
    except (TypeError, ValueError):
        given = shown(table["start"])
        raise RecipeError(f"must be a number or a list of numbers, not {given}.", "start") from None
