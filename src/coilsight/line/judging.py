"""Grading one coil of a live line, while it runs and when it has ended."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from coilsight.errors import InputError
from coilsight.grading.placing import is_real
from coilsight.grading.repeats import find_trains
from coilsight.grading.sets import DefectSets
from coilsight.grading.verdicts import PLACING_COLUMNS, Standard, columns_read, judge, spec_of
from coilsight.imaging.findings import Gap
from coilsight.schema import COILS, GAPS, PROBABILITY_PREFIX
from coilsight.store.coils import Verdict

_ALWAYS = ("side", "camera", "class", "defect", *PLACING_COLUMNS)


class ChosenSpec(NamedTuple):
    """The specification that a line grades by, with its ID among the store's documents."""

    standard: Standard
    document: str

    @property
    def name(self) -> str:
        return spec_of(self.standard).name


def for_grading(defects: pl.DataFrame, spec: ChosenSpec | None) -> pl.DataFrame:
    """Only the columns that grading reads, since a running coil's stay in memory."""
    needed = {*_ALWAYS, *(name for names in (columns_read(spec.standard) if spec else ()) for name in names)}
    return defects.select(
        name for name in defects.columns if name in needed or (spec and name.startswith(PROBABILITY_PREFIX))
    )


def coverage(gaps: Sequence[Gap], length_m: float) -> float | None:
    """The inspected share of the worse side; None if a gap has no known length."""
    spans = [
        (gap.side, gap.from_m, gap.to_m) for gap in gaps if gap.from_m is not None and gap.to_m is not None
    ]
    if len(spans) < len(gaps) or length_m <= 0:
        return None
    unseen_m = max(
        _joined_m(span[1:] for span in spans if span[0] in (side, "both")) for side in ("top", "bottom")
    )
    return round(max(1 - unseen_m / length_m, 0.0), 6)


def _joined_m(spans: Iterable[tuple[float, float]]) -> float:
    total = reached = 0.0
    for start, stop in sorted(spans):
        total += max(stop - max(start, reached), 0.0)
        reached = max(reached, stop)
    return total


def verdict_for(
    defects: pl.DataFrame,
    facts: Mapping[str, Any],
    gaps: Sequence[Gap],
    spec: ChosenSpec,
    *,
    running: bool = False,
) -> Verdict:
    """The verdict on a coil with these `facts` (see `COILS`). A coil that cannot be graded is held."""
    coils = pl.DataFrame([{**facts, "coil": ""}], COILS)
    defects = defects.with_columns(coil=pl.lit(""))
    try:
        judged = judge(
            defects,
            coils,
            pl.DataFrame([gap._replace(coil="") for gap in gaps], GAPS, orient="row"),
            spec.standard,
            running=running,
            risk_for=() if running else ("pass", "fail"),
        )
    except InputError as error:
        return Verdict("hold", f"it cannot be graded: {error}", spec=spec.document)
    findings = judged.findings.drop("coil").to_dicts()
    for finding in findings:
        finding["defects"] = defects["defect"].gather(finding.pop("rows")).to_list()
    result = judged.verdicts.row(0, named=True)
    unsized = dict.fromkeys(gap.reason for gap in gaps if gap.from_m is None or gap.to_m is None)
    reason = "; ".join([result["reason"], *unsized])
    return Verdict(result["verdict"], reason, result["risk"], findings, spec.document)


def roll_marks(defects: pl.DataFrame) -> list[dict[str, Any]]:
    """The trains of repeating marks among one coil's defects."""
    table = defects.select("side", "class", "down_m", "cross_mm", coil=pl.lit(""))
    sets = DefectSets.of(table, pl.DataFrame([{"coil": ""}], COILS), columns=["side", "class"])
    return find_trains(sets.keep(is_real(sets))).drop("coil", "rows").to_dicts()
