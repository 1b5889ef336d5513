"""Measures in words, and as the keys of a specification."""

import math
from typing import Any

from coilsight.grading.filters import Bound, Condition, Filter, OneOf
from coilsight.grading.measures import KINDS, Measure, Quantity
from coilsight.grading.sets import STRIP_POSITION
from coilsight.grading.spec import UNITS, ZONES

_SIGNS = {"above": ">", "at_least": ">=", "below": "<", "at_most": "<="}


def figure(value: float) -> str:
    """A number with six significant digits, and no exponent at everyday sizes."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def _filter_words(where: Filter) -> str:
    words = []
    for part in where:
        if isinstance(part, Bound):
            words.append(f"{part.column} {_SIGNS[part.relation]} {figure(part.value)}")
        else:
            values = " or ".join(value if isinstance(value, str) else figure(value) for value in part.values)
            words.append(f"{part.column} {'not ' * part.negated}{values}")
    return ", ".join(words)


def _quantity_words(of: Quantity) -> str:
    if of.distance:
        return f"distance from ({', '.join(f'{name} {figure(at)}' for name, at in of.terms)})"
    return " + ".join(name if weight == 1 else f"{figure(weight)} {name}" for name, weight in of.terms)


def describe(measure: Measure, position: tuple[str, ...]) -> str:
    """Such as `number of defects with class sliver, length_mm > 5, in the worst 100 m`."""
    mm, m = (" mm", " m") if position == STRIP_POSITION else ("", "")
    kind, of = measure.kind, _quantity_words(measure.of)
    special = {
        "density": f"defects per {measure.per}",
        "top_sum": f"sum of the {measure.k} largest {of}",
        "cluster": f"most defects within {figure(measure.radius)}{mm} of one",
        "clusters": f"number of clusters of {measure.min_size} within {figure(measure.radius)}{mm}",
        "chain": f"longest chain (step {figure(measure.step)}{mm}, tolerance {figure(measure.tolerance)}{mm})",
        "distinct": "different defects for "
        + " and ".join(f"({_filter_words(w) or 'any'})" for w in measure.conditions),
    }
    words = special.get(kind) or KINDS[kind].meaning + (f" of {of}" if of else "")
    if measure.where:
        words += f" with {_filter_words(measure.where)}"
    if measure.window < math.inf:
        words += f" in the worst {figure(measure.window)}{m}"
    return words


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def _tightest(where: Filter) -> Filter:
    """The same filter with one condition for each key that a specification can hold."""
    merged: dict[tuple[str, object], Condition] = {}
    for part in where:
        key = part.column, part.relation if isinstance(part, Bound) else part.negated
        other = merged.setdefault(key, part)
        if isinstance(part, Bound) and isinstance(other, Bound):
            merged[key] = max(part, other) if part.is_lower else min(part, other)
        elif isinstance(part, OneOf) and isinstance(other, OneOf):
            values: Any = tuple(value for value in other.values if value in part.values)
            merged[key] = part._replace(values=values)
    return tuple(merged.values())


def _filter_keys(where: Filter) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for part in _tightest(where):
        if isinstance(part, Bound):
            keys.setdefault(part.column, {})[part.relation] = _plain(float(part.value))
        else:
            values = list(map(_plain, part.values))
            keys[part.column] = {"not": values} if part.negated else values
    return keys


def rule_keys(measure: Measure, position: tuple[str, ...], **limits: float) -> dict[str, Any]:
    """The keys of the rule that takes this measure, with the given `max` or `min`."""
    keys: dict[str, Any] = {"measure": measure.kind}
    if terms := {name: _plain(float(number)) for name, number in measure.of.terms}:
        combined = {"distance_from" if measure.of.distance else "weights": terms}
        keys["of"] = (
            next(iter(terms)) if list(terms.values()) == [1] and not measure.of.distance else combined
        )
    zones = {bound: key for key, bound in ZONES.items()}
    parts = _tightest(measure.where)
    in_zone = [part for part in parts if isinstance(part, Bound) and part[:2] in zones and part.value > 0]
    if where := _filter_keys(tuple(part for part in parts if part not in in_zone)):
        keys["where"] = where
    if in_zone:
        keys["zone"] = {zones[part.column, part.relation]: _plain(float(part.value)) for part in in_zone}
    if measure.conditions:
        keys["conditions"] = list(map(_filter_keys, measure.conditions))
    if measure.kind == "density":
        keys["per"] = measure.per
    for name in ("k", "min_size", "radius", "tolerance", "step", "window"):
        if 0 < (value := getattr(measure, name)) < math.inf:
            keys[name + (UNITS.get(name, "") if position == STRIP_POSITION else "")] = _plain(float(value))
    return keys | {name: _plain(float(limit)) for name, limit in limits.items()}
