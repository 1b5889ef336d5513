"""Commands that train, apply and judge classifiers by cost."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from coilsight.cli.common import (
    Alias,
    AsJson,
    Columns,
    Costs,
    Decimal,
    Encoding,
    FalseAlarms,
    Group,
    MinConfidence,
    OtherCosts,
    OutputFile,
    OutputFolder,
    PixelMm,
    Seed,
    Threads,
    Unlabelled,
    present,
    print_json,
    print_lines,
    progress_bar,
)
from coilsight.errors import InputError

app = typer.Typer()


class Method(StrEnum):
    boosted = "boosted"
    knn = "knn"
    rce = "rce"


class SelectionMethod(StrEnum):
    knn = "knn"
    rce = "rce"


class Criterion(StrEnum):
    cost = "cost"
    accuracy = "accuracy"


class Detector(StrEnum):
    learned = "learned"
    edges = "edges"


Source = Annotated[Path, typer.Argument(metavar="SOURCE", help="A table, or a folder of labelled images.")]
Frequencies = Annotated[
    str | None,
    typer.Option(metavar="CLASS=SHARE,...", help="How often classes come on the line, as in none=0.9."),
]
Features = Annotated[
    str | None, typer.Option(metavar="NAME,...|FILE", help="Features to use, or a list that select wrote.")
]
Ignore = Annotated[str | None, typer.Option(metavar="NAME,...", help="Columns that are no features.")]
_LABEL = typer.Option(metavar="COLUMN", help="The table's column with the true class.")


@app.command()
def train(
    source: Source,
    output: OutputFile,
    costs: Costs = None,
    false_alarms: FalseAlarms = None,
    method: Annotated[Method, typer.Option(help="Classifier.")] = Method.boosted,
    label: Annotated[str | None, _LABEL] = None,
    group: Group = None,
    features: Features = None,
    ignore: Ignore = None,
    frequencies: Frequencies = None,
    neighbours: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Neighbours for knn.  [default: 5]")
    ] = None,
    detector: Annotated[
        Detector | None,
        typer.Option(
            help="For images: edges suits even surfaces, and learned textured ones.  [default: learned]"
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="GREY", help="For edges: the threshold.  [default: chosen by cost]"),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="For the learned detector: time to train.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="For the learned detector: length of its schedule.")
    ] = None,
    pixel_mm: PixelMm = None,
    alias: Alias = None,
    unlabelled: Unlabelled = None,
    columns: Columns = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on labelled images or on a feature table.

    SOURCE is a folder of annotated images (COCO, VOC, YOLO, masks and more), the sorted crops of
    inspect --crops, or a table with --label.
    """
    from coilsight.workflows.train import train as run

    with progress_bar() as progress:
        result = run(
            source,
            output,
            label=label,
            group=group,
            costs=costs,
            false_alarms=false_alarms,
            method=method.value,
            features=features,
            ignore=_names(ignore),
            frequencies=_shares(frequencies),
            neighbours=neighbours,
            columns=columns,
            encoding=encoding,
            decimal=decimal,
            seed=seed,
            threads=threads,
            progress=progress,
            detector=detector and detector.value,
            threshold=threshold,
            minutes=minutes,
            steps=steps,
            pixel_size=pixel_mm,
            aliases=alias,
            unlabelled=unlabelled,
        )
    present(result, as_json, output)


