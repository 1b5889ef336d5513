"""Commands for annotated images."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    Alias,
    AsJson,
    Group,
    MinConfidence,
    OutputFolder,
    Overwrite,
    PixelMm,
    Threads,
    Unlabelled,
    present,
    progress_bar,
)

app = typer.Typer()


@app.command()
def export(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A folder of images; without --model, annotated ones.")
    ],
    output: OutputFolder,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Export what this model finds, in place of the labels."),
    ] = None,
    min_confidence: MinConfidence = None,
    pixel_mm: PixelMm = None,
    alias: Alias = None,
    unlabelled: Unlabelled = None,
    group: Group = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Write labels, or what a model finds, as COCO.

    Correct them in an annotation tool, and give the result to train.
    """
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
