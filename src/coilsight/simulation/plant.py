"""A plant's worth of inspected coils, with customers' specifications and orders."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coilsight.schema import NO_DEFECT, PROBABILITY_PREFIX

CLASSES = {"hole": 0.002, "sliver": 0.1, "scratch": 0.2, "stain": 0.4, "dent": 0.1, NO_DEFECT: 0.2}
"""Each class with its usual share of the candidates."""
GRADES = ("DC01", "DC04", "DX54")
WIDTHS_MM = (1000, 1250, 1500)
ROLLS = pl.DataFrame(
    {
        "roll": [
            "Stand 4 work roll",
            "Stand 5 work roll",
            "Skin-pass work roll",
            "Deflector roll",
            "Bridle roll",
        ],
        "diameter_mm": [545.0, 560.0, 420.0, 800.0, 803.0],
        "elongation": [1.26, 1.01, 1.0, 1.0, 1.0],
    }
)

_CROP = {"head_m": 20, "tail_m": 20, "edge_mm": 15}
_NO_HOLES = {"name": "No holes", "measure": "count", "where": {"class": ["hole"]}, "max": 0}
_SLIVERS = {"class": ["sliver"], "side": ["top"], "length_mm": {"above": 5}}
_RULES: dict[str, list[dict[str, Any]]] = {
    "exposed": [
        _NO_HOLES,
        {"name": "Long slivers on the top", "measure": "count", "where": _SLIVERS, "window_m": 100, "max": 2},
        {
            "name": "Stained area",
            "measure": "sum",
            "of": "area_mm2",
            "where": {"class": ["stain"]},
            "max": 9000,
        },
        {"name": "No clusters", "measure": "cluster", "radius_mm": 20, "max": 3},
        {"name": "No roll marks", "measure": "count", "where": {"repeating": True}, "max": 0},
    ],
    "appliance": [
        _NO_HOLES,
        {
            "name": "Longest scratch",
            "measure": "max",
            "of": "length_mm",
            "where": {"class": ["scratch"]},
            "max": 400,
        },
        {"name": "Slivers", "measure": "density", "per": "m", "where": {"class": ["sliver"]}, "max": 0.03},
    ],
    "structural": [{**_NO_HOLES, "name": "Few holes", "max": 2}],
}
SPECS = {
    name: {"name": name.capitalize(), "min_coverage": 0.98, "max_gap_m": 10, "ignore": _CROP, "rules": rules}
    for name, rules in _RULES.items()
}
_PRICES = {"exposed": 980, "appliance": 850, "structural": 690}
_MEDIAN_SIZES_MM = np.array([[4, 3], [9, 1.5], [40, 0.6], [12, 9], [5, 5], [3, 3]])


@dataclass(frozen=True)
class Plant:
    defects: pl.DataFrame
    coils: pl.DataFrame
    gaps: pl.DataFrame
    true_classes: pl.Series
    """What each row of `defects` really is."""


def _coil_defects(random: np.random.Generator, length: float, width: float, mean: float) -> np.ndarray:
    """Rows of class, side, down and across. Coils differ in their mix; some have a nest of dents or a roll's marks."""
    counts = random.poisson(mean * np.array(list(CLASSES.values())) * random.gamma(3, 1 / 3, len(CLASSES)))
    kind = np.repeat(np.arange(len(CLASSES)), counts)
    places = random.random((len(kind), 2)) * [length, width]
    near_edge = random.random(len(kind)) < 0.25
    places[near_edge, 1] = random.normal(0, 90, near_edge.sum()) % width
    rows = [np.column_stack([kind, random.integers(0, 2, len(kind)), places])]
    dent, side, spot = (
        list(CLASSES).index("dent"),
        random.integers(2),
        random.uniform(0.1, 0.8, 2) * [length, width],
    )
    if random.random() < 0.08:
        nest = spot + random.normal(0, [0.006, 6], (random.integers(3, 8), 2))
    elif random.random() < 0.05:
        _, diameter, elongation = ROLLS.row(int(random.integers(ROLLS.height)))
        turns = np.flatnonzero(random.random(40) < 0.75)
        nest = spot + np.outer(turns, [np.pi * diameter * elongation / 1000, 0])
        nest += random.normal(0, [0.002, 2], nest.shape)
    else:
        return rows[0]
    return np.vstack([*rows, np.column_stack([np.tile([dent, side], (len(nest), 1)), nest])])


def _probabilities(random: np.random.Generator, kind: np.ndarray) -> np.ndarray:
    """The posterior of a classifier that sees each class through Gaussian noise, and so is calibrated."""
    clarity = 4.5
    evidence = random.normal(size=(len(kind), len(CLASSES))) + clarity * np.eye(len(CLASSES))[kind]
    odds = np.exp(clarity * evidence) * np.array(list(CLASSES.values()))
    return odds / odds.sum(axis=1, keepdims=True)


