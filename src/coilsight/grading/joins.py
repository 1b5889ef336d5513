"""Joining tables by coil, without letting an ID that was respelled make a coil look clean."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from coilsight.errors import InputError

_SHOWN = 5


class Unmatched(NamedTuple):
    """The IDs that only one of two tables has."""

    only_first: list[str]
    only_second: list[str]


def some(names: Sequence[object] | pl.Series) -> str:
    """The first few of a list, for a message."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(str, names[:_SHOWN])) + more


def _unmarked(coil: str) -> str:
    """An ID without case, spaces, or what spreadsheets and pandas add to it, as in '470, 470.0 or 470,00."""
    return re.sub(r"^'|[.,]0+$", "", "".join(coil.split()).casefold())


def _id_key(coil: str) -> str:
    """The same without the leading zeros that they drop."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", _unmarked(coil))


def match_ids(first: Iterable[str], second: Iterable[str], names: tuple[str, str]) -> Unmatched:
    """Compare two tables' IDs. Stops where one that has no match differs from one only in its spelling."""
    ids = set(first), set(second)
    alone = sorted(ids[0] - ids[1]), sorted(ids[1] - ids[0])
    for here, there in ((0, 1), (1, 0)):
        keys = {_id_key(coil): coil for coil in sorted(ids[there])} if alone[here] else {}
        for coil in alone[here]:
            if (twin := keys.get(_id_key(coil))) is not None:
                raise InputError(
                    f"coil '{coil}' in {names[here]} and '{twin}' in {names[there]} differ only by leading "
                    "zeros, case or spaces, or by a spreadsheet's marks; write the ID the same way in both"
                )
    return Unmatched(*alone)


def refuse_twins(ids: Iterable[str], name: str) -> None:
    """Stop where a table spells one ID in two ways, such as 470 and 470.0, which would split a coil in two."""
    spellings: dict[str, str] = {}
    for coil in ids:
        if (twin := spellings.setdefault(_unmarked(coil), coil)) != coil:
            raise InputError(
                f"{name} has both the coils '{twin}' and '{coil}'; write the ID one way, or list both in a coil table"
            )


def one_row_each(table: pl.DataFrame, key: str, name: str) -> pl.DataFrame:
    """Drop exact repeats of a row, and stop on a `key` that has two different rows."""
    table = table.unique(maintain_order=True)
    if (twice := table.filter(pl.col(key).is_duplicated())).height:
        raise InputError(f"{key} '{twice[key][0]}' has different rows in {name}; keep one")
    return table
