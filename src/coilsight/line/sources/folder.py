"""A source that reads the frames which another program saves into a folder."""

import heapq
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import Field

from coilsight.errors import InputError
from coilsight.io.images import is_image, natural_key, read_image
from coilsight.io.sources import as_text
from coilsight.line.sources.protocol import (
    CameraFrame,
    CoilStart,
    Delivery,
    FilePath,
    LateFrame,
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
_BUSY_FOLDERS, _FOLDERS_AT_ONCE = 4, 8
_FILES_TO_RESUME = 16
"""So many files in a row for a coil that has ended mean that it runs again."""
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
        self._in_turn: deque[Path] = deque()
        self._busy: set[Path] = set()
        self._latest = root
        self.used: set[Path] = set()
        """The subfolders that held images at the start, and any that the caller adds, for as long as they exist."""
        if not existing:
            self.used = {path.parent for path in self.new_files()} - {root}

    def new_files(self) -> list[Path]:
        """The images that have appeared since the last call, in natural order.

        Old subfolders pile up for weeks, so they take turns. Only the new and the busy are looked at every time.
        """
        found = self._new_in(self._root)
        self._in_turn.rotate(_FOLDERS_AT_ONCE)
        due = {self._latest, *self._busy, *islice(self._in_turn, _FOLDERS_AT_ONCE)} - {self._root}
        for folder in sorted(due, key=lambda path: natural_key(path.name)):
            with suppress(FileNotFoundError):  # Tidied away since the root was listed.
                found += self._new_in(folder)
        listed = self._listed
        self._busy = set(heapq.nlargest(_BUSY_FOLDERS, due & listed.keys(), key=lambda path: listed[path][0]))
        self._latest = found[-1].parent if found else self._latest
        return found

    def _new_in(self, folder: Path) -> list[Path]:
        changed = folder.stat().st_mtime
        before, known = self._listed.get(folder, (None, set()))
        if changed == before and abs(time.time() - changed) > _CLOCK_GRAIN_S:
            return []
        with os.scandir(folder) as listing:
            is_folder = {entry.name: entry.is_dir() for entry in listing}
        self._listed[folder] = changed, set(is_folder)
        if folder == self._root and is_folder.keys() != known:
            self._follow({folder / name for name, inner in is_folder.items() if inner and name[0] != "."})
        fresh = (name for name in is_folder.keys() - known if is_image(name) and not is_folder[name])
        return [folder / name for name in sorted(fresh, key=natural_key)]

    def _follow(self, subfolders: set[Path]) -> None:
        self._in_turn = deque(subfolders)
        self._busy |= subfolders - self._listed.keys()
        self.used &= subfolders
        for gone in self._listed.keys() - subfolders - {self._root}:
            del self._listed[gone]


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
        return _FolderSource(self)


class _FolderSource:
    """A `Source` that keeps its place from call to call, so that a share which drops out splits no coil."""

    def __init__(self, settings: FolderSettings) -> None:
        self._settings, self._watch = settings, Watch(settings.path, existing=settings.existing)
        self._folder, self._counter, self._usual_rows = settings.path, _Counter(), 0
        self._waiting: deque[Path] = deque()
        self._late: dict[Path, list[Path]] = {}
        """The files that have come for ended coils since the running coil's last."""

    def __call__(self, stop: threading.Event) -> Iterator[Delivery]:
        while not stop.wait(_POLL_S):
            # The running coil's last frames come before those of a new one, whichever name sorts first.
            self._waiting += sorted(self._watch.new_files(), key=lambda path: path.parent != self._folder)
            while self._waiting:
                path = self._waiting.popleft()
                if path.parent in (self._folder, self._settings.path):
                    self._late.clear()
                    yield from self._frame(path, stop)
                else:
                    yield from self._other_coil(path)

    def _other_coil(self, path: Path) -> Iterator[CoilStart | LateFrame]:
        """Begin the coil of a file's folder, unless that has ended and the file is only late."""
        folder, used = path.parent, self._watch.used
        files = self._late.setdefault(folder, [])
        files.append(path)
        if folder in used and self._folder != self._settings.path and len(files) < _FILES_TO_RESUME:
            if len(files) == 1:
                yield LateFrame(as_text(folder.name))
            return
        used.add(self._folder)
        self._folder = folder
        self._counter.start_afresh()
        self._waiting.extendleft(reversed(files))
        yield CoilStart(as_text(folder.name), _named(files[0])[1], whole=folder not in used)

    def _frame(self, path: Path, stop: threading.Event) -> Iterator[CameraFrame]:
        number, position_m = _named(path)
        if not self._counter.take(number if path.parent == self._folder else None):
            return
        if self._usual_rows and len(self._waiting) >= self._settings.max_waiting:
            frame = missing_rows(self._usual_rows, "inspection fell behind")
        else:
            frame = self._read(path, stop)
        self._usual_rows = len(frame.pixels)
        yield replace(frame, position_m=position_m, frame_id=self._counter.count, keep=True, can_wait=True)

    def _read(self, path: Path, stop: threading.Event) -> CameraFrame:
        """A file that does not decode may still be being written."""
        while True:
            settled = is_settled(path, self._settings.settle_s)
            try:
                return CameraFrame(read_image(path))
            except InputError as error:
                if settled or stop.wait(_POLL_S):
                    return missing_rows(self._usual_rows, str(error))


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
        self.count, self._number = self.count + step, self._number if number is None else number
        return True


def _named(path: Path) -> tuple[int | None, float | None]:
    """The frame number and the position in metres that a file's name gives."""
    if position := _POSITION.search(path.stem):
        return None, float(position[1]) / 1000
    digits = re.search(r"[0-9]+$", path.stem)
    is_clock = _CLOCK.search(path.stem)
    return int(digits[0]) if digits and not is_clock and int(digits[0]) < _LEAST_TIMESTAMP else None, None
