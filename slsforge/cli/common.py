"""What the commands share: options, plug-ins, tables and JSON."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from slsforge.files.plugins import load_plugin

RecipeArgument = Annotated[str, typer.Argument(help="A built-in recipe's name, or a TOML file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file of your own parts; repeatable."),
]


def load_plugins(files: Iterable[Path] | None) -> None:
    for file in files or ():
        try:
            # What a plug-in prints must not end up in JSON or TOML.
            with redirect_stdout(sys.stderr):
                load_plugin(file)
        except FileNotFoundError:
            raise
        except Exception as error:
            raise ValueError(f"The plug-in {file} {failure(error)}") from error


def failure(error: BaseException) -> str:
    """What a user's code raised and where, in one line."""
    return f"raised {type(error).__name__}: {error}{place(error)}"


def place(error: BaseException) -> str:
    """The file and line at which a user's code raised, in brackets, or nothing."""
    import traceback

    package = Path(__file__).parents[1]
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not (frame.filename.startswith("<") or Path(frame.filename).is_relative_to(package))
    ]
    return f" ({theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""


def print_json(data: Any) -> None:
    """Print strict JSON: arrays as lists, and null for a number that is not finite."""
    print(json.dumps(_plain(data), indent=2))


def _plain(data: Any) -> Any:
    if isinstance(data, np.ndarray | np.generic):
        data = data.tolist()
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(value) for value in data]
    if isinstance(data, Path):
        return str(data)
    return None if isinstance(data, float) and not math.isfinite(data) else data


def printable(text: object) -> str:
    """The text with any character that would steer the terminal spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print a table whose cells are shown as they are, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(printable(title)) if title else None, box=box.SIMPLE_HEAD)
    for column, header in enumerate(headers):
        table.add_column(Text(printable(header)), overflow="fold", no_wrap=column == 0)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(table)
