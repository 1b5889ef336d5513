"""Stores and coils for tests."""

import os
import secrets
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from coilsight.imaging.crops import Crop
from coilsight.store.pictures import pack_picture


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
