"""Running a detector over separate images, and tying its candidates to their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.geometry import PixelSize
from coilsight.imaging.finder import Detector
from coilsight.imaging.findings import Findings
from coilsight.imaging.stream import Stream
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.images import read_frames
from coilsight.recognition.matching import Links, fits
from coilsight.threads import thread_count, thread_map
from coilsight.workflows.inspection_model import InspectionModel

BOX = ["row", "col", "height_px", "width_px"]

_IMAGES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Candidates:
    """What a detector found in some images, as one table."""

    images: Sequence[LabelledImage]
    findings: Findings
    spans: list[range]
    """Each image's rows of the table."""
    coverage: list[float]
    """The share of each image that could be inspected."""

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """Several lots as one."""
        return cls(
            [image for part in parts for image in part.images],
            Findings.join(part.findings for part in parts),
            _spans([len(span) for part in parts for span in part.spans]),
            [share for part in parts for share in part.coverage],
        )

    @property
    def table(self) -> pl.DataFrame:
        return self.findings.defects

    @cached_property
    def boxes(self) -> np.ndarray:
        """`(n, 4)` rows of row, col, height, width."""
        return self.table.select(BOX).to_numpy()

    @cached_property
    def links(self) -> Links:
        """Which candidates show which labels."""
        return Links.of(
            fits(self.boxes[span.start : span.stop], image.boxes, [label.mask for label in image.labels])
            for image, span in zip(self.images, self.spans, strict=True)
        )

    @cached_property
    def label_classes(self) -> np.ndarray:
        """The class of every label, in the order of `links`."""
        return np.array([label.name for image in self.images for label in image.labels], str)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each candidate's index in `images`."""
        return np.repeat(np.arange(len(self.images)), [len(span) for span in self.spans])

    @cached_property
    def outcome_owners(self) -> np.ndarray:
        """The index in `images` of each row of `links.outcomes`."""
        labels = np.repeat(np.arange(len(self.images)), [len(image.labels) for image in self.images])
        return np.append(labels, self.owners[self.links.labels() < 0])

    def decide(
        self, model: InspectionModel, min_confidence: float | None, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's class and confidence."""
        decided = model.decide(self.table, min_confidence, threads)
        return decided["class"].to_numpy().astype(str), decided["confidence"].to_numpy()

    def as_label(self, index: int, name: str, score: float, *, outline: bool = True) -> Label:
        """One candidate. For its `outline`, the search must have kept `outlines`."""
        row, col, height, width = self.boxes[index].tolist()
        if not outline:
            return Label(name, row, col, height, width, score=score)
        rows, starts, stops = (self.findings.runs(index) - (row, col, col)).T
        steps = np.zeros((height, width + 1), np.int8)
        steps[rows, starts] += 1
        steps[rows, stops] -= 1
        mask = steps.cumsum(axis=1, dtype=np.int8)[:, :-1] > 0
        return Label(name, row, col, height, width, None if mask.all() else mask, score)


def search_images(
    images: Sequence[LabelledImage],
    detector: Detector,
    pixel_size: PixelSize | None,
    *,
    outlines: bool = False,
    threads: int | None = None,
) -> Iterator[Candidates]:
    """Inspect each image as a strip of its own, and yield the candidates of a few dozen images at a time."""
    workers = thread_count(threads)
    threads_each = max(workers // max(len(images), 1), 1)

    def search(path: Path) -> tuple[Findings, float]:
        stream = Stream(detector, pixel_size=pixel_size, crops=outlines, threads=threads_each)
        found = [stream.feed(frame, keep=True) for frame in read_frames(path, threads=threads_each)]
        return Findings.join([*found, stream.finish()]), stream.coverage

    for start in range(0, len(images), _IMAGES_AT_ONCE):
        lot = images[start : start + _IMAGES_AT_ONCE]
        findings, coverage = zip(*thread_map(search, [image.path for image in lot], workers), strict=True)
        yield Candidates(lot, Findings.join(findings), _spans([len(one) for one in findings]), list(coverage))


def pixel_size_of(recorded: PixelSize | None, given: PixelSize | None, folder: Path) -> PixelSize | None:
    """The size that was given, or that the labels record. They must not disagree."""
    if recorded and given and str(recorded) != str(given):
        raise InputError(f"the images in {folder} have pixels of {recorded}, not {given}")
    return given or recorded


def _spans(sizes: list[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]
