"""A study's folder: `study.json` says what is studied, `batches/` holds the finished work."""

from __future__ import annotations

import collections
import contextlib
import csv
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from slsforge.lab.record import relative_runtimes
from slsforge.lab.results import Entrant, Listing, Mixtures, Outline, Results
from slsforge.lab.statistics import TARGETS

FORMAT = 1


@contextlib.contextmanager
def written(path: Path) -> Iterator[Path]:
    """A draft to write to. Whenever the process dies, `path` is as before or complete."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Store:
    """Reads and writes one folder. Nothing in it is ever run as code."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._manifest = self.folder / "study.json"

    def claim(self, outline: Outline, identity: dict[str, str], batches: int) -> None:
        """Start a study here, or check that this is the study that was started here.

        `identity` has a digest of each thing that decides the results, under its name.
        """
        if self._manifest.exists():
            self.require(identity)
        elif self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"{self.folder} is a file, but a study needs a folder.")
        elif taken := [name for name in _WRITTEN if (self.folder / name).exists()]:
            raise ValueError(
                f"{self.folder} has no study.json, but holds {taken[0]}, which a study would "
                "overwrite. Choose another folder."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        manifest = {"format": FORMAT, "identity": identity, "batches": batches}
        text = json.dumps(manifest | attrs.asdict(outline), indent=1)
        with written(self._manifest) as draft:
            draft.write_bytes(text.encode())
        (self.folder / "batches").mkdir(exist_ok=True)

    def differences(self, identity: dict[str, str]) -> list[str]:
        """The names of those things in `identity` in which the stored study differs."""
        stored = self._read_manifest()["identity"]
        return [key for key in identity if identity[key] != stored.get(key)]

    def require(self, identity: dict[str, str]) -> None:
        """Refuse a stored study that differs in one of these things."""
        if changed := self.differences(identity):
            raise ValueError(
                f"{self.folder} holds a study that differs from this one in: "
                f"{', '.join(changed)}. Nothing was changed. Choose another folder."
            )

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Every batch of the finished study."""
        for index in range(self._read_manifest()["batches"]):
            if (batch := self.batch(index)) is None:
                raise ValueError(f"The study in {self.folder} is unfinished. Run it again.")
            yield batch

    def save(self, index: int, arrays: dict[str, Any]) -> None:
        """Store one finished batch."""
        with written(self._path(index)) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def publish(self, results: Results, report: Callable[[Results], str]) -> None:
        """Write the tables, and then the report."""
        for name, rows in results.tables().items():
            with (
                written(self.folder / name) as draft,
                draft.open("w", encoding="utf-8", newline="") as file,
            ):
                csv.writer(file).writerows(rows)
        with written(self.folder / "report.html") as draft:
            draft.write_bytes(report(results).encode())

    def batch(self, index: int) -> dict[str, np.ndarray] | None:
        """A stored batch, or None if it is missing or damaged and has to be run again."""
        try:
            with self._path(index).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
            return None

    def load(self) -> Results:
        """The results of the finished study."""
        manifest = self._read_manifest()
        fields = {field.name: manifest[field.name] for field in attrs.fields(Outline)}
        for key, kind in {"recipes": Entrant, "problems": Listing, "paths": Mixtures}.items():
            fields[key] = [kind(**entry) for entry in fields[key]]
        outline = Outline(**fields)
        shape = outline.shape
        exact = np.float32 if max(outline.budgets) <= 2**24 else np.float64
        runtimes: Any = np.empty((*shape, len(TARGETS)), exact)
        evaluations, stops = np.empty(shape, np.int64), np.empty(shape, np.int32)
        best, errors = np.empty(shape), np.empty(shape)
        reasons: dict[str, int] = {}
        traces = collections.defaultdict(list)
        seconds = 0.0
        for batch in self.batches():
            at = np.unravel_index(batch["cells"], shape)
            runtimes[at] = np.where(batch["runtimes"] > 0, batch["runtimes"], np.inf)
            evaluations[at], best[at] = batch["evaluations"], batch["best"]
            errors[at] = np.maximum(batch["best"] - batch["minimum"], 0)
            stops[at] = [reasons.setdefault(stop, len(reasons)) for stop in batch["stops"].tolist()]
            seconds += float(batch["seconds"])
            steps = batch["improvements"][np.argsort(batch["improvements"][:, 0], kind="stable")]
            cuts = np.searchsorted(steps[:, 0], np.arange(len(batch["cells"]) + 1))
            for run in np.flatnonzero(np.isnan(batch["minimum"])):
                trace = steps[cuts[run] : cuts[run + 1], 1:]
                traces[at[1][run], at[2][run]].append((batch["cells"][run], trace))
        for entries in traces.values():
            at = np.unravel_index([cell for cell, _ in entries], shape)
            runtimes[at], errors[at] = relative_runtimes([trace for _, trace in entries])
        return Results(outline, runtimes, evaluations, best, errors, stops, list(reasons), seconds)

    def _path(self, index: int) -> Path:
        return self.folder / "batches" / f"{index:06d}.npz"

    def _read_manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            version, _ = manifest["format"], manifest["identity"]
        except FileNotFoundError:
            raise ValueError(f"{self.folder} holds no study: it has no study.json.") from None
        except (ValueError, KeyError, TypeError):
            raise ValueError(
                f"{self._manifest} is damaged or was not written by slsforge. "
                "Choose another folder."
            ) from None
        if version != FORMAT:
            raise ValueError(
                f"{self._manifest} has format {version}, but this slsforge reads format {FORMAT}. "
                "Update slsforge."
            )
        return manifest


_WRITTEN = ("batches", "results.csv", "running-times.csv", "recipes.csv", "report.html")


def load_results(folder: str | os.PathLike[str]) -> Results:
    """The results of the finished study in `folder`."""
    return Store(folder).load()
