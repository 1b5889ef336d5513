"""Inspecting image files: defects, coils and gaps as tables, and a report."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from coilsight.errors import CoverageWarning, InputError
from coilsight.files import PathLike, atomic_files, is_path
from coilsight.geometry import PixelSize, PixelSizeLike
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.finder import Detector
from coilsight.io.sources import CoilFiles, find_coils
from coilsight.io.tables import write_table
from coilsight.reports.inspection import UNSURE, write_inspection_report
from coilsight.reports.text import counted
from coilsight.schema import COILS, DEFECTS, GAPS, HOLE, NO_DEFECT, PROBABILITY_PREFIX, SIDES, name_key
from coilsight.threads import thread_count
from coilsight.workflows.arguments import check_output_folder
from coilsight.workflows.checkpoints import Checkpoints
from coilsight.workflows.inspect_coils import BACKLIT, Harvest, Settings, View
from coilsight.workflows.inspect_report import describe_settings, illustrate
from coilsight.workflows.inspect_run import Run
from coilsight.workflows.inspection_model import InspectionModel

if TYPE_CHECKING:
    from distributed import Client

REPORT, CROPS = "report.html", "crops"
_TABLES = ("defects", "gaps", "coils")
"""The coils are last: without them, nothing passes for inspected."""
_RESULTS = (REPORT, *(name + suffix for name in _TABLES for suffix in (".csv", ".parquet")))
_MOST_WARNINGS = 10
MAX_CROPS = 2000
"""The most candidates that `crops` asks a person to sort."""


@dataclass(frozen=True)
class Inspection:
    """The three tables, the settings in words, what the user should know, and the files that were written."""

    defects: pl.DataFrame
    coils: pl.DataFrame
    gaps: pl.DataFrame
    settings: dict[str, str]
    notes: list[str]
    resumed: int
    """How many of the coils were finished by an earlier run."""
    seconds: float = 0
    files: dict[str, Path] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The result as plain data.

        `defects` leaves out the `doubtful` candidates of class `none`. The `unsure` ones among them are probably
        not of the class that they were given.
        """
        classes, unsure = {}, 0
        if "class" in self.defects:
            classes = dict(
                self.defects["class"].value_counts().sort("count", "class", descending=[True, False]).rows()
            )
            unsure = self.defects.select((UNSURE & (pl.col("class") != NO_DEFECT)).sum()).item()
        doubtful = classes.pop(NO_DEFECT, 0)
        return {
            "coils": len(self.coils),
            "defects": len(self.defects) - doubtful,
            "doubtful": doubtful,
            "unsure": unsure,
            "classes": classes,
            "gaps": len(self.gaps),
            "lowest_coverage": self.coils["coverage"].min(),
            "settings": self.settings,
            "notes": self.notes,
            "resumed": self.resumed,
            "seconds": round(self.seconds, 3),
            "files": {name: str(path) for name, path in self.files.items()},
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        facts = self.summary()
        counts = ", ".join(counted(facts[noun + "s"], noun) for noun in ("coil", "defect", "gap"))
        classes = ", ".join(f"{count:,} {name}" for name, count in facts["classes"].items())
        rows = {
            "Classes": classes
            if "class" in self.defects
            else "unknown without a model, so harmless marks count too",
            "Unsure": facts["unsure"] and f"{facts['unsure']:,} of these have a confidence below 50%",
            "Resumed": self.resumed and f"{self.resumed:,} of the coils were already finished",
            **{name: self.settings[name] for name in ("Detector", "Pixel size", "Bit depth")},
            **{name.capitalize(): path for name, path in facts["files"].items()},
        }
        return [
            f"{counts} in {self.seconds:.1f} s",
            *(f"{name + ':':<12}{text}" for name, text in rows.items() if text),
        ]


def inspect(
    source: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    coil: str | None = None,
    side: str | None = None,
    archive: bool = False,
    pixel_size: PixelSizeLike | None = None,
    model: InspectionModel | PathLike | None = None,
    threshold: float | None = None,
    min_confidence: float | None = None,
    bits: int | None = None,
    calibration: PathLike | Mapping[str, PathLike] | None = None,
    backlit: bool = False,
    mirrored: str | Sequence[str] = (),
    crops: bool = False,
    parquet: bool = False,
    cluster: "str | Client | None" = None,
    resume: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Inspection:
    """Find and classify the defects in image files.

    Args:
        source: Images, or folders of them. Each image is its own coil, named by its stem.
        output: A folder for the tables and the report. Without one, nothing is written.
        coil: Makes the images the frames of this one coil, in natural order. A skipped number is a gap.
        side: `top` (the default) or `bottom`.
        archive: Read `source/<coil>/<side>/`; `coil` and `side` then choose from it.
        pixel_size: Millimetres per pixel, `(across, along)`. By default the model's, if it has one.
        threshold: The least edge strength, in the images' grey levels. By default it follows the noise.
        min_confidence: Keep each candidate whose best real class reaches this, in place of the cost decision.
        bits: The bits that the pixels use. By default inferred.
        calibration: An image of clean strip that gives each pixel's gain, or one for each side.
        backlit: The light is behind the strip, so findings are holes, on the side `both`.
        mirrored: The sides on which `cross_mm` starts from the images' right.
        crops: Also sort candidates into folders of look-alikes under `output/crops`, to label and train on.
        cluster: A Dask scheduler's address, a `Client`, or `local` for one worker process for each thread.
        resume: Update the results in `output`, inspecting only the coils that are new, changed or unfinished.

    A `CoverageWarning` says if any strip could not be inspected.

    Example:
        >>> result = coilsight.inspect("frames", coil="C1001", pixel_size=(0.25, 0.5), model="line.model")
        >>> result.defects.group_by("class").len()
    """
    started, tell = time.perf_counter(), progress or (lambda stage, done: None)
    sources, folder = _paths(source), None if output is None else Path(output)
    _check_output(folder, crops, resume)
    loaded = None if model is None else InspectionModel.load(model)
    if min_confidence is not None and (loaded is None or not 0 <= min_confidence <= 1):
        raise InputError(
            f"the minimum confidence needs a model, and a value from 0 to 1; got {min_confidence:g}"
        )
    settings = Settings(
        _detector(loaded, threshold, min_confidence, crops),
        loaded,
        loaded.pixel_size_for(pixel_size) if loaded else PixelSize.of(pixel_size),
        min_confidence,
        bits,
        backlit,
        _calibrations(calibration),
        tuple(map(_side, [mirrored] if isinstance(mirrored, str) else mirrored)),
        gallery=_gallery_size(loaded) if folder else 0,
        sample=MAX_CROPS if crops else 0,
        threads=thread_count(threads),
    )
    checkpoints = Checkpoints(folder, settings) if folder and (archive or cluster or resume) else None
    if folder and not overwrite and not (resume and checkpoints and checkpoints.folder.exists()):
        _refuse_earlier_results(folder, resume)
    ours = [*settings.calibrations.values(), *([folder / CROPS] if folder else [])]
    # A cluster's workers have working folders of their own.
    located = [path.absolute() for path in sources] if cluster else sources
    found = find_coils(located, coil=coil, side=side, archive=archive, skip=ours)
    run = Run(found.coils, settings, checkpoints, tell)
    harvest = run.inspect(cluster, resume=resume or not overwrite)
    unread = [cause for _, cause in harvest.unread]
    if not harvest.rows_read:
        raise InputError(unread[0])

    coils = _coil_table(harvest.views, settings.pixel_size)
    gaps = _in_order(pl.concat([pl.DataFrame(schema=GAPS), *harvest.gaps]), coils, "side", "from_row")
    gaps = gaps.with_columns((pl.col("from_m", "to_m") * settings.stretch).round(6))
    notes = found.notes + unread
    if all(view.backlit for view in harvest.views):
        notes.append("a back-lit view shows only holes and edge cracks; the surfaces were not inspected")
    model_name = "" if model is None else "given from Python" if loaded is model else str(model)
    result = Inspection(
        _defect_table(harvest, coils, settings),
        coils.select(COILS.names()),
        gaps,
        describe_settings(settings, harvest.views, sources, model_name),
        notes,
        run.resumed,
    )
    if folder:
        tell("Writing the results", 0)
        result.files.update(_write(folder, result, coils, harvest, found.coils, settings, parquet))
    if checkpoints:
        checkpoints.prune()
    _warn(result)
    return replace(result, seconds=time.perf_counter() - started)


def _paths(source: Any) -> list[Path]:
    sources = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not all(map(is_path, sources)):
        raise InputError("inspect takes the names of files or folders; use detect for arrays")
    return [Path(path) for path in sources]


def _side(name: str) -> str:
    if name_key(name) not in SIDES:
        raise InputError(f"a side is one of {', '.join(SIDES)}, not {name!r}")
    return name_key(name)


def _calibrations(calibration: PathLike | Mapping[str, PathLike] | None) -> dict[str, Path]:
    if isinstance(calibration, Mapping):
        return {_side(side): Path(path).absolute() for side, path in calibration.items()}
    return {} if calibration is None else dict.fromkeys(SIDES, Path(calibration).absolute())


def _detector(
    model: InspectionModel | None, threshold: float | None, min_confidence: float | None, crops: bool
) -> Detector:
    detector = model.detector_for(min_confidence) if model else EdgeDetector()
    if isinstance(detector, EdgeDetector):
        return detector if threshold is None else replace(detector, threshold=threshold)
    if threshold is not None:
        raise InputError(
            "a threshold is for the edge detector, and this model's is learned; use --min-confidence"
        )
    if crops:
        raise InputError("crops train the edge detector, and this model's is learned; leave the model out")
    return detector


def _gallery_size(model: InspectionModel | None) -> int:
    """Crops of each class: whole rows of 8, at least 24 in all, and fewer if there are very many classes."""
    classes = max(len(set(model.classes) - {NO_DEFECT}), 1) if model else 1
    return 8 * max(4 // classes, 1) if classes <= 12 else max(96 // classes, 1)


def _check_output(folder: Path | None, crops: bool, resume: bool) -> None:
    if folder is None:
        if crops or resume:
            raise InputError("crops and resume need an output folder")
        return
    check_output_folder(folder)
    if crops and (folder / CROPS).exists():
        raise InputError(
            f"{folder / CROPS} may hold crops that someone has sorted; move it, or give another folder"
        )


def _refuse_earlier_results(folder: Path, resume: bool) -> None:
    if earlier := [name for name in _RESULTS if (folder / name).exists()]:
        kind = "results made with other settings" if resume else "earlier results"
        raise InputError(f"{folder} holds {kind} ({earlier[0]}); give --overwrite, or another folder")


def _coil_table(views: Sequence[View], size: PixelSize | None) -> pl.DataFrame:
    """The coils table, with each coil's `rows`, `cols` and `cameras` besides."""
    table = pl.DataFrame(views, View._fields, orient="row", infer_schema_length=None)
    lit = pl.col("camera").filter(~pl.col("backlit"))
    coils = table.group_by("coil", maintain_order=True).agg(
        pl.col("width_mm").cast(pl.Float64).mean().round(3),
        pl.min("coverage"),
        pl.max("rows", "cols"),
        sides=pl.when(lit.len() == 1).then(lit.first()).when(lit.len() > 1).then(pl.lit("both")),
        cameras=pl.when(lit.len() > 0).then(lit.implode()).otherwise(pl.lit([BACKLIT])),
    )
    length_m = pl.col("rows").replace(0, None) * pl.lit(size and size.along_mm / 1000, pl.Float64)
    return coils.with_columns(length_m=length_m.round(6))


def _in_order(table: pl.DataFrame, coils: pl.DataFrame, side: str, *then: str) -> pl.DataFrame:
    """Empty `table` into a sorted one, a column at a time; `sort` would hold it three times over."""
    keys = pl.col("coil").cast(pl.Enum(coils["coil"])), pl.col(side).cast(pl.Enum(SIDES))
    order = table.select(pl.arg_sort_by(*keys, *then, maintain_order=True)).to_series()
    return pl.DataFrame([table.drop_in_place(name).gather(order) for name in table.columns])


def _defect_table(harvest: Harvest, coils: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """All defects by coil, camera, row and column, numbered within each coil."""
    table = pl.concat(harvest.defects, how="diagonal")
    harvest.defects.clear()
    chances = pl.selectors.starts_with(PROBABILITY_PREFIX)
    leading = pl.selectors.by_name(*DEFECTS, "class", "confidence", require_all=False)
    table = _in_order(table, coils, "camera", "row", "col", "height_px", "width_px")
    return table.select(leading, chances.fill_null(0), ~leading - chances).with_columns(
        (pl.col("down_m", "length_mm", "area_mm2") * settings.stretch).round(6),
        defect=pl.int_range(1, pl.len() + 1).over("coil"),
    )


def _write(
    folder: Path,
    result: Inspection,
    coils: pl.DataFrame,
    harvest: Harvest,
    files: Sequence[CoilFiles],
    settings: Settings,
    parquet: bool,
) -> dict[str, Path]:
    """Write the tables, the report and any crops, all or none."""
    names = {"report": REPORT, **({"crops": CROPS} if harvest.sample.crops else {})}
    names |= {table: table + (".parquet" if parquet else ".csv") for table in _TABLES}
    classes = [*settings.model.classes] if settings.model else []
    if classes and HOLE not in map(name_key, classes) and any(view.backlit for view in harvest.views):
        classes.append(HOLE)
    with atomic_files(folder, [*names.values()], earlier=_RESULTS) as scratch:
        for table in _TABLES:
            write_table(getattr(result, table), Path(scratch, names[table]))
        write_inspection_report(
            Path(scratch, REPORT),
            result.defects,
            coils,
            result.gaps,
            classes=classes,
            illustrations=illustrate(harvest, result.defects, coils, files, settings),
            settings=result.settings,
            notes=result.notes,
        )
        if CROPS in names and isinstance(settings.detector, EdgeDetector):
            from coilsight.workflows.crops import write_crops

            measured_at = settings.pixel_size if settings.stretch == 1 else None
            write_crops(
                Path(scratch, CROPS), harvest.sample, settings.detector, measured_at, settings.threads
            )
    return {label: folder / name for label, name in names.items()}


def _warn(result: Inspection) -> None:
    for note in result.notes[:_MOST_WARNINGS]:
        warnings.warn(note, stacklevel=3)
    if len(result.gaps):
        worst = result.coils.sort("coverage").row(0, named=True)
        reasons = result.gaps.filter(pl.col("coil") == worst["coil"])["reason"].unique(maintain_order=True)
        message = (
            f"{(result.coils['coverage'] < 1).sum():,} of {len(result.coils):,} coils have gaps; "
            f"{100 * (1 - worst['coverage']):.3g}% of {worst['coil']} was not inspected ({reasons[0]})"
        )
        warnings.warn(message, CoverageWarning, stacklevel=3)
