"""Grading coils under a specification, or under two to see which move."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from coilsight.files import PathLike, refuse_overwrite
from coilsight.grading.classes import decide_again
from coilsight.grading.joins import some
from coilsight.grading.verdicts import VERDICTS, Standard, columns_read, judge, spec_of
from coilsight.io.aliases import Aliases
from coilsight.io.coil_tables import CoilTables, load_tables
from coilsight.io.costs import load_costs
from coilsight.io.headers import ColumnMap
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.specs import read_standard
from coilsight.io.tables import write_table
from coilsight.recognition.costs import CostMatrix
from coilsight.reports.text import first_lines, percent, table_lines
from coilsight.threads import thread_count
from coilsight.workflows.arguments import check_report_output, check_table_output

_LINES = 10
_HIGH_RISK = 0.1


@dataclass(frozen=True)
class Grading:
    """The result of `grade`."""

    name: str
    """The specification's."""
    verdicts: pl.DataFrame
    """`coil`, `verdict`, `risk`, `reason`, `defects` (how many were graded) and `ignored` (how many were cropped)."""
    findings: pl.DataFrame
    """A row for each broken rule and, on held coils, each open one: `coil`, `rule`, `status`, `measure`, `value`,
    `limit`, `from_m`, `to_m`, `reason`, and the offenders' `rows` in `tables.defects`."""
    tables: CoilTables
    other: "Grading | None" = None
    """The same coils under the specification to compare with."""

    @property
    def weighed(self) -> pl.DataFrame:
        """The verdicts with each coil's `weight_t`, empty where it is unknown."""
        weight = self.tables.coils.get_column("weight_t", default=None)
        return self.verdicts.with_columns(weight_t=pl.lit(None, pl.Float64) if weight is None else weight)

    @property
    def moves(self) -> pl.DataFrame:
        """The coils whose verdict differs under the other specification."""
        other = (self.other or self).verdicts
        both = self.weighed.with_columns(other_verdict=other["verdict"], other_reason=other["reason"])
        moved = both.filter(pl.col("verdict") != pl.col("other_verdict"))
        return moved.select("coil", "weight_t", "verdict", "other_verdict", "reason", "other_reason")

    @property
    def risky(self) -> list[str]:
        """The coils that pass by their decided classes, but may well fail by their true ones. The worst is first."""
        doubted = self.verdicts.filter(pl.col("risk") >= _HIGH_RISK, verdict="pass").sort(
            "risk", descending=True, maintain_order=True
        )
        return [f"{coil} ({percent(risk)})" for coil, risk in doubted.select("coil", "risk").rows()]

    def totals(self) -> dict[str, dict[str, Any]]:
        """Coils and tonnes by verdict."""
        return {verdict: _total(self.weighed.filter(verdict=verdict)) for verdict in VERDICTS}

    def rule_totals(self) -> list[dict[str, Any]]:
        """Coils and tonnes by the rule that they break, the commonest first. A coil may break several."""
        broken = self.findings.filter(status="broken").select("coil", "rule").unique()
        groups = broken.join(self.weighed, on="coil").group_by("rule")
        totals = [{"rule": rule, **_total(coils)} for (rule,), coils in groups]
        return sorted(totals, key=lambda total: (-total["coils"], total["rule"]))

    def move_totals(self) -> list[dict[str, Any]]:
        """Coils and tonnes by the way they move."""
        groups = self.moves.sort("verdict", "other_verdict").group_by(
            "verdict", "other_verdict", maintain_order=True
        )
        return [{"from": before, "to": after, **_total(coils)} for (before, after), coils in groups]

    def summary(self) -> dict[str, Any]:
        """Everything as plain data. Offenders are given by their `defect` number, or else their row from 1."""
        numbers = self.tables.defects.get_column("defect", default=None)
        findings = self.findings.to_dicts()
        for finding in findings:
            rows = finding.pop("rows")
            finding["defects"] = (
                [row + 1 for row in rows] if numbers is None else numbers.gather(rows).to_list()
            )
        result = {
            "spec": self.name,
            "totals": self.totals(),
            "rules": self.rule_totals(),
            "verdicts": self.verdicts.to_dicts(),
            "findings": findings,
            "not_in_coil_table": self.tables.unlisted,
            "without_defects": self.tables.without_defects,
        }
        if self.other:
            result["compared"] = {
                "spec": self.other.name,
                "totals": self.move_totals(),
                "coils": self.moves.to_dicts(),
            }
        return result

    def lines(self) -> list[str]:
        """The result for a terminal."""
        counts = ", ".join(f"{_amount(total)} {verdict}" for verdict, total in self.totals().items())
        lines = [f"{self.name}: {counts}"]
        if rules := self.rule_totals():
            rows = [[rule["rule"], rule["coils"], rule["tonnes"]] for rule in rules]
            lines += ["", *table_lines(["rule broken", "coils", "tonnes"], rows), ""]
        stopped = self.verdicts.filter(pl.col("verdict") != "pass")
        reasons = [
            f"  {coil}  {verdict}{'' if risk is None else f' (risk {percent(risk)})'}  {reason}"
            for coil, verdict, risk, reason, *_ in stopped.head(_LINES).iter_rows()
        ]
        lines += first_lines(reasons, stopped.height)
        if risky := self.risky:
            lines.append(f"Passed, but with a high risk that their true classes break a rule: {some(risky)}")
        if self.verdicts["reason"].str.starts_with("coverage is unknown").any():
            lines.append(
                "Give each coil's coverage with --coils, or use --assume-inspected if all of it was seen."
            )
        if clean := self.tables.without_defects:
            lines.append(f"In the coil table but without defects, so taken as clean: {some(clean)}")
        if self.other:
            lines += [
                "",
                f"Under {self.other.name}, {_amount(_total(self.moves))} of {self.verdicts.height:,} move",
            ]
            for move in self.move_totals():
                coils = self.moves.filter(verdict=move["from"], other_verdict=move["to"])["coil"].to_list()
                lines.append(f"  {move['from']} to {move['to']}: {_amount(move)}: {some(coils)}")
        return lines


