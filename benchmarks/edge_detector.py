"""Speed of `coilsight.detect` beside a tuned OpenCV chain, and of its features beside scikit-image.

Run with nothing else on the machine: `python benchmarks/edge_detector.py [CASE...]`.
"""

import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.measure import regionprops_table

import coilsight
from coilsight.imaging.features import feature_matrix
from coilsight.imaging.labelling import label_runs
from coilsight.imaging.measuring import SUMS, measure_regions
from coilsight.imaging.rows import Rows

THREADS = 2
WIDTH = 8192
TILE_ROWS = 128
HALO_ROWS = 5


class OpenCvChain:
    """Boxes only: tiles that fit the cache, reused buffers, two separable filters and `findContours`."""

    def __init__(self, threshold):
        cv2.setNumThreads(1)
        self.threshold, self.local, self.pool = threshold, threading.local(), ThreadPoolExecutor(THREADS)
        self.smooth, self.step = np.ones(3, np.float32), np.array([-1, 0, 1], np.float32)
        self.square = np.ones((5, 5), np.uint8)

    def boxes(self, tile):
        depth, kind = (cv2.CV_16S, np.int16) if tile.dtype == np.uint8 else (cv2.CV_32F, np.float32)
        buffers = self.local.__dict__.setdefault("buffers", {})
        if tile.shape not in buffers:
            buffers[tile.shape] = [np.empty(tile.shape, t) for t in (kind, kind, np.uint8, np.uint8)]
        gx, gy, a, b = buffers[tile.shape]
        scale = 1 / 3 if tile.dtype == np.uint8 else 1 / 48
        cv2.sepFilter2D(tile, depth, self.step, self.smooth, dst=gx, borderType=cv2.BORDER_REPLICATE)
        cv2.sepFilter2D(tile, depth, self.smooth, self.step, dst=gy, borderType=cv2.BORDER_REPLICATE)
        cv2.max(cv2.convertScaleAbs(gx, a, scale), cv2.convertScaleAbs(gy, b, scale), a)
        cv2.threshold(a, self.threshold, 255, cv2.THRESH_BINARY, a)
        cv2.morphologyEx(a, cv2.MORPH_CLOSE, self.square, b)
        return [
            cv2.boundingRect(c) for c in cv2.findContours(b, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        ]

    def __call__(self, strip):
        starts = range(0, len(strip), TILE_ROWS)
        return list(
            self.pool.map(
                self.boxes, (strip[max(r - HALO_ROWS, 0) : r + TILE_ROWS + HALO_ROWS] for r in starts)
            )
        )


def ellipse_strip(rows, seed=0):
    """Noisy strip with 6 ellipses of about 1,500 px per Mpx; and their centres."""
    rng = np.random.default_rng(seed)
    light = 130 * (1 - 0.2 * np.linspace(-1, 1, WIDTH, dtype=np.float32) ** 2)
    noise = (light + 3 * rng.standard_normal((1024, WIDTH), np.float32)).astype(np.uint8)
    strip = np.tile(noise, (rows // 1024, 1))
    grid = np.mgrid[0 : rows - 408 : 408, 0 : WIDTH - 408 : 408].reshape(2, -1).T
    centres = grid + rng.integers(45, 363, grid.shape)
    for row, col in centres.tolist():
        mask, major = np.zeros((81, 81), np.uint8), rng.uniform(22, 38)
        cv2.ellipse(mask, ((40, 40), (2 * major, 2 * 1500 / np.pi / major), rng.uniform(0, 180)), 1, -1)
        patch = strip[row - 40 : row + 41, col - 40 : col + 41]
        patch[mask > 0] = patch[mask > 0] + rng.choice([-45, 45])
    return strip, centres


def best_times(*jobs, repeats=5):
    """The least time of each job, taking turns so that all meet the same machine."""
    times = np.empty((repeats + 1, len(jobs)))
    for turn in times:
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            turn[index] = time.perf_counter() - start
    return times[1:].min(axis=0)


def report(name, pixels, ours, theirs):
    print(
        f"{name:38} {pixels / ours / 1e6:7.0f} Mpx/s   OpenCV {pixels / theirs / 1e6:6.0f}   {theirs / ours:5.2f}x"
    )


def compare(name, strip, frames=None, threshold=16, threads=THREADS):
    peer = OpenCvChain(threshold)
    times = best_times(
        lambda: coilsight.detect(frames() if frames else strip, threads=threads), lambda: peer(strip)
    )
    report(name, strip.size, *times)


def wide():
    strip, centres = ellipse_strip(65_536)
    boxes = coilsight.detect(strip).select("row", "col", "height_px", "width_px").to_numpy()
    middles = boxes[:, :2] + boxes[:, 2:] / 2
    found = np.mean([np.abs(middles - centre).max(axis=1).min() < 3 for centre in centres])
    print(f"{strip.size / 1e6:.0f} Mpx, {len(centres)} ellipses, {found:.1%} found, {len(boxes)} reported")
    compare("8 bits, one array", strip)
    compare("8 bits, frames of 1,024 rows", strip, lambda: iter(np.split(strip, 64)))
    compare("8 bits, our one thread to their two", strip, threads=1)
    compare("12 bits in 16", strip[:32_768].astype(np.uint16) << 4)


def real_images(pattern):
    return [
        np.asarray(Image.open(p).convert("L"))
        for p in sorted(Path(os.environ["COILSIGHT_DATA"]).glob(pattern))
    ]


def texture():
    steel = real_images("severstal/*/*.jpg")[4]
    strip = np.tile(np.block([[steel, steel[:, ::-1]], [steel[::-1], steel[::-1, ::-1]]]), (32, 3))[
        :, :WIDTH
    ].copy()
    table, threshold = coilsight.detect(strip), coilsight.Stream()
    threshold.feed(strip[:1024])
    print(f"{len(table) / strip.size * 1e6:.0f} candidates per Mpx")
    compare("real texture, tiled", strip, threshold=threshold.threshold)


def small():
    images, peer = real_images("neu-det/train/images/*")[::4], OpenCvChain(25)
    times = best_times(lambda: [coilsight.detect(i) for i in images], lambda: [peer.boxes(i) for i in images])
    print(
        f"200 x 200, a call each: {times[0] / len(images) * 1e3:.2f} ms, OpenCV {times[1] / len(images) * 1e3:.2f} ms"
    )


def features():
    strip, _ = ellipse_strip(4096)
    mask = coilsight.imaging.detection.stages(strip)[1]
    labels = cv2.connectedComponents(mask.view(np.uint8))[1]
    steps = np.diff(np.pad(mask, ((0, 0), (1, 1))).view(np.int8))
    runs = np.column_stack([*np.nonzero(steps == 1), np.nonzero(steps == -1)[1]]).copy(order="C")
    runs, offsets, _, _ = label_runs(runs, len(strip), True, 1)
    rows = Rows.empty(0, np.zeros(WIDTH, np.uint8)).extended([strip], [np.zeros(len(strip))])
    shared = ["area", "area_convex", "axis_major_length", "axis_minor_length", "eccentricity", "extent"]
    shared += ["equivalent_diameter_area", "feret_diameter_max", "moments_hu", "orientation", "solidity"]
    shared += ["perimeter_crofton", "intensity_mean", "intensity_min", "intensity_max", "intensity_std"]

    def ours():
        sums = np.zeros(len(offsets) - 1, SUMS)
        measure_regions(sums, runs, offsets, rows.addresses, rows.like, rows.down_m, rows.edges, 0, 1.0)
        feature_matrix(sums, 1.0)

    rates = (len(offsets) - 1) / best_times(ours, lambda: regionprops_table(labels, strip, shared), repeats=3)
    print(
        f"features, one thread: {rates[0]:.0f} defects/s, scikit-image {rates[1]:.0f}   {rates[0] / rates[1]:.0f}x"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", coilsight.CoverageWarning)
    cases = {case.__name__: case for case in (wide, texture, small, features)}
    for name in sys.argv[1:] or cases:
        cases[name]()
