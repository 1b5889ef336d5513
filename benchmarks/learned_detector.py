"""Accuracy and speed of the learned detector, from the same model files.

    python benchmarks/learned_detector.py MODELS accuracy [SET...]
    python benchmarks/learned_detector.py MODELS speed [SET...]

A model that the folder MODELS lacks is trained with the default settings, which takes minutes. The set `wide` is
simulated; the others are under COILSIGHT_DATA. Time the speed with nothing else on the machine.
"""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import coilsight
from coilsight.imaging.findings import Findings
from coilsight.io.annotations.coco import write_coco
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.annotations.folder import read_annotations
from coilsight.io.images import read_image
from coilsight.recognition.matching import Boxes, mean_average_precision
from coilsight.simulation.strip import StripSimulator
from coilsight.workflows.inspection_model import InspectionModel

DATA = Path(os.environ["COILSIGHT_DATA"])
SETS = ["neu-det", "neu-masks", "magnetic-tile", "wide"]
WIDTH, FRAME_ROWS, THREADS = 4096, 1000, 2
SPECKS = {"pit": -1, "spark": 1}


def wide_frame(seed):
    """A simulated frame with three specks of 2 to 5 px a side, 25 to 50% darker or brighter than the strip."""
    pixels, labels = StripSimulator(seed, WIDTH, marks_per_mpx=0).render("top", 0, FRAME_ROWS), []
    rng = np.random.default_rng(seed)
    for name in rng.choice(list(SPECKS), 3).tolist():
        size = rng.integers(2, 6, 2).tolist()
        row, col = rng.integers((0, 400), (FRAME_ROWS - 5, WIDTH - 400)).tolist()
        labels.append(label := Label(name, row, col, *size, np.ones(size, bool)))
        pixels[label.window] = (pixels[label.window] * (1 + SPECKS[name] * rng.uniform(0.25, 0.5))).clip(
            0, 255
        )
    return pixels, tuple(labels)


def write_wide(folder, seeds, light=1.0):
    folder.mkdir(parents=True)
    images = {}
    for seed in seeds:
        pixels, labels = wide_frame(seed)
        Image.fromarray((pixels * light).round().astype(np.uint8)).save(
            folder / f"{seed}.png", compress_level=1
        )
        images[f"{seed}.png"] = LabelledImage(folder / f"{seed}.png", pixels.shape, labels, str(seed))
    write_coco(folder / "labels.json", images, list(SPECKS))


def folder_of(name, models):
    if name != "wide":
        return DATA / name
    if not (folder := models / "wide").exists():
        write_wide(folder / "train", range(36))
        write_wide(folder / "test", range(100, 124))
        write_wide(folder / "test-dim", range(100, 124), 0.5 - 0.2 * np.linspace(-1, 1, WIDTH) ** 2)
    return folder


def model_for(name, models):
    path = models / f"{name}.model"
    if not path.exists():
        print("\n".join(coilsight.train(folder_of(name, models) / "train", path).lines()[:4]))
    return path


def accuracy(name, models):
    path = model_for(name, models)
    for test in sorted(folder_of(name, models).glob("test*")):
        print(f"\n{name}/{test.name}", *coilsight.evaluate(test, model=path).lines(), sep="\n")
    if name == "neu-det":
        images = read_annotations(DATA / name / "test").images
        table = coilsight.inspect(DATA / name / "test/images", model=path, min_confidence=0.001).defects
        tables = [table.filter(coil=image.path.stem) for image in images]
        found = [Boxes(t["row", "col", "height_px", "width_px"], t["class"], t["confidence"]) for t in tables]
        truth = [Boxes(image.boxes, [label.name for label in image.labels]) for image in images]
        print(f"mAP50 through inspect: {mean_average_precision(truth, found):.3f}")


def best_seconds(work):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def real_strip():
    """A clean frame of real strip, mirrored until it is wide and long."""
    labelled = (DATA / "severstal/train.csv").read_text()
    frames = [
        read_image(path) for path in sorted(DATA.glob("severstal/*/*.jpg")) if path.name not in labelled
    ]
    frame = min(frames, key=np.std)
    return np.pad(frame, ((0, 4096 - len(frame)), (0, WIDTH - frame.shape[1])), "symmetric")


def speed(name, models):
    model = InspectionModel.load(model_for(name, models))
    simulated = StripSimulator(200, WIDTH, marks_per_mpx=1).render("top", 0, 4096)
    for kind, strip, repeats in (
        ("real", real_strip(), 1),
        ("simulated", simulated, 1),
        ("simulated", simulated, 10),
    ):

        def inspect(detector, strip=strip, repeats=repeats):
            stream = coilsight.Stream(detector, threads=THREADS)
            found = [stream.feed(frame) for frame in np.split(strip, 8) * repeats]
            return model.classify(Findings.join([*found, stream.finish()]).defects)

        size = strip.size * repeats / 1e6
        for label, detector in (
            ("as trained", model.detector),
            ("no skipping", replace(model.detector, skips=False)),
        ):
            seconds, table = best_seconds(partial(inspect, detector))
            reported = (table["class"] != "none").sum()
            print(
                f"{name}, {label}, {size:.0f} Mpx of {kind} strip, {reported} defects: {size / seconds:.0f} Mpx/s"
            )


if __name__ == "__main__":
    for chosen in sys.argv[3:] or SETS:
        {"accuracy": accuracy, "speed": speed}[sys.argv[2]](chosen, Path(sys.argv[1]))
