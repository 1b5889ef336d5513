"""The learned detector, for a `Stream`. It runs through ONNX Runtime and needs no PyTorch."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from coilsight.container import Entries
from coilsight.imaging.finder import Block, Regions
from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.boxes import OUTLINE_RIM_PX, TOUCH_PX, VOTING_SHARE, Doubles, box_runs, elect
from coilsight.imaging.learned.candidates import FIRM_LOGIT, Candidates, settle
from coilsight.imaging.learned.grid import ALIGN_PX, CONTEXT_PX, STRIDE_PX
from coilsight.imaging.learned.looks import Floats, look, session
from coilsight.imaging.learned.view import View
from coilsight.schema import NO_DEFECT, PROBABILITY_PREFIX
from coilsight.threads import thread_map

_SINGLE_TILE_PX = 1024
_MAX_TILE_PX = 2048
_LEAST_LOGIT = -4.0
"""Cells that score less are never looked at."""
_PX_PER_CANDIDATE = 1024
_LEAST_CANDIDATE_LIMIT = 150
_SQUARE_PX = 32
"""Outlines are drawn only in those squares of this size that hold a candidate."""
_SQUARE_CONTEXT_PX = STRIDE_PX


@dataclass(frozen=True, eq=False)
class LearnedDetector:
    """A trained network that finds defects and gives their class probabilities.

    Attributes:
        classes: The classes of defect, without `none`.
        network: ONNX. From textures to each cell's logits, box and features.
        outliner: ONNX. From contrast and features to each pixel's logit; empty if trained on boxes alone.
        outlined: For each class, whether it was trained with masks.
        sharpness, offsets: The calibration: a softmax over `sharpness * logit + offset`, and 0 for `none`.
        glance: ONNX. From contrast (1, 1, rows, cols) to each cell's texture and its odds of lying in a defect.
        skips: Whether parts that the glance finds plainly clean get no further look.
        min_probability: Candidates that are less likely than this to be a defect are not measured.
    """

    classes: tuple[str, ...]
    network: bytes
    outliner: bytes
    outlined: tuple[bool, ...]
    sharpness: float
    offsets: tuple[float, ...]
    glance: bytes
    skips: bool = True
    min_probability: float = 0.05

    block_rows: ClassVar[int] = 1024
    context_rows: ClassVar[int] = CONTEXT_PX
    flat_field: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"LearnedDetector({', '.join(self.classes)})"

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """`p_<class>` for each class, and then `p_none`."""
        return tuple(PROBABILITY_PREFIX + name for name in (*self.classes, NO_DEFECT))

    def down_to(self, probability: float | None) -> "LearnedDetector":
        """The same detector, reporting also the doubtful candidates that reach `probability`."""
        if probability is None or probability >= self.min_probability:
            return self
        return replace(self, min_probability=probability)

    def probabilities(self, logits: Doubles) -> Doubles:
        """The values of `columns` for the network's logits (candidates, classes)."""
        odds = np.exp(np.minimum(self.sharpness * logits + self.offsets, 50))
        odds = np.column_stack([odds, np.ones(len(odds))])
        return odds / odds.sum(axis=1, keepdims=True)

    def scan(self, block: Block, threads: int) -> Candidates | None:
        """The candidates of a block's tiles, or None for a flood."""
        if not block.level:
            return Candidates.empty(len(self.classes))
        view = View.of(block, self.context_rows)
        tiles = thread_map(lambda span: self._scan_tile(block, view, *span), _tiles(len(view.like)), threads)
        found = [tile for tile in tiles if tile is not None]
        return Candidates.stack(found) if len(found) == len(tiles) else None

    def gather(
        self, carried: Candidates | None, scanned: Candidates | None, block: Block
    ) -> tuple[Regions, Candidates]:
        """Settle the new candidates together with those that the next block could still have touched."""
        parts = [part for part in (carried, scanned) if part is not None and len(part.boxes)]
        found = waiting = Candidates.empty(len(self.classes))
        cut, open_from = np.empty(0, np.bool_), block.stop - self.context_rows
        if parts:
            found, cut, waiting = settle(
                Candidates.stack(parts), math.inf if block.last else open_from - TOUCH_PX
            )
        open_from = block.stop if block.last else int(waiting.runs[:, 0].min(initial=open_from))
        return Regions(found.runs, found.offsets, self.probabilities(found.logits), cut, open_from), waiting

    def entries(self) -> Entries:
        """The detector's entries in a model file."""
        settings = {
            name: getattr(self, name) for name in ("classes", "outlined", "sharpness", "offsets", "skips")
        }
        return {
            "learned/settings.json": settings,
            "learned/glance.onnx": self.glance,
            "learned/network.onnx": self.network,
            "learned/outliner.onnx": self.outliner,
        }

    @classmethod
    def from_entries(cls, entries: Entries) -> "LearnedDetector":
        """The detector that `entries` saved."""
        settings = entries["learned/settings.json"]
        classes, outlined, offsets = (tuple(settings[name]) for name in ("classes", "outlined", "offsets"))
        networks = entries["learned/network.onnx"], entries["learned/outliner.onnx"]
        if (
            not len(classes)
            == len(outlined)
            == len(offsets)
            == session(networks[0]).get_outputs()[0].shape[-1]
        ):
            raise ValueError("its network and its settings differ in the number of classes")
        glance, skips = entries["learned/glance.onnx"], bool(settings["skips"])
        session(glance)  # A damaged one is named now, and not in the middle of a coil.
        return cls(classes, *networks, outlined, float(settings["sharpness"]), offsets, glance, skips)

    @cached_property
    def _least_logit(self) -> float:
        """Cells below this can neither be a candidate that is kept nor vote for one."""
        odds = max(self.min_probability, 1e-12) / np.exp(self.offsets).sum()
        kept = min(math.log(odds) / max(self.sharpness, 1e-3), FIRM_LOGIT)
        return max(kept + math.log(VOTING_SHARE / (1 + math.exp(FIRM_LOGIT))), _LEAST_LOGIT)

    def _scan_tile(self, block: Block, view: View, start: int, stop: int) -> Candidates | None:
        """The candidates whose best cell lies in the block, in columns `start` to `stop`."""
        left, right = max(start - CONTEXT_PX, 0), min(stop + CONTEXT_PX, len(view.like))
        spans = view.spans.clip(left, right) - np.int32(left)
        if (spans[..., 0] >= spans[..., 1]).all():
            return Candidates.empty(len(self.classes))
        contrast = view.contrast(left, right)
        if (looked := look(self.glance, self.network, contrast, skips=self.skips)) is None:
            return Candidates.empty(len(self.classes))
        size = len(spans), right - left
        centres, boxes, logits = _votes(looked.logits, looked.reaches, size, self._least_logit)

        best = logits.max(axis=1)
        limit = max(contrast.size // _PX_PER_CANDIDATE, _LEAST_CANDIDATE_LIMIT)
        leaders, boxes = elect(boxes, 1 / (1 + np.exp(-best)), logits.argmax(axis=1), limit)
        if len(leaders) == limit and best[leaders[-1]] >= FIRM_LOGIT:
            return None
        # A tile also takes the first cells beyond its own: two tiles may each see the best cell in the other.
        cells = centres[leaders] + (view.top, left)
        low, high = np.array([block.start, start]) - STRIDE_PX, np.array([block.stop, stop]) + STRIDE_PX
        likely = self.probabilities(logits[leaders])[:, -1] <= 1 - self.min_probability
        kept = ((low <= cells) & (cells < high)).all(axis=1) & (likely | (best[leaders] >= FIRM_LOGIT))
        boxes, logits = boxes[kept], logits[leaders[kept]]

        corners = np.minimum(np.rint(boxes[:, :2]), np.subtract(size, 1))
        whole = np.hstack([corners, np.maximum(np.rint(boxes[:, 2:]), corners + 1)]).astype(np.int64)
        outlined = np.array(self.outlined)[logits.argmax(axis=1)]
        mask = self._outline(contrast, looked.features, whole[outlined])
        runs, offsets = box_runs(whole, outlined, mask, spans)
        shown = np.diff(offsets) > 0
        tile, runs = block.start * len(view.like) + start, runs + np.array([view.top, left, left])
        return Candidates.of(runs, np.append(offsets[:-1][shown], len(runs)), logits[shown], tile)

    def _outline(self, contrast: Floats, features: Floats, boxes: Longs) -> NDArray[np.bool_]:
        """Which pixels in and around `boxes` are defect."""
        if not len(boxes):
            return np.empty((0, 0), np.bool_)
        mask = np.zeros(contrast.shape, np.bool_)
        wanted = mask[::_SQUARE_PX, ::_SQUARE_PX].copy()
        for top, left, bottom, right in (
            np.maximum(boxes + np.repeat([-1, 1], 2) * OUTLINE_RIM_PX, 0) // _SQUARE_PX
        ).tolist():
            wanted[top : bottom + 1, left : right + 1] = True
        for top, left, bottom, right in _rectangles(wanted):
            own = np.array([[top, bottom], [left, right]]) * _SQUARE_PX
            seen = np.maximum(own + np.array([-1, 1]) * _SQUARE_CONTEXT_PX, 0)
            inputs = {
                "contrast": contrast[None, None, *_window(seen)],
                "features": features[:, :, *_window(seen // STRIDE_PX)],
            }
            logits = session(self.outliner).run(None, inputs)[0][0, 0]
            mask[_window(own)] = logits[_window(own - seen[:, :1])] > 0
        return mask


def _tiles(width: int) -> list[tuple[int, int]]:
    """Columns from and to. They depend on the width alone, so the threads cannot change a result."""
    count = 1 if width <= _SINGLE_TILE_PX else 2 * math.ceil(width / (2 * _MAX_TILE_PX))
    return list(pairwise([*(round(i * width / count / ALIGN_PX) * ALIGN_PX for i in range(count)), width]))


def _votes(
    logits: Floats, reaches: Floats, size: tuple[int, int], least: float
) -> tuple[Doubles, Doubles, Doubles]:
    """The centres, boxes and logits of the cells worth a look, best first, in a window of `size` pixels."""
    logits = logits[: math.ceil(size[0] / STRIDE_PX), : math.ceil(size[1] / STRIDE_PX)]
    cells = np.unique(np.flatnonzero(logits > least) // logits.shape[2])
    rows, cols = np.divmod(cells, logits.shape[1])
    order = np.argsort(-logits[rows, cols].max(axis=1), kind="stable")
    rows, cols = rows[order], cols[order]
    centres = (np.column_stack([rows, cols]) + 0.5) * STRIDE_PX
    boxes = np.hstack([centres - reaches[rows, cols, :2], centres + reaches[rows, cols, 2:]])
    return centres, boxes.clip(0, [*size, *size]), logits[rows, cols].astype(np.float64)


def _rectangles(wanted: NDArray[np.bool_]) -> list[list[int]]:
    """Top, left, bottom and right of rectangles that together cover just the `wanted` squares."""
    rows, cols = np.nonzero(np.diff(wanted, axis=1, prepend=False, append=False))
    rectangles, ending = [], {}
    for row, left, right in zip(rows[::2].tolist(), cols[::2].tolist(), cols[1::2].tolist(), strict=True):
        if (row, left, right) not in ending:
            ending[row, left, right] = [row, left, row, right]
            rectangles.append(ending[row, left, right])
        ending[row + 1, left, right] = ending[row, left, right]
        ending[row, left, right][2] += 1
    return rectangles


def _window(bounds: Longs) -> tuple[slice, slice]:
    return slice(*bounds[0]), slice(*bounds[1])
