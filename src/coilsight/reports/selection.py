"""The cost image of a feature selection, flat and as a surface, and the page that holds both."""

from html import escape
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from coilsight.files import atomic_path
from coilsight.recognition.selection import Selection
from coilsight.reports.page import NEUTRAL, PALETTE, figure_uri, write_page
from coilsight.reports.text import percent


def draw_cost_image(axes: Axes, selection: Selection, scale: Normalize | None = None) -> AxesImage:
    """Draw every trial's cost: a column for each number of features, cheapest at the top."""
    image = selection.cost_image()
    first = selection.trials["size"][0]
    extent = (first - 0.5, first + image.shape[1] - 0.5, len(image) + 0.5, 0.5)
    scale = scale or Normalize(*_colour_range(image))
    drawn = axes.imshow(image, extent=extent, aspect="auto", norm=scale, interpolation="nearest")
    axes.set(xlabel="features used", ylabel="trials, cheapest first")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return drawn


def cost_figure(selection: Selection) -> Figure:
    """The flat cost image, beside its top row and the same subsets on resampled splits."""
    figure = Figure(figsize=(11.5, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    figure.colorbar(draw_cost_image(left, selection), label="cost", extend="max")
    sizes, cost, error = (selection.resampled[name].to_numpy() for name in ("size", "cost", "error"))
    right.fill_between(sizes, cost - error, cost + error, color=PALETTE[1], alpha=0.15, linewidth=0)
    right.plot(sizes, cost, color=PALETTE[1], label="on resampled splits, ± standard error")
    right.plot(sizes, selection.path["cost"], ".-", color=PALETTE[0], label="on the selection's splits")
    right.axhline(selection.constant[1], color=NEUTRAL, linestyle="--", label="best constant answer")
    right.plot(len(selection.best), selection.best_cost, "k*", markersize=12, label="cheapest")
    small = len(selection.smallest)
    right.plot(
        small, cost[sizes == small], "ko", fillstyle="none", markersize=10, label="smallest on the plateau"
    )
    right.set(xlabel="features used", ylabel="cost", ylim=(0, None))
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.spines[["top", "right"]].set_visible(False)
    right.legend(frameon=False, fontsize=9)
    return figure


def cost_surface(selection: Selection) -> go.Figure:
    """The cost image as a surface that turns under the mouse, and names each trial's added feature."""
    image = selection.cost_image()
    sizes = selection.trials["size"].unique().sort().to_list()
    added = np.full(image.shape, "", object)
    for column, trials in enumerate(selection.trials.sort("size", "cost").partition_by("size")):
        added[: trials.height, column] = [escape(str(name)) for name in trials["feature"]]
    low, high = _colour_range(image)
    surface = go.Surface(
        x=sizes,
        y=np.arange(1, len(image) + 1),
        z=image,
        text=added,
        colorscale="Viridis",
        cmin=low,
        cmax=high,
        hovertemplate="%{x} features, adding %{text}: cost %{z:.4g}<extra></extra>",
    )
    scene = {
        "xaxis_title": "features used",
        "yaxis_title": "trials, cheapest first",
        "zaxis_title": "cost",
        "camera_eye": {"x": 1.5, "y": -1.5, "z": 0.7},
        "aspectratio": {"x": 1.4, "y": 1.2, "z": 0.7},
    }
    return go.Figure(surface, {"scene": scene, "height": 560, "margin": dict.fromkeys("lrtb", 0)})


def write_selection(selection: Selection, page: Path, picture: Path, subtitle: str) -> None:
    """Write the report, and the flat cost image on its own."""
    figure = cost_figure(selection)
    with atomic_path(picture) as scratch:
        figure.savefig(scratch, dpi=110)
    surface = cost_surface(selection).to_html(
        include_plotlyjs=True, full_html=False, config={"displayModeBar": False}
    )
    steps = zip(selection.path.iter_rows(named=True), selection.resampled.iter_rows(named=True), strict=True)
    rows = [
        [
            step["size"],
            str(step["feature"]),
            *(cell for row in (step, again) for cell in (row["cost"], percent(row["false_alarms"]))),
            percent(again["accuracy"]),
        ]
        for step, again in steps
    ]
    write_page(
        page,
        "selection.html",
        title="Feature selection",
        subtitle=subtitle,
        selection=selection,
        picture=figure_uri(figure),
        surface=Markup(surface),
        rows=rows,
    )


def _colour_range(image: np.ndarray) -> tuple[float, float]:
    """The dearest few trials share one colour, which leaves more for the valley."""
    low, high = np.nanquantile(image, [0, 0.95])
    return low, high
