"""Options that several commands share, and the ways in which commands present results."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

OutputFile = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="File to write.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Folder to write to.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with the details.")]
Parquet = Annotated[bool, typer.Option("--parquet", help="Write the tables as Parquet, not CSV.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Seed for everything random.")]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")
]

# Images
PixelMm = Annotated[
    str | None, typer.Option(metavar="ACROSS,ALONG", help="Millimetres of strip that a pixel covers.")
]
MinConfidence = Annotated[
    float | None,
    typer.Option(
        min=0,
        max=1,
        metavar="P",
        help="In place of the cost decision, keep each candidate whose best real class reaches P.",
    ),
]
Unlabelled = Annotated[
    str | None,
    typer.Option(
        metavar="skip|clean|error", help="What an image without a label file is taken as.  [default: skip]"
    ),
]

# Costs
Costs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Cost file. Without one, every mistake costs 1.")
]
OtherCosts = Annotated[Path | None, typer.Option(metavar="FILE", help="Cost file.  [default: the model's]")]
FalseAlarms = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="Share of harmless candidates that may raise an alarm, as in 0.05."),
]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Rows that belong together, in the table or in a folder's groups.csv.  [default: coil]",
    ),
]

# Tables
DEFECTS_HELP = "A defect table, or a folder that inspect wrote."
Defects = Annotated[Path, typer.Argument(metavar="DEFECTS", help=DEFECTS_HELP)]
Coils = Annotated[Path | None, typer.Option(metavar="FILE", help="Coil table: sizes, sides and coverage.")]
Gaps = Annotated[Path | None, typer.Option(metavar="FILE", help="Table of the stretches that were not seen.")]
AssumeInspected = Annotated[bool, typer.Option("--assume-inspected", help="Take unknown coverage as full.")]
Profile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Import profile for another system's tables.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OURS=THEIRS",
        help="Map a header, as in 'coil=Coil no.' or 'down_m=Position [m]'. Can be repeated.",
    ),
]
Alias = Annotated[
    list[str] | None,
    typer.Option(metavar="THEIRS=OURS", help="Rename a class, as in 'Loch=hole'. Can be repeated."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Text encoding of tables.  [default: detected]")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="Decimal mark of tables, '.' or ','.  [default: detected]")
]


def print_json(result: Any) -> None:
    """Print a result for scripts."""
    print(json.dumps(result, indent=2, default=str, allow_nan=False))


def print_lines(lines: Iterable[str], *written: Path | None) -> None:
    """Print a result for people, and name the files that were written."""
    names = " and ".join(str(path) for path in written if path is not None)
    print("\n".join([*lines, f"Wrote {names}."] if names else lines))


def present(result: Any, as_json: bool, *written: Path | None) -> None:
    """Print a workflow's result: its `summary()` for scripts, or its `lines()` for people."""
    if as_json:
        print_json(result.summary())
    else:
        print_lines(result.lines(), *written)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """Yield the `progress(stage, share_done)` callback that workflows take. It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, done: bar.update(task, description=escape(stage), completed=done)
