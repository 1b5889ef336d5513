"""The model that inspection applies: a detector, what classifies its candidates, and the pixel size."""

import math
from dataclasses import asdict, astuple, dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from coilsight.container import Entries, read_model, write_model
from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.imaging.finder import Detector
from coilsight.recognition.decision import Decision
from coilsight.recognition.recogniser import Recogniser
from coilsight.schema import DEFECTS, HOLE, NO_DEFECT, PROBABILITY_PREFIX, name_key
from coilsight.workflows.saved_model import IMAGE_KIND
from coilsight.workflows.seen import SEEN_ENTRY

if TYPE_CHECKING:
    from coilsight.imaging.learned.detector import LearnedDetector

SURELY_HARMLESS = 0.95
"""A candidate of class `none` is dropped once `p_none` reaches this."""


@dataclass(frozen=True, eq=False)
class InspectionModel:
    """A detector with the `classifier` of its candidates, for images of one pixel size (None if unknown).

    The classifier is a `Recogniser` of features, or just a `Decision` if the detector gives `p_<class>`.

    >>> model = InspectionModel.load("line.model")
    >>> defects = model.classify(stream.feed(frame).defects)
    """

    detector: "EdgeDetector | LearnedDetector"
    classifier: Recogniser | Decision
    pixel_size: PixelSize | None = None
    seen: np.ndarray | None = None
    """Digests of the image files that it was trained on."""

    @property
    def decision(self) -> Decision:
        return self.classifier.decision if isinstance(self.classifier, Recogniser) else self.classifier

    @property
    def classes(self) -> tuple[str, ...]:
        return self.decision.classes

    def detector_for(self, min_confidence: float | None) -> Detector:
        """The detector, set so that it reports every candidate that might reach `min_confidence`."""
        return (
            self.detector
            if isinstance(self.detector, EdgeDetector)
            else self.detector.down_to(min_confidence)
        )

    def pixel_size_for(self, given: PixelSizeLike | None) -> PixelSize | None:
        """The pixel size to work with: the one given, which must be the model's own if it has one."""
        size, own = PixelSize.of(given), self.pixel_size
        if (
            size
            and own
            and not all(
                math.isclose(a, b, rel_tol=1e-3) for a, b in zip(astuple(size), astuple(own), strict=True)
            )
        ):
            raise InputError(f"the model was trained at {own} a pixel, not {size}; train one for this camera")
        return own or size

    def decide(
        self, candidates: pl.DataFrame, min_confidence: float | None = None, threads: int | None = None
    ) -> pl.DataFrame:
        """Every candidate, in order, with `class`, `confidence` and `p_<class>` before its features."""
        if isinstance(self.classifier, Decision):
            return self.classifier.apply(candidates, min_confidence)
        decided = self.classifier.classify(candidates, min_confidence, threads)
        rest = candidates.drop(*DEFECTS, *decided.columns, strict=False)
        return pl.concat([candidates.select(DEFECTS.names()), decided, rest], how="horizontal")

    def classify(
        self, candidates: pl.DataFrame, min_confidence: float | None = None, threads: int | None = None
    ) -> pl.DataFrame:
        """The defect table for a stream's candidates: `decide`, less the rows that `is_kept` drops."""
        decided = self.decide(candidates, min_confidence, threads)
        return decided.filter(self.is_kept(min_confidence))

    def as_holes(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """`classify` for a back-lit view: whatever lets light through is a hole, however it looks."""
        hole = next((name for name in self.classes if name_key(name) == HOLE), HOLE)
        certain = {PROBABILITY_PREFIX + name: float(name == hole) for name in (*self.classes, hole)}
        return candidates.with_columns(pl.lit(hole).alias("class"), confidence=1.0, **certain)

    def is_kept(self, min_confidence: float | None = None) -> pl.Expr:
        """True for real classes and, without `min_confidence`, for a `none` that is still in doubt."""
        real = pl.col("class") != NO_DEFECT
        if min_confidence is not None or NO_DEFECT not in self.classes:
            return real
        return real | (pl.col(PROBABILITY_PREFIX + NO_DEFECT) < SURELY_HARMLESS)

    def entries(self) -> Entries:
        """The model file's entries. The classifier's lie at the top, as in a model for tables."""
        if isinstance(self.detector, EdgeDetector):
            edges, learned = asdict(self.detector), {}
        else:
            edges, learned = None, self.detector.entries()
        about = {"edge_detector": edges, "pixel_mm": self.pixel_size and astuple(self.pixel_size)}
        seen = {} if self.seen is None else {SEEN_ENTRY: self.seen}
        return {"inspection.json": about, **learned, **self.classifier.entries(), **seen}

    @classmethod
    def from_entries(cls, entries: Entries) -> "InspectionModel":
        """The model that `entries` saved."""
        about = entries["inspection.json"]
        edges = about["edge_detector"]
        detector = _learned_detector(entries) if edges is None else EdgeDetector(**edges)
        size, seen = PixelSize.of(about["pixel_mm"]), entries.get(SEEN_ENTRY)
        if "recogniser.json" not in entries:
            return cls(detector, Decision.from_entries(entries), size, seen)
        recogniser = Recogniser.from_entries(entries)
        if unknown := sorted(set(recogniser.features) - {*FEATURE_NAMES, *DEFECTS, *detector.columns}):
            raise InputError(
                f"the model needs the feature '{unknown[0]}', which this version lacks; train it again"
            )
        return cls(detector, recogniser, size, seen)

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically."""
        write_model(path, IMAGE_KIND, self.entries())

    @classmethod
    def load(cls, source: "InspectionModel | PathLike") -> "InspectionModel":
        """Read a model file that `coilsight train` made from images. A model is returned as it is."""
        return (
            source
            if isinstance(source, InspectionModel)
            else read_model(source, {IMAGE_KIND: cls.from_entries})
        )


def _learned_detector(entries: Entries) -> "LearnedDetector":
    """ONNX Runtime is imported only for a model that needs it."""
    from coilsight.imaging.learned.detector import LearnedDetector

    return LearnedDetector.from_entries(entries)
