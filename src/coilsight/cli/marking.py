"""Commands that read coil and billet IDs, and teach the reader."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    AsJson,
    Columns,
    Encoding,
    OutputFile,
    Seed,
    Threads,
    present,
    print_json,
    print_lines,
    progress_bar,
)

app = typer.Typer()

_SHOWN_ROWS = 40


@app.command()
def read(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Photos, or folders of them.")],
    output: OutputFile,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A reader from train-reader.")] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="9 is a digit, A a letter, X either, a space a new line. Can be repeated."
        ),
    ] = None,
    expect: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The production schedule. It never changes a reading.")
    ] = None,
    min_confidence: Annotated[float, typer.Option(metavar="P", help="Reject less certain readings.")] = 0.95,
    upright: Annotated[
        bool, typer.Option("--upright", help="The text is never upside down, so 6099 cannot be 6609.")
    ] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Read the coil or billet ID in each photo, or reject it."""
    from coilsight.reports.text import first_lines, table_lines
    from coilsight.workflows.read import read as read_ids

    with progress_bar() as progress:
        table = read_ids(
            images,
            output,
            model=model,
            patterns=pattern or (),
            expect=expect,
            min_confidence=min_confidence,
            upright=upright,
            columns=columns,
            encoding=encoding,
            threads=threads,
            progress=progress,
        )
    if as_json:
        print_json(table.to_dicts())
        return
    shown = table.select("image", "text", "confidence", "reason").head(_SHOWN_ROWS)
    header, *rows = table_lines(shown.columns, shown.fill_null("").rows(), left=4)
    accepted = (table["text"] != "").sum()
    unlisted = f", {(~table['on_schedule']).sum()} of them not on the schedule" if expect else ""
    total = f"Read {accepted} of {table.height}{unlisted}; rejected {table.height - accepted}."
    print_lines([header, *first_lines(rows, table.height), "", total], output)


@app.command()
def train_reader(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="Photos with a labels.csv, a folder of pictures for each character, or IDX files.",
        ),
    ],
    output: OutputFile,
    quick: Annotated[
        bool, typer.Option("--quick", help="Teach a font from a few samples in a second, without PyTorch.")
    ] = False,
    steps: Annotated[int, typer.Option(metavar="N", min=1, help="Training steps, for photos.")] = 300,
    columns: Columns = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Teach the ID reader your own markings.

    Give the result to read --model.
    """
    from coilsight.workflows.train_reader import train_reader as train

    with progress_bar() as progress:
        result = train(
            source,
            output,
            quick=quick,
            steps=steps,
            columns=columns,
            encoding=encoding,
            seed=seed,
            progress=progress,
        )
    present(result, as_json, output)


@app.command()
def build_reader(
    output: OutputFile,
    fonts: Annotated[Path, typer.Option(metavar="DIR", help="Folder that holds the fonts.")] = Path(
        "/usr/share/fonts"
    ),
    pictures: Annotated[
        int, typer.Option(metavar="N", min=1, help="Simulated photos to train on.")
    ] = 500_000,
    minutes: Annotated[
        float | None, typer.Option(metavar="NUMBER", min=0.01, help="End by then, on fewer pictures.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild the ID reader that ships with coilsight.

    It learns from open fonts and simulated markings, and takes hours.
    """
    from coilsight.workflows.build_reader import build_reader as build

    with progress_bar() as progress:
        build(
            output,
            fonts=fonts,
            pictures=pictures,
            minutes=minutes,
            seed=seed,
            threads=threads,
            progress=progress,
        )
    if as_json:
        print_json({"model": output})
    else:
        print_lines([], output)
