"""The stream: one camera's frames in, defects and gaps out."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coilsight.errors import InputError
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.imaging import survey
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.finder import Detector
from coilsight.imaging.findings import Findings, Gap, Origin
from coilsight.imaging.frames import Frame, Optics, grey_rows
from coilsight.imaging.rows import Pixels, Rows
from coilsight.imaging.search import Search
from coilsight.threads import thread_count

_STEP_PX = 1 << 26
"""A larger frame is taken in steps of this many pixels, which bounds the working memory."""


class Stream:
    """Inspects one camera's view of one strip, however that is cut into frames.

    Args:
        detector: By default an `EdgeDetector` that sets its own threshold.
        pixel_size: Millimetres per pixel, `(across, along)`. Without it the metric columns stay empty.
        bits: The camera's bit depth, to recognise saturation. By default it is inferred from the first rows.
        backlit: The strip is black, and holes and the space beside it are white.
        calibration: An image of clean strip, from which each pixel's gain is corrected.
        mirrored: Measure `cross_mm` from the strip's edge on the right of the image.
        coil, side, camera: Written into the tables.
        crops: Keep each defect's picture and runs.
        threads: By default one for each core. Streams may also run at once, each fed by its own thread.

    Example:
        >>> stream = Stream(pixel_size=(0.25, 0.5))
        >>> found = [stream.feed(frame) for frame in frames] + [stream.finish()]
        >>> Findings.join(found).defects
    """

    def __init__(
        self,
        detector: Detector | None = None,
        *,
        pixel_size: PixelSizeLike | None = None,
        bits: int | None = None,
        backlit: bool = False,
        calibration: ArrayLike | None = None,
        mirrored: bool = False,
        coil: str = "",
        side: str = "top",
        camera: str = "",
        crops: bool = False,
        threads: int | None = None,
    ) -> None:
        self.detector: Detector = detector or EdgeDetector()
        self.rows = 0
        """Strip rows so far, skipped ones included."""
        self.open_gap: Gap | None = None
        """The latest gap, until it is known to have ended."""
        self._origin = Origin(coil, side, camera, PixelSize.of(pixel_size), mirrored, self.detector.columns)
        self._optics = Optics(bits=bits, backlit=backlit, calibration=calibration)
        self._crops, self._threads = crops, thread_count(threads)
        self._context = max(self.detector.context_rows, survey.CONTEXT_ROWS)
        self._row_m = self._origin.pixel_size.along_mm / 1000 if self._origin.pixel_size else math.nan
        self._anchor = 0, 0.0 * self._row_m  # The latest encoder reading: a row and its position.
        self._started: tuple[Search, Rows] | None = None
        self._waiting: tuple[list[Pixels], list[NDArray[np.float64]]] = [], []
        self._searched = self._unseen_rows = self._width_sum = self._width_rows = 0
        self._finished = False

    @property
    def coverage(self) -> float:
        """The share of the rows so far that lie in no gap; 0 before the first."""
        return 1 - self._unseen_rows / self.rows if self.rows else 0.0

    @property
    def length_m(self) -> float | None:
        """The length of strip so far."""
        return _known(self._position(self.rows))

    @property
    def width_mm(self) -> float | None:
        """The strip's mean width, between its outer edges or the sides of the image."""
        size = self._origin.pixel_size
        return (
            round(self._width_sum / self._width_rows * size.across_mm, 3)
            if size and self._width_rows
            else None
        )

    @property
    def bits(self) -> int | None:
        """The bit depth in use, once rows have been searched."""
        return (self._started and self._started[0].surveyor.bits) or None

    @property
    def level(self) -> float | None:
        """The strip's grey level in the latest rows searched."""
        block = self._started and self._started[0].latest
        return block.level if block else None

    @property
    def edges_px(self) -> tuple[int, int] | None:
        """The strip's first column and the one after its last, in the latest row searched; None if unlit."""
        block = self._started and self._started[0].latest
        if not block or not block.level:
            return None
        left, right = block.rows.edges[block.stop - 1 - block.rows.first].tolist()
        return left, right

    @property
    def threshold(self) -> float | None:
        """The edge detector's typical threshold in the latest rows searched, in grey levels."""
        block = self._started and self._started[0].latest
        if block and isinstance(self.detector, EdgeDetector):
            return float(np.median(self.detector.thresholds(block)))
        return None

    def feed(self, frame: Frame | ArrayLike, *, keep: bool = False) -> Findings:
        """Take the next frame, and return the defects and gaps that have ended.

        The caller may reuse the frame's buffer afterwards, unless it sets `keep`, which saves a copy.
        """
        findings = Findings(self._origin)
        self._feed(frame, findings, keep=keep, least_px=1)
        return findings

    def feed_all(self, frames: Iterable[Frame | ArrayLike]) -> Findings:
        """Take frames whose buffers stay unchanged. That saves copies, and lets threads work on many at once."""
        findings = Findings(self._origin)
        for frame in frames:
            self._feed(frame, findings, keep=True, least_px=_STEP_PX)
        self._search(self._ready(self.rows), findings)
        return findings

    def skip(self, rows: int, reason: str) -> Findings:
        """Note that the next `rows` rows passed unseen."""
        findings = Findings(self._origin)
        if rows > 0:
            self._skip(rows, reason, findings, None)
        return findings

    def flush(self) -> Findings:
        """Look at the rows that are waiting for more, as when the line stops.

        What they show comes back as `passing`. It changes nothing that later calls return.
        """
        ahead = Findings(self._origin)
        if self._started and self._searched < self.rows:
            search, rows = self._started
            search.fork().run(rows.extended(*self._waiting), self._searched, self.rows, ahead)
        return Findings(
            self._origin, provisional=[replace(batch, first_number=0) for batch in ahead.finished]
        )

    def finish(self) -> Findings:
        """End the strip, and return all that was still open."""
        findings = Findings(self._origin)
        self._search(self.rows, findings)
        self._close_gap(findings)
        self._finished = True
        return findings

    def _feed(self, frame: Frame | ArrayLike, findings: Findings, *, keep: bool, least_px: int) -> None:
        frame = frame if isinstance(frame, Frame) else Frame(np.asarray(frame))
        pixels = self._checked(frame)
        first_row = self.rows if frame.first_row is None else frame.first_row
        if first_row > self.rows:
            self._skip(first_row - self.rows, "lost frames", findings, frame.position_m)
        if frame.position_m is not None:
            self._anchor = first_row, frame.position_m
        step = max(_STEP_PX // pixels.shape[1], 1)
        for start in range(0, len(pixels), step):
            part = pixels[start : start + step]
            corrected = self._optics.correct(part)
            self._take(corrected, findings, corrected is part and not keep, least_px)

    def _checked(self, frame: Frame) -> Pixels:
        if self._finished:
            raise InputError("this stream has finished; make a new one for the next strip")
        pixels = grey_rows(frame.pixels)
        if frame.valid_rows is not None and not 0 <= frame.valid_rows <= len(pixels):
            raise InputError(f"valid_rows must be from 0 to {len(pixels)}, not {frame.valid_rows}")
        if frame.first_row is not None and frame.first_row < self.rows:
            raise InputError(f"a frame begins at row {frame.first_row}, but the strip is at row {self.rows}")
        if self._started is None:
            like, optics = np.zeros(pixels.shape[1], pixels.dtype), self._optics
            if optics.bits and optics.bits > 8 * like.itemsize:
                raise InputError(f"bits is {optics.bits}, but the frames have 8 bits")
            surveyor = survey.Surveyor(
                like,
                bits=optics.bits,
                flat_field=self.detector.flat_field,
                backlit=optics.backlit,
                threshold=self.detector.threshold if isinstance(self.detector, EdgeDetector) else None,
            )
            search = Search(self.detector, surveyor, optics, self._origin, self._crops, self._threads)
            self._started = search, Rows.empty(self.rows, like)
        like = self._started[1].like
        if pixels.shape[1] != len(like) or pixels.dtype != like.dtype:
            raise InputError(
                f"a frame is {pixels.shape[1]} px of {pixels.dtype}, "
                f"but the strip began with {len(like)} px of {like.dtype}"
            )
        return pixels[: frame.valid_rows]

    def _position(self, row: int) -> float:
        return self._anchor[1] + ((row - self._anchor[0]) * self._row_m if row != self._anchor[0] else 0)

    def _ready(self, rows: int) -> int:
        """The end of the last block that can be searched when the strip is at row `rows`."""
        return (rows - self._context) // self.detector.block_rows * self.detector.block_rows

    def _take(self, pixels: Pixels, findings: Findings, borrowed: bool, least_px: int) -> None:
        stop = self.rows + len(pixels)
        due = (self._ready(stop) - self._searched) * pixels.shape[1] >= least_px
        self._waiting[0].append(pixels.copy() if borrowed and not due else pixels)
        self._waiting[1].append(
            self._anchor[1] + (np.arange(self.rows, stop) - self._anchor[0]) * self._row_m
        )
        self.rows = stop
        if due:
            self._search(self._ready(stop), findings, borrowed=borrowed)

    def _search(self, stop: int, findings: Findings, *, borrowed: bool = False) -> None:
        """Search up to row `stop`. If that is the last row held, the strip ends or breaks off there."""
        if self._started is None or stop <= self._searched:
            return
        search, rows = self._started
        rows, self._waiting = rows.extended(*self._waiting), ([], [])
        for start, end, reason in search.run(rows, self._searched, stop, findings):
            from_m, last_m = rows.down_m[[start - rows.first, end - 1 - rows.first]].tolist()
            self._add_gap(start, end, from_m, last_m + self._row_m, reason, findings)
        if self.open_gap and self.open_gap.to_row < stop:
            self._close_gap(findings)
        edges = rows.edges[self._searched - rows.first : stop - rows.first]
        self._width_sum += int((edges[:, 1] - edges[:, 0]).sum())
        self._width_rows += len(edges)
        self._searched = stop
        rows = rows.since(search.open_from - self._context)
        self._started = search, rows.owning_last_frame() if borrowed else rows

    def _skip(self, count: int, reason: str, findings: Findings, to_m: float | None) -> None:
        self._search(self.rows, findings)
        start, stop = self.rows, self.rows + count
        to_m = self._position(stop) if to_m is None else to_m
        self._add_gap(start, stop, self._position(start), to_m, reason, findings)
        self.rows = self._searched = stop
        if self._started:
            self._started = self._started[0], Rows.empty(stop, self._started[1].like)

    def _add_gap(
        self, start: int, stop: int, from_m: float, to_m: float, reason: str, findings: Findings
    ) -> None:
        self._unseen_rows += stop - start
        if self.open_gap and (self.open_gap.to_row, self.open_gap.reason) == (start, reason):
            self.open_gap = self.open_gap._replace(to_row=stop, to_m=_known(to_m))
        else:
            self._close_gap(findings)
            self.open_gap = Gap(
                self._origin.coil, self._origin.side, start, stop, _known(from_m), _known(to_m), reason
            )

    def _close_gap(self, findings: Findings) -> None:
        if self.open_gap:
            findings.gap_list.append(self.open_gap)
        self.open_gap = None


def _known(metres: float) -> float | None:
    return None if math.isnan(metres) else round(metres, 6)
