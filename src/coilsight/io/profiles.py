"""Import profiles: how another system's tables name their columns and values, and where it measures from."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.aliases import Aliases, parse_aliases
from coilsight.io.headers import ColumnMap, loose_key, parse_column_map
from coilsight.io.toml import read_toml

_OWN_COLUMNS = {
    "coils": ("length_m", "sides", "coverage", "thickness_mm", "weight_t"),
    "gaps": ("from_m", "to_m"),
    "verdicts": ("verdict",),
    "orders": ("order", "spec", "tonnes", "price_per_t", "costs", "max_risk"),
    "rolls": ("roll", "diameter_mm", "elongation"),
}
"""The columns that tell, without a prefix, which table `--columns` means."""


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Headers(_Section):
    """For each table, their header by our name. A unit in brackets is converted."""

    defects: dict[str, str] = {}
    coils: dict[str, str] = {}
    gaps: dict[str, str] = {}
    verdicts: dict[str, str] = {}
    orders: dict[str, str] = {}
    rolls: dict[str, str] = {}


class Origin(_Section):
    """Where their positions are 0."""

    down: Literal["head", "tail"] = "head"
    cross: Literal["left", "centre", "center", "right"] = "left"
    bottom_mirrored: bool = False
    """Whether the bottom side is measured as its camera sees it, from the other edge."""


class Profile(_Section):
    """See `examples/vendor-profile.toml`. Values map theirs to ours, in any letter case."""

    name: str = ""
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    columns: Headers = Headers()
    classes: dict[str, str] = {}
    sides: dict[str, Literal["top", "bottom", "both"]] = {}
    verdicts: dict[str, Literal["pass", "fail", "hold"]] = {}
    origin: Origin = Origin()


def _with_columns(headers: Headers, columns: ColumnMap) -> Headers:
    """Add each mapping to the table that it names, as in `coils.width_mm`, or that owns it; else to the defects."""
    tables = headers.model_dump()
    for ours, theirs in parse_column_map(columns).items():
        table, dot, name = ours.partition(".")
        if not dot:
            name = ours
            table = next((kind for kind, own in _OWN_COLUMNS.items() if loose_key(name) in own), "defects")
        if table not in tables:
            raise InputError(f"--columns '{ours}={theirs}' names no table; they are {', '.join(tables)}")
        tables[table][name] = theirs
    return Headers(**tables)


def load_profile(
    profile: Profile | PathLike | None = None,
    *,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Profile:
    """Read a profile, and let single options override it."""
    base = profile if isinstance(profile, Profile) else read_toml(profile, Profile) if profile else Profile()
    classes = base.classes | parse_aliases(aliases)
    headers = _with_columns(base.columns, columns)
    given = {"encoding": encoding or base.encoding, "decimal": decimal or base.decimal}
    return base.model_copy(update={"columns": headers, "classes": classes, **given})
