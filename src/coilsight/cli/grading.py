"""Commands that work from a defect table: grade, learn-spec, rolls, allocate and claim."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    DEFECTS_HELP,
    Alias,
    AsJson,
    AssumeInspected,
    Coils,
    Columns,
    Decimal,
    Defects,
    Encoding,
    Gaps,
    OutputFile,
    Profile,
    Report,
    Seed,
    Threads,
    present,
    progress_bar,
)

app = typer.Typer()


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
    report: Report = None,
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
    """Pass, fail or hold each coil, and give the reason.

    A coil that breaks no rule is held if it was not seen well enough, or if a missing value could fail it.
    """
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
    present(result, as_json, output, report)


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
        str,
        typer.Option(metavar="NAME", help="auto, rules, boosted, linear, feedforward, recurrent or setnet."),
    ] = "auto",
    miss_cost: Annotated[
        float,
        typer.Option(
            metavar="NUMBER", help="What passing a bad coil costs, where failing a good one costs 1."
        ),
    ] = 1,
    base: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Specification whose cropping and coverage to take over."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="Folds to cross-validate on.  [default: 5, or 3 above 2,000 coils]"
        ),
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
    """Learn a specification from inspectors' verdicts.

    An output that ends in .toml gets rules to read and edit. Any other gets the best learner, as a model for
    grade --spec.
    """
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
    present(result, as_json, output)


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
        float, typer.Option(metavar="NUMBER", help="Share by which a period may differ from a roll's.")
    ] = 0.015,
    min_period_mm: Annotated[
        float, typer.Option(metavar="NUMBER", help="Shortest period to look for.")
    ] = 100,
    max_period_mm: Annotated[
        float, typer.Option(metavar="NUMBER", help="Longest period to look for.")
    ] = 30_000,
    lane_mm: Annotated[
        float, typer.Option(metavar="NUMBER", help="How far across a mark may lie from the ones before it.")
    ] = 15,
    coils: Coils = None,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Find repeating marks, and the rolls that could make them."""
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
        aliases=alias,
        encoding=encoding,
        decimal=decimal,
    )
    present(result, as_json, output)


@app.command()
def allocate(
    defects: Defects,
    orders: Annotated[Path, typer.Option(metavar="FILE", help="Table of orders.")],
    output: OutputFile,
    coils: Coils = None,
    gaps: Gaps = None,
    rejects: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Verdicts: place only the coils that they fail or hold."),
    ] = None,
    max_risk: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="P", help="Highest risk for orders that state none.")
    ] = None,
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
    """Assign coils to orders for the greatest expected value.

    A coil goes only to an order whose specification it passes.
    """
    from coilsight.workflows.allocate import allocate

    with progress_bar() as progress:
        result = allocate(
            defects,
            orders,
            output,
            coils=coils,
            gaps=gaps,
            rejects=rejects,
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
    present(result, as_json, output)


@app.command()
def claim(
    coil: Annotated[str, typer.Option(metavar="ID", help="The coil that the claim is about.")],
    at_m: Annotated[float, typer.Option(metavar="METRE", help="Where on it, from the head.")],
    defects: Annotated[Path | None, typer.Argument(metavar="DEFECTS", help=DEFECTS_HELP)] = None,
    within_m: Annotated[float, typer.Option(metavar="METRES", help="How far to look either way.")] = 10,
    from_tail: Annotated[
        bool, typer.Option("--from-tail", help="The metre is counted from the tail.")
    ] = False,
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="Look in this store, in place of DEFECTS.")
    ] = None,
    coils: Coils = None,
    gaps: Gaps = None,
    spec: Annotated[Path | None, typer.Option(metavar="FILE", help="Also grade the coil by this.")] = None,
    report: Report = None,
    frames: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The archive or frames that inspect read, to show the strip in the report."
        ),
    ] = None,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Show what was found at one metre of a coil.

    It lists the defects, gaps and roll marks there, and says whether each side was inspected.
    """
    from coilsight.workflows.claim import claim

    with progress_bar() as progress:
        result = claim(
            defects,
            coil=coil,
            at_m=at_m,
            within_m=within_m,
            from_tail=from_tail,
            database=database,
            coils=coils,
            gaps=gaps,
            spec=spec,
            frames=frames,
            report=report,
            profile=profile,
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            progress=progress,
        )
    present(result, as_json, report)
