"""Finished coils, saved as a run goes, so that it can be resumed."""

import hashlib
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from coilsight import __version__
from coilsight.container import Entries, read_model, write_model
from coilsight.errors import InputError
from coilsight.imaging.crops import Crop
from coilsight.io.sources import CoilFiles
from coilsight.workflows.inspect_coils import Harvest, Settings, View
from coilsight.workflows.shortlist import Shortlist

FOLDER = ".finished"
_KIND = "finished coil"


class Checkpoints:
    """A file for each coil, named by a digest of the settings and of its files' names, sizes and times.

    So a saved coil is only ever found again if inspecting it would give the same result.
    """

    def __init__(self, output: Path, settings: Settings) -> None:
        self.folder = output / FOLDER / _digest_settings(settings)
        self._settings = settings
        self._paths: dict[str, Path] = {}

    def register(self, coil: CoilFiles) -> None:
        """Note the state of a coil's files, before they are read."""
        files = [
            (side, frame.path.absolute(), frame.lost_before, _stamp(frame.path))
            for side, frames in coil.sides.items()
            for frame in frames
        ]
        self._paths[coil.coil] = self.folder / f"{_digest(coil.coil, list(coil.sides), files)}.zip"

    def load(self, coil: CoilFiles) -> Harvest | None:
        """What an earlier run saved for a registered coil, if it is there and whole."""
        try:
            return read_model(self._paths[coil.coil], {_KIND: self._from_entries})
        except InputError:
            return None

    def save(self, coil: CoilFiles, harvest: Harvest) -> None:
        """Save a registered coil, atomically."""
        lists = {"gallery": harvest.gallery, "sample": harvest.sample}
        tables = {name: kept.rows for name, kept in lists.items() if kept.crops}
        tables |= {f"defects/{place}": table for place, table in enumerate(harvest.defects)}
        tables |= {f"gaps/{place}": table for place, table in enumerate(harvest.gaps)}
        entries: Entries = {name: _to_bytes(table) for name, table in tables.items()}
        for name, kept in lists.items():
            entries |= {f"{name}/{n}.npy": np.stack([c.pixels, c.mask]) for n, c in enumerate(kept.crops)}
        places = {name: [crop[2:] for crop in kept.crops] for name, kept in lists.items()}
        about = {"views": harvest.views, "unread": harvest.unread, "rows_read": harvest.rows_read, **places}
        # Measurements hardly shrink, and on a cluster one client saves for every worker.
        write_model(self._paths[coil.coil], _KIND, {"coil.json": about, **entries}, compress=False)

    def prune(self) -> None:
        """Delete what was saved for other settings, or for files that have changed since."""
        for other in set(self.folder.parent.glob("*/")) - {self.folder}:
            shutil.rmtree(other)
        for stale in set(self.folder.glob("*")) - set(self._paths.values()):
            stale.unlink()

    def _from_entries(self, entries: Entries) -> Harvest:
        about = entries["coil.json"]

        def tables(prefix: str) -> list[pl.DataFrame]:
            return [pl.read_ipc(data) for name, data in entries.items() if name.startswith(prefix)]

        def shortlist(name: str, size: int) -> Shortlist:
            layers = ((entries[f"{name}/{n}.npy"], place) for n, place in enumerate(about[name]))
            crops = [Crop(pixels, mask > 0, *place) for (pixels, mask), place in layers]
            return Shortlist(size, pl.read_ipc(entries[name]), crops) if crops else Shortlist(size)

        return Harvest(
            shortlist("gallery", self._settings.gallery),
            shortlist("sample", self._settings.sample),
            tables("defects/"),
            tables("gaps/"),
            [View(*view) for view in about["views"]],
            [(coil, reason) for coil, reason in about["unread"]],
            about["rows_read"],
        )


def _to_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_ipc(buffer)
    return buffer.getvalue()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _digest_settings(settings: Settings) -> str:
    entries = settings.model.entries() if settings.model else {}
    model = [value.tobytes() if isinstance(value, np.ndarray) else value for value in entries.values()]
    calibrations = [_stamp(path) for path in settings.calibrations.values()]
    return _digest(__version__, replace(settings, model=None, threads=1), model, calibrations)