@app.command()
def classify(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table with the model's features.")],
    model: Annotated[Path, typer.Option(metavar="FILE", help="A model from train.")],
    output: OutputFile,
    costs: OtherCosts = None,
    false_alarms: FalseAlarms = None,
    frequencies: Frequencies = None,
    columns: Columns = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Classify the rows of a feature table.

    The output has the same rows in the same order, plus class, confidence and p_<class>.
    """
    from coilsight.reports.text import table_lines
    from coilsight.workflows.classify import classify as run

    result = run(
        table,
        model,
        output,
        costs=costs,
        false_alarms=false_alarms,
        frequencies=_shares(frequencies),
        columns=columns,
        encoding=encoding,
        decimal=decimal,
        threads=threads,
    )
    counts = result["class"].value_counts().sort("count", "class", descending=[True, False]).rows()
    if as_json:
        print_json({"output": output, "rows": result.height, "classes": dict(counts)})
    else:
        print_lines(table_lines(["class", "rows"], counts), output)


@app.command()
def costs(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A ranking (.toml) or a table of money.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MATRIX.csv", help="Write the class matrix.")
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Write FILE as a starter for these, most severe first."),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Check a cost file and show its matrix, or start one."""
    from coilsight.workflows.check_costs import check_costs

    starter = None if classes is None else _names(classes)
    result = check_costs(file, output, classes=starter, encoding=encoding, decimal=decimal)
    present(result, as_json, None if starter is None else file, output)


@app.command()
def retune(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model trained on a table or on images.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Model to write; else only show.")
    ] = None,
    costs: OtherCosts = None,
    false_alarms: FalseAlarms = None,
    frequencies: Frequencies = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget the earlier budget and frequencies.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Change a model's costs or false alarms without training."""
    from coilsight.workflows.retune import retune as run

    shares = _shares(frequencies)
    result = run(model, output, costs=costs, false_alarms=false_alarms, frequencies=shares, reset=reset)
    present(result, as_json, output)


@app.command(context_settings={"allow_extra_args": True})
def evaluate(
    context: typer.Context,
    source: Source,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model to evaluate.")] = None,
    truth: Annotated[
        str | None,
        typer.Option("--truth", "--label", metavar="COLUMN", help="The column with the true class."),
    ] = None,
    decided: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN...", help="Columns of decided classes, to compare.")
    ] = None,
    costs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Cost file.  [default: the model's, or 1 a mistake]")
    ] = None,
    group: Group = None,
    report: Annotated[
        Path | None,
        typer.Option(
            "--report", "--output", "-o", metavar="FILE.html", help="Also write a page with the details."
        ),
    ] = None,
    min_confidence: MinConfidence = None,
    pixel_mm: PixelMm = None,
    alias: Alias = None,
    unlabelled: Unlabelled = None,
    columns: Columns = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Judge a model, or compare anyone's answers, by cost.

    Give --model with images or rows that it was not trained on, or --truth and --decided with a table of answers.
    """
    from coilsight.workflows.evaluate import evaluate as run

    if context.args and not decided:
        raise InputError(f"unexpected argument '{context.args[0]}'; name columns after --decided")
    with progress_bar() as progress:
        result = run(
            source,
            model=model,
            truth=truth,
            decided=[*(decided or ()), *context.args],
            costs=costs,
            group=group,
            report=report,
            columns=columns,
            encoding=encoding,
            decimal=decimal,
            seed=seed,
            threads=threads,
            progress=progress,
            min_confidence=min_confidence,
            pixel_size=pixel_mm,
            aliases=alias,
            unlabelled=unlabelled,
        )
    present(result, as_json, report)


@app.command()
def select(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A feature table.")],
    label: Annotated[str, _LABEL],
    output: OutputFolder,
    costs: Costs = None,
    method: Annotated[SelectionMethod, typer.Option(help="Classifier.")] = SelectionMethod.knn,
    neighbours: Annotated[int, typer.Option(metavar="N", min=1, help="Neighbours for knn.")] = 1,
    impose: Annotated[str | None, typer.Option(metavar="NAME,...", help="Features to start from.")] = None,
    max_features: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop at subsets of this size.")
    ] = None,
    by: Annotated[Criterion, typer.Option(help="What to select by.")] = Criterion.cost,
    folds: Annotated[
        int, typer.Option(metavar="N", min=2, max=100, help="Folds to test each subset on.")
    ] = 5,
    group: Group = None,
    features: Features = None,
    ignore: Ignore = None,
    columns: Columns = None,
    alias: Alias = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Choose features by cost, and draw the cost image."""
    from coilsight.workflows.select import select as run

    with progress_bar() as progress:
        result = run(
            table,
            output,
            label=label,
            costs=costs,
            group=group,
            features=features,
            ignore=_names(ignore),
            columns=columns,
            aliases=alias,
            encoding=encoding,
            decimal=decimal,
            method=method.value,
            neighbours=neighbours,
            imposed=_names(impose),
            max_features=max_features,
            by=by.value,
            folds=folds,
            seed=seed,
            threads=threads,
            progress=progress,
        )
    present(result, as_json)


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _shares(text: str | None) -> dict[str, float] | None:
    pairs = [item.rpartition("=") for item in _names(text)]
    try:
        return {name: float(share) for name, _, share in pairs} or None
    except ValueError:
        raise InputError(f"--frequencies must read like none=0.9,stain=0.05, not '{text}'") from None
