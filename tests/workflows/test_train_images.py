import json

import numpy as np
import pytest
from support.annotations import put, voc
from support.spotted import SIZE, write_spotted

import coilsight
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.train_images import train_on_images


def test_a_trained_model_names_the_defects_of_new_images_and_drops_the_rest(cli, tmp_path):
    folder, model = write_spotted(tmp_path / "a"), tmp_path / "a.model"
    summary = json.loads(
        cli("train", folder, "--detector", "edges", "--pixel-mm", "0.5,1", "-o", model, "--json").out
    )
    assert summary["classes"] == ["none", "pit", "streak"]
    assert summary["settings"]["noise_factor"] == EdgeDetector().noise_factor
    assert (summary["defects"]["found"], summary["defects"]["cost"]) == (1, 0)
    assert str(InspectionModel.load(model).pixel_size) == "0.5 x 1 mm"
    found = coilsight.inspect(write_spotted(tmp_path / "b", seed=1) / "images", model=model).defects["class"]
    assert ((found == "pit").sum(), (found == "streak").sum()) == (20, 10)


def test_missed_defects_pull_the_threshold_down(tmp_path):
    training = train_on_images(write_spotted(tmp_path, contrast=8, specks=False), detector="edges").training
    (default,) = (trial for trial in training.trials if trial.noise_factor == EdgeDetector().noise_factor)
    assert training.model.detector.noise_factor < default.noise_factor
    assert training.result.found > default.found + 0.2
    assert training.result.cost < default.cost


def test_a_given_threshold_is_kept_and_the_test_part_is_left_alone(tmp_path):
    write_spotted(tmp_path / "train")
    write_spotted(tmp_path / "test", images=5)
    result = train_on_images(tmp_path, detector="edges", threshold=25, features=["area_px", "contrast_mean"])
    assert result.model.detector.threshold == 25
    assert result.model.classifier.features == ("area_px", "contrast_mean")
    assert result.summary()["data"]["images"] == 12
    assert "Another 5 in the 'test' part" in result.lines()[0]


def test_one_class_on_spotless_strip_still_gives_a_model(tmp_path):
    folder = write_spotted(tmp_path / "a", streaks=False, specks=False)
    with pytest.warns(UserWarning, match="every candidate is 'pit'"):
        train_on_images(folder, tmp_path / "a.model", detector="edges")
    assert (
        coilsight.inspect(folder / "images", model=tmp_path / "a.model").defects["class"].to_list()
        == ["pit"] * 20
    )


def test_a_class_without_costs_and_options_of_the_other_detector_are_named(cli, tmp_path, examples):
    command = ["train", write_spotted(tmp_path / "a", images=4), "-o", tmp_path / "a.model"]
    assert (
        "'pit' is not in" in cli(*command, "--detector", "edges", "--costs", examples / "neu-costs.csv").err
    )
    assert "--minutes has no meaning" in cli(*command, "--detector", "edges", "--minutes", 1).err
    assert "--threshold is for --detector edges" in cli(*command, "--threshold", 20).err
    assert not (tmp_path / "a.model").exists()
    assert "also an input" in cli(*command, "--detector", "edges", "-o", tmp_path / "a/annotations/3.xml").err


def test_without_pytorch_the_default_names_the_extra_and_the_other_detector(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("coilsight.errors.find_spec", lambda name: None)
    result = cli("train", write_spotted(tmp_path, images=3), "-o", tmp_path / "a.model")
    assert result.code == 2 and "'train' extra" in result.err and "--detector edges" in result.err


@pytest.mark.parametrize(("objects", "cause"), [([], "all clean"), ([("pit", 5, 5, 9, 9)], "finds none")])
def test_nothing_to_learn_from(tmp_path, objects, cause):
    put(tmp_path / "a.png", np.full((SIZE, SIZE), 100, np.uint8))
    put(tmp_path / "a.xml", voc(*objects, size=(SIZE, SIZE)))
    with pytest.raises(coilsight.InputError, match=cause):
        train_on_images(tmp_path, detector="edges")


def test_copies_of_an_image_stay_on_one_side_of_every_split(tmp_path):
    for copy in "ab":
        write_spotted(tmp_path / copy, images=6)
    result = train_on_images(tmp_path, detector="edges", threshold=25)
    groups = [image.group for image in result.dataset.images]
    assert groups[:6] == groups[6:] and len(set(groups)) == 6
    assert "6 different pieces" in result.lines()[0]
