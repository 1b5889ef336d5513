"""The page that every report is: one HTML file that works offline, in which users' text stays text."""

import base64
import io
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from markupsafe import Markup
from PIL import Image

from coilsight import __version__
from coilsight.files import PathLike, write_text
from coilsight.reports.text import counted, exact, number, percent
from coilsight.schema import NO_DEFECT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PALETTE = (
    "#d9480f",
    "#1c7ed6",
    "#2b9348",
    "#9c36b5",
    "#e8a100",
    "#0ca6a6",
    "#e64980",
    "#4c4fc4",
    "#8c5a2b",
    "#82b31c",
    "#a61e34",
    "#5cb8f0",
)
NEUTRAL = "#9aa5b1"


def class_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each class, the same in every report that has the same classes. `none` is grey."""
    real = sorted(set(names) - {NO_DEFECT})
    return {name: PALETTE[place % len(PALETTE)] for place, name in enumerate(real)} | {NO_DEFECT: NEUTRAL}


def picture_uri(pixels: np.ndarray, *, lossless: bool = False) -> str:
    """The `src` of an `<img>` that shows a uint8 grey, RGB or (if lossless) RGBA array, or a bool mask."""
    buffer = io.BytesIO()
    form = "png" if lossless else "jpeg"
    Image.fromarray(pixels).save(buffer, form, quality=88)
    return _data_uri(form, buffer)


def figure_uri(figure: "Figure") -> str:
    """The `src` of an `<img>` that shows a matplotlib figure."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, bbox_inches="tight")
    return _data_uri("png", buffer)


def render(template: str, **values: Any) -> Markup:
    """Fill a file of `templates/`. Every value is escaped unless it is `Markup`."""
    return Markup(_environment().get_template(template).render(values))


def page(template: str, *, title: str, subtitle: str = "", **values: Any) -> str:
    """A whole report. Its template extends `base.html` and fills the block `content`."""
    return render(
        template, title=title, subtitle=subtitle, made=datetime.now(), version=__version__, **values
    )


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """Write a `page` atomically."""
    write_text(path, page(template, **values))


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def _data_uri(form: str, buffer: io.BytesIO) -> str:
    return f"data:image/{form};base64,{base64.b64encode(buffer.getbuffer()).decode()}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("coilsight.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "exact": exact,
        "percent": percent,
        "counted": counted,
        "time": _time,
    }
    return environment
