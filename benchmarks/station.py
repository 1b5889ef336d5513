"""How fast the store takes a large coil, and how fast Chromium opens it.

python benchmarks/station.py [DEFECTS] [DATABASE]

The peer is what most stores do: a row for each defect, written with `executemany` and read with `fetchall`,
straight through `sqlite3`, and sent as JSON.
"""

import json
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from coilsight.imaging.features import FEATURE_NAMES
from coilsight.station.server import serve
from coilsight.store.coils import Verdict
from coilsight.store.database import new_id
from coilsight.store.store import Store

CLASSES = {"fleck_scale": 0.6, "spot": 0.3, "rinsing_stain": 0.095, "fold": 0.0049, "hole": 0.0001}
LIVE_WRITES = 400
MAP_COLUMNS = "defect, side, class, down_m, cross_mm, length_mm, width_mm"


def defect_table(count: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    measured = ["confidence", *(f"p_{name}" for name in CLASSES), *FEATURE_NAMES]
    return pl.DataFrame(
        {
            "coil": ["C1"] * count,
            "side": rng.choice(["top", "bottom"], count),
            "camera": ["a"] * count,
            "defect": np.arange(1, count + 1),
            **{name: rng.integers(1, 4000, count) for name in ("row", "col", "height_px", "width_px")},
            "down_m": np.sort(rng.beta(0.8, 0.8, count) * 4000),
            "cross_mm": rng.beta(0.7, 0.7, count) * 1500,
            **{name: rng.lognormal(1, 0.7, count) for name in ("length_mm", "width_mm", "area_mm2")},
            "class": rng.choice(list(CLASSES), count, p=list(CLASSES.values())),
            **{name: rng.random(count) for name in measured},
        }
    )


def timed(work: Callable[[], object], repeats: int = 1) -> list[float]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds


def write_live(store: Store, key: str, table: pl.DataFrame) -> None:
    store.coils.begin(key, "C1", width_mm=1500.0, sides="both")
    for part in table.iter_slices(max(table.height // LIVE_WRITES, 1)):
        store.coils.record(key, defects=part, length_m=part["down_m"][-1])
    holes = table.filter(pl.col("class") == "hole")["defect"].to_list()
    finding = {"status": "broken", "reason": "holes", "defects": holes}
    store.coils.finish(key, Verdict("fail", "holes", findings=[finding]), coverage=1.0)


def peer(path: Path, table: pl.DataFrame) -> tuple[float, float]:
    """Seconds to write the table, and to turn the map's columns into JSON."""
    database = sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    database.execute(f"CREATE TABLE defects ({', '.join(table.columns)})")

    def write() -> None:
        for part in table.iter_slices(max(table.height // LIVE_WRITES, 1)):
            with database:
                database.executemany(
                    f"INSERT INTO defects VALUES ({', '.join('?' * table.width)})", part.rows()
                )

    written = timed(write)[0]
    return written, min(
        timed(lambda: json.dumps(database.execute(f"SELECT {MAP_COLUMNS} FROM defects").fetchall()), 2)
    )


def open_in_chromium(url: str, count: int) -> list[float]:
    """From a click in the list of coils to the frame after the map is drawn, each time in a fresh profile."""
    drawn = f"document.getElementById('in-view')?.textContent.startsWith('{count:,} of')"
    after_paint = (
        "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
    )
    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        for _ in range(5):
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(url, wait_until="networkidle")
            page.locator("#rows a").first.click()
            page.wait_for_function(f"() => {drawn}")
            seconds.append(page.evaluate(after_paint) / 1000)
            page.close()
        browser.close()
    return seconds


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 200_000
    table, key = defect_table(count), new_id()
    with tempfile.TemporaryDirectory() as folder:
        database = sys.argv[2] if sys.argv[2:] else Path(folder, "store.db")
        with Store(database) as store:
            written = timed(lambda: write_live(store, key, table))[0]
        with serve(database=database, port=0) as station:
            opened = open_in_chromium(f"{station.url}/coils", count)

            def answer(path: str) -> float:
                return min(
                    timed(lambda: urllib.request.urlopen(f"{station.url}/api/coils/{key}/{path}").read(), 3)
                )

            served, picked, report = answer("map"), answer(f"defects/{count // 2}"), answer("report")
        peer_written, peer_served = (
            peer(Path(folder, "peer.db"), table) if count <= 500_000 else (np.nan, np.nan)
        )
    print(f"{count:,} defects of {table.width} columns")
    print(
        f"Chromium: first {opened[0]:.2f} s, median {statistics.median(opened):.2f} s, worst {max(opened):.2f} s"
    )
    print(f"serve the map: {served:.3f} s; a row each: {peer_served:.3f} s ({peer_served / served:.1f}x)")
    print(f"write live: {written:.2f} s; a row each: {peer_written:.2f} s ({peer_written / written:.1f}x)")
    print(f"one defect: {1000 * picked:.0f} ms; the report: {report:.2f} s")


if __name__ == "__main__":
    main()
