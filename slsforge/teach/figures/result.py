"""A redrawn figure with its numbers, and the files that they are saved as."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy import special

from slsforge.core.model import Array

FORMAT = 1

Row = dict[str, Any]
Drawing = tuple[Figure, dict[str, list[Row]]]


class Share(NamedTuple):
    """A share of runs, with its exact 95% interval (Clopper and Pearson 1934)."""

    share: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Array) -> "Share":
        hits, misses = int(np.sum(outcomes)), int(np.sum(~outcomes))
        low = special.betaincinv(hits, misses + 1, 0.025) if hits else 0
        high = special.betaincinv(hits + 1, misses, 0.975) if misses else 1
        return cls(hits / (hits + misses), float(low), float(high))

    def __str__(self) -> str:
        return f"{self.share:.3f} [{self.low:.3f}, {self.high:.3f}]"


def compared(quantity: str, published: float | str, ours: Any) -> Row:
    """A row of the table "published": what the paper says, and what this code gives."""
    return {"quantity": quantity, "published": published, "ours": ours}


class Reproduction(NamedTuple):
    """A matplotlib `figure`, and its named `tables`: each is a list of rows, and a row a dict."""

    name: str
    title: str
    seed: int
    figure: Figure
    tables: dict[str, list[Row]]

    def to_data(self) -> dict[str, Any]:
        """All but the picture, as plain numbers, text, lists and dicts."""
        about = {"format": FORMAT, "name": self.name, "title": self.title, "seed": self.seed}
        return {**about, "tables": _plain(self.tables)}

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write NAME.png, NAME.svg and NAME.json in `folder`, and give their paths."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        png, svg, data = (Path(folder, f"{self.name}.{kind}") for kind in ("png", "svg", "json"))
        self.figure.savefig(png, dpi=120)
        # With no date and no random identifiers, the same seed gives the same bytes.
        with matplotlib.rc_context({"svg.hashsalt": self.name}):
            self.figure.savefig(svg, metadata={"Date": None})
        data.write_text(json.dumps(self.to_data(), indent=2) + "\n", encoding="utf-8")
        return [png, svg, data]

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()  # type: ignore[attr-defined]


def _plain(data: Any) -> Any:
    if hasattr(data, "_asdict"):
        data = data._asdict()
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_plain(value) for value in data]
    return data.tolist() if isinstance(data, np.ndarray | np.generic) else data
