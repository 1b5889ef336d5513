import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coilsight.recognition.matching import Boxes, Links, box_iou, fits, match, mean_average_precision


def as_coco(images):
    items = [
        {"image_id": number, "category_id": int(name), "bbox": [col, row, width, height], "score": score}
        | {"area": height * width, "iscrowd": 0}
        for number, image in enumerate(images)
        for (row, col, height, width), name, score in zip(
            image.boxes, image.classes, image.scores, strict=True
        )
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(4)],
        "annotations": [item | {"id": number} for number, item in enumerate(items, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(6))
def test_map50_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truth, found = [], []
    for image in range(12):
        boxes = rng.integers(4, 16, (rng.integers(0, 7), 4))
        classes = rng.integers(0, 3, len(boxes))
        picks = rng.integers(0, len(boxes), 400 if image == 0 else 6) if len(boxes) else np.zeros(0, int)
        said = np.where(rng.random(len(picks)) < 0.2, rng.integers(0, 4, len(picks)), classes[picks])
        moved = boxes[picks] + rng.integers(-2, 3, (len(picks), 4))
        truth.append(Boxes(boxes, classes.astype(str), np.ones(len(boxes))))
        found.append(Boxes(moved, said.astype(str), rng.integers(0, 20, len(picks)) / 20))
    peer = COCOeval(as_coco(truth), as_coco(found), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    assert 0 < peer.stats[1] < 1
    assert mean_average_precision(truth, found) == pytest.approx(peer.stats[1], abs=1e-9)


def test_a_label_is_taken_once_but_shown_by_all_its_fragments():
    labels = [[0, 0, 10, 10], [50, 50, 1, 1]]
    detections = [[0, 0, 10, 9], [0, 0, 10, 10], [2, 2, 2, 2], [48, 48, 5, 5], [8, 8, 10, 10]]
    assert match(box_iou(detections, labels)).tolist() == [0, -1, -1, -1, -1]
    assert Links.of([fits(detections, labels)]).labels().tolist() == [0, 0, 0, 1, -1]


def test_no_boxes():
    assert box_iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    assert (
        Links.of([fits([[0, 0, 1, 1]], [])]).labels().tolist()
        == match(box_iou([[0, 0, 1, 1]], [])).tolist()
        == [-1]
    )
    assert mean_average_precision([Boxes([[0, 0, 1, 1]], ["pit"])], [Boxes([], [])]) == 0


def test_neither_a_flood_nor_a_speck_beside_the_outline_shows_a_label():
    detections = [[0, 0, 200, 200], [12, 26, 3, 3], [19, 19, 3, 3]]
    assert Links.of([fits(detections, [[10, 10, 20, 20]], [np.eye(20, dtype=bool)])]).labels().tolist() == [
        -1,
        -1,
        0,
    ]


def test_a_defect_counts_once_as_its_best_reported_fragment():
    first = fits([[0, 0, 10, 9], [0, 0, 5, 5], [0, 0, 2, 2], [40, 40, 3, 3]], [[0, 0, 10, 10]])
    links = Links.of([first, fits([], [[0, 0, 5, 5]])])
    truth, decided = links.outcomes(np.array(["pit", "dent"]), np.array(["none", "dent", "pit", "pit"]))
    assert list(zip(truth, decided, strict=True)) == [("pit", "dent"), ("dent", "none"), ("none", "pit")]
