"""Speed of the strip simulator, of reading labels and of mAP50, on one core.

Run: python benchmarks/annotated_images.py
"""

import contextlib
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coilsight.io.annotations.coco import write_coco
from coilsight.io.annotations.dataset import Label, LabelledImage
from coilsight.io.annotations.folder import read_annotations
from coilsight.recognition.matching import Boxes, mean_average_precision
from coilsight.simulation.strip import StripSimulator


def timed(work, repeats=2):
    """The least processor time of a few runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def simulator(width, megapixels):
    rows = megapixels * 10**6 // width
    seconds, _ = timed(lambda: sum(map(len, StripSimulator(width_px=width).frames("top", rows, 256))))
    rng = np.random.default_rng(0)
    noise, _ = timed(lambda: [rng.standard_normal(100_000, np.float32) for _ in range(100)])
    print(f"simulator, {width} px, {megapixels} Mpx: {megapixels / seconds:.0f} Mpx/s", end="; ")
    print(f"drawing NumPy's normal noise alone: {10 / noise:.0f} Mpx/s")


def reading(count):
    strip = StripSimulator(width_px=1600, marks_per_mpx=5, harmless_share=0)
    marks = strip.marks(0, 1000, "top")
    image = LabelledImage(Path(), (1000, 1600), tuple(Label("mark", *mark.box, mark.mask) for mark in marks))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.new("L", (1600, 1000)).save(folder / "0.png")
        for number in range(1, count):
            (folder / f"{number}.png").hardlink_to(folder / "0.png")
        write_coco(folder / "labels.json", {f"{number}.png": image for number in range(count)}, ["mark"])

        def peer():
            coco = COCO(folder / "labels.json")
            return sum(len(coco.annToMask(item)) for item in coco.anns.values())

        ours, theirs = timed(lambda: read_annotations(folder))[0], timed(peer, 1)[0]
    print(f"reading {count} images, {count * len(marks)} masks: {ours:.2f} s; pycocotools {theirs:.2f} s")


def precision(count):
    rng = np.random.default_rng(0)
    truth = [Boxes(rng.integers(10, 100, (3, 4)), rng.integers(0, 6, 3), np.ones(3)) for _ in range(count)]
    found = [
        Boxes(
            np.repeat(one.boxes, 10, 0) + rng.integers(-8, 9, (30, 4)), rng.integers(0, 6, 30), rng.random(30)
        )
        for one in truth
    ]
    peer = COCOeval(as_coco(truth), as_coco(found), "bbox")
    peer.params.iouThrs, peer.params.maxDets = np.array([0.5]), [100]
    peer.params.areaRng = peer.params.areaRng[:1]
    theirs, _ = timed(lambda: (peer.evaluate(), peer.accumulate()))
    ours, value = timed(lambda: mean_average_precision(truth, found))
    print(f"mAP50 of {count} images: {value:.6f} in {ours:.3f} s", end="; ")
    print(f"pycocotools {peer.eval['precision'].mean():.6f} in {theirs:.3f} s")


def as_coco(images):
    items = [
        {"image_id": number, "category_id": name, "bbox": [col, row, width, height], "score": score}
        for number, image in enumerate(images)
        for (row, col, height, width), name, score in zip(
            image.boxes, image.classes, image.scores, strict=True
        )
    ]
    annotations = [item | {"id": number, "area": 1, "iscrowd": 0} for number, item in enumerate(items, 1)]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(6)],
        "annotations": json.loads(json.dumps(annotations, default=int)),
    }
    timed(coco.createIndex, 1)
    return coco


if __name__ == "__main__":
    for settings in ((1024, 20), (4096, 20), (4096, 200)):
        simulator(*settings)
    for size in (100, 1000):
        reading(size)
    for size in (300, 3000):
        precision(size)
