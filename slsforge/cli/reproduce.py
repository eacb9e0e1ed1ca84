"""`slsforge reproduce`: redraw the papers' figures."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from slsforge.cli.common import Json, print_json, print_table, printable


def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            help="posik, haa, all, or one figure: posik-figure-1, posik-set-sizes, "
            "haa-figure-1 to haa-figure-10, haa-ridge."
        ),
    ] = "posik",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for each figure's PNG, SVG and JSON.")
    ] = Path("figures"),
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same files.")] = 0,
    as_json: Json = False,
) -> None:
    """Redraw the figures of Pošík (2010) and of Hansen, Arnold and Auger (2015)."""
    from rich.console import Console

    from slsforge.teach import figures

    names, results = figures.names(name), []
    # A folder that cannot be made should fail before the simulations, not after them.
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"Cannot make the folder {printable(out)}: {error.strerror}. Choose another --out."
        ) from None
    console = Console(stderr=True)
    for number, one in enumerate(names, start=1):
        with console.status(f"{one} ({number} of {len(names)})"):
            reproduction = figures.draw(one, seed)
            files = reproduction.save(out)
        results.append({**reproduction.to_data(), "files": files})
        if not as_json:
            print(f"{one}: {reproduction.title}\n")
            for title, rows in reproduction.tables.items():
                headers = [key.replace("_", " ") for key in rows[0]]
                cells = [[_cell(value) for value in row.values()] for row in rows]
                print_table(headers, cells, title.replace("_", " "))
            print(printable(f"Wrote {', '.join(map(str, files))}\n"))
    if as_json:
        print_json(results)
    elif any("simulated" in result["tables"] for result in results):
        print(
            "± is a 95% interval, so one point in twenty misses by chance. Steady states miss more "
            "often:\ntheir theory is for n → ∞, and the gap closes only slowly as n grows."
        )


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, np.ndarray):
        return f"({', '.join(f'{number:.4g}' for number in value)})"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
