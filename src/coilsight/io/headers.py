"""Matching a table's headers to the columns that we expect, and converting a vendor's units."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from fractions import Fraction

from coilsight.errors import InputError
from coilsight.io.aliases import parse_pairs
from coilsight.schema import name_key

ColumnMap = Mapping[str, str] | Sequence[str] | None
"""Vendors' headers by our names: `{"down_m": "Position [mm]"}` or `["down_m=Position [mm]"]`."""

_MM = {
    "um": Fraction(1, 1000),
    "μm": Fraction(1, 1000),
    "mm": Fraction(1),
    "cm": Fraction(10),
    "dm": Fraction(100),
    "m": Fraction(1000),
    "km": Fraction(1_000_000),
    "in": Fraction(254, 10),
    "inch": Fraction(254, 10),
    "ft": Fraction(3048, 10),
    "yd": Fraction(9144, 10),
}
_PLAIN = dict.fromkeys(("1", "-"), Fraction(1))
_FACTORS_BY_SUFFIX = {
    "_mm": _MM,
    "_m": {unit: size / 1000 for unit, size in _MM.items()},
    "_mm2": {f"{unit}2": size**2 for unit, size in _MM.items()},
    "_t": {"t": Fraction(1), "kg": Fraction(1, 1000), "lb": Fraction(45359237, 10**11)},
    **dict.fromkeys(("_coverage", "_confidence", "_risk"), _PLAIN | {"%": Fraction(1, 100)}),
    "_elongation": _PLAIN,  # A factor, so that no scale turns 2% into it.
}
_FACTORS_BY_SUFFIX["_tonnes"] = _FACTORS_BY_SUFFIX["_t"]
_UNIT = re.compile(r"\s*(?:[\[(]([^\[\]()]*)[\])]|%)\s*$")


def parse_column_map(columns: ColumnMap) -> dict[str, str]:
    """The mapping as a dictionary from our names to their headers."""
    return parse_pairs(columns, "--columns must read OURS=THEIRS, as in 'down_m=Position [m]'")


def loose_key(header: str) -> str:
    """A form in which `Length [mm]`, `length mm` and `length_mm` are the same."""
    words = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name_key(header))).strip("_")
    return words or header


def without_unit(header: str) -> str:
    """`Position` for `Position [m]`."""
    return _UNIT.sub("", header)


def find_header(name: str, headers: Sequence[str], source: object) -> str | None:
    """The one header that means `name`: spelled the same, else in another case, else in words."""
    for key in (str, name_key, loose_key):
        found = [header for header in headers if key(header) == key(name)]
        if len(found) > 1:
            raise InputError(f"{source} has both '{found[0]}' and '{found[1]}' for '{name}'; remove one")
        if found:
            return found[0]
    return None


def missing_column(name: str, headers: Iterable[str], source: object, remedy: str) -> InputError:
    """The error for an absent column, with the nearest header or the first few."""
    headers = list(headers)
    near = get_close_matches(name, headers, n=1)
    listed = ", ".join(header[:40] for header in headers[:12]) + (", ..." if len(headers) > 12 else "")
    hint = f"the nearest is '{near[0]}'" if near else f"it has {listed}"
    return InputError(f"{source} has no column '{name}' ({hint}); {remedy}")


def unit_factor(ours: str, theirs: str) -> Fraction:
    """What to multiply their values by, from the unit in their header to the one in our name.

    That unit is in brackets or is the last word, as in `LENGTH_CM`. `width_in` may be an entry width, so is left.
    """
    stated = _UNIT.search(theirs)
    factors = next((f for suffix, f in _FACTORS_BY_SUFFIX.items() if f"_{ours}".endswith(suffix)), None)
    if factors is None or "_per_" in ours:
        return Fraction(1)
    if stated is None:
        name, _, last = loose_key(theirs).rpartition("_")
        return factors[last] if name and last != "in" and last in factors else Fraction(1)
    written = "%" if stated[1] is None else stated[1]
    unit = re.sub(r"[\s^]", "", unicodedata.normalize("NFKC", written).casefold())
    if unit not in factors:
        raise InputError(
            f"cannot convert '{theirs}' to {ours}: the unit '{written}' is not one of {', '.join(factors)}"
        )
    return factors[unit]
