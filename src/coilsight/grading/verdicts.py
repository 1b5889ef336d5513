"""Verdicts: a coil fails if a rule is surely broken, is held while anything is in doubt, and else passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
from coilsight.grading.placing import Placed, is_real, place
from coilsight.grading.repeats import REPEAT_COLUMNS, with_repeats
from coilsight.grading.risk import risks
from coilsight.grading.sets import DefectSets, Ints, Mask
from coilsight.grading.spec import Spec
from coilsight.schema import NO_DEFECT
from coilsight.threads import thread_map

VERDICTS = ("pass", "fail", "hold")
PLACING_COLUMNS = ("down_m", "cross_mm", "length_mm", "width_mm")
DERIVED_COLUMNS = ("from_edge_mm", "from_tail_m", *REPEAT_COLUMNS)
_BATCH_ROWS = 1 << 17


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


def _unmet_names(standard: Standard, sets: DefectSets) -> list[str]:
    """Warnings for the rules that this table could never break, as it does not use their words."""
    if not isinstance(standard, Spec):
        return []
    classes, found = probability_columns(sets.table.columns), []
    for part in dict.fromkeys(part for measure in standard.measures() for part in measure.all_conditions):
        if not isinstance(part, OneOf) or not part.is_text or part.negated:
            continue
        wanted, used = " or ".join(map(str, part.values)), sets.labels(part.column).names
        if not set(part.values).isdisjoint(used):
            continue
        if part.column == "class":
            if classes and set(part.values).isdisjoint(classes):
                found.append(f"the table's model has no class {wanted}, so it can never report one")
        elif used and part.column not in ("side", *REPEAT_COLUMNS):
            found.append(f"no defect has the {part.column} {wanted}; the table has {some(used)}")
    return found


def _rule_findings(spec: Spec, sets: DefectSets, unseen: dict[str, Mask], running: bool) -> pl.DataFrame:
    checks = [check(rule, sets, unseen, spec.sides, running) for rule in spec.rules]
    failed = np.any([np.zeros(len(sets), bool), *(each.broken for each in checks)], axis=0)
    found = [
        explain(each.rule.name or cause.rule.name, cause, coils, sets, surely)
        for surely in (True, False)
        for each in checks
        for cause, coils in each.causes(failed == surely, surely)
        if coils.any()
    ]
    return pl.concat([pl.DataFrame(schema=FINDINGS), *found])


def _arrange(
    defects: pl.DataFrame, coils: pl.DataFrame, standard: Standard, risk: bool, threads: int
) -> DefectSets:
    """Group the defects by coil, and fetch the columns that will be needed."""
    texts, numbers = columns_read(standard)
    texts, numbers = [*texts, "side", "class"], [*numbers, *PLACING_COLUMNS]
    chances = list(probability_columns(defects.columns).values())
    sets = DefectSets.of(defects, coils, spec_of(standard).position, [*texts, *numbers, *chances, "defect"])
    jobs: list[Callable[[], object]] = [partial(sets.labels, name) for name in dict.fromkeys(texts)]
    jobs += [partial(sets.numbers, name) for name in dict.fromkeys(numbers + chances * risk)]
    thread_map(lambda fetch: fetch(), jobs, threads if defects.height > _BATCH_ROWS else 1)
    return sets


@dataclass(frozen=True)
class _Bench:
    """Judges the coils a batch at a time, so that a batch's arrays stay in the processor's cache."""

    standard: Standard
    placed: Placed
    seen: Sight
    faces: set[str]
    running: bool
    risk_for: Sequence[str]

    def batch(self, coils: Ints) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The coils' `verdict`, `risk` and number of `defects`; and their findings."""
        standard, candidates = self.standard, self.placed.sets.subset(coils)
        real, position = is_real(candidates), candidates.position
        if any(
            name in REPEAT_COLUMNS for measure in standard.measures() for name in measure.columns(position)
        ):
            candidates = with_repeats(candidates, real)
        graded = candidates if real.all() else candidates.keep(real)
        unseen = {face: self.seen.unseen[face][coils] for face in self.seen.unseen}
        misplaced = np.array([coil in self.placed.doubts for coil in coils.tolist()], bool)
        if isinstance(standard, Spec):
            findings = _rule_findings(standard, graded, unseen, self.running)
        else:
            partly_seen = np.any([unseen[face] for face in self.faces], axis=0) | self.running
            findings = standard.findings(graded, partly_seen | misplaced)
        held = (
            np.array([coil in self.seen.doubts for coil in coils.tolist()], bool) | misplaced | self.running
        )
        held[findings["coil"].to_numpy()] = True
        verdict = np.where(held, "hold", "pass")
        verdict[findings.filter(status="broken")["coil"].to_numpy()] = "fail"
        asked, risk = np.isin(verdict, self.risk_for), np.full(len(coils), np.nan)
        if isinstance(standard, Spec) and asked.any():
            risk = risks(standard.rules, candidates, asked)
        columns = {"verdict": verdict, "risk": risk, "defects": np.diff(graded.offsets)}
        table = pl.DataFrame(columns, schema_overrides={"verdict": pl.String}, nan_to_null=True)
        return table, findings.with_columns(coil=pl.Series(coils).gather(findings["coil"]))

    def reason(self, coil: int, verdict: str, found: list[str]) -> str:
        doubted = self.seen.doubts.get(coil, []) + self.placed.doubts.get(coil, [])
        doubted += ["the coil is still running"] * self.running
        lines = found + doubted if verdict == "fail" else doubted + found
        lines = lines or ["every rule is met" if isinstance(self.standard, Spec) else "the model passes it"]
        if count := int(self.placed.ignored[coil]):
            lines.append(f"{count} defect{'s' * (count > 1)} in cropped strip ignored")
        if self.seen.assumed[coil]:
            lines.append("coverage is unknown, and the coil is assumed inspected")
        return "; ".join(lines)


