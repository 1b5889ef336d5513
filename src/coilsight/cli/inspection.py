"""Commands for inspection."""

from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    AsJson,
    MinConfidence,
    OutputFolder,
    Overwrite,
    Parquet,
    PixelMm,
    Threads,
    present,
    progress_bar,
)

app = typer.Typer()


@app.command()
def demo(
    output: OutputFolder = Path("coilsight-demo"), threads: Threads = None, as_json: AsJson = False
) -> None:
    """Try it: train, inspect, grade and allocate simulated coils.

    DIR gets every input and result. It must be new, empty or an earlier demo's.
    """
    from coilsight.workflows.demo import demo

    with progress_bar() as progress:
        result = demo(output, threads=threads, progress=progress)
    present(result, as_json)


@app.command()
def inspect(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE", help="Images, or folders of them.")],
    output: OutputFolder,
    coil: Annotated[
        str | None, typer.Option(metavar="ID", help="The images are the frames of this one coil.")
    ] = None,
    side: Annotated[
        str | None, typer.Option(metavar="top|bottom", help="The side that the images show.  [default: top]")
    ] = None,
    archive: Annotated[bool, typer.Option("--archive", help="Read SOURCE/<coil>/<side>/.")] = False,
    pixel_mm: PixelMm = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Model from 'coilsight train'.")] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="GREY", help="Edge threshold in the images' grey levels.  [default: from noise]"
        ),
    ] = None,
    min_confidence: MinConfidence = None,
    bits: Annotated[
        int | None, typer.Option(metavar="N", help="Bits that the pixels use, 8 to 16.  [default: inferred]")
    ] = None,
    calibration: Annotated[
        list[str] | None,
        typer.Option(metavar="[SIDE=]FILE", help="Image of an even surface, to correct each pixel's gain."),
    ] = None,
    backlit: Annotated[bool, typer.Option("--backlit", help="A light shines from behind the strip.")] = False,
    mirrored: Annotated[
        list[str] | None,
        typer.Option(metavar="SIDE", help="On this side, measure cross_mm from the images' right."),
    ] = None,
    crops: Annotated[
        bool,
        typer.Option("--crops", help="Sort candidates into folders of look-alikes, to label and train on."),
    ] = False,
    parquet: Parquet = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS|local", help="Spread the coils over a Dask cluster.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Update DIR, inspecting only new, changed or unfinished coils.")
    ] = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Find and classify the defects in images.

    Each image is its own coil, unless --coil or --archive makes it a frame of a strip; then a skipped frame
    number is a gap. DIR gets defects.csv, coils.csv, gaps.csv and report.html.
    """
    from coilsight.workflows.inspect import inspect

    with progress_bar() as progress:
        result = inspect(
            sources,
            output,
            coil=coil,
            side=side,
            archive=archive,
            pixel_size=pixel_mm,
            model=model,
            threshold=threshold,
            min_confidence=min_confidence,
            bits=bits,
            calibration=_files_by_side(calibration or []),
            backlit=backlit,
            mirrored=mirrored or (),
            crops=crops,
            parquet=parquet,
            cluster=cluster,
            resume=resume,
            overwrite=overwrite,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check this installation. Exits with 1 if a needed part fails."""
    from coilsight.workflows.doctor import doctor

    result = doctor()
    present(result, as_json)
    raise typer.Exit(0 if result.healthy else 1)


def _files_by_side(options: list[str]) -> dict[str, str]:
    """Read `top=white.png`. A file without a side serves every side that has none of its own."""
    sides = ("top", "bottom", "both")
    files: dict[str, str] = {}
    for option in options:
        side, equals, file = option.partition("=")
        if equals and side.lower() in sides:
            files[side.lower()] = file
        else:
            files = dict.fromkeys(sides, option) | files
    return files
