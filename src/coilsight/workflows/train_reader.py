"""Teaching the ID reader a mill's own markings."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coilsight.errors import InputError, require_extra
from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.idx import idx_image_files, read_idx_characters
from coilsight.io.images import read_image
from coilsight.io.markings import labels_file, read_character_folders, read_photo_labels
from coilsight.marking import teaching
from coilsight.marking.alphabet import CHARACTERS
from coilsight.marking.characters import character_tile
from coilsight.marking.examples import Examples, MarkedPicture, make_examples
from coilsight.marking.line_network import LineNetwork
from coilsight.marking.reader import Reader

Progress = Callable[[str, float], None]

STEPS = 300

_OWN_PER_STEP = 6
_SIMULATED_PER_STEP = 8
_METHODS = {
    "lines": "Adapted the line network to",
    "gabor": "Trained the Gabor network on",
    "memory": "Taught the memory",
}


@dataclass(frozen=True)
class TrainedReader:
    """A saved reader, and what it was taught."""

    reader: Reader
    method: str
    examples: int
    characters: str

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "examples": self.examples,
            "characters": self.characters,
            "reads_other_fonts": self.reader.network is not None,
        }

    def lines(self) -> list[str]:
        unit = "photos" if self.method == "lines" else "characters"
        scope = (
            "It reads other fonts too."
            if self.reader.network
            else "It reads only these, and only in this font."
        )
        return [f"{_METHODS[self.method]} {self.examples:,} {unit}, covering {self.characters}.", scope]


def train_reader(
    source: PathLike,
    output: PathLike,
    *,
    quick: bool = False,
    steps: int = STEPS,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> TrainedReader:
    """Make a reader for `read(model=...)` from labelled examples, and save it.

    Photos adapt the line network for `steps` steps, which needs PyTorch. Single characters train the Gabor
    network. With `quick`, either kind is stored in the self-organising memory instead, in about a second.

    Args:
        source: A folder of photos with a `labels.csv` (`image`, and `text` or `line_1`, `line_2`, ...), or that
            table; a folder with a subfolder of pictures for each character; or IDX files, or their folder.

    >>> train_reader("samples", "our-font.zip", quick=True).characters
    '0123456789'
    """
    source, report = Path(source), progress or (lambda stage, done: None)
    if not source.exists():
        raise InputError(f"{source} does not exist")
    rng, base = np.random.default_rng(seed), Reader.load()
    idx_files = idx_image_files(source)
    if not idx_files and (table := labels_file(source)):
        if not quick:
            require_extra("torch", "train", "adapting the reader to photos", "give --quick")
        labelled = read_photo_labels(table, columns=columns, encoding=encoding)
        refuse_overwrite(output, table, *(path for path, _ in labelled))
        photos = _locate(base, labelled, report)
        if not quick:
            reader = Reader(base.finder, _adapt(base, photos, steps, seed, report))
            return _saved(reader, output, "lines", len(photos), "".join(code for _, code in labelled))
        tiles, labels = _stack(*teaching.cut_characters(photos), source)
        samples = [(photo.pixels, " ".join(photo.texts)) for photo in photos]
    else:
        refuse_overwrite(output, *(source if source.is_dir() else source.parent).glob("*idx[13]*"))
        tiles, labels = _stack(*_characters(source, idx_files), source)
        samples = teaching.compose_photos(rng, tiles, labels)
    if quick:
        splitter = teaching.teach_memory(rng, tiles, labels)
    else:
        splitter = teaching.teach_network(rng, tiles, labels, lambda done: report("Training", done))
    reader = teaching.with_font(base, splitter, samples)
    return _saved(reader, output, "memory" if quick else "gabor", len(tiles), "".join(set(labels)))


def _saved(reader: Reader, output: PathLike, method: str, examples: int, seen: str) -> TrainedReader:
    reader.save(output)
    return TrainedReader(reader, method, examples, "".join(each for each in CHARACTERS if each in seen))


def _locate(base: Reader, labelled: Sequence[tuple[Path, str]], report: Progress) -> list[MarkedPicture]:
    photos, missed = [], []
    for done, (path, code) in enumerate(labelled):
        report("Finding the codes", done / len(labelled))
        if photo := teaching.locate(base, read_image(path), code.split()):
            photos.append(photo)
        else:
            missed.append(path)
    advice = "crop closer to the code, and use spaces in labels only between lines"
    if not photos:
        raise InputError(f"the labelled lines were found in no photo, such as {missed[0]}; {advice}")
    if missed:
        warnings.warn(
            f"left out {len(missed)} photos whose lines were not found, such as {missed[0]}; {advice}",
            stacklevel=3,
        )
    return photos


def _characters(source: Path, idx_files: Sequence[Path]) -> tuple[list[np.ndarray], list[str]]:
    tiles: list[np.ndarray] = []
    labels: list[str] = []
    for path in idx_files:
        pictures, numbers = read_idx_characters(path)
        if numbers.max() >= len(CHARACTERS):
            raise InputError(
                f"the labels of {path} reach {numbers.max()}; they must be 0 to 9, and 10 to 35 for A to Z"
            )
        tiles += map(character_tile, pictures)
        labels += [CHARACTERS[number] for number in numbers]
    for path, label in [] if idx_files else read_character_folders(source):
        tiles.append(character_tile(read_image(path)))
        labels.append(label)
    if not tiles:
        raise InputError(f"{source} holds no labels.csv, no IDX files and no folders named after characters")
    return tiles, labels


def _stack(tiles: Sequence[np.ndarray], labels: Sequence[str], source: Path) -> tuple[np.ndarray, np.ndarray]:
    """The characters that show ink, as arrays."""
    inked = [index for index, tile in enumerate(tiles) if tile.any()]
    if len({labels[index] for index in inked}) < 2:
        raise InputError(f"{source} shows fewer than two different characters clearly; add more samples")
    return np.stack(tiles)[inked], np.array(labels)[inked]


def _adapt(
    base: Reader, photos: Sequence[MarkedPicture], steps: int, seed: int, report: Progress
) -> LineNetwork:
    """Each batch also holds simulated markings, or the network would forget the characters that photos lack."""
    from coilsight.marking.fitting import adapt_line_network
    from coilsight.simulation.marking_faces import Fonts
    from coilsight.simulation.markings import training_marking

    def draw(step: int) -> Examples:
        rng = np.random.default_rng([seed, step])
        own = [photos[index] for index in rng.integers(len(photos), size=_OWN_PER_STEP)]
        return make_examples(rng, own + [training_marking(rng, Fonts()) for _ in range(_SIMULATED_PER_STEP)])

    assert base.network is not None
    return LineNetwork(adapt_line_network(base.network.onnx, draw, steps, seed=seed, progress=report))
