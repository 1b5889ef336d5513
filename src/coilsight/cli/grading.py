"""Commands that work from a defect table: grade, learn-spec, rolls and allocate."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    AsJson,
    Columns,
    Decimal,
    Encoding,
    OutputFile,
    Seed,
    Threads,
    present,
    progress_bar,
)

app = typer.Typer()

Defects = Annotated[
    Path, typer.Argument(metavar="DEFECTS", help="A defect table, or a folder that inspect wrote.")
]
Coils = Annotated[Path | None, typer.Option(metavar="FILE", help="Coil table: sizes, sides and coverage.")]
Gaps = Annotated[Path | None, typer.Option(metavar="FILE", help="Table of the stretches that were not seen.")]
Profile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Import profile for another system's tables.")
]
Alias = Annotated[
    list[str] | None,
    typer.Option(metavar="THEIRS=OURS", help="Rename a class, as in 'Loch=hole'. Can be repeated."),
]
AssumeInspected = Annotated[bool, typer.Option("--assume-inspected", help="Take unknown coverage as full.")]


@app.command()
def grade(
    defects: Defects,
    spec: Annotated[Path, typer.Option(metavar="FILE", help="Specification (TOML) or learned model.")],
    output: OutputFile,
    coils: Coils = None,
    gaps: Gaps = None,
    compare: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Second specification: list the coils and tonnes that move."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page that shows the offenders on the map.")
    ] = None,
    costs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Decide the classes again from p_<class>, by these costs."),
    ] = None,
    assume_inspected: AssumeInspected = False,
    risk: Annotated[bool, typer.Option(help="Work out the risk from p_<class>.")] = True,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Give each coil the verdict pass, fail or hold, with its reason."""
    from coilsight.workflows.grade import grade

    with progress_bar() as progress:
        result = grade(
            defects,
            spec,
            output,
            coils=coils,
            gaps=gaps,
            compare=compare,
            report=report,
            costs=costs,
            assume_inspected=assume_inspected,
            risk=risk,
            profile=profile,
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)


@app.command()
def learn_spec(
    defects: Defects,
    verdicts: Annotated[Path, typer.Option(metavar="FILE", help="Table of coil and verdict (pass or fail).")],
    output: OutputFile,
    coils: Coils = None,
    position: Annotated[
        str | None, typer.Option(metavar="COLUMN,...", help="Position columns.  [default: down_m,cross_mm]")
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="COLUMN,...", help="Other columns to learn from.  [default: all]")
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, rules, boosted, linear, feedforward, recurrent or setnet.")
    ] = "auto",
    miss_cost: Annotated[
        float, typer.Option(help="What passing a bad coil costs, where failing a good one costs 1.")
    ] = 1,
    base: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Specification whose cropping and coverage to take over."),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Folds.  [default: 5, or 3 above 2,000 coils]")
    ] = None,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Learn to grade as inspectors did: readable rules into a .toml file, else the best learner as a model."""
    from coilsight.workflows.learn_spec import learn_spec

    with progress_bar() as progress:
        result = learn_spec(
            defects,
            verdicts,
            output,
            coils=coils,
            position=position,
            features=features,
            method=method,
            miss_cost=miss_cost,
            base=base,
            folds=folds,
            profile=profile,
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            seed=seed,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)


@app.command()
def rolls(
    defects: Defects,
    rolls: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Table of roll diameters and elongations.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Table to write.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="Share by which a period may differ from a roll's.")
    ] = 0.015,
    min_period_mm: Annotated[float, typer.Option(help="Shortest period to look for.")] = 100,
    max_period_mm: Annotated[float, typer.Option(help="Longest period to look for.")] = 30_000,
    lane_mm: Annotated[
        float, typer.Option(help="How far across a mark may lie from the ones before it.")
    ] = 15,
    coils: Coils = None,
    profile: Profile = None,
    columns: Columns = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Find marks that repeat, and the rolls that fit their period."""
    from coilsight.workflows.rolls import find_rolls

    result = find_rolls(
        defects,
        rolls,
        output,
        coils=coils,
        tolerance=tolerance,
        min_period_mm=min_period_mm,
        max_period_mm=max_period_mm,
        lane_mm=lane_mm,
        profile=profile,
        columns=columns,
        encoding=encoding,
        decimal=decimal,
    )
    present(result, as_json)


@app.command()
def allocate(
    defects: Defects,
    orders: Annotated[Path, typer.Option(metavar="FILE", help="Table of orders.")],
    output: OutputFile,
    coils: Coils = None,
    gaps: Gaps = None,
    max_risk: Annotated[float | None, typer.Option(min=0, max=1, help="For orders that state none.")] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Inspection model, to keep its budget of false alarms."),
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to search for a better plan.")
    ] = 4,
    assume_inspected: AssumeInspected = False,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Assign coils to orders for the greatest expected value."""
    from coilsight.workflows.allocate import allocate

    with progress_bar() as progress:
        result = allocate(
            defects,
            orders,
            output,
            coils=coils,
            gaps=gaps,
            max_risk=max_risk,
            model=model,
            time_limit_s=time_limit,
            assume_inspected=assume_inspected,
            profile=profile,
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)
