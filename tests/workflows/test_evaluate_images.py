import json

import numpy as np
import pytest
from support.annotations import put, voc
from support.spotted import SIZE, write_spotted

from coilsight import InputError
from coilsight.workflows.evaluate_images import evaluate_on_images
from coilsight.workflows.train_images import train_on_images


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spotted")
    train_on_images(write_spotted(folder), folder / "a.model", detector="edges", threshold=25, pixel_size=0.5)
    return folder / "a.model"


def put_pits(path, *corners):
    pixels = np.random.default_rng(0).normal(120, 3, (SIZE, SIZE))
    for row, col in corners:
        pixels[row : row + 9, col : col + 9] -= 60
    put(path, pixels.round().astype(np.uint8))


def test_each_kind_of_mistake_is_counted_priced_and_shown(cli, tmp_path, model):
    """A pit that is right, one labelled as a streak, a label on nothing, and a pit in a clean image."""
    folder, name = tmp_path / "images", "<b>a&"
    put_pits(folder / f"{name}.png", (20, 20), (100, 20))
    labels = ("PIT", 21, 21, 29, 29), ("streak", 21, 101, 29, 109), ("pit", 101, 101, 109, 109)
    put(folder / f"{name}.xml", voc(*labels, size=(SIZE, SIZE)))
    put_pits(folder / "good/marked.png", (50, 50))
    put_pits(folder / "good/plain.png")
    put(tmp_path / "costs.csv", "true,pit,streak,none\npit,0,1,100\nstreak,10,0,100\nnone,2,2,0\n")
    report = tmp_path / "report.html"
    command = ["evaluate", folder, "--model", model, "--costs", tmp_path / "costs.csv", "--report", report]
    result = json.loads(cli(*command, "--json").out)
    assert result["detection_rate"] == pytest.approx(2 / 3)
    assert (
        result["class_accuracy"]
        == result["false_alarms_per_clean_image"]
        == result["clean_images_flagged"]
        == 0.5
    )
    assert result["false_alarms_per_m2"] == pytest.approx(1 / (3 * 0.08**2))
    assert (result["cost"], result["constant_class"], result["constant_cost"]) == (112, "streak", 4)
    assert result["mask_iou"] is None
    page = report.read_text(encoding="utf-8")
    assert all(
        title in page for title in ("Missed defects", "False detections", "streak → pit", "marked.png")
    )
    assert name not in page and "&lt;b&gt;a&amp;" in page
    assert "66.7%" in cli(*command).out


def test_new_images_like_the_training_ones_score_in_full(tmp_path, model):
    scores = evaluate_on_images(write_spotted(tmp_path, seed=5), model).scores
    assert (scores.detection_rate, scores.class_accuracy, scores.false_detections) == (1, 1, 0)
    assert scores.map50 == pytest.approx(1)


def test_mask_iou_pools_pixels_over_outlined_and_clean_images(tmp_path, model):
    mask = np.zeros((SIZE, SIZE), np.uint8)
    mask[20:29, 20:29] = 255
    put_pits(tmp_path / "pit/images/a.png", (20, 20))
    put(tmp_path / "pit/masks/a.png", mask)
    alone = evaluate_on_images(tmp_path, model).scores
    assert (
        81 / 121 <= alone.mask_iou == alone.by_class["pit"].mask_iou < 0.72
    )  # The edges add a rim of a pixel.
    put_pits(tmp_path / "good/b.png", (20, 20))
    assert evaluate_on_images(tmp_path, model).scores.mask_iou == pytest.approx(alone.mask_iou / 2)


def test_clean_images_alone_and_a_black_one(tmp_path, model):
    put_pits(tmp_path / "good/a.png")
    put(tmp_path / "good/b.png", np.zeros((SIZE, SIZE), np.uint8))
    result = evaluate_on_images(tmp_path, model, report=tmp_path / "report.html")
    assert (result.scores.detection_rate, result.scores.false_alarms_per_clean_image) == (None, 0)
    assert (result.scores.coverage, result.scores.images_with_gaps) == (0.5, 1)


def test_an_unknown_class_and_another_pixel_size_are_named(tmp_path, model):
    write_spotted(tmp_path, images=4)
    with pytest.warns(UserWarning, match="does not know dent"):
        assert evaluate_on_images(tmp_path, model, aliases=["pit=dent"]).scores.by_class["dent"].right == 0
    with pytest.raises(InputError, match=r"trained at 0\.5 x 0\.5 mm"):
        evaluate_on_images(tmp_path, model, pixel_size=1)
