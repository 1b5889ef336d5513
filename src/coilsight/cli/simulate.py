"""Commands that write simulated data."""

from typing import Annotated

import typer

from coilsight.cli.common import (
    AsJson,
    OutputFolder,
    Overwrite,
    Seed,
    Threads,
    present,
    print_json,
    progress_bar,
)

app = typer.Typer(no_args_is_help=True)


@app.command()
def strip(
    output: OutputFolder,
    count: Annotated[int, typer.Option(metavar="N", min=0, help="Coils in the archive.")] = 3,
    length_m: Annotated[float, typer.Option(metavar="NUMBER", help="Length of each coil.")] = 10,
    width_px: Annotated[int, typer.Option(metavar="N", help="Width of the images.")] = 1024,
    pixel_mm: Annotated[str, typer.Option(metavar="ACROSS,ALONG", help="Size of a pixel.")] = "0.5,0.5",
    marks_per_mpx: Annotated[
        float, typer.Option(metavar="NUMBER", help="Marks on a side in a million pixels.")
    ] = 6,
    harmless_share: Annotated[
        float, typer.Option(metavar="NUMBER", help="Share of the marks that are no defect.")
    ] = 0.8,
    roll_mm: Annotated[
        float,
        typer.Option(
            metavar="NUMBER", help="Diameter of the damaged roll that marks every third coil; 0 for none."
        ),
    ] = 420,
    training_images: Annotated[int, typer.Option(metavar="N", min=0, help="Annotated images to write.")] = 80,
    backlit: Annotated[bool, typer.Option("--backlit", help="Also write the back-lit view.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Frames to inspect, annotated images, and a cost file."""
    from coilsight.workflows.simulate_strip import simulate_strip

    with progress_bar() as progress:
        result = simulate_strip(
            output,
            coils=count,
            length_m=length_m,
            width_px=width_px,
            pixel_size=pixel_mm,
            marks_per_mpx=marks_per_mpx,
            harmless_share=harmless_share,
            roll_mm=roll_mm,
            training_images=training_images,
            backlit=backlit,
            seed=seed,
            overwrite=overwrite,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)


@app.command()
def tasks(
    output: OutputFolder,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Comp1-7, Simple1-3 or SI1-5. Can be repeated.  [default: all]"),
    ] = None,
    count: Annotated[
        int, typer.Option(metavar="N", help="Sets for each task; a fifth of them is the test part.")
    ] = 20_000,
    redraw: Annotated[bool, typer.Option("--redraw", help="Move the tasks' limits at random.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Gyimesi's 15 tasks: sets of defects that are good or bad."""
    from coilsight.workflows.simulate_sets import simulate_tasks

    with progress_bar() as progress:
        result = simulate_tasks(
            output, task, sets=count, redraw=redraw, seed=seed, overwrite=overwrite, progress=progress
        )
    present(result, as_json)


@app.command()
def plant(
    output: OutputFolder,
    count: Annotated[int, typer.Option(metavar="N", help="Inspected coils.")] = 500,
    order_count: Annotated[
        int, typer.Option(metavar="N", help="Orders, for four fifths of the coils' weight in all.")
    ] = 50,
    defects_per_coil: Annotated[
        float, typer.Option(metavar="NUMBER", help="Candidates on an average coil.")
    ] = 120,
    wrong_verdicts: Annotated[
        float, typer.Option(metavar="NUMBER", min=0, max=1, help="Share of verdicts that are wrong.")
    ] = 0.05,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Defect tables, specifications, verdicts, orders and rolls."""
    from coilsight.workflows.simulate_sets import simulate_plant

    result = simulate_plant(
        output,
        coils=count,
        orders=order_count,
        defects_per_coil=defects_per_coil,
        wrong_verdicts=wrong_verdicts,
        seed=seed,
        overwrite=overwrite,
    )
    present(result, as_json)


@app.command()
def markings(
    output: OutputFolder,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Photos to write.")] = 40,
    pattern: Annotated[
        str, typer.Option(metavar="PATTERN", help="What the codes look like, as for read.")
    ] = "99999 XXXX",
    style: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="paint, print, dots or stamp.  [default: all]")
    ] = None,
    wear: Annotated[
        float, typer.Option(metavar="NUMBER", help="From 0 (clean) to 1 (barely legible).")
    ] = 0.3,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Photos of coil and billet IDs, with their labels."""
    from coilsight.workflows.simulate_markings import STYLES, simulate_markings

    with progress_bar() as progress:
        labels = simulate_markings(
            output,
            count=count,
            pattern=pattern,
            styles=style or STYLES,
            wear=wear,
            seed=seed,
            progress=progress,
        )
    if as_json:
        print_json(labels.to_dicts())
    else:
        print(f"Wrote {labels.height} simulated photos and labels.csv to {output}.")
