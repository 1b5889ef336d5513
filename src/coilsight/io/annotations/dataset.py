"""Annotated images, whatever format they came in."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from coilsight.geometry import PixelSize


@dataclass(frozen=True, eq=False)
class Label:
    """One defect: its class, its box in 0-based pixels and, if it was outlined, a box-sized boolean mask."""

    name: str
    row: int
    col: int
    height: int
    width: int
    mask: np.ndarray | None = None
    score: float | None = None
    """A detector's confidence; None for a label that a person drew."""

    @property
    def box(self) -> tuple[int, int, int, int]:
        """`(row, col, height, width)`."""
        return self.row, self.col, self.height, self.width

    @property
    def window(self) -> tuple[slice, slice]:
        """The box as an index into the image."""
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image file and its defects. With no labels it is known to be clean."""

    path: Path
    shape: tuple[int, int]
    labels: tuple[Label, ...]
    group: str = ""
    """Images that share a group, such as a coil, must stay on one side of any split."""
    split: str = ""
    """`train`, `val` or `test` where the folder says so."""

    @property
    def boxes(self) -> np.ndarray:
        """The labels as `(n, 4)` rows of row, col, height, width."""
        return np.array([label.box for label in self.labels], np.int64).reshape(-1, 4)

    def mask(self, name: str | None = None) -> np.ndarray:
        """Which pixels are defect, of any class or of one. A label without an outline fills its box."""
        mask = np.zeros(self.shape, bool)
        for label in self.labels:
            if name in (None, label.name):
                mask[label.window] |= True if label.mask is None else label.mask
        return mask


@dataclass(frozen=True, eq=False)
class Dataset:
    """The annotated images of one folder."""

    folder: Path
    images: tuple[LabelledImage, ...]
    formats: tuple[str, ...] = ()
    unlabelled: tuple[Path, ...] = ()
    """Images that were left out because nothing says what is in them."""
    pixel_size: PixelSize | None = None
    notes: tuple[str, ...] = ()
    """What was left out or looks wrong, in sentences for the user."""
    files: tuple[Path, ...] = ()
    """The images and label files that were read, which no output may replace."""
    remarks: tuple[str, ...] = ()
    """How the images were chosen and grouped, in sentences for the user."""

    @property
    def counts(self) -> dict[str, int]:
        """Labels by class, in alphabetical order."""
        return dict(sorted(Counter(label.name for image in self.images for label in image.labels).items()))

    @property
    def classes(self) -> list[str]:
        """The names of the classes that have labels, in alphabetical order."""
        return list(self.counts)

    def for_training(self) -> "Dataset":
        """The images to learn from: all but the part that the folder holds out."""
        held_out = self._held_out()
        kept = [image for image in self.images if image.split != held_out]
        return self._part(kept, f"in the '{held_out}' part are kept for evaluation")

    def for_evaluation(self) -> "Dataset":
        """The images to score on: the part that the folder holds out, or else all."""
        held_out = self._held_out()
        kept = [image for image in self.images if held_out in (None, image.split)]
        return self._part(kept, f"outside the '{held_out}' part are for training, and are not scored")

    def summary(self) -> dict[str, Any]:
        """What was read, as plain data."""
        return {
            "formats": list(self.formats),
            "images": len(self.images),
            "clean_images": sum(not image.labels for image in self.images),
            "unlabelled_images": len(self.unlabelled),
            "labels": self.counts,
            "notes": [*self.notes, *self.remarks],
        }

    def describe(self) -> str:
        """What was read, in a sentence."""
        clean = sum(not image.labels for image in self.images)
        counts = self.counts
        read = (
            f"{len(self.images):,} images ({clean:,} clean) with {sum(counts.values()):,} labels "
            f"of {len(counts)} classes, as {' and '.join(self.formats)}."
        )
        return " ".join([read, *self.remarks])

    def _held_out(self) -> str | None:
        """`test`, or else `val`, provided that there are defects both in it and outside it."""
        with_defects = {image.split for image in self.images if image.labels}
        parts = (part for part in ("test", "val") if part in with_defects and len(with_defects) > 1)
        return next(parts, None)

    def _part(self, kept: list[LabelledImage], fate: str) -> "Dataset":
        if len(kept) == len(self.images):
            return self
        return replace(
            self, images=tuple(kept), remarks=(f"Another {len(self.images) - len(kept):,} {fate}.",)
        )
