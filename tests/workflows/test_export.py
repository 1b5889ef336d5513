import numpy as np
import pytest
from pycocotools.coco import COCO
from support.annotations import blank, put
from support.spotted import write_spotted

import coilsight
from coilsight.io.annotations.folder import read_annotations
from coilsight.workflows.export import export
from coilsight.workflows.train_images import train_on_images

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def test_masks_survive_the_trip_and_pycocotools_reads_the_same(tmp_path):
    rng = np.random.default_rng(0)
    for name, density in (("train/a", 0.1), ("train/b", 0.7), ("test/a", 1), ("test/b", 0)):
        put(tmp_path / f"in/{name}.png")
        put(tmp_path / f"in/{name}_mask.png", (rng.random(blank().shape) < density).astype(np.uint8) * 255)
    before = read_annotations(tmp_path / "in")
    result = export(tmp_path / "in", tmp_path / "out", pixel_size="0.25,1")
    after, peer = read_annotations(tmp_path / "out"), COCO(result.path)
    assert str(after.pixel_size) == "0.25 x 1 mm"
    for number, (old, new) in enumerate(zip(before.images, after.images, strict=True), 1):
        assert (old.split, old.group, old.boxes.tolist()) == (new.split, new.group, new.boxes.tolist())
        assert (old.mask() == new.mask()).all()
        assert (sum(map(peer.annToMask, peer.imgToAnns[number]), blank()) == old.mask()).all()


def test_detections_are_those_of_inspect_and_can_be_trained_on(cli, tmp_path):
    model = tmp_path / "a.model"
    train_on_images(write_spotted(tmp_path / "a"), model, detector="edges", threshold=25)
    images = write_spotted(tmp_path / "b", seed=1) / "images"
    assert cli("export", images, "--model", model, "-o", tmp_path / "out").code == 0
    exported = read_annotations(tmp_path / "out")
    defects = coilsight.inspect(images, model=model).defects.select("coil", "class", "row", "col", "area_px")
    assert {row for row in defects.rows() if row[1] != "none"} == {
        (
            image.path.stem,
            one.name,
            one.row,
            one.col,
            one.height * one.width if one.mask is None else one.mask.sum(),
        )
        for image in exported.images
        for one in image.labels
    }
    assert exported.summary()["clean_images"] == 2
    assert all(0.5 < item["score"] <= 1 for item in COCO(tmp_path / "out/annotations.json").anns.values())
    again = train_on_images(tmp_path / "out", detector="edges", threshold=25)
    assert again.model.classes == ("none", "pit", "streak")


def test_corrected_labels_and_the_source_are_never_written_over(cli, tmp_path):
    source = write_spotted(tmp_path / "a", images=3)
    assert cli("export", source, "-o", tmp_path / "out").code == 0
    assert "--overwrite" in cli("export", source, "-o", tmp_path / "out").err
    assert cli("export", source, "-o", tmp_path / "out", "--overwrite").code == 0
    assert "choose another folder" in cli("export", source, "-o", source, "--overwrite").err
