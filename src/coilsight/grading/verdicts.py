"""Verdicts: a coil fails if a rule is surely broken, is held while anything is in doubt, and else passes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.grading.checks import check, faces_of
from coilsight.grading.classes import probability_columns
from coilsight.grading.coverage import Sight, sight
from coilsight.grading.filters import OneOf
from coilsight.grading.findings import FINDINGS, explain
from coilsight.grading.joins import some
from coilsight.grading.measures import Measure
from coilsight.grading.placing import is_real, place
from coilsight.grading.repeats import REPEAT_COLUMNS, with_repeats
from coilsight.grading.risk import risks
from coilsight.grading.sets import DefectSets, Mask
from coilsight.grading.spec import Spec
from coilsight.schema import NO_DEFECT

VERDICTS = ("pass", "fail", "hold")
PLACING_COLUMNS = ("down_m", "cross_mm", "length_mm", "width_mm")
DERIVED_COLUMNS = ("from_edge_mm", "from_tail_m", *REPEAT_COLUMNS)


class Model(Protocol):
    """A learned judge of coils. Its `spec` has no rules, and sets the coverage, sides and positions."""

    @property
    def spec(self) -> Spec: ...

    def measures(self) -> list[Measure]:
        """Measures that read every column and name every class that the model uses."""

    def findings(self, sets: DefectSets, partial: Mask) -> pl.DataFrame:
        """The coils that fail or are open, as `FINDINGS`. Defects may have been missed on the `partial` ones."""


Standard = Spec | Model


@dataclass(frozen=True)
class Judgement:
    """Verdicts for the rows of a coil table."""

    verdicts: pl.DataFrame
    """`coil`, `verdict`, `risk`, `reason`, `defects` (those graded) and `ignored` (those in cropped strip)."""
    findings: pl.DataFrame
    """`FINDINGS`, with coils by name."""
    warnings: list[str]


def spec_of(standard: Standard) -> Spec:
    return standard if isinstance(standard, Spec) else standard.spec


def columns_read(standard: Standard) -> tuple[list[str], list[str]]:
    """The defect table's columns of text and of numbers that the rules or the model need."""
    measures, position = standard.measures(), spec_of(standard).position
    names = dict.fromkeys(name for measure in measures for name in measure.columns(position))
    listed = (part for measure in measures for part in measure.all_conditions if isinstance(part, OneOf))
    texts = {part.column for part in listed if part.is_text}
    stored = [name for name in names if name not in DERIVED_COLUMNS]
    return [name for name in stored if name in texts], [name for name in stored if name not in texts]


def _check_classes(standard: Standard, in_table: Sequence[str], columns: list[str]) -> None:
    """Stop if a class that the rules name may be in the table under another name."""
    conditions = (part for measure in standard.measures() for part in measure.all_conditions)
    named = {
        str(name)
        for part in conditions
        if isinstance(part, OneOf) and part.column == "class"
        for name in part.values
    }
    absent = sorted(named - {*in_table, *probability_columns(columns), NO_DEFECT})
    strange = sorted(set(in_table) - named - {*spec_of(standard).other_classes, NO_DEFECT})
    if absent and strange:
        raise InputError(
            f"the specification names {some(absent)}, which the table does not have, and the table has "
            f"{some(strange)}, which the specification does not know; give an alias (--alias "
            f"'{strange[0]}={absent[0]}') or list them in the specification as other_classes"
        )


def _rule_findings(spec: Spec, sets: DefectSets, seen: Sight, running: bool) -> pl.DataFrame:
    checks = [check(rule, sets, seen.unseen, spec.sides, running) for rule in spec.rules]
    failed = np.any([np.zeros(len(sets), bool), *(each.broken for each in checks)], axis=0)
    found = [
        explain(each.rule.name or cause.rule.name, cause, coils, sets, surely)
        for surely in (True, False)
        for each in checks
        for cause, coils in each.causes(failed == surely, surely)
        if coils.any()
    ]
    return pl.concat([pl.DataFrame(schema=FINDINGS), *found])


