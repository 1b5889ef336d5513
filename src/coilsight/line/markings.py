"""Naming coils from photographs of their markings."""

from collections.abc import Iterator
from pathlib import Path

from coilsight.errors import InputError
from coilsight.io.images import read_image
from coilsight.line.settings import MarkingSettings
from coilsight.line.sources.folder import Watch, is_settled
from coilsight.marking.reader import Reader
from coilsight.workflows.read import read

_SETTLE_S = 2.0


class MarkingWatch:
    """Reads each photograph that appears in a folder."""

    def __init__(self, settings: MarkingSettings) -> None:
        self._watch, self._patterns = Watch(settings.path), settings.patterns
        self._reader = Reader.load(settings.model)
        self._waiting: list[Path] = []

    def readings(self) -> Iterator[tuple[str | None, str]]:
        """For each new photograph its code, or None and why not."""
        waiting, self._waiting = self._waiting + self._watch.new_files(), []
        for path in waiting:
            settled = is_settled(path, _SETTLE_S)
            try:
                picture = read_image(path)
            except InputError as error:
                if settled:
                    yield None, str(error)
                else:
                    self._waiting.append(path)
                continue
            reading = read(picture, model=self._reader, patterns=self._patterns, threads=1).row(0, named=True)
            yield reading["text"] or None, f"{path.name}: {reading['reason']}"
