"""An evaluation on annotated images, for a terminal and as a page with its mistakes in pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path

import numpy as np

from coilsight.files import PathLike
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.images import read_frames
from coilsight.recognition.detection_scores import DetectionScores
from coilsight.recognition.evaluation import Assessment
from coilsight.reports import costs_text
from coilsight.reports.gallery import Box, Card, Picture, gallery
from coilsight.reports.page import write_page
from coilsight.reports.text import Table, counted, number, percent, table_lines

GALLERY_SIZE = 36

_LABEL_COLOUR, _DETECTION_COLOUR = "#2fd06a", "#ff5a36"
_LEAST_MARGIN_PX = 40


@dataclass(frozen=True)
class Mistake:
    """A label that was missed or misnamed, or a detection that shows none."""

    image: LabelledImage
    label: Label | None
    detection: Label | None
    cost: float

    @property
    def subject(self) -> Label:
        return next(one for one in (self.label, self.detection) if one)


def figures(scores: DetectionScores) -> list[tuple[str, str, str]]:
    """Each headline figure that the images can give: its name, its value and what it means."""
    rows = [
        ("Detection rate", scores.detection_rate, percent, "of labelled defects are reported"),
        ("Class accuracy", scores.class_accuracy, percent, "of those get their own class"),
        ("mAP50", scores.map50, "{:.3f}".format, "as COCO computes it, over all candidates"),
        ("Mask IoU", scores.mask_iou, "{:.3f}".format, "of all defect pixels"),
        (
            "False alarms",
            scores.false_alarms,
            number,
            f"among {scores.false_detections:,} unlabelled detections",
        ),
        ("Per clean image", scores.false_alarms_per_clean_image, number, "false alarms"),
        ("Per m²", scores.false_alarms_per_m2, number, "false alarms, over the images' area"),
        ("Defective images flagged", scores.defective_images_flagged, percent, "have a detection"),
        ("Clean images flagged", scores.clean_images_flagged, percent, "have a detection"),
        ("Coverage", scores.coverage, percent, f"{counted(scores.images_with_gaps, 'image')} with gaps"),
    ]
    return [(name, show(value), meaning) for name, value, show, meaning in rows if value is not None]


def class_table(scores: DetectionScores) -> Table:
    """The figures of each class."""
    rows = [
        [
            name,
            one.labels,
            percent(one.found / one.labels),
            percent(one.right / one.labels),
            one.ap50,
            one.mask_iou,
        ]
        for name, one in scores.by_class.items()
    ]
    return ["class", "labels", "reported", "with its class", "AP50", "mask IoU"], rows


def image_evaluation_lines(scores: DetectionScores, assessment: Assessment | None) -> list[str]:
    """The figures, the classes and the costs."""
    lines = table_lines(["figure", "value", ""], figures(scores), left=3)
    if scores.by_class:
        lines += ["", *table_lines(*class_table(scores))]
    if assessment:
        about = "Each row below is a labelled defect, or a candidate that shows none."
        lines += ["", about, *costs_text.assessment_lines(assessment)]
    return lines


def write_image_evaluation(
    path: PathLike,
    scores: DetectionScores,
    assessment: Assessment | None,
    mistakes: Sequence[Mistake],
    about: str,
    caution: str,
) -> None:
    """Write the page, with pictures of the costliest mistakes of each kind."""
    kinds = {
        "Missed defects": [one for one in mistakes if not one.detection],
        "False detections": [one for one in mistakes if not one.label],
        "Wrong classes": [one for one in mistakes if one.label and one.detection],
    }
    galleries = {
        title: (len(found), gallery([_card(one) for one in _choose(found)], card_px=160))
        for title, found in kinds.items()
    }
    write_page(
        path,
        "image_evaluation.html",
        title="Evaluation on annotated images",
        subtitle=about,
        caution=caution,
        figures=figures(scores),
        class_table=class_table(scores),
        assessment=assessment,
        text=costs_text,
        galleries=galleries,
        gallery_size=GALLERY_SIZE,
        colours={"label": _LABEL_COLOUR, "detection": _DETECTION_COLOUR},
    )


def _choose(mistakes: list[Mistake]) -> list[Mistake]:
    """The worst of each class in turn, so that a common class does not fill the gallery."""

    def gravity(one: Mistake) -> tuple[float, float]:
        return -one.cost, -(one.subject.score or one.subject.height * one.subject.width)

    ordered = sorted(mistakes, key=lambda one: (one.subject.name, gravity(one)))
    by_class = [list(group) for _, group in groupby(ordered, lambda one: one.subject.name)]
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_class)))
    return sorted(islice(in_turn, GALLERY_SIZE), key=gravity)


def _card(mistake: Mistake) -> Card:
    image, subject, detection = mistake.image, mistake.subject, mistake.detection
    margin = max(_LEAST_MARGIN_PX, max(subject.height, subject.width) // 4)
    top, left = max(subject.row - margin, 0), max(subject.col - margin, 0)
    rows, cols = slice(top, subject.window[0].stop + margin), slice(left, subject.window[1].stop + margin)
    drawn = [(label, _LABEL_COLOUR) for label in image.labels if _reaches(label, rows, cols)]
    drawn += [(detection, _DETECTION_COLOUR)] if detection else []
    boxes = [
        Box(
            one.row - top,
            one.col - left,
            one.height,
            one.width,
            colour,
            one.name,
            one not in (subject, detection),
        )
        for one, colour in drawn
    ]
    title = " → ".join(one.name for one in (mistake.label, detection) if one)
    sureness = f", confidence {detection.score:.2f}" if detection else ""
    caption = f"{image.path.name} at row {subject.row}, column {subject.col}{sureness}"
    colour = _DETECTION_COLOUR if detection else _LABEL_COLOUR
    return Card(Picture.of(_cut(image.path, rows, cols), max_px=240), title, caption, colour, boxes)


def _reaches(label: Label, rows: slice, cols: slice) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(label.window, (rows, cols), strict=True))


def _cut(path: Path, rows: slice, cols: slice) -> np.ndarray:
    """Part of an image that may be too long to hold."""
    parts, top = [], 0
    for frame in read_frames(path, threads=1):
        parts.append(frame[max(rows.start - top, 0) : rows.stop - top, cols].copy())
        if (top := top + len(frame)) >= rows.stop:
            break
    return np.concatenate(parts)
