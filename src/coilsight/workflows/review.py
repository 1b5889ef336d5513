"""Choosing the stored candidates whose labels would teach a model most."""

import zlib
from itertools import chain

import numpy as np
import polars as pl

from coilsight.recognition.decision import Decision
from coilsight.schema import NO_DEFECT, PROBABILITY_PREFIX
from coilsight.store.database import Row
from coilsight.store.store import Store

_COILS = 12
_COILS_SEARCHED = 200
_PER_COIL = 4000
_SHOWN = (
    "coil_key",
    "coil",
    "defect",
    "side",
    "down_m",
    "cross_mm",
    "length_mm",
    "width_mm",
    "class",
    "confidence",
)


def review_queue(store: Store, decision: Decision | None = None, *, limit: int = 48) -> list[Row]:
    """Unlabelled candidates with pictures from recent coils, the most valuable first.

    Three kinds take turns, and `why` tells which: `costly`, where the decision has the highest expected cost under
    the costs of `decision`; `doubtful`, where no class is probable; and `sample`, drawn at random so that confident
    mistakes come to light. Without probabilities, `large` and `sample` take turns.
    """
    pool = _pool(store)
    if pool.is_empty():
        return []
    names = [
        name for name in pool.columns if name.startswith(PROBABILITY_PREFIX) and pool[name].dtype.is_float()
    ]
    scores = {}
    if names:
        if decision is not None:
            scores["costly"] = _expected_cost(pool, decision)
        scores["doubtful"] = 1 - pool.select(pl.max_horizontal(names).fill_null(0)).to_series().to_numpy()
    else:
        scores["large"] = (pool["height_px"] * pool["width_px"]).fill_null(0).to_numpy()
    scores["sample"] = pool.select("coil_key", "defect").hash_rows().to_numpy() / 2.0**64
    ranked = [
        [(int(row), why) for row in np.argsort(-score, kind="stable")[:limit]]
        for why, score in scores.items()
    ]
    chosen: dict[int, str] = {}
    for row, why in chain.from_iterable(zip(*ranked, strict=True)):
        chosen.setdefault(row, why)
    queue = []
    for row, why in list(chosen.items())[:limit]:
        cells = pool.row(row, named=True)
        chances = {
            name.removeprefix(PROBABILITY_PREFIX): cells[name] for name in names if cells[name] is not None
        }
        queue.append({name: cells[name] for name in _SHOWN} | {"why": why, "probabilities": chances})
    return queue


def label_choices(store: Store, decision: Decision | None = None) -> list[str]:
    """The classes to offer a reviewer: `none`, the model's, and those that people have added."""
    given = store.defects.labels()["label"].unique(maintain_order=True)
    return list(dict.fromkeys([NO_DEFECT, *(decision.classes if decision else ()), *given]))


def _pool(store: Store) -> pl.DataFrame:
    """A bounded number of candidates. Back-lit findings are holes whatever a model says, so they are left out."""
    parts: list[pl.DataFrame] = []
    for coil in chain(store.coils.search(running=True), store.coils.search(limit=_COILS_SEARCHED)):
        key = coil["key"]
        numbers = sorted(set(store.defects.pictured(key)) - set(store.defects.labels(key)["defect"]))
        if numbers:
            start = zlib.crc32(key.encode()) % max(len(numbers) - _PER_COIL, 1)
            table = store.defects.table(key, discarded=True, numbers=numbers[start : start + _PER_COIL])
            table = table.filter(pl.col("side").ne_missing("both")).with_columns(coil_key=pl.lit(key))
            parts.append(
                table.select(*_SHOWN, "height_px", "width_px", pl.selectors.starts_with(PROBABILITY_PREFIX))
            )
        if len(parts) == _COILS:
            break
    return pl.concat(parts, how="diagonal_relaxed") if parts else pl.DataFrame()


def _expected_cost(pool: pl.DataFrame, decision: Decision) -> np.ndarray:
    chances = np.zeros((pool.height, len(decision.classes)))
    for place, name in enumerate(decision.classes):
        if PROBABILITY_PREFIX + name in pool.columns:
            chances[:, place] = pool[PROBABILITY_PREFIX + name].fill_null(0).to_numpy()
    return (chances * decision.matrix.values.T[decision.decide(chances)]).sum(axis=1)