def simulate_coils(count: int, defects_per_coil: float = 120, seed: int = 0) -> Plant:
    """Coils of 600 to 2,000 m. One in twenty has a gap, and one in fifty was inspected on the top alone."""
    random = np.random.default_rng(seed)
    names = pl.Series("coil", [f"K{24001 + number}" for number in range(count)], pl.String)
    length, width = random.uniform(600, 2000, count).round(), random.choice(WIDTHS_MM, count).astype(float)
    thickness = (random.uniform(12, 28, count) / (length * width * 7.85e-6)).round(2)
    lost = np.where(random.random(count) < 0.05, random.uniform(1, 40, count), 0).round(1)
    top_only = random.random(count) < 0.02
    coils = pl.DataFrame(
        {
            "coil": names,
            "length_m": length,
            "width_mm": width,
            "sides": np.where(top_only, "top", "both"),
            "coverage": (1 - lost / length).round(4),
            "thickness_mm": thickness,
            "weight_t": (length * width * thickness * 7.85e-6).round(2),
            "grade": random.choice(GRADES, count),
        }
    )
    start = (random.uniform(0.1, 0.9, count) * length).round(1)
    gaps = pl.DataFrame({"coil": names, "side": "top", "from_m": start, "to_m": (start + lost).round(1)})
    gaps = gaps.with_columns(reason=pl.lit("lost frames")).filter(lost > 0)

    found = [_coil_defects(random, *size, defects_per_coil) for size in zip(length, width, strict=True)]
    owner = np.repeat(np.arange(count), [len(rows) for rows in found])
    kind, side, down, cross = np.vstack([np.empty((0, 4)), *found]).T
    hidden = np.where(side == 1, top_only[owner], (down > start[owner]) & (down < (start + lost)[owner]))
    order = np.lexsort((down, owner))
    owner, kind, side, down, cross = (
        column[order[~hidden[order]]] for column in (owner, kind, side, down, cross)
    )
    kind, side = kind.astype(int), side.astype(int)
    sizes = _MEDIAN_SIZES_MM[kind] * random.lognormal(0, 0.7, (len(kind), 2))
    chances, classes = _probabilities(random, kind), pl.Series(list(CLASSES))
    defects = pl.DataFrame(
        {
            "coil": names.gather(owner),
            "side": pl.Series(["top", "bottom"]).gather(side),
            "defect": np.arange(len(owner)) - np.searchsorted(owner, owner) + 1,
            "down_m": down.round(4),
            "cross_mm": cross.round(1),
            "length_mm": sizes[:, 0].round(1),
            "width_mm": sizes[:, 1].round(1),
            "area_mm2": (sizes.prod(axis=1) * random.uniform(0.5, 0.8, len(kind))).round(1),
            "class": classes.gather(chances.argmax(axis=1)),
            "confidence": chances.max(axis=1, initial=0).round(4),
            **{PROBABILITY_PREFIX + name: chances[:, place].round(4) for place, name in enumerate(CLASSES)},
        }
    )
    return Plant(defects, coils, gaps, classes.gather(kind))


def cautious_costs() -> np.ndarray:
    """The costs, among `CLASSES`, of a customer who would rather lose a good coil than miss a hole or a sliver."""
    return np.array([[40], [5], [2], [1], [2], [1]]) * (1 - np.eye(len(CLASSES)))


def simulate_orders(count: int, tonnes: float, seed: int = 0) -> pl.DataFrame:
    """Orders for about `tonnes` in all. They name the files `<spec>.toml` and `cautious-costs.csv`."""
    random = np.random.default_rng([seed, 1])
    specs = random.choice(list(SPECS), count)
    exposed = specs == "exposed"
    shares = random.uniform(0.4, 1.6, count)
    return pl.DataFrame(
        {
            "order": [f"A{5001 + number}" for number in range(count)],
            "spec": [f"{name}.toml" for name in specs],
            "tonnes": np.maximum(shares * tonnes / count, 30).round(),
            "price_per_t": (
                np.array([_PRICES[name] for name in specs]) * random.uniform(0.92, 1.08, count)
            ).round(),
            "costs": np.where(exposed & (random.random(count) < 0.5), "cautious-costs.csv", ""),
            "max_risk": np.where(exposed, 0.05, 0.2),
            "grade": random.choice([*GRADES, ""], count),
            "min_width_mm": random.choice([900, 900, 1200, 1400], count),
        }
    ).with_columns(pl.col("costs", "grade").replace("", None))
