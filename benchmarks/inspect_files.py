"""Time and memory of `coilsight inspect` on files, beside OpenCV reading the same files and finding boxes.

Run with nothing else on the machine: `python benchmarks/inspect_files.py [CASE...]`.
"""

import os
import shutil
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile
from commands import as_process
from edge_detector import THREADS, WIDTH, OpenCvChain, best_times, ellipse_strip

import coilsight
from coilsight.io.images import image_files
from coilsight.workflows.cluster import local_cluster

FRAME_ROWS = 1024


def inspect_command(source, folder, *options):
    """The seconds and peak MiB that the command takes."""
    return as_process(["inspect", str(source), "-o", str(folder / "out"), "--overwrite", *options])


def write_frames(folder, frames, suffix, count):
    """Encode a few frames, and copy those to make up `count`."""
    folder.mkdir()
    for number in range(count):
        path = folder / f"{number}{suffix}"
        if number >= len(frames):
            shutil.copy(folder / f"{number % len(frames)}{suffix}", path)
        elif suffix == ".tif":
            tifffile.imwrite(path, frames[number], compression="lzw", predictor=True)
        else:
            cv2.imwrite(str(path), frames[number])
    return folder


def write_long_tiff(path, piece, count):
    strip = tifffile.memmap(path, shape=(count, *piece.shape), dtype=piece.dtype, photometric="minisblack")
    strip[:] = piece
    strip.flush()
    return path


def compare(name, source, folder, pixels, coil="C", tile_rows=128):
    """OpenCV gets a file for each thread, or a page if there is one file."""
    peer, files = OpenCvChain(16), image_files(source) if source.is_dir() else None

    def boxes(job):
        image = cv2.imread(str(job), cv2.IMREAD_GRAYSCALE) if files else job
        return [
            peer.boxes(image[max(top - 5, 0) : top + tile_rows + 5])
            for top in range(0, len(image), tile_rows)
        ]

    ours = wall_and_cpu(
        partial(coilsight.inspect, source, folder / "out", coil=coil, overwrite=True, threads=THREADS)
    )
    theirs = wall_and_cpu(lambda: list(peer.pool.map(boxes, files or tifffile.memmap(source))))
    figures = (
        f"{clock} {own:.2f} s, OpenCV {other:.2f} s, {other / own:.2f}x"
        for clock, own, other in zip(("wall", "CPU"), ours, theirs, strict=True)
    )
    print(f"{name:22} {pixels / 1e6:5.0f} Mpx", *figures, sep="   ")


def wall_and_cpu(job):
    """The seconds that a second run takes, by the clock and summed over the threads."""
    job()
    before = np.array([time.perf_counter(), time.process_time()])
    job()
    return [time.perf_counter(), time.process_time()] - before


def raw(folder):
    piece = ellipse_strip(4 * FRAME_ROWS)[0]
    compare("TIFF, uncompressed", write_long_tiff(folder / "a.tif", piece, 16), folder, piece.size * 16)
    frames = write_frames(folder / "bmp", np.split(piece, 4), ".bmp", 32)
    compare("BMP frames", frames, folder, 32 * FRAME_ROWS * WIDTH)


def compressed(folder):
    frames = np.split(ellipse_strip(4 * FRAME_ROWS)[0], 4)
    for name, suffix in {"PNG frames": ".png", "JPEG frames": ".jpg", "LZW TIFF frames": ".tif"}.items():
        compare(name, write_frames(folder / name, frames, suffix, 16), folder, 16 * FRAME_ROWS * WIDTH)


def small(folder):
    images = Path(os.environ["COILSIGHT_DATA"], "neu-det/train/images")
    compare("1,152 JPEG, 200 x 200", images, folder, 1152 * 200 * 200, coil=None, tile_rows=200)


def memory(folder):
    piece = ellipse_strip(4 * FRAME_ROWS)[0]
    for count in (10, 100):
        source = write_long_tiff(folder / "a.tif", piece, count)
        seconds, peak = inspect_command(source, folder)
        table = coilsight.inspect(source).defects
        print(
            f"{piece.size * count / 1e6:5.0f} Mpx  {seconds:5.2f} s  peak {peak:.0f} MiB  "
            f"{len(table):,} defects, {table.estimated_size('mb'):.1f} MiB"
        )


def crowded(folder):
    piece = np.random.default_rng(0).normal(120, 2, (FRAME_ROWS, WIDTH)).astype(np.uint8)
    for row, col in np.random.default_rng(1).integers(0, (FRAME_ROWS - 8, WIDTH - 8), (2200, 2)):
        piece[row : row + 5, col : col + 5] = 60
    for count in (10, 100):
        source = write_long_tiff(folder / "a.tif", piece, count)
        seconds, peak = inspect_command(source, folder, "--pixel-mm", "0.2,0.5")
        table = coilsight.inspect(source).defects
        print(
            f"{len(table):7,} defects, {table.estimated_size('mb'):3.0f} MiB  {seconds:5.2f} s  peak {peak:.0f} MiB  "
            f"report {(folder / 'out/report.html').stat().st_size / 1e6:.2f} MB"
        )


def cluster(folder, coils=8, frames_per_coil=24):
    """Workers are started and warmed up first, as on a standing cluster."""
    frames, archive = np.split(ellipse_strip(4 * FRAME_ROWS)[0], 4), folder / "archive"
    write_frames(folder / "top", frames, ".png", frames_per_coil)
    for coil in range(coils):
        shutil.copytree(folder / "top", archive / f"C{coil}" / "top", copy_function=os.link)
    run = partial(coilsight.inspect, archive, folder / "out", archive=True, overwrite=True)
    with local_cluster(1) as one, local_cluster(2) as two:
        jobs = [partial(run, cluster=workers.scheduler_address) for workers in (one, two)]
        times = best_times(*jobs, repeats=2)
    (threaded,) = best_times(partial(run, threads=THREADS), repeats=1)
    print(
        f"{coils} coils of {frames_per_coil} PNG frames: one worker {times[0]:.2f} s, two {times[1]:.2f} s  "
        f"{times[0] / times[1]:.2f}x   two threads without a cluster {threaded:.2f} s"
    )


def long_coils(folder):
    cluster(folder, coils=4, frames_per_coil=240)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {case.__name__: case for case in (raw, compressed, small, memory, crowded, cluster, long_coils)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
