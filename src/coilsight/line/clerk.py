"""Keeping each coil's record: numbering and storing its defects, warning while it runs, and grading it."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from coilsight.imaging.findings import Gap
from coilsight.line.across import Across
from coilsight.line.alarms import AlarmBoard
from coilsight.line.coil import Found, RunningCoil, rowless_gap
from coilsight.line.judging import ChosenSpec, coverage, for_grading, roll_marks, verdict_for
from coilsight.line.recorder import Recorder
from coilsight.line.records import FinishedCoil
from coilsight.line.settings import LineSettings
from coilsight.line.track import Track
from coilsight.schema import DEFECTS, GAPS, NO_DEFECT, PROBABILITY_PREFIX
from coilsight.store.coils import Verdict
from coilsight.store.defects import DISCARDED
from coilsight.store.pictures import pack_picture
from coilsight.store.store import Store

MAX_COIL_DEFECTS = 1_000_000
"""A coil with more is split, as one that is longer than `max_coil_m` is, so that memory stays bounded."""

_CHECK_S = 1.0
_CHECK_SHARE = 0.05
"""Checks of a running coil take at most this share of the time."""
_ROLL_WINDOW_M = 300.0
_ROLL_MARKS = 7
"""The search is repeated all along a coil, so it needs more marks than a single search to be as sure."""
_SAME_ROLL_MM = 30.0
_TABLE_BYTES = 32_000
_SYNC_S = 2.0

_log = logging.getLogger(__name__)


def _no_defects() -> pl.DataFrame:
    return pl.DataFrame(schema={**DEFECTS, "class": pl.String})


def _gap_table(gaps: list[Gap]) -> pl.DataFrame:
    return pl.DataFrame(gaps, GAPS, orient="row")


@dataclass
class _Record:
    """What is kept of a running coil for grading."""

    defects: pl.DataFrame = field(default_factory=_no_defects)
    gaps: list[Gap] = field(default_factory=list)
    numbered: int = 0
    stored_m: float = 0.0
    unstored_from_m: float | None = None
    rolls: list[tuple[str, float]] = field(default_factory=list)
    checked_rows: int = 0


class Clerk:
    """Call `work` a few times a second, on one thread."""

    def __init__(
        self,
        settings: LineSettings,
        spec: ChosenSpec | None,
        store: Store,
        recorder: Recorder,
        track: Track,
        board: AlarmBoard,
        sides: Mapping[str, Across],
        finished: Callable[[FinishedCoil], None],
    ) -> None:
        self.coils_finished = 0
        self._settings, self._spec, self._store, self._recorder = settings, spec, store, recorder
        self._track, self._board, self._sides, self._finished = track, board, sides, finished
        self._aspects = settings.pixel_aspects
        self._records: dict[str, _Record] = defaultdict(_Record)
        self._check_at = 0.0

    def recover(self) -> None:
        """Finish the coils that an earlier run left running. What came after its last write is a gap."""
        coils = self._store.coils
        for row in reversed(coils.search(running=True, line=self._settings.name)):
            key, length_m = row["key"], row["length_m"] or 0.0
            defects = self._store.defects.table(key)
            length_m = max(length_m, defects.select(pl.max("down_m")).item() or 0.0)
            gap = rowless_gap("both", row["length_m"] or 0.0, None, "inspection was interrupted")
            coils.record(key, gaps=_gap_table([gap]))
            facts = {"coil": row["coil"], "length_m": length_m or None, "width_mm": row["width_mm"]}
            gaps = [Gap(*each) for each in coils.gaps(key).iter_rows()]
            self._conclude(key, row["started_at"], facts, _Record(defects, gaps), None, interrupted=True)

    def work(self) -> None:
        """Collect from every running coil, and finish those that have passed all cameras."""
        check = time.monotonic() >= self._check_at
        for coil, gap in self._track.late_gaps():
            if coil in self._track.running():
                coil.add_unsized_gap(gap.side, gap.from_m, gap.to_m, gap.reason)
            else:
                self._recorder.submit(partial(self._store.coils.doubt, coil.key, _gap_table([gap])))
        for coil in self._track.running():
            passed = coil.has_passed
            record = self._records[coil.key]
            try:
                self._collect(coil, record, last=passed)
            except Exception as error:  # What was collected is lost, so the coil must not pass.
                _log.exception("recording coil %s failed", coil.name)
                record.gaps.append(
                    gap := rowless_gap("both", record.stored_m, None, f"recording failed: {error}")
                )
                self._recorder.submit(partial(self._store.coils.record, coil.key, gaps=_gap_table([gap])))
            if passed:
                self._finish(coil, record)
            elif check and record.defects.height > record.checked_rows:
                began, record.checked_rows = time.monotonic(), record.defects.height
                record.defects = record.defects.rechunk()
                self._warn_of_spec(coil, record)
                self._warn_of_rolls(coil, record)
                self._check_at = began + max(_CHECK_S, (time.monotonic() - began) / _CHECK_SHARE)
            too_long = coil.reached_m > self._settings.max_coil_m or record.numbered > MAX_COIL_DEFECTS
            if too_long and coil.length_m is None:
                self._track.split("no end of coil was signalled")

    def _collect(self, coil: RunningCoil, record: _Record, *, last: bool) -> None:
        inspected_m = coil.inspected_m  # Read first, so that it never claims more than is collected.
        found = coil.collect()
        defects = self._numbered(coil, record, found)
        fullness = self._recorder.fullness
        if fullness >= 1 and record.unstored_from_m is None:
            record.unstored_from_m = record.stored_m
        if record.unstored_from_m is not None and (last or fullness < 1):
            span = record.unstored_from_m, coil.length_m if last else coil.reached_m
            found.gaps.append(rowless_gap("both", *span, "the store could not take its defects"))
            record.unstored_from_m = None
        if last:
            found.gaps += [
                rowless_gap(
                    side, 0.0, coil.length_m, f"no camera sees {low:.0f} to {high:.0f} mm across the line"
                )
                for side, across in self._sides.items()
                for low, high in across.unseen_lanes_mm()
            ]
        record.gaps += found.gaps
        defects = defects if fullness < 1 else None
        idle = self._recorder.error or inspected_m == record.stored_m
        if defects is None and not found.gaps and idle:
            return
        pictures, size = {}, 0
        if defects is not None:
            if fullness < 0.5:
                rows = zip(defects["defect"].to_list(), defects["camera"].to_list(), found.crops, strict=True)
                pictures = {
                    number: pack_picture(crop, self._aspects[camera]) for number, camera, crop in rows
                }
            size = _TABLE_BYTES + int(defects.estimated_size()) + sum(map(len, pictures.values()))
        record.stored_m = inspected_m
        write = partial(
            self._store.coils.record,
            coil.key,
            defects=defects,
            pictures=pictures,
            gaps=_gap_table(found.gaps) if found.gaps else None,
            **self._facts(coil, inspected_m),
        )
        self._recorder.submit(write, size)

    def _numbered(self, coil: RunningCoil, record: _Record, found: Found) -> pl.DataFrame | None:
        """The new candidates as one table. The real ones are added to the record."""
        if not found.crops:
            return None
        table = pl.concat(found.tables, how="diagonal", rechunk=True)
        table = table.with_columns(defect=record.numbered + 1 + np.arange(table.height))
        record.numbered += table.height
        kept = for_grading(table.filter(~table[DISCARDED]), self._spec)
        record.defects = pl.concat([record.defects, kept], how="diagonal") if record.defects.height else kept
        coil.defects += int(kept["class"].ne_missing(NO_DEFECT).sum())
        return table

    def _facts(self, coil: RunningCoil, length_m: float | None) -> dict[str, Any]:
        widths = [width for across in self._sides.values() if (width := across.width_mm(coil.widths_mm))]
        width_mm = round(sum(widths) / len(widths), 3) if widths else None
        return {"coil": coil.name, "length_m": length_m and round(length_m, 6), "width_mm": width_mm}

    def _warn_of_spec(self, coil: RunningCoil, record: _Record) -> None:
        if self._spec is None:
            return
        length_m = max(coil.reached_m, record.defects.select(pl.max("down_m")).item())
        facts = self._facts(coil, length_m) | {"sides": self._settings.sides, "coverage": 1.0}
        for finding in verdict_for(record.defects, facts, [], self._spec, running=True).findings:
            if finding["status"] == "broken":
                message = f"Coil {coil.name} breaks {self._spec.name}. {finding['reason']}"
                place = {
                    "from_m": finding["from_m"],
                    "to_m": finding["to_m"],
                    "defects": len(finding["defects"]),
                }
                cause = coil.key, "spec", finding["rule"]
                self._board.hold(cause, "spec", self._settings.alarms.spec, message, coil, **place)

    def _warn_of_rolls(self, coil: RunningCoil, record: _Record) -> None:
        recent = record.defects.filter(pl.col("down_m") > coil.reached_m - _ROLL_WINDOW_M)
        for train in roll_marks(recent):
            side, cross_mm, period_mm = train["side"], train["cross_mm"], train["period_mm"]
            if train["marks"] < _ROLL_MARKS:
                continue
            self._board.follow_roll(coil, side, cross_mm, period_mm)
            if any(side == other and abs(cross_mm - lane) < _SAME_ROLL_MM for other, lane in record.rolls):
                continue
            record.rolls.append((side, cross_mm))
            message = (
                f"A mark repeats every {period_mm:.0f} mm on the {side} from {train['from_m']:.1f} m on, "
                f"{cross_mm:.0f} mm from the edge: a roll of {period_mm / math.pi:.0f} mm, if not stretched since"
            )
            place = {name: train[name] for name in ("side", "from_m", "to_m", "cross_mm")}
            cause = coil.key, "roll", side, cross_mm
            self._board.hold(
                cause, "roll", self._settings.alarms.roll, message, coil, defects=train["marks"], **place
            )

    def _finish(self, coil: RunningCoil, record: _Record) -> None:
        self._track.retire(coil)
        del self._records[coil.key]
        self._board.release_coil(coil)
        facts = self._facts(coil, coil.length_m or None)
        self._conclude(coil.key, coil.started_at, facts, record, coil, interrupted=coil.interrupted)

    def _conclude(
        self,
        key: str,
        started_at: datetime,
        facts: dict[str, Any],
        record: _Record,
        coil: RunningCoil | None,
        *,
        interrupted: bool,
    ) -> None:
        facts |= {"sides": self._settings.sides, "coverage": coverage(record.gaps, facts["length_m"] or 0.0)}
        model, spec, now = coil.model if coil else None, self._spec, datetime.now(UTC)
        # Rows that another model classified have no probability for a class which that model lacked.
        chances = pl.selectors.starts_with(PROBABILITY_PREFIX)
        defects = record.defects.with_columns(
            pl.when(pl.col("class").is_not_null()).then(chances.fill_null(0.0))
        )
        try:
            rolls = roll_marks(defects)
            verdict = verdict_for(defects, facts, record.gaps, spec) if spec else None
        except Exception as error:  # The coil must be stored, whatever is wrong with it.
            _log.exception("grading coil %s failed", facts["coil"])
            rolls, verdict = [], Verdict("hold", f"grading failed: {error}", spec=spec and spec.document)
        verdict = replace(verdict, model=model.document) if verdict and model else verdict
        ending: dict[str, Any] = {"rolls": rolls, "ended_at": now, "interrupted": interrupted}
        self._recorder.submit(partial(self._store.coils.finish, key, verdict, **ending, **facts))
        if not self._recorder.error:
            self._recorder.sync(_SYNC_S)
        self.coils_finished += 1
        self._finished(
            FinishedCoil(
                key=key,
                started_at=started_at,
                finished_at=now,
                defects=int(defects["class"].ne_missing(NO_DEFECT).sum()),
                verdict=verdict.verdict if verdict else None,
                risk=verdict.risk if verdict else None,
                reason=verdict.reason if verdict else None,
                spec=spec and spec.name,
                model=model and model.name,
                interrupted=interrupted,
                **facts,
            )
        )
