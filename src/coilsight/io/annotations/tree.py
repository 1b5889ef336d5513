"""The files under a folder of annotated images, and which image a label file means."""

import json
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from coilsight.errors import InputError
from coilsight.files import read_text
from coilsight.geometry import PixelSize
from coilsight.io.annotations.shapes import Drawing
from coilsight.io.images import IMAGE_SUFFIXES, image_shape, natural_key
from coilsight.limits import MAX_LABEL_BYTES, check_nesting, too_deep

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)
_CLEAN_FOLDER = re.compile(
    r"good|ok|clean|normal|negatives?|(mt|defect)[ _-]?free|(no|non)[ _-]?defect(s|ive)?", re.IGNORECASE
)
_MASK_FOLDER = re.compile(
    r"(.+[ _-])?(masks?|ground[ _-]?truths?|gt)|labels?|annotations?|ann_dir|segmentation(s|class)?",
    re.IGNORECASE,
)
_PICTURE_FOLDER = re.compile(r"(.+[ _-])?(images?|imgs?)|jpegimages|img_dir|frames|data", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[ _.-](mask|gt|label|seg)$", re.IGNORECASE)
_DERIVED_FOLDERS = {"segmentationobject", "segmentationclassvisualization", "__macosx"}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blame `path` for whatever its content makes the block raise."""
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise too_deep(path) from error
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.200}"
        raise InputError(f"{path} is not valid {kind}: {cause}; correct the file or remove it") from error


def listed(table: dict[str, Any], key: str) -> list[Any]:
    """The list under a key of a JSON object. An empty text or object in its place would pass for no labels."""
    if not isinstance(table[key], list):
        raise ValueError(f"'{key}' must be a list, not {table[key]!r:.40}")
    return table[key]


def class_name(value: Any) -> str:
    """A class that a JSON file gives as text or as a whole number."""
    if type(value) not in (str, int):
        raise ValueError(f"a class must have a name, not {value!r:.40}")
    return str(value)


def read_label_text(path: Path) -> str:
    """The text of a label file."""
    return read_text(path, max_bytes=MAX_LABEL_BYTES)


class Tree:
    """One walk over a folder, shared by the readers of all formats."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder; give the folder that holds the images")
        self.root = root
        self.files = sorted(_walk(root), key=natural_key)
        pictures = self.with_suffix(*IMAGE_SUFFIXES)
        self.masks = self._find_masks(pictures)
        self.images = [path for path in pictures if path not in self.masks]
        self.pixel_size: PixelSize | None = None
        self.problems: dict[str, list[str]] = defaultdict(list)
        """Examples, by the kind of thing that was left out."""
        self.unusable: set[Path] = set()
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[image.stem.casefold()].append(image)

    def notes(self) -> list[str]:
        """A sentence for each kind of problem."""
        return [f"{len(cases):,} {what} (first: {cases[0]})" for what, cases in self.problems.items()]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The files that end in one of `suffixes`, in any letter case."""
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def folders(self, path: Path) -> tuple[str, ...]:
        """The names of the folders between the root and a file."""
        return path.parts[len(self.root.parts) : -1]

    def split(self, path: Path) -> str:
        """`train`, `val`, `test` or nothing, from folder names such as `valid` and `train2017`."""
        words = (word for name in self.folders(path) for word in re.findall("[a-z]+", name.lower())[::-1])
        return next((SPLITS[word] for word in reversed(list(words)) if word in SPLITS), "")

    def is_clean(self, image: Path) -> bool:
        """Whether the image lies in a folder such as `good`."""
        return bool(_CLEAN_FOLDER.fullmatch(self.class_folder(image) or self.root.name))

    def class_folder(self, path: Path) -> str:
        """The innermost folder name that is not just layout, such as `crack` in `train/crack/masks`."""
        for name in reversed(self.folders(path)):
            if not (
                name.lower() in SPLITS or _MASK_FOLDER.fullmatch(name) or _PICTURE_FOLDER.fullmatch(name)
            ):
                return name
        return ""

    def has_image(self, stem: str) -> bool:
        """Whether any image has this name, suffix aside."""
        return stem.casefold() in self._by_stem

    def nearest(self, source: Path, candidates: Iterable[Path]) -> list[Path]:
        """The candidates whose folders are most like those of `source`; several if they tie."""
        ours = self.folders(source)
        hints = {*ours, *re.findall("[^_.]+", source.stem)}
        scores = {}
        for path in candidates:
            theirs = self.folders(path)
            scores[path] = _shared(ours, theirs), len(hints.intersection(theirs))
        best = max(scores.values(), default=None)
        return [path for path, score in scores.items() if score == best]

    def drawing(self, source: Path, *names: str, size: tuple[Any, Any] = (0, 0)) -> Drawing | None:
        """An empty drawing for the image that `source` calls by one of `names`, tried in order.

        `size` is the height and width that the labels were drawn on, where the file states them.
        What cannot be used is noted under `problems` and gives None.
        """
        image = next(filter(None, (self.find_image(source, name) for name in names if name)), None)
        if image is None:
            self.problems["labels have no image, and were left out"].append(f"'{names[0]}' in {source}")
            return None
        return self.blank_drawing(source, image, size)

    def blank_drawing(self, source: Path, image: Path, size: tuple[Any, Any] = (0, 0)) -> Drawing | None:
        """As `drawing`, for an image that is already known."""
        try:
            shape = image_shape(image)
        except InputError as error:
            self.unusable.add(image)
            self.problems["images cannot be read, and were left out"].append(str(error))
            return None
        height, width = (round(float(side or 0)) for side in size)
        if height and width and (height, width) != shape:
            self.unusable.add(image)
            self.problems["images differ in size from their labels, and were left out"].append(
                f"{image} is {shape[1]} x {shape[0]} but {source} is for {width} x {height}"
            )
            return None
        return Drawing(image, shape, source)

    @cached_property
    def json_files(self) -> dict[Path, Any]:
        """Every JSON file that is not empty, parsed."""
        parsed = {}
        for path in self.with_suffix(".json"):
            if (text := read_label_text(path)).strip():
                with reading(path, "JSON"):
                    parsed[path] = json.loads(text)
                check_nesting(parsed[path], path)
        return parsed

    @cached_property
    def xml_files(self) -> dict[Path, ElementTree.Element]:
        """Every XML file that is not empty, parsed."""
        parsed = {}
        for path in self.with_suffix(".xml"):
            if text := read_label_text(path).strip():
                if "<!ENTITY" in text:
                    raise InputError(
                        f"{path} declares XML entities, which can expand without end; remove them"
                    )
                try:
                    parsed[path] = ElementTree.fromstring(text)
                except ElementTree.ParseError as error:
                    raise InputError(f"{path} is not valid XML: {error}; correct or remove it") from error
                check_nesting(parsed[path], path)
        return parsed

    def find_image(self, source: Path, name: str) -> Path | None:
        """The image that `source` calls `name`. Its folders and suffix may have changed since."""
        named = PurePosixPath(name.strip().replace("\\", "/").casefold())
        stem = named.stem if named.suffix in IMAGE_SUFFIXES else named.name
        candidates = self._by_stem.get(stem) or self._by_stem.get(unquote(stem).casefold(), [])
        if ours := self.split(source):
            candidates = [path for path in candidates if self.split(path) in ("", ours)]
        if len(candidates) > 1:
            tails = [
                _shared(Path(str(path).casefold()).parts[::-1], named.parts[::-1]) for path in candidates
            ]
            longest = max(tails)
            candidates = self.nearest(
                source, (p for p, n in zip(candidates, tails, strict=True) if n == longest)
            )
        if len(candidates) > 1:
            raise InputError(
                f"{source} labels '{name}', which could be {candidates[0]} or {candidates[1]}; rename one"
            )
        return candidates[0] if candidates else None

    def _find_masks(self, pictures: list[Path]) -> dict[Path, str]:
        """The pictures that are masks, each with the stem of its image."""
        stems = {path.stem.casefold() for path in pictures}
        photos = {path.with_suffix("") for path in pictures if path.suffix.lower() in (".jpg", ".jpeg")}
        masks = {}
        for path in pictures:
            bare = _MASK_ENDING.sub("", path.stem)
            kinds = [
                n for n in self.folders(path) if _MASK_FOLDER.fullmatch(n) or _PICTURE_FOLDER.fullmatch(n)
            ]
            if bare != path.stem and bare.casefold() in stems:
                masks[path] = bare
            elif (kinds and _MASK_FOLDER.fullmatch(kinds[-1])) or (
                path.suffix.lower() == ".png" and path.with_suffix("") in photos
            ):
                masks[path] = path.stem
        return masks if len(masks) < len(pictures) else {}  # Some keep their images in `annotations`.


def _shared(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    """How many leading names two paths have in common."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


def _walk(root: Path) -> Iterator[Path]:
    """Every visible file, following links to folders, each folder once."""
    seen = set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(n for n in children if n[0] != "." and n.lower() not in _DERIVED_FOLDERS)
        yield from (Path(folder, name) for name in names if name[0] != ".")
