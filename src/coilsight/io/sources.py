"""Which image files make up which coil: loose images, numbered frames, or an archive of folders."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.images import IMAGE_SUFFIXES, image_files, natural_key
from coilsight.schema import SIDES, name_key

_LABEL_FOLDERS = {"annotations", "ground_truth", "labels", "masks"}
_LEAST_STRIDE = 10
"""Numbers that all advance by multiples of this much or more count rows or millimetres, not frames."""

_LEAST_TIMESTAMP = 100_000
_MOST_LOST = 10**7


@dataclass(frozen=True)
class FrameFile:
    """One file of a strip, its number if names count the frames, and how many frames were lost before it."""

    path: Path
    number: int | None = None
    lost_before: int = 0


@dataclass(frozen=True)
class CoilFiles:
    """The frames of one coil, in order, for each side."""

    coil: str
    sides: dict[str, list[FrameFile]]

    @property
    def files(self) -> int:
        return sum(map(len, self.sides.values()))


@dataclass
class Sources:
    """The coils to inspect, and what the user should know about how they were put together."""

    coils: list[CoilFiles] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_coils(
    sources: Sequence[PathLike],
    *,
    coil: str | None = None,
    side: str | None = None,
    archive: bool = False,
    skip: Sequence[PathLike] = (),
) -> Sources:
    """Group files and folders into coils. Files and folders in `skip` are not searched.

    Each image is its own coil, unless `coil` makes them frames of one strip, or `archive` reads
    `SOURCE/<coil>/<side>/`. With `archive`, `coil` and `side` choose from what is there.
    """
    if side is not None and name_key(side) not in SIDES:
        raise InputError(f"the side must be one of {', '.join(SIDES)}, not {side!r}")
    if coil is not None and not coil.strip():
        raise InputError("the coil ID is empty; give one, or leave --coil out")
    paths = [Path(source) for source in sources]
    if not paths:
        raise InputError("give at least one image or folder to inspect")
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist")
    search = _Search({Path(path).resolve() for path in skip})
    if archive:
        return Sources(search.archive(paths, coil, side and name_key(side)), search.notes)
    files = search.images(paths)
    side = name_key(side or "top")
    if coil is not None:
        return Sources([CoilFiles(coil, {side: search.frames(files)})], search.notes)
    named = zip(search.coil_names(files), files, strict=True)
    return Sources([CoilFiles(name, {side: [FrameFile(file)]}) for name, file in named], search.notes)


@dataclass
class _Search:
    skip: set[Path]
    notes: list[str] = field(default_factory=list)

    def images(self, paths: Sequence[Path]) -> list[Path]:
        """The files given and those in the folders given, each once."""
        files: dict[str, Path] = {}
        for path in paths:
            found = self._folder_images(path) if path.is_dir() else [path]
            if not found:
                raise InputError(f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)})")
            files |= {os.path.abspath(file): file for file in found}  # noqa: PTH100 (links keep their names)
        return list(files.values())

    def coil_names(self, files: Sequence[Path]) -> list[str]:
        """Stems; files that share one are told apart by their paths."""
        counts = Counter(name_key(file.stem) for file in files)
        shared = [file.absolute() for file in files if counts[name_key(file.stem)] > 1]
        if not shared:
            return [as_text(file.stem) for file in files]
        self.notes.append(
            f"{len(shared):,} images share a name with another, such as {shared[0].stem}, so their coils are "
            "named by path; if they are frames of coils, use --coil or --archive"
        )
        root = os.path.commonpath(shared)
        return [
            as_text(
                file.absolute().relative_to(root).as_posix() if counts[name_key(file.stem)] > 1 else file.stem
            )
            for file in files
        ]

    def frames(self, files: Sequence[Path]) -> list[FrameFile]:
        """The files in natural order, with the frames that their numbers skip."""
        ordered = sorted(files, key=lambda file: natural_key(file.absolute().with_suffix("")))
        if len(ordered) < 2:
            return [FrameFile(file, *_numbers(file)[-1:]) for file in ordered]
        counter = _find_counter(ordered)
        folders = [list(group) for _, group in groupby(ordered, lambda file: file.parent)]
        if counter is None and len(folders) > 1:  # Each folder may count from its own start.
            return [frame for folder in folders for frame in self.frames(folder)]
        if counter is None:
            self.notes.append(
                f"names in {ordered[0].parent} do not count frames, so lost ones cannot be seen"
            )
            return [FrameFile(file) for file in ordered]
        if strays := [file for file in ordered if file not in counter]:
            self.notes.append(f"{strays[0]} has no frame number, but was inspected as part of the strip")
        stride = _stride(list(counter.values()))
        lost = {}
        for before, file in pairwise(counter):
            if counter[before] == counter[file]:
                raise InputError(f"{before} and {file} are both frame {counter[file]}; keep one of them")
            lost[file] = (counter[file] - counter[before]) // stride - 1
        if stride > 1:
            self.notes.append(f"frame numbers in {ordered[0].parent} were taken to advance by {stride:,}")
        return [
            FrameFile(file, counter[file] // stride if file in counter else None, lost.get(file, 0))
            for file in ordered
        ]

    def archive(self, roots: Sequence[Path], coil: str | None, side: str | None) -> list[CoilFiles]:
        """The coils of `ROOT/<coil>/<side>/`. A coil's sides may lie under different roots."""
        coils: dict[str, dict[str, list[FrameFile]]] = {}
        for root in roots:
            if not root.is_dir():
                raise InputError(f"{root} is not a folder; --archive reads SOURCE/<coil>/<side>/")
            for folder in self._subfolders(root):
                if coil in (None, folder.name):
                    self._add_sides(folder, side, coils)
        if not any(frames for sides in coils.values() for frames in sides.values()):
            layout = f"{coil or '<coil>'}/{side or '<top or bottom>'}/"
            raise InputError(
                f"{roots[0]} holds no images in folders laid out as {layout}"
                + "".join(f"; {note}" for note in self.notes[:1])
            )
        return [CoilFiles(name, _align(sides)) for name, sides in coils.items()]

    def _add_sides(
        self, folder: Path, only: str | None, coils: dict[str, dict[str, list[FrameFile]]]
    ) -> None:
        for inner in [folder, *self._subfolders(folder)]:
            side = name_key(inner.name)
            if inner == folder or side not in SIDES:
                if self._own_images(inner):
                    self.notes.append(
                        f"images in {inner} were not inspected: it is not <coil>/top or /bottom"
                    )
            elif only in (None, side):
                sides = coils.setdefault(as_text(folder.name), {})
                try:
                    if side in sides:
                        raise InputError(f"{inner} is a second {side} side of coil {folder.name}; keep one")
                    sides[side] = self.frames(self._folder_images(inner))
                except (InputError, OSError) as error:  # That side counts as unseen; other coils go on.
                    sides[side] = []
                    self.notes.append(str(error))

    def _folder_images(self, folder: Path) -> list[Path]:
        """A folder's own images or, if it has none, those of its subfolders."""
        inner = [path for path in self._subfolders(folder) if name_key(path.name) not in _LABEL_FOLDERS]
        if not (own := self._own_images(folder)):
            return [file for path in inner for file in self._folder_images(path)]
        if passed := [path for path in inner if image_files(path)]:
            self.notes.append(f"images in subfolders such as {passed[0]} were not inspected; name them too")
        return own

    def _own_images(self, folder: Path) -> list[Path]:
        real = folder.resolve()
        return [file for file in image_files(folder) if real / file.name not in self.skip]

    def _subfolders(self, folder: Path) -> list[Path]:
        real = folder.resolve()
        with os.scandir(folder) as listing:
            inner = [Path(entry) for entry in listing if entry.is_dir() and not entry.name.startswith(".")]
        # A link back to a folder above would never end.
        kept = (path for path in inner if path.resolve() not in {real, *real.parents, *self.skip})
        return sorted(kept, key=natural_key)