def _total(coils: pl.DataFrame) -> dict[str, Any]:
    weights = coils["weight_t"]
    return {"coils": coils.height, "tonnes": None if weights.null_count() else round(float(weights.sum()), 3)}


def _amount(total: dict[str, Any]) -> str:
    return f"{total['coils']:,}" + (f" ({total['tonnes']:,.1f} t)" if total["tonnes"] else "")


def tables_for(
    standards: Sequence[Standard],
    defects: TableSource,
    coils: TableSource | None,
    gaps: TableSource | None,
    profile: Profile,
) -> CoilTables:
    """Load the tables with the columns that these specifications need, and warn of coils that are not listed."""
    needed = [columns_read(standard) for standard in standards]
    text, numbers = ([name for each in needed for name in each[kind]] for kind in (0, 1))
    tables = load_tables(defects, coils, gaps, profile, text=text, numbers=numbers)
    if tables.unlisted:
        warnings.warn(
            f"these coils have defects or gaps but are not listed as coils: {some(tables.unlisted)}",
            stacklevel=3,
        )
    return tables


def grade(
    defects: TableSource,
    spec: Standard | PathLike,
    output: PathLike | None = None,
    *,
    coils: TableSource | None = None,
    gaps: TableSource | None = None,
    compare: Standard | PathLike | None = None,
    report: PathLike | None = None,
    costs: CostMatrix | PathLike | None = None,
    assume_inspected: bool = False,
    running: bool = False,
    risk: bool = True,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Grading:
    """Give each coil the verdict `pass`, `fail` or `hold`, with its reason.

    Args:
        defects: A table (file or data frame), a folder that `inspect` wrote, or the result of `inspect`.
        spec: A specification or a learned model: a file, or what `read_standard` returned for it.
        output: Where to write the verdicts.
        coils: Sizes, sides and coverage. Without them every coil that does not fail is held.
        compare: A second specification; the result's `moves` are the coils whose verdict it changes.
        report: Where to write a page that shows the offenders on each coil's map.
        costs: Decide the classes again from the `p_<class>` columns, at the least expected cost.
        assume_inspected: Take unknown coverage as full.
        running: The coils have not ended, and `length_m` is their length so far. They fail if nothing still to
            come can save them, and are held otherwise.
        risk: Whether to work out the risk from the `p_<class>` columns.
        profile: An import profile, which `columns`, `aliases`, `encoding` and `decimal` override.

    >>> grade("inspected/", "examples/exposed-panels.toml").verdicts
    """
    tell = progress or (lambda stage, done: None)
    standards = [read_standard(source) for source in (spec, compare) if source is not None]
    check_table_output(output)
    check_report_output(report)
    tell("Reading", 0.0)
    settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
    tables = tables_for(standards, defects, coils, gaps, settings)
    for path in (output, report):
        refuse_overwrite(path, *tables.files, spec, compare, profile, costs)
    if (matrix := load_costs(costs)) is not None:
        tables = replace(tables, defects=decide_again(tables.defects, matrix))
    results: list[Grading] = []
    for standard in standards:
        tell("Grading", (1 + len(results)) / 4)
        judged = judge(
            tables.defects,
            tables.coils,
            tables.gaps,
            standard,
            assume_inspected=assume_inspected,
            running=running,
            risk_for=("pass", "fail") if risk and not results else (),
            threads=thread_count(threads),
        )
        for warning in judged.warnings:
            warnings.warn(warning, stacklevel=2)
        results.append(Grading(spec_of(standard).name, judged.verdicts, judged.findings, tables))
    result = replace(results[0], other=results[1] if compare is not None else None)
    tell("Writing", 0.75)
    if output is not None:
        table = result.verdicts
        if result.other:
            other = result.other.verdicts
            table = table.with_columns(other_verdict=other["verdict"], other_reason=other["reason"])
        write_table(table, output)
    if report is not None:
        from coilsight.reports.grading import write_grading_report

        comparison = (result.other.name, result.moves, result.move_totals()) if result.other else None
        write_grading_report(
            report,
            result.name,
            result.weighed,
            result.findings,
            tables,
            result.totals(),
            result.rule_totals(),
            result.risky,
            comparison,
        )
    return result
