"""The limits on the files that coilsight reads. docs/limits.md states them, and a test holds it to these."""

from typing import Any
from xml.etree.ElementTree import Element

from coilsight.errors import InputError

MAX_WIDTH_PX = 1 << 17
MAX_DECODED_PIXELS = 1 << 29
"""The most that is decoded in one piece: a PNG, JPEG or BMP file, or one strip of a compressed TIFF."""
MAX_CHANNELS = 4
MAX_MASK_PIXELS = 1 << 26

MAX_TABLE_BYTES = 8 << 30
MAX_TABLE_ROWS = 200_000_000
MAX_TABLE_COLUMNS = 20_000
MAX_TABLE_CELLS = 2_000_000_000
MAX_WORKBOOK_CELLS = 100_000_000
"""From A1 to the last row and column that hold anything, since the empty cells between take memory too."""

MAX_EXPANDED_BYTES = 1 << 30
"""For a model, a workbook or an IDX file, once it is unpacked."""
MAX_ZIP_ENTRIES = 50_000

MAX_LABEL_BYTES = 1 << 30
MAX_SCHEDULE_BYTES = 256 << 20
MAX_SETTINGS_BYTES = 4 << 20
"""For what people type, and for keys: TOML, YAML, lists of classes, features or users, passwords, certificates."""
MAX_NESTING = 64


def check_limit(source: object, amount: int, what: str, limit: int, remedy: str) -> None:
    """Refuse a `source` that has more of something than the limit."""
    if amount > limit:
        raise InputError(f"{source} has {amount:,} {what}, and the limit is {limit:,}; {remedy}")


def too_deep(source: object) -> InputError:
    """The error for a document that is nested past the limit, also where its parser gave up first."""
    return InputError(f"{source} is nested more deeply than the limit of {MAX_NESTING} levels")


def check_nesting(document: Any, source: object) -> None:
    """Refuse parsed TOML, JSON, YAML or XML whose tables, lists or elements lie too deep within each other."""
    level: list[Any] = [[document]]
    for _ in range(MAX_NESTING + 1):
        # By identity, since YAML's aliases can name one list a billion times.
        inner = {id(item): item for items in level for item in items if type(item) in (dict, list, Element)}
        if not inner:
            return
        level = [item.values() if isinstance(item, dict) else item for item in inner.values()]
    raise too_deep(source)
