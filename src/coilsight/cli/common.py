"""Options that several commands share, and the ways in which commands present results."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

OutputFile = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="File to write.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Folder to write to.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for everything random.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to use.  [default: all cores]")]
PixelMm = Annotated[
    str | None, typer.Option(metavar="ACROSS,ALONG", help="Millimetres of strip that a pixel covers.")
]
Costs = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Cost file. Without one, every mistake costs 1.")
]
Encoding = Annotated[str | None, typer.Option(help="Text encoding of tables.  [default: detected]")]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="Decimal mark of tables, '.' or ','.  [default: detected]")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="OURS=THEIRS", help="Map a header, as in 'down_m=Position [m]'. Can be repeated."),
]


def print_json(result: Any) -> None:
    """Print a result for scripts."""
    print(json.dumps(result, indent=2, default=str, allow_nan=False))


def present(result: Any, as_json: bool) -> None:
    """Print a workflow's result: its `summary()` for scripts, or its `lines()` for people."""
    if as_json:
        print_json(result.summary())
    else:
        print("\n".join(result.lines()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns. Users' text is never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 240
    console.print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield the `progress(stage, share_done)` callback that workflows take. It draws only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, done: bar.update(task, description=escape(stage), completed=done)
