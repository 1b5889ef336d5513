"""Commands for annotated images."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    AsJson,
    OutputFolder,
    Overwrite,
    PixelMm,
    Threads,
    present,
    progress_bar,
)
from coilsight.cli.recognition import Alias, Unlabelled

app = typer.Typer()


@app.command()
def export(
    source: Annotated[Path, typer.Argument(help="A folder of images; without --model, annotated ones.")],
    output: OutputFolder,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Export what this model finds, in place of the labels."),
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(metavar="P", min=0, max=1, help="Keep every detection that reaches this.")
    ] = None,
    pixel_mm: PixelMm = None,
    alias: Alias = None,
    unlabelled: Unlabelled = None,
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of groups.csv.")] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Write labels, or a model's detections, as COCO: to correct them, and to train again."""
    from coilsight.workflows.export import export as run

    with progress_bar() as progress:
        result = run(
            source,
            output,
            model=model,
            min_confidence=min_confidence,
            pixel_size=pixel_mm,
            aliases=alias,
            unlabelled=unlabelled or "skip",
            group=group,
            overwrite=overwrite,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)
