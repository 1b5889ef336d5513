"""The 15 tasks of Gyimesi, Breitenecker, Heidl and Eitzinger: is a set of objects good or bad?

The paper leaves the parameters open; they are chosen here so that about half the sets are bad. Labels come from the
plain code below, which shares nothing with the measures that the learners use.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import polars as pl
from numpy.random import Generator

from coilsight.errors import InputError

Limits = Mapping[str, float]
_COMP, _SIMPLE = ("x", "y", "area"), ("x", "y", "z")
_SURFACE = ("x", "y", "area", "compactness", "max_gray", "circumference", "min_extension", "max_extension")
_IMAGE = 512
_BASE = {"area": 55, "gray": 25}


def _distances(points: np.ndarray) -> np.ndarray:
    return np.sqrt(((points[:, None] - points[None]) ** 2).sum(axis=2))


def _closest(points: np.ndarray) -> float:
    return float((_distances(points) + np.diag(np.full(len(points), np.inf))).min())


def _norms(points: np.ndarray) -> np.ndarray:
    return np.sort(np.sqrt((points**2).sum(axis=1)))


def _in_region(objects: np.ndarray, at: Limits) -> bool:
    return sum(at["left"] < x < at["right"] and at["low"] < y < at["high"] for x, y, _ in objects) >= 2


def _marked(objects: np.ndarray, area: float, gray: float) -> np.ndarray:
    return np.flatnonzero((objects[:, 2] > area) & (objects[:, 4] > gray))


def _base(objects: np.ndarray, at: Limits) -> bool:
    return len(_marked(objects, at["area"], at["gray"])) > 0


def _crowded(objects: np.ndarray, at: Limits) -> bool:
    return _base(objects, at) or len(objects) > 7 or (objects[:, 0] > at["middle"]).sum() > 5


def _clustered(objects: np.ndarray, at: Limits) -> bool:
    near = _distances(objects[:, :2]) <= at["radius"]
    crowd, reached = near.sum(axis=1), near
    while not np.array_equal(wider := reached @ near, reached):
        reached = wider
    return _base(objects, at) or crowd.max() >= 4 or len({row.tobytes() for row in reached[crowd >= 3]}) >= 3


def _paired(objects: np.ndarray, at: Limits) -> bool:
    bright, large = _marked(objects, at["area_1"], at["gray_1"]), _marked(objects, at["area_2"], at["gray_2"])
    return _base(objects, at) or any(one != other for one in bright for other in large)


def _lined_up(objects: np.ndarray, at: Limits) -> bool:
    points = objects[:, 0] + 1j * objects[:, 1]
    first, last = np.triu_indices(len(points), 1)
    span = points[last] - points[first]
    turned = (points - points[first, None]) * (span.conj() / abs(span))[:, None]
    inner = (
        (abs(turned.imag) < at["tolerance"])
        & (turned.real > 1e-9)
        & (turned.real < abs(span)[:, None] - 1e-9)
    )
    for pair in np.flatnonzero(inner.sum(axis=1) >= 4):
        between = points[
            sorted(np.flatnonzero(inner[pair]), key=lambda each: turned[pair, each].real)
        ].tolist()
        for chosen in (c for size in range(4, len(between) + 1) for c in combinations(between, size)):
            chain = [points[first[pair]], *chosen, points[last[pair]]]
            if all(abs(one - other) < at["step"] for one, other in pairwise(chain)):
                return True
    return _base(objects, at)


def _surface(
    random: Generator, centres: np.ndarray, area_median: float = 13, gray_median: float = 45
) -> np.ndarray:
    count = len(centres)
    area = random.lognormal(math.log(area_median), 0.65, count)
    gray = random.lognormal(math.log(gray_median), 0.8, count).clip(1, 255)
    elongation = random.uniform(1, 3, count)
    a = np.sqrt(area * elongation / np.pi)
    b = a / elongation
    outline = np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b))) * random.uniform(1, 1.3, count)
    return np.column_stack([centres, area, 4 * np.pi * area / outline**2, gray, outline, 2 * b, 2 * a])


def _scattered(random: Generator, least: int, most: int) -> np.ndarray:
    return random.uniform(0, _IMAGE, (random.integers(least, most + 1), 2))


def _comp(random: Generator) -> np.ndarray:
    return random.random((random.integers(3, 9), 3))


def _simple(random: Generator) -> np.ndarray:
    return random.random((random.integers(3, 13), 3)) - 0.5


def _lopsided(random: Generator) -> np.ndarray:
    centres = _scattered(random, 2, 11)
    centres[:, 0] = centres[:, 0] / 2 + _IMAGE / 2 * (random.random(len(centres)) < random.uniform(0.2, 1))
    return _surface(random, centres)


def _planted(random: Generator, planted: np.ndarray) -> np.ndarray:
    centres = _scattered(random, 12, 24)
    centres[: len(planted)] = np.column_stack([planted.real, planted.imag])
    return _surface(random, centres)


def _with_groups(random: Generator) -> np.ndarray:
    middles = np.zeros(3, complex)
    while min(abs(one - other) for one, other in combinations(middles, 2)) <= 80:
        middles = random.uniform(32, 480, 3) + 1j * random.uniform(32, 480, 3)
    sizes, near_miss = (4, 3, 2) if random.random() < 0.5 else (3, 3, 3), random.random() < 0.7
    groups = [middles]
    for middle, size in zip(middles, sizes, strict=True):
        radius = random.uniform(10, 20, size - 1)
        if near_miss and len(groups) == 1:
            radius[0] = random.uniform(20, 30)
        angle = 2 * np.pi * (random.random() + np.arange(size - 1) / (size - 1)) + random.uniform(
            -0.4, 0.4, size - 1
        )
        groups.append(middle + radius * np.exp(1j * angle))
    return _planted(random, np.concatenate(groups))


def _with_chain(random: Generator) -> np.ndarray:
    variant = random.choice(["intact", "short", "gapped", "bent"], p=[0.22, 0.26, 0.26, 0.26])
    count = 5 if variant == "short" else int(random.integers(6, 8))
    gaps, aside = random.uniform(35, 68, count - 1), random.uniform(-7, 7, count)
    if variant == "gapped":
        gaps[random.integers(2, count - 3)] = random.uniform(70, 100)
    if variant == "bent":
        moved = random.choice(np.arange(1, count - 1), count - 5, replace=False)
        aside[moved] = random.uniform(18, 35, count - 5) * random.choice([-1, 1], count - 5)
    chain = (np.append(0, gaps.cumsum()) + 1j * aside) * np.exp(2j * np.pi * random.random())
    x, y = (axis - axis.min() + random.uniform(0, _IMAGE - np.ptp(axis)) for axis in (chain.real, chain.imag))
    return _planted(random, x + 1j * y)


@dataclass(frozen=True)
class Task:
    columns: tuple[str, ...]
    draw: Callable[[Generator], np.ndarray]
    is_bad: Callable[[np.ndarray, Limits], object]
    limits: Limits
    rule: str
    """When a set is bad, with the limits in braces."""

    @property
    def position(self) -> tuple[str, ...]:
        return _SIMPLE if self.columns == _SIMPLE else _SIMPLE[:2]

    def redrawn(self, random: Generator) -> Limits:
        """Other limits, each within 10% of the usual one (4% for the mean and the sums, which vary little)."""
        spread = 0.04 if "sum" in self.rule or "mean" in self.rule else 0.1
        return {
            name: float(f"{limit * (1 + random.uniform(-spread, spread)):.3g}")
            for name, limit in self.limits.items()
        }


_BASE_RULE = "an object has area > {area:g} and gray > {gray:g}"
TASKS = {
    "Comp1": Task(
        _COMP, _comp, lambda o, at: o.sum() <= at["sum"], {"sum": 8.2}, "sum of all entries <= {sum:g}"
    ),
    "Comp2": Task(
        _COMP, _comp, lambda o, at: o[:, 2].max() > at["max"], {"max": 0.875}, "max area > {max:g}"
    ),
    "Comp3": Task(
        _COMP, _comp, lambda o, at: o[:, 2].sum() > at["sum"], {"sum": 2.7}, "sum of areas > {sum:g}"
    ),
    "Comp4": Task(
        _COMP, _comp, lambda o, at: len(o) > at["count"], {"count": 5}, "more than {count:g} objects"
    ),
    "Comp5": Task(
        _COMP,
        _comp,
        lambda o, at: _closest(o[:, :2]) < at["apart"],
        {"apart": 0.14},
        "two objects closer than {apart:g}",
    ),
    "Comp6": Task(
        _COMP,
        _comp,
        lambda o, at: (_distances(o[:, :2]) < at["radius"]).sum(axis=1).max() >= 3,
        {"radius": 0.28},
        "an object has 2 others closer than {radius:g}",
    ),
    "Comp7": Task(
        _COMP,
        _comp,
        _in_region,
        {"left": 0.137, "right": 0.683, "low": 0.291, "high": 0.846},
        "2 objects with {left:g} < x < {right:g} and {low:g} < y < {high:g}",
    ),
    "Simple1": Task(
        _SIMPLE, _simple, lambda o, at: _norms(o).mean() > at["mean"], {"mean": 0.481}, "mean norm > {mean:g}"
    ),
    "Simple2": Task(
        _SIMPLE,
        _simple,
        lambda o, at: _norms(o)[-2:].sum() > at["sum"],
        {"sum": 1.246},
        "sum of the 2 largest norms > {sum:g}",
    ),
    "Simple3": Task(
        _SIMPLE,
        _simple,
        lambda o, at: _closest(o) < at["apart"],
        {"apart": 0.205},
        "two points closer than {apart:g}",
    ),
    "SI1": Task(
        _SURFACE, lambda r: _surface(r, _scattered(r, 1, 12), area_median=26), _base, _BASE, _BASE_RULE
    ),
    "SI2": Task(
        _SURFACE,
        _lopsided,
        _crowded,
        {**_BASE, "middle": 256},
        _BASE_RULE + "; or more than 7 objects; or more than 5 with x > {middle:g}",
    ),
    "SI3": Task(
        _SURFACE,
        _with_groups,
        _clustered,
        {**_BASE, "radius": 20},
        _BASE_RULE + "; or 4 objects within {radius:g} of one; or 3 such clusters of 3",
    ),
    "SI4": Task(
        _SURFACE,
        lambda r: _surface(r, _scattered(r, 4, 16), gray_median=70),
        _paired,
        {**_BASE, "area_1": 10, "gray_1": 150, "area_2": 15, "gray_2": 100},
        _BASE_RULE
        + "; or one has area > {area_1:g} and gray > {gray_1:g}, another > {area_2:g} and > {gray_2:g}",
    ),
    "SI5": Task(
        _SURFACE,
        _with_chain,
        _lined_up,
        {**_BASE, "tolerance": 15, "step": 70},
        _BASE_RULE + "; or 6 in a line, within {tolerance:g} of it and less than {step:g} apart",
    ),
}


def task_named(name: str) -> str:
    """A task's name as it is spelled in `TASKS`."""
    for known in TASKS:
        if known.casefold() == name.strip().casefold():
            return known
    raise InputError(f"there is no task '{name}'; choose from {', '.join(TASKS)}")


def simulate_task(
    name: str, sets: int, seed: int = 0, limits: Limits | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A defect table (`coil` and the task's columns), and a table of `coil`, `verdict` and `coverage`."""
    task = TASKS[name]
    random = np.random.default_rng([seed, list(TASKS).index(name)])
    drawn = [random.permutation(task.draw(random)).round(6) for _ in range(sets)]
    bad = [bool(task.is_bad(objects, limits or task.limits)) for objects in drawn]
    coils = pl.Series("coil", [f"S{number:05d}" for number in range(sets)], pl.String)
    owners = coils.gather(np.repeat(np.arange(sets), [len(objects) for objects in drawn]))
    defects = pl.DataFrame(np.vstack(drawn), task.columns, orient="row").insert_column(0, owners)
    return defects, pl.DataFrame({"coil": coils, "verdict": np.where(bad, "fail", "pass"), "coverage": 1.0})
