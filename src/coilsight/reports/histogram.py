"""Small histograms of defects, stacked by class, as inline SVG."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from markupsafe import Markup

from coilsight.reports.page import render

_WIDTH, _HEIGHT = 500, 90


def histogram(
    positions: pl.Series,
    classes: pl.Series,
    colours: Mapping[str, str],
    ticks: Sequence[tuple[float, str]],
    *,
    bins: int = 40,
) -> Markup:
    """Draw `positions` from 0 to 1, which is also the scale of the labelled `ticks`."""
    counts = np.array(
        [
            np.histogram(positions.filter(classes == name).drop_nulls().clip(0, 1), bins, (0, 1))[0]
            for name in colours
        ]
    )
    tops = counts.cumsum(axis=0)
    peak = max(int(tops.max()), 1)
    step, scale = _WIDTH / bins, _HEIGHT / peak
    paths = {
        name: "".join(
            f"M{place * step:.1f} {_HEIGHT - top[place] * scale:.1f}"
            f"h{step - 1:.1f}v{count[place] * scale:.1f}h{1 - step:.1f}z"
            for place in np.flatnonzero(count)
        )
        for name, count, top in zip(colours, counts, tops, strict=True)
    }
    return render(
        "histogram.html", paths=paths, colours=colours, peak=peak, ticks=ticks, width=_WIDTH, height=_HEIGHT
    )