def as_text(name: str) -> str:
    """A file name that tables can hold, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _numbers(file: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]+", file.stem)]


def _find_counter(files: Sequence[Path]) -> dict[Path, int] | None:
    """Of the numbers in each name, the one that counts frames: it never falls, and has the smallest steps."""
    fields = {file: numbers for file in files if (numbers := _numbers(file))}
    if len(fields) < 2:
        return None
    shortest = min(map(len, fields.values()))
    patterns = Counter(re.sub(r"[0-9]+", "0", file.stem.casefold()) for file in fields)
    alike = max(patterns.values()) > len(fields) / 2
    best, best_step = None, float("inf")
    for place in range(-shortest, shortest):
        counts = [numbers[place] for numbers in fields.values()]
        steps = [after - before for before, after in pairwise(counts)]
        is_clock = counts[0] >= _LEAST_TIMESTAMP and min(steps) > 1 and _stride(counts) == 1
        # In names that are not alike, such as hashes, a number must prove itself by counting one by one.
        rises = min(steps) >= 0 if alike else min(steps) == 1 and median(steps) < 2
        if rises and max(steps) < _MOST_LOST and 0 < median(steps) < best_step and not is_clock:
            best, best_step = dict(zip(fields, counts, strict=True)), median(steps)
    return best


def _stride(counts: Sequence[int]) -> int:
    steps = [after - before for before, after in pairwise(counts)]
    least = min(steps)
    regular = least >= _LEAST_STRIDE and len(steps) > 1 and all(step % least == 0 for step in steps)
    return least if regular else 1


def _align(sides: dict[str, list[FrameFile]]) -> dict[str, list[FrameFile]]:
    """Where one side's numbers lie within the other's and start later, it has lost its first frames."""
    numbers = {
        side: [frame.number for frame in frames if frame.number is not None] for side, frames in sides.items()
    }
    aligned = {}
    for side in sorted(sides, key=SIDES.index):
        aligned[side] = frames = sides[side]
        if own := numbers[side]:
            start = min(other[0] for other in numbers.values() if other and other[-1] >= own[-1])
            frames[0] = replace(frames[0], lost_before=own[0] - start)
    return aligned
