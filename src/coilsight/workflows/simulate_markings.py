"""Writing simulated photos of markings, with their labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from coilsight.errors import InputError
from coilsight.files import PathLike, atomic_path
from coilsight.io.tables import write_table
from coilsight.marking.patterns import parse_pattern, random_code
from coilsight.simulation.markings import STYLES, draw_marking


def simulate_markings(
    output: PathLike,
    *,
    count: int = 40,
    pattern: str = "99999 XXXX",
    styles: Sequence[str] = STYLES,
    wear: float = 0.3,
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> pl.DataFrame:
    """Write `count` photos of random codes, tilted and turned, and `labels.csv` into an empty or new folder.

    Returns the labels: `image`, `text` and `style`. `wear` runs from 0 (clean) to 1 (barely legible).
    """
    folder, shape, rng = Path(output), parse_pattern(pattern), np.random.default_rng(seed)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; choose another")
    if not 0 <= wear <= 1:
        raise InputError(f"wear must be from 0 to 1, not {wear}")
    if not styles or not set(styles) <= set(STYLES):
        raise InputError(f"styles must be among {', '.join(STYLES)}, not {', '.join(styles)}")
    rows = []
    for number in range(count):
        lines, style, name = random_code(rng, shape), styles[number % len(styles)], f"marking_{number:04}.png"
        marking = draw_marking(
            rng, lines, style=style, wear=wear, size=rng.uniform(18, 40), tilt=rng.normal(0, 0.07)
        )
        with atomic_path(folder / name) as scratch:
            Image.fromarray(np.rot90(marking.pixels, int(rng.integers(4)))).save(scratch)
        rows.append((name, " ".join(lines), style))
        if progress:
            progress("Simulating markings", (number + 1) / count)
    labels = pl.DataFrame(rows, dict.fromkeys(["image", "text", "style"], pl.String), orient="row")
    write_table(labels, folder / "labels.csv")
    return labels
