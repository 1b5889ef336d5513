"""A source that reads the frames which another program saves into a folder."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from coilsight.errors import InputError
from coilsight.io.images import is_image, natural_key, read_image
from coilsight.io.sources import as_text
from coilsight.line.sources.protocol import (
    CameraFrame,
    CoilStart,
    FilePath,
    Mounting,
    Section,
    Source,
    missing_rows,
)

_POLL_S = 0.02
_CLOCK_GRAIN_S = 2.5
"""Some file systems keep times to two seconds, so a folder that changed more recently is listed again."""
_LEAST_TIMESTAMP = 10**9
_GAPS_KEPT = 16
_CLOCK = re.compile(r"([0-9]{8}[_T -][0-9]{4}|[0-9]{4}-[0-9]{2}-[0-9]{2})[0-9_Thms .:-]*$")
"""A date, and perhaps a time, at the end of a name."""
_POSITION = re.compile(r"(?:^|[_ -])([0-9]+(?:\.[0-9]+)?)mm$", re.IGNORECASE)


class Watch:
    """Finds the images that appear in a folder and its subfolders. It changes nothing there."""

    def __init__(self, root: Path, *, existing: bool = False) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder; make it, or correct the path")
        self._root = root
        self._listed: dict[Path, tuple[float, set[str]]] = {}
        self._subfolders: list[Path] = []
        if not existing:
            self.new_files()

    def new_files(self) -> list[Path]:
        """The images that have appeared since the last call, in natural order."""
        found = self._new_in(self._root)
        for folder in self._subfolders:
            try:
                found += self._new_in(folder)
            except FileNotFoundError:  # Tidied away since the root was listed.
                continue
        return found

    def _new_in(self, folder: Path) -> list[Path]:
        changed = folder.stat().st_mtime
        before, known = self._listed.get(folder, (None, set()))
        if changed == before and abs(time.time() - changed) > _CLOCK_GRAIN_S:
            return []
        with os.scandir(folder) as listing:
            is_folder = {entry.name: entry.is_dir() for entry in listing}
        self._listed[folder] = changed, set(is_folder)
        if folder == self._root:
            names = (name for name, inner in is_folder.items() if inner and not name.startswith("."))
            self._subfolders = [folder / name for name in sorted(names, key=natural_key)]
            self._listed = {
                path: self._listed[path] for path in self._listed.keys() & {folder, *self._subfolders}
            }
        fresh = (name for name in is_folder.keys() - known if is_image(name) and not is_folder[name])
        return [folder / name for name in sorted(fresh, key=natural_key)]


def is_settled(path: Path, seconds: float) -> bool:
    """Whether a file is gone, or nothing was written to it for some time."""
    try:
        return abs(time.time() - path.stat().st_mtime) >= seconds
    except FileNotFoundError:
        return True


class FolderSettings(Section):
    """A subfolder is a coil. A name that ends in a number counts frames, and one in `<number>mm` is a position."""

    kind: Literal["folder"] = "folder"
    path: FilePath
    existing: bool = False
    settle_s: float = Field(default=2, gt=0)
    max_waiting: int = Field(default=1000, ge=1)

    def open(self, camera: Mounting) -> Source:
        """The source for one camera."""
        return partial(self._frames, Watch(self.path, existing=self.existing))

    def _frames(self, watch: Watch, stop: threading.Event) -> Iterator[CameraFrame | CoilStart]:
        folder, usual_rows, counter = self.path, 0, _Counter()
        while not stop.wait(_POLL_S):
            # The running coil's last frames come before those of a new one, whichever name sorts first.
            files = sorted(watch.new_files(), key=lambda path: path.parent != folder)
            for place, path in enumerate(files):
                number, position_m = _named(path)
                if path.parent != folder:
                    folder = path.parent
                    counter.start_afresh()
                    if folder != self.path:
                        yield CoilStart(as_text(folder.name), position_m)
                if not counter.take(number):
                    continue
                if usual_rows and len(files) - place > self.max_waiting:
                    frame = missing_rows(usual_rows, "inspection fell behind")
                else:
                    frame = self._read(path, usual_rows, stop)
                usual_rows = len(frame.pixels)
                yield replace(frame, position_m=position_m, frame_id=counter.count, keep=True, can_wait=True)

    def _read(self, path: Path, usual_rows: int, stop: threading.Event) -> CameraFrame:
        """A file that does not decode may still be being written."""
        while True:
            settled = is_settled(path, self.settle_s)
            try:
                return CameraFrame(read_image(path))
            except InputError as error:
                if settled or stop.wait(_POLL_S):
                    return missing_rows(usual_rows, str(error))


class _Counter:
    """A count of frames that runs on, from the numbers in file names, which start afresh with each coil."""

    def __init__(self) -> None:
        self.count = 0
        self._number: int | None = None
        self._skipped: deque[range] = deque(maxlen=_GAPS_KEPT)

    def start_afresh(self) -> None:
        self._number = None
        self._skipped.clear()

    def take(self, number: int | None) -> bool:
        """Count a file, unless it is so late that its rows are a gap already, and would shift all that follow."""
        step = 1
        if number is not None and self._number is not None:
            if any(number in skipped for skipped in self._skipped):
                return False
            step = max(number - self._number, 1)
            if step > 1:
                self._skipped.append(range(self._number + 1, number))
            elif number < self._number:  # The camera's counter wrapped, or was reset.
                self._skipped.clear()
        self.count, self._number = self.count + step, number
        return True


def _named(path: Path) -> tuple[int | None, float | None]:
    """The frame number and the position in metres that a file's name gives."""
    if position := _POSITION.search(path.stem):
        return None, float(position[1]) / 1000
    digits = re.search(r"[0-9]+$", path.stem)
    is_clock = _CLOCK.search(path.stem)
    return int(digits[0]) if digits and not is_clock and int(digits[0]) < _LEAST_TIMESTAMP else None, None
