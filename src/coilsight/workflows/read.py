"""Reading coil and billet IDs from photos."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, refuse_overwrite
from coilsight.io.images import image_files, read_image
from coilsight.io.markings import read_schedule
from coilsight.io.tables import check_table_name, write_table
from coilsight.marking.alphabet import plain_code
from coilsight.marking.guesses import Reading
from coilsight.marking.patterns import parse_pattern
from coilsight.marking.reader import MIN_CONFIDENCE, Reader
from coilsight.threads import thread_count, thread_map

Picture = PathLike | np.ndarray

READINGS = pl.Schema(
    {
        "image": pl.String,
        "text": pl.String,
        "confidence": pl.Float64,
        "on_schedule": pl.Boolean,
        "reason": pl.String,
    }
)


def read(
    images: Picture | Iterable[Picture],
    output: PathLike | None = None,
    *,
    model: PathLike | Reader | None = None,
    patterns: str | Sequence[str] = (),
    expect: PathLike | Collection[str] | None = None,
    min_confidence: float = MIN_CONFIDENCE,
    upright: bool = False,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> pl.DataFrame:
    """Read the code in each picture, or refuse it. Returns a row for each, and writes them to `output` if given.

    `text` is empty for a refusal, and `reason` says why. `on_schedule` is null without `expect` or a code.

    Args:
        images: Files, folders of them, or 2-D uint8 or uint16 arrays, which are named by their place from 0.
        model: A reader from `train_reader`; by default the one that ships.
        patterns: What a code may look like: `9` is a digit, `A` a letter, `X` either, and a space a new line.
        expect: The production schedule, as a file or the codes themselves. It never changes a reading.
        upright: The text is known not to be upside down, so that a code such as 6099 can be accepted.
        columns: Maps the schedule's header, as in `["coil=Heat number"]`.

    >>> read("photos", patterns=["99999 XXXX"], expect="schedule.csv")
    """
    if not 0 <= min_confidence <= 1:
        raise InputError(f"the least confidence must be from 0 to 1, not {min_confidence}")
    shapes = [parse_pattern(pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]
    pictures = _gather(images)
    if output is not None:
        check_table_name(output)
        refuse_overwrite(output, model, expect, *pictures)
    if isinstance(expect, str | os.PathLike):
        expect = read_schedule(expect, columns=columns, encoding=encoding)
    schedule = None if expect is None else {_schedule_key(code) for code in expect}
    reader = model if isinstance(model, Reader) else Reader.load(model)
    finished = count(1)

    def read_one(picture: Picture) -> Reading:
        pixels = picture if isinstance(picture, np.ndarray) else read_image(picture)
        reading = reader.read(pixels, shapes, min_confidence=min_confidence, upright=upright)
        if progress:
            progress("Reading", next(finished) / len(pictures))
        return reading

    rows = []
    for place, (text, confidence, reason) in enumerate(thread_map(read_one, pictures, thread_count(threads))):
        name = str(place if isinstance(pictures[place], np.ndarray) else pictures[place])
        listed = _schedule_key(text) in schedule if text and schedule is not None else None
        rows.append(
            (
                name,
                text or None,
                round(confidence, 4),
                listed,
                "not on the schedule" if listed is False else reason or None,
            )
        )
    table = pl.DataFrame(rows, READINGS, orient="row")
    if output is not None:
        write_table(table, output)
    return table.with_columns(pl.col("text").fill_null(""))


def _gather(images: Picture | Iterable[Picture]) -> list[Picture]:
    pictures: list[Picture] = []
    for each in [images] if isinstance(images, str | os.PathLike | np.ndarray) else images:
        if isinstance(each, np.ndarray) or not Path(each).is_dir():
            pictures.append(each)
        elif inside := image_files(each):
            pictures += inside
        else:
            raise InputError(f"{each} holds no images")
    return pictures


def _schedule_key(code: str) -> str:
    """Schedules part lines and groups as they please. Leading zeros do count."""
    return plain_code(code).replace(" ", "").replace("/", "")