def arrange(defects: pl.DataFrame, coils: pl.DataFrame, standard: Standard) -> DefectSets:
    """Group the defects by coil for `judge`. Every defect's coil must be in `coils`."""
    texts, numbers = columns_read(standard)
    used = [
        *texts,
        *numbers,
        *PLACING_COLUMNS,
        "side",
        "class",
        "defect",
        *probability_columns(defects.columns).values(),
    ]
    return DefectSets.of(defects, coils, spec_of(standard).position, used)


def judge(
    sets: DefectSets,
    coils: pl.DataFrame,
    gaps: pl.DataFrame | None,
    standard: Standard,
    *,
    assume_inspected: bool = False,
    running: bool = False,
    risk_for: Sequence[str] = ("pass", "fail"),
    threads: int = 1,
) -> Judgement:
    """Judge each row of `coils` by its set of defects. The risk is worked out for the verdicts in `risk_for`."""
    spec, measures, columns = spec_of(standard), standard.measures(), sets.table.columns
    _check_classes(standard, sets.labels("class").names, columns)
    faces = set().union(*(faces_of(measure, spec.sides) for measure in measures or [Measure("count")]))
    seen = sight(coils, gaps, spec, faces, assume_inspected)
    placed = place(sets, spec.ignore, running)
    candidates, real = placed.sets, is_real(placed.sets)
    if any(name in REPEAT_COLUMNS for measure in measures for name in measure.columns(spec.position)):
        candidates = with_repeats(candidates, real)
    graded = candidates if real.all() else candidates.keep(real)
    if isinstance(standard, Spec):
        findings = _rule_findings(standard, graded, seen, running)
    else:
        partial = np.any([seen.unseen[face] for face in faces], axis=0) | running
        partial[list(placed.doubts)] = True
        findings = standard.findings(graded, partial)

    reasons: dict[int, list[str]] = defaultdict(list)
    for doubts in (
        seen.doubts,
        placed.doubts,
        {coil: ["the coil is still running"] for coil in range(len(sets) * running)},
    ):
        for coil, lines in doubts.items():
            reasons[coil] += lines
    causes: dict[int, list[str]] = defaultdict(list)
    for coil, reason in findings.select("coil", "reason").iter_rows():
        causes[coil].append(reason)
    codes = np.zeros(len(sets), np.int64)
    codes[[*reasons, *causes]] = VERDICTS.index("hold")
    codes[findings.filter(status="broken")["coil"].to_numpy()] = VERDICTS.index("fail")
    verdict = np.array(VERDICTS)[codes]

    def reason(coil: int) -> str:
        found, doubted = causes.get(coil, []), reasons.get(coil, [])
        lines = found + doubted if verdict[coil] == "fail" else doubted + found
        lines = lines or ["every rule is met" if isinstance(standard, Spec) else "the model passes it"]
        if count := placed.ignored[coil]:
            lines.append(f"{count} defect{'s' * int(count > 1)} in cropped strip ignored")
        if seen.assumed[coil]:
            lines.append("coverage is unknown, and the coil is assumed inspected")
        return "; ".join(lines)

    asked = np.isin(verdict, risk_for) & isinstance(standard, Spec)
    risk = risks(spec.rules, candidates, asked, threads) if asked.any() else np.full(len(sets), np.nan)
    table = coils.select(
        "coil",
        verdict=pl.Series(verdict, dtype=pl.String),
        risk=pl.Series(risk, nan_to_null=True),
        reason=pl.Series([reason(coil) for coil in range(len(sets))], dtype=pl.String),
        defects=pl.Series(np.diff(graded.offsets)),
        ignored=pl.Series(placed.ignored),
    )
    findings = findings.sort("coil", maintain_order=True)
    absent = [name for names in columns_read(standard) for name in names if name not in columns]
    warnings = [
        f"the defect table has no column '{name}', which the rules need" for name in absent if len(sets.rows)
    ]
    named = findings.with_columns(coil=coils["coil"].gather(findings["coil"]))
    return Judgement(table, named, placed.warnings + warnings)
