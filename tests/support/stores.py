"""Stores and coils for tests."""

import os
import secrets
from contextlib import contextmanager
from functools import cache

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from coilsight.imaging.crops import Crop
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.recognition.recogniser import Recogniser
from coilsight.schema import DEFECTS
from coilsight.store.coils import WholeCoil
from coilsight.store.pictures import pack_picture
from coilsight.workflows.inspection_model import InspectionModel


@contextmanager
def database_url(kind, folder):
    """An empty database: a SQLite file, or one of its own on the PostgreSQL server for tests."""
    if kind == "sqlite":
        yield str(folder / "store.db")
        return
    if not (server := os.environ.get("COILSIGHT_TEST_POSTGRES")):
        pytest.skip(
            "set COILSIGHT_TEST_POSTGRES to a PostgreSQL URL, such as the one that .ci/postgres prints"
        )
    url, name = sa.make_url(server), f"test_{secrets.token_hex(6)}"
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


def defect_table(count, coil="C1", first=1, seed=0, length_m=100.0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "coil": [coil] * count,
            "side": rng.choice(["top", "bottom"], count),
            "camera": ["a"] * count,
            "defect": np.arange(first, first + count),
            **{name: rng.integers(1, 99, count) for name in ("row", "col", "height_px", "width_px")},
            "down_m": np.sort(rng.uniform(0, length_m, count)),
            "cross_mm": rng.uniform(0, 1000, count),
            **{name: rng.uniform(1, 20, count) for name in ("length_mm", "width_mm", "area_mm2")},
            "class": rng.choice(["scratch", "hole"], count, p=[0.9, 0.1]),
            "confidence": rng.random(count),
            "p_hole": rng.random(count),
            "contrast": rng.normal(size=count),
        }
    )


def picture(seed=0):
    pixels = np.random.default_rng(seed).integers(110, 130, (40, 48), np.uint8)
    mask = np.zeros(pixels.shape, bool)
    mask[15:25, 18:30] = True
    pixels[mask] -= 70
    return pack_picture(Crop(pixels, mask, 0, 0, 1, 1))


CLASSES = ("none", "scratch", "hole")


def candidates(count, coil, seed, swapped=False):
    """Candidates whose first feature tells their `truth`. `swapped` is a line on which holes look harmless."""
    rng = np.random.default_rng(seed)
    look = rng.integers(0, 3, count)
    features = rng.normal(size=(count, len(FEATURE_NAMES)))
    features[:, 0] += 6 * look
    truth = np.array(CLASSES[::-1] if swapped else CLASSES)[look]
    table = defect_table(count, coil, seed=seed).select(DEFECTS.names())
    return table.hstack(pl.DataFrame(features, list(FEATURE_NAMES))), truth


@cache
def small_model():
    table, truth = candidates(150, "T", 99)
    return InspectionModel(EdgeDetector(), Recogniser.fit(table, truth, FEATURE_NAMES, effort=0.2, threads=1))


def fill_for_review(store, folder, coils=4, count=30, swapped=False):
    """Store a model and coils that it classified, with pictures. Returns its ID and each coil's truth by key."""
    small_model().save(folder / "small.model")
    model_id = store.documents.add("model", "small", (folder / "small.model").read_bytes())
    store.documents.switch("", model_id, None, "")
    truths = {}
    for seed in range(coils):
        table, truth = candidates(count, f"C{seed}", seed, swapped)
        pictures = {number: picture(number) for number in table["defect"]}
        [key] = store.coils.add(
            [WholeCoil({"coil": f"C{seed}"}, small_model().decide(table), pictures=pictures)]
        )
        truths[key] = truth
    return model_id, truths
