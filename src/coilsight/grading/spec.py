"""A specification: the rules that a coil must meet, as written in TOML."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    field_validator,
    model_validator,
)

from coilsight.grading.filters import Bound, Condition, Filter, OneOf
from coilsight.grading.measures import KINDS, Measure, Quantity
from coilsight.grading.sets import STRIP_POSITION
from coilsight.schema import NO_DEFECT, SIDES, name_key

MAX_CONDITIONS = 6
ZONES = {
    "edge_mm": ("from_edge_mm", "at_most"),
    "clear_of_edge_mm": ("from_edge_mm", "above"),
    "head_m": ("down_m", "at_most"),
    "tail_m": ("from_tail_m", "at_most"),
}
"""Each key of a zone, as a bound on a column."""
UNITS = {"window": "_m", "radius": "_mm", "tolerance": "_mm", "step": "_mm"}
"""Lengths are written with these suffixes, or without them where positions are in other units."""

_SYNONYMS = {"maximum": "max", "minimum": "min"}
_ALWAYS_TEXT = ("class", "side", "camera", "repeating")
_MEASURED = ("_m", "_mm", "_mm2", "_px")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Length = Annotated[StrictFloat, Field(gt=0)]
Margin = Annotated[StrictFloat, Field(ge=0)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [name_key(str(name)) for name in _listed(value)])
]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Ignore(_Settings):
    """Strip that is cropped or trimmed before delivery."""

    head_m: Margin = 0
    tail_m: Margin = 0
    edge_mm: Margin = 0


class Zone(_Settings):
    """The part of the strip in which a defect's centre must lie. Several keys narrow each other."""

    edge_mm: Length | None = None
    clear_of_edge_mm: Length | None = None
    head_m: Length | None = None
    tail_m: Length | None = None
    down_m: tuple[float, float] | None = None
    cross_mm: tuple[float, float] | None = None

    def bounds(self) -> Filter:
        found: list[Condition] = []
        for key, value in self.model_dump(exclude_none=True).items():
            if key in ZONES:
                found.append(Bound(*ZONES[key], value))
            else:
                found += [Bound(key, "at_least", value[0]), Bound(key, "at_most", value[1])]
        return tuple(found)


def _one_of(column: str, listed: Any, negated: bool = False) -> OneOf:
    values = _listed(listed)
    unusable = (
        isinstance(each, dict | list) or (type(each) is float and not math.isfinite(each)) for each in values
    )
    if not values or any(unusable):
        raise ValueError(f"'{column}' needs a value or a list of values, not {listed!r}")
    if column not in _ALWAYS_TEXT and all(type(value) in (int, float) for value in values):
        return OneOf(column, tuple(map(float, values)), negated)
    names = tuple(name_key(str(value)) for value in values)
    if column == "repeating" and not set(names) <= {"true", "false"}:
        raise ValueError(f"'repeating' is true or false, not {listed!r}")
    if column not in _ALWAYS_TEXT and (column.endswith(_MEASURED) or any(name[:1] in "<>" for name in names)):
        raise ValueError(
            f"'{column}' cannot equal {listed!r}; compare numbers as in {column} = {{ above = 5 }}"
        )
    if column == "side" and (unknown := set(names) - set(SIDES)):
        raise ValueError(f"a side is top, bottom or both, not '{min(unknown)}'")
    if column == "class" and NO_DEFECT in names and not negated:
        raise ValueError("the class 'none' is no defect, so no rule counts it")
    return OneOf(column, names, negated)


def _filter(where: dict[str, Any]) -> Filter:
    found: list[Condition] = []
    for written, test in where.items():
        column = name_key(written)
        if not isinstance(test, dict) or not test:
            found.append(_one_of(column, test))
            continue
        for relation, value in test.items():
            if relation == "not":
                found.append(_one_of(column, value, negated=True))
            elif relation not in ("above", "at_least", "below", "at_most"):
                raise ValueError(
                    f"unknown key '{relation}' for '{written}'; use above, at_least, below, at_most or not"
                )
            elif type(value) not in (int, float) or not math.isfinite(value) or column in _ALWAYS_TEXT:
                raise ValueError(f"'{written}' cannot be {relation} {value!r}; that compares numbers")
            else:
                found.append(Bound(column, relation, float(value)))
    return tuple(found)


def _refuse_empty(where: Filter) -> None:
    bounds = [part for part in where if isinstance(part, Bound)]
    for low in (bound for bound in bounds if bound.is_lower):
        for high in (bound for bound in bounds if bound.column == low.column and not bound.is_lower):
            if low.value > high.value:
                raise ValueError(
                    f"no defect has {low.column} both above {low.value:g} and below {high.value:g}"
                )


class Combination(_Settings):
    """A measured value that is not one column."""

    distance_from: dict[str, float] | None = Field(None, min_length=1)
    weights: dict[str, float] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _one_form(self) -> "Combination":
        if (self.distance_from is None) == (self.weights is None):
            raise ValueError("give either distance_from or weights")
        return self

    def quantity(self) -> Quantity:
        terms = (self.distance_from or self.weights or {}).items()
        return Quantity(tuple((name_key(name), number) for name, number in terms), self.weights is None)