def judge(
    defects: pl.DataFrame,
    coils: pl.DataFrame,
    gaps: pl.DataFrame | None,
    standard: Standard,
    *,
    assume_inspected: bool = False,
    running: bool = False,
    risk_for: Sequence[str] = ("pass", "fail"),
    threads: int = 1,
) -> Judgement:
    """Judge each row of `coils`, which lists every coil of the other tables.

    The risk is worked out for the coils whose verdict is in `risk_for`.
    """
    spec, measures = spec_of(standard), standard.measures()
    sets = _arrange(defects, coils, standard, bool(risk_for), threads)
    _check_classes(standard, sets.labels("class").names, defects.columns)
    faces = set().union(*(faces_of(measure, spec.sides) for measure in measures or [Measure("count")]))
    placed, seen = place(sets, spec.ignore, running), sight(coils, gaps, spec, faces, assume_inspected)
    bench = _Bench(standard, placed, seen, faces, running, risk_for)
    batches = np.split(np.arange(len(sets)), np.flatnonzero(np.diff(sets.offsets[:-1] // _BATCH_ROWS)) + 1)
    table, findings = map(pl.concat, zip(*thread_map(bench.batch, batches, threads), strict=True))
    findings = findings.sort("coil", maintain_order=True)
    found = dict(findings.group_by("coil").agg("reason").iter_rows())
    reasons = [
        bench.reason(coil, verdict, found.get(coil, [])) for coil, verdict in enumerate(table["verdict"])
    ]
    table = table.with_columns(
        coils["coil"], reason=pl.Series(reasons, dtype=pl.String), ignored=placed.ignored
    )
    absent = [name for names in columns_read(standard) for name in names if name not in defects.columns]
    warnings = [f"the defect table has no column '{name}', which the rules need" for name in absent]
    return Judgement(
        table.select("coil", "verdict", "risk", "reason", "defects", "ignored"),
        findings.with_columns(coil=coils["coil"].gather(findings["coil"])),
        placed.warnings + warnings * bool(defects.height) + _unmet_names(standard, sets),
    )
