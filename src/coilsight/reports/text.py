"""Numbers and tables as people read them, in a terminal or on a page."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

Table = tuple[list[str], list[list[Any]]]
"""A header and its rows."""


def number(value: Any) -> str:
    """A value as a reader wants it: thousands separated, at least three digits, and a dash for unknown."""
    if value is None or value != value:
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{value:,.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"


def exact(value: float | None) -> str:
    """A position or a measure to six digits, so that it can be found on the strip and told from its limit."""
    return number(value) if value is None or not abs(value) < 1e5 else f"{value:,.6g}"


def percent(share: float | None) -> str:
    """A share in per cent. Only all shows as 100%, and only none as 0%."""
    if share is None or share != share:
        return "–"
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    """Such as `1 coil` or `1,200 coils`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def train_words(train: Mapping[str, Any]) -> str:
    """A train of roll marks in words."""
    return (
        f"{train['side'] + ', ' if train['side'] else ''}"
        f"every {train['period_mm']:.1f} mm at {train['cross_mm']:.0f} mm across, "
        f"{train['from_m']:.1f} to {train['to_m']:.1f} m, {train['marks']} marks in {train['turns']} turns"
    )


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Any]], left: int = 1) -> list[str]:
    """Aligned columns; the first `left` are flush left."""
    cells = [[" ".join(number(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  "
        + "  ".join((str.ljust if i < left else str.rjust)(c, widths[i]) for i, c in enumerate(row)).rstrip()
        for row in cells
    ]


def first_lines(lines: Sequence[str], total: int) -> list[str]:
    """The lines that stand for the first of `total` things, and how many more there are."""
    return [*lines, f"  and {total - len(lines):,} more"] if total > len(lines) else [*lines]