class Rule(_Settings):
    """A limit on one measure, or several rules that are broken together (AND) or singly (OR)."""

    name: str = ""
    fail_if_all: tuple["Rule", ...] = ()
    fail_if_any: tuple["Rule", ...] = ()
    measure: str | None = None
    of: Combination | None = None
    where: dict[str, Any] = {}
    zone: Zone = Zone()
    conditions: tuple[dict[str, Any], ...] | None = Field(None, min_length=1, max_length=MAX_CONDITIONS)
    k: int | None = Field(None, ge=1, le=10**9)
    min_size: int | None = Field(None, ge=1, le=10**9)
    per: Literal["m2", "m"] | None = None
    window_m: Length | None = None
    radius_mm: Length | None = None
    tolerance_mm: Length | None = None
    step_mm: Length | None = None
    max: StrictFloat | None = None
    min: StrictFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_units(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        return {
            key + UNITS[key] if key in UNITS and key + UNITS[key] not in keys else key: keys[key]
            for key in keys
        }

    @field_validator("of", mode="before")
    @classmethod
    def _column(cls, value: Any) -> Any:
        return {"weights": {value: 1.0}} if isinstance(value, str) else value

    @field_validator("measure")
    @classmethod
    def _known(cls, value: str) -> str:
        kind = _SYNONYMS.get(name_key(value), name_key(value))
        if kind not in KINDS:
            raise ValueError(f"'{value}' is not one of {', '.join(KINDS)}")
        return kind

    @model_validator(mode="after")
    def _complete(self) -> "Rule":
        given = self.model_fields_set - {"name"}
        if self.parts:
            if len(given) > 1:
                raise ValueError(
                    f"fail_if_all or fail_if_any stands alone, but there are {', '.join(sorted(given))}"
                )
            return self
        if self.measure is None:
            raise ValueError("a rule needs a measure, or rules under fail_if_all or fail_if_any")
        needed = {key + UNITS.get(key, "") for key in KINDS[self.measure].needs}
        allowed = {"measure", "where", "zone", "window_m", "max", "min", *needed}
        if missing := needed - given:
            raise ValueError(f"the measure '{self.measure}' needs {' and '.join(sorted(missing))}")
        if spare := given - allowed - ({"per"} if self.measure == "density" else set()):
            raise ValueError(f"the measure '{self.measure}' takes no {' or '.join(sorted(spare))}")
        if self.max is None and self.min is None:
            raise ValueError("a rule needs a limit: max or min")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        for where in (self.taken.where, *self.taken.conditions):
            _refuse_empty(where)
        self._check_window(self.measure)
        return self

    def _check_window(self, kind: str) -> None:
        if self.window_m is None:
            return
        worst, other = ("min", self.max) if KINDS[kind].trend < 0 else ("max", self.min)
        if other is not None:
            raise ValueError(f"with a window, '{kind}' takes only the limit {worst}")

    @property
    def parts(self) -> tuple["Rule", ...]:
        return self.fail_if_all or self.fail_if_any

    @cached_property
    def taken(self) -> Measure:
        """The measure of a rule that has no parts."""
        return Measure(
            self.measure or "",
            _filter(self.where) + self.zone.bounds(),
            self.of.quantity() if self.of else Quantity(()),
            self.window_m or math.inf,
            self.k or 0,
            self.radius_mm or 0.0,
            self.min_size or 0,
            self.tolerance_mm or 0.0,
            self.step_mm or 0.0,
            tuple(map(_filter, self.conditions or ())),
            self.per or "m2",
        )

    def measures(self) -> Iterator[Measure]:
        """The measures of this rule and of all its parts."""
        if not self.parts:
            yield self.taken
        for part in self.parts:
            yield from part.measures()


class Spec(_Settings):
    """A coil fails if it breaks any of the rules. See docs/specifications.md."""

    name: str = ""
    min_coverage: StrictFloat = Field(0.99, ge=0, le=1)
    max_gap_m: Margin | None = None
    sides: Annotated[tuple[Literal["top", "bottom", "both"], ...], BeforeValidator(_listed)] = Field(
        ("top", "bottom"), min_length=1
    )
    """The sides that must have been inspected for rules that name none."""
    position: Names = Field(STRIP_POSITION, max_length=3)
    other_classes: Names = ()
    ignore: Ignore = Ignore()
    rules: tuple[Rule, ...] = ()

    @model_validator(mode="after")
    def _usable(self) -> "Spec":
        if not self.name and not self.rules:
            raise ValueError("a specification needs [[rules]]")
        for measure in self.measures():
            if not self.position and (KINDS[measure.kind].spatial or measure.window < math.inf):
                raise ValueError(f"the measure '{measure.kind}' needs positions, but 'position' is empty")
        return self

    def measures(self) -> list[Measure]:
        return [measure for rule in self.rules for measure in rule.measures()]
