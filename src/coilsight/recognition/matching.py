"""Matching detected boxes to labelled ones, and COCO's mean average precision.

Boxes are `(n, 4)` arrays of row, col, height, width.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MAX_DETECTIONS = 100
"""Average precision counts this many detections of each class in an image, as COCO does."""

_RIM_PX = 8
_MAX_GROWTH = 10


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one image, with their classes and, for detections, their scores."""

    boxes: ArrayLike
    classes: ArrayLike
    scores: ArrayLike = ()


def overlaps(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The area that each of `first` shares with each of `second`, as an `(n, m)` array."""
    a, b = _boxes(first)[:, None], _boxes(second)[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides.clip(0).prod(axis=2)


def areas(boxes: ArrayLike) -> np.ndarray:
    """The area of each box."""
    return _boxes(boxes)[:, 2:].prod(axis=1)


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union of each of `first` with each of `second`."""
    shared = overlaps(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def fits(detected: ArrayLike, labelled: ArrayLike, masks: Sequence[np.ndarray | None] = ()) -> np.ndarray:
    """How well each detection shows each label: their IoU where it does at all, and 0 elsewhere.

    This is the operator's question, "was I shown the defect?". Half of the smaller box must lie in the
    larger, which accepts a fragment of a large defect and a rim around a tiny one. A detection many times the
    size of a label does not show it, nor does one that misses its box-sized outline, if `masks` has one.
    """
    found, labels = _boxes(detected), _boxes(labelled)
    shows = overlaps(found, labels) >= np.minimum(areas(found)[:, None], areas(labels)) / 2
    shows &= areas(found)[:, None] <= _MAX_GROWTH * (labels[:, 2:] + _RIM_PX).prod(axis=1)
    for column, mask in enumerate(masks):
        if mask is None:
            continue
        for index in np.flatnonzero(shows[:, column]):
            corner = found[index, :2] - labels[column, :2]
            (top, left), (bottom, right) = np.clip([corner, corner + found[index, 2:]], 0, None).astype(int)
            shows[index, column] = mask[top:bottom, left:right].any()
    return np.where(shows, box_iou(found, labels), 0)


def best(fit: np.ndarray) -> np.ndarray:
    """For each row of `fits`, or of its transpose, the column that fits best, or -1 if none does."""
    return np.column_stack([np.zeros(len(fit)), fit]).argmax(axis=1) - 1


def match(detected: ArrayLike, labelled: ArrayLike, min_iou: float = 0.5) -> np.ndarray:
    """For each detection, the label it takes, or -1. Earlier ones choose first; a label is taken once."""
    iou = box_iou(detected, labelled)
    taken = np.full(len(iou), -1)
    for index in np.flatnonzero((iou >= min_iou).any(axis=1)):
        label = iou.shape[1] - 1 - iou[index, ::-1].argmax()  # Of equals, COCO takes the last.
        if iou[index, label] >= min_iou:
            taken[index] = label
            iou[:, label] = -1
    return taken


def average_precisions(
    truth: Sequence[Boxes], found: Sequence[Boxes], min_iou: float = 0.5
) -> dict[str, float]:
    """COCO's 101-point average precision of each labelled class, from a `Boxes` for each image.

    Their mean at the default `min_iou` is mAP50.
    """
    totals: dict[str, int] = defaultdict(int)
    scores: dict[str, list[np.ndarray]] = defaultdict(list)
    hits: dict[str, list[np.ndarray]] = defaultdict(list)
    for labels, detections in zip(truth, found, strict=True):
        true, said = np.asarray(labels.classes), np.asarray(detections.classes)
        for name in true.tolist():
            totals[name] += 1
        confidence = np.asarray(detections.scores, float)
        for name in set(said.tolist()):
            ours = np.flatnonzero(said == name)
            ours = ours[np.argsort(-confidence[ours], kind="stable")[:MAX_DETECTIONS]]
            targets = _boxes(labels.boxes)[true == name]
            scores[name].append(confidence[ours])
            hits[name].append(match(_boxes(detections.boxes)[ours], targets, min_iou) >= 0)
    return {name: _average_precision(scores[name], hits[name], totals[name]) for name in sorted(totals)}


def mean_average_precision(truth: Sequence[Boxes], found: Sequence[Boxes], min_iou: float = 0.5) -> float:
    """The mean of `average_precisions`; 0 without labels."""
    precisions = average_precisions(truth, found, min_iou)
    return sum(precisions.values()) / max(len(precisions), 1)


def _average_precision(scores: list[np.ndarray], hits: list[np.ndarray], labels: int) -> float:
    if not scores:
        return 0.0
    right = np.concatenate(hits)[np.argsort(-np.concatenate(scores), kind="stable")].cumsum()
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(right / labels, np.linspace(0, 1, 101))].mean())


def _boxes(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, float).reshape(-1, 4)
