"""Throughput, memory and alarm latency of a live line: two 4,096 px cameras, replayed at 0.5 mm a row.

python benchmarks/line.py soak --minutes 10   the station with Chromium on its live page, at 20 m/s (330 Mpx/s)
python benchmarks/line.py rate                the same at rising speeds, until one does not hold
python benchmarks/line.py stops               the latency of defects in the last frame before the line stops
"""

import argparse
import os
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import tomli_w
from line_alarms import ACTIONS, trained_model

from coilsight.line.line import Line
from coilsight.line.settings import read_line
from coilsight.line.sources.protocol import CameraFrame, CoilStart
from coilsight.simulation.strip import StripSimulator
from coilsight.station.server import serve
from coilsight.store.store import Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium

SIDES = ("top", "bottom")
WIDTH, FRAME_ROWS, FRAME_M = 4096, 1024, 0.512
RECORDED_FRAMES, COIL_FRAMES = 64, 1280
LIMIT_MS = 100

SPEC = {
    "name": "Benchmark",
    "rules": [
        {"name": "Holes", "measure": "count", "where": {"class": ["hole"]}, "max": 0},
        {"name": "Folds", "measure": "count", "where": {"class": ["fold"]}, "window_m": 100, "max": 500},
        {"name": "Clusters", "measure": "cluster", "radius_mm": 20, "max": 5},
    ],
}


def record(folder, marks):
    """A coil of 655 m, whose frames are links to 33 m of simulated strip."""
    archive = folder / f"archive-{marks:g}"
    if not archive.exists():
        strip = StripSimulator(seed=11, width_px=WIDTH, marks_per_mpx=marks)
        for side in SIDES:
            (frames := archive / "C1" / side).mkdir(parents=True)
            for number in range(COIL_FRAMES):
                if number < RECORDED_FRAMES:
                    np.save(frames / f"{number}.npy", strip.render(side, number * FRAME_ROWS, FRAME_ROWS))
                else:
                    os.link(frames / f"{number % RECORDED_FRAMES}.npy", frames / f"{number}.npy")
    return archive


def write_line(folder, archive, speed_m_s):
    source = {"kind": "replay", "path": str(archive), "speed_m_s": speed_m_s, "loop": True}
    line = {
        "model": "line.model",
        "spec": "spec.toml",
        "alarms": {"mill_m": 150, "actions": ACTIONS},
        "cameras": [{"name": side, "side": side, "pixel_mm": 0.5, "source": source} for side in SIDES],
    }
    (folder / "spec.toml").write_text(tomli_w.dumps(SPEC))
    (folder / "line.toml").write_text(tomli_w.dumps(line))
    return folder / "line.toml"


def listen(line):
    """A growing list of defect alarms, each with the milliseconds from its frame's arrival to a listener."""
    heard = []

    def note(alarm):
        if alarm.kind == "defect" and not alarm.cleared_at:
            heard.append(((datetime.now(UTC) - alarm.frame_at).total_seconds() * 1000, alarm.to_m))

    line.on_alarm(note)
    return heard


def latency_text(latencies):
    p50, p90, p99, worst = np.percentile(latencies, [50, 90, 99, 100])
    return (
        f"{len(latencies):,} alarms: median {p50:.0f} ms, 90% {p90:.0f} ms, 99% {p99:.0f} ms, worst {worst:.0f} ms; "
        f"{np.mean(np.array(latencies) <= LIMIT_MS):.2%} within {LIMIT_MS} ms"
    )


def memory_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(folder, archive, speed_m_s, seconds, browser):
    """True if no frame was lost and 99% of alarms came in time."""
    print(f"{speed_m_s:g} m/s, {2 * WIDTH * speed_m_s / 500:.0f} Mpx/s, for {seconds:g} s", flush=True)
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        serve(write_line(folder, archive, speed_m_s), database=Path(scratch) / "line.db", port=0) as station,
    ):
        line, began, cpu_s = station.line, time.monotonic(), time.process_time()
        heard = listen(line)
        page.goto(station.url)
        for step in range(1, 11):
            time.sleep(max(began + seconds * step / 10 - time.monotonic(), 0))
            status = line.status()
            cameras = status["cameras"]
            lost = sum(camera["lost_frames"] + camera["skipped_frames"] for camera in cameras)
            print(
                f"  {time.monotonic() - began:4.0f} s  {memory_mb():5.0f} MB  {lost} frames lost  "
                f"{sum(camera['mpx_per_s'] for camera in cameras):4.0f} Mpx/s  "
                f"headroom {min(camera['headroom'] for camera in cameras):.0%}  "
                f"{status['store']['waiting']} writes waiting",
                flush=True,
            )
        latencies, cores = [ms for ms, _ in heard], (time.process_time() - cpu_s) / (time.monotonic() - began)
        page.close()
        line.stop()
        stored = sum(coil["defects"] for coil in station.store.coils.search())
    frames = sum(camera["frames"] for camera in cameras)
    print(
        f"  {frames:,} frames, {lost} lost; {stored:,} defects stored; {cores:.2f} cores without the browser"
    )
    print(f"  {latency_text(latencies)}")
    return not lost and np.percentile(latencies, 99) <= LIMIT_MS


def stops(folder, archive, speed_m_s, seconds):
    """The line runs for four frames at full speed, and then stands for a third of a second."""
    began = time.monotonic() + 2

    def source(side):
        frames = [np.load(archive / "C1" / side / f"{number}.npy") for number in range(RECORDED_FRAMES)]

        def play(stop):
            yield CoilStart("C1", 0.0)
            start, number = max(began, time.monotonic()), 0
            while not stop.wait(
                (due := start + (number + 1) * FRAME_M / speed_m_s + number // 4 / 3) - time.monotonic()
            ):
                yield CameraFrame(frames[number % len(frames)], number * FRAME_M, arrived=due, keep=True)
                number += 1

        return play

    settings, sources = (
        read_line(write_line(folder, archive, speed_m_s)),
        {side: source(side) for side in SIDES},
    )
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        Store(Path(scratch) / "line.db") as store,
        Line(settings, store, sources) as line,
    ):
        heard = listen(line)
        time.sleep(seconds)
        last = [(ms, to_m / FRAME_M % 4) for ms, to_m in heard if to_m / FRAME_M % 4 > 3]
    print("In the last frame before a stop:", latency_text([ms for ms, _ in last]))
    print("In its last 256 rows, which wait for more:", latency_text([ms for ms, at in last if at > 3.75]))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["soak", "rate", "stops"], nargs="?", default="soak")
    parser.add_argument("--minutes", type=float, default=0.5, help="of each run")
    parser.add_argument("--speed", type=float, default=20, help="m/s; for rate, the first")
    parser.add_argument("--marks", type=float, default=1, help="marks in a million pixels")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which model and recording are kept for the next run"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, speed_m_s, seconds = (
            (options.keep or Path(scratch)).absolute(),
            options.speed,
            options.minutes * 60,
        )
        folder.mkdir(parents=True, exist_ok=True)
        trained_model(folder)
        archive = record(folder, options.marks)
        if options.case == "stops":
            stops(folder, archive, speed_m_s, seconds)
            return
        with chromium() as browser:
            while soak(folder, archive, speed_m_s, seconds, browser) and options.case == "rate":
                speed_m_s += 10


if __name__ == "__main__":
    main()
