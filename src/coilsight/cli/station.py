"""Commands for the live line and its store."""

import signal
import sys
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    Alias,
    AsJson,
    AssumeInspected,
    Coils,
    Columns,
    Decimal,
    Defects,
    Encoding,
    FalseAlarms,
    Gaps,
    OtherCosts,
    OutputFolder,
    Overwrite,
    Parquet,
    Profile,
    Threads,
    present,
    print_json,
    progress_bar,
)

app = typer.Typer()
store = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(store, name="store", help="Work with the database of coils.")

_DATABASE = "coilsight.db"

Database = Annotated[str, typer.Option(metavar="URL", help="A SQLite file, or a PostgreSQL URL.")]


@app.command()
def serve(
    line: Annotated[
        Path | None,
        typer.Argument(metavar="LINE.toml", help="The line to run. Without one, browse a store."),
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Run a simulated line.")] = False,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="A SQLite file, or a PostgreSQL URL.  [default: the line's, or coilsight.db]"
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Address to listen on. Any but loopback needs --users.")
    ] = "127.0.0.1",
    name: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A host name that browsers use. Can be repeated.")
    ] = None,
    users: Annotated[Path | None, typer.Option(metavar="FILE", help="Lines of name:password.")] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="PEM certificate, for HTTPS.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a line with its operator station, or browse a store."""
    from coilsight.station.server import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress_bar() as progress:
            station = stack.enter_context(
                serve(
                    line,
                    demo=demo,
                    database=database,
                    host=host,
                    port=port,
                    names=name or (),
                    users=users,
                    certificate=certificate,
                    key=key,
                    progress=progress,
                )
            )
        if as_json:
            print_json({"url": station.url, "database": station.store.database.name})
        else:
            print(
                f"The station is at {station.url}, and its store is {station.store.database.name}. Ctrl+C stops it."
            )
        sys.stdout.flush()
        while True:
            time.sleep(3600)


@store.command("import")
def import_tables(
    defects: Defects,
    database: Database = _DATABASE,
    coils: Coils = None,
    gaps: Gaps = None,
    spec: Annotated[Path | None, typer.Option(metavar="FILE", help="Grade the coils by this.")] = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Or take their verdicts from this table.")
    ] = None,
    assume_inspected: AssumeInspected = False,
    no_rolls: Annotated[bool, typer.Option("--no-rolls", help="Do not look for roll marks.")] = False,
    profile: Profile = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Store the results of inspect, or another system's tables."""
    from coilsight.workflows.store_import import import_tables

    with progress_bar() as progress:
        result = import_tables(
            defects,
            database,
            coils=coils,
            gaps=gaps,
            spec=spec,
            verdicts=verdicts,
            assume_inspected=assume_inspected,
            rolls=not no_rolls,
            profile=profile,
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            progress=progress,
        )
    present(result, as_json)


@store.command()
def export(
    output: OutputFolder,
    database: Database = _DATABASE,
    coil: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this coil. Can be repeated.")
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            metavar="TIME",
            parser=datetime.fromisoformat,
            help="Coils that began then or later, as in 2026-03-01.",
        ),
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(metavar="TIME", parser=datetime.fromisoformat, help="Coils that began before then."),
    ] = None,
    parquet: Parquet = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write stored coils as tables that grade reads.

    DIR gets coils, defects, gaps, verdicts, labels and alarms.
    """
    from coilsight.workflows.store_export import export_tables

    with progress_bar() as progress:
        result = export_tables(
            output,
            database,
            coils=coil or (),
            since=since,
            until=until,
            parquet=parquet,
            overwrite=overwrite,
            progress=progress,
        )
    present(result, as_json)


@store.command()
def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", help="The age beyond which pictures go.")],
    database: Database = _DATABASE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old pictures.

    Labelled ones stay, and so do those of held coils.
    """
    from coilsight.workflows.store_export import prune_pictures

    present(prune_pictures(older_than, database, dry_run=dry_run), as_json)


@store.command()
def retrain(
    old: Annotated[str, typer.Argument(metavar="MODEL_ID", help="The stored model to improve on.")],
    database: Database = _DATABASE,
    costs: OtherCosts = None,
    false_alarms: FalseAlarms = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train a new model on the store's labels.

    It is tested beside the old one on held-out coils, and takes over its costs and false alarms by default.
    """
    from coilsight.workflows.retrain import retrain

    present(retrain(database, old, costs=costs, false_alarms=false_alarms, threads=threads), as_json)
