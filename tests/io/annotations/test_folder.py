import pytest
from support.annotations import coco, labels_of, put, voc

from coilsight import InputError
from coilsight.io.annotations.folder import read_annotations

LINE = "1 0.5 0.5 0.25 0.5\n"
PIT = [("pit", 5, 15, 10, 10)]


@pytest.mark.parametrize("suffix", [".txt", ".xml", ".json"])
def test_an_empty_label_file_means_clean_and_a_missing_one_is_reported(tmp_path, suffix):
    for name in "abc":
        put(tmp_path / f"images/{name}.png")
    put(tmp_path / "labels/a.xml", voc(("pit", 16, 6, 25, 15)))
    put(tmp_path / f"labels/b{suffix}", "")
    with pytest.warns(UserWarning, match=r"1 images have no label file.*c\.png.*--unlabelled clean"):
        dataset = read_annotations(tmp_path)
    assert labels_of(dataset) == {"images/a.png": PIT, "images/b.png": []}
    assert dataset.unlabelled == (tmp_path / "images/c.png",)
    assert labels_of(read_annotations(tmp_path, unlabelled="clean"))["images/c.png"] == []


def test_slips_in_class_names_are_pointed_out_and_aliases_mend_them(tmp_path):
    names = ["10_yaozhe"] * 7 + ["10_YaoZhe ", "10_yaozhed", "10_yaozhed", "d", *["dent_1", "dent_2"] * 2]
    for number, name in enumerate(names):
        put(tmp_path / f"{number}.png")
        put(tmp_path / f"{number}.xml", voc((name, 1, 1, 2, 2), (name, 1, 1, 2, 2)))
    with pytest.warns(UserWarning) as caught:
        read_annotations(tmp_path)
    near, lone = (str(warning.message) for warning in caught)
    assert "'10_yaozhed'" in near and "8.xml" in near and "looks like '10_yaozhe'" in near
    assert "'d'" in lone and "10.xml" in lone
    mended = read_annotations(tmp_path, ["10_yaozhed=10_yaozhe", "D=none"])
    assert mended.counts == {"10_yaozhe": 10, "dent_1": 2, "dent_2": 2}
    assert not mended.notes


@pytest.mark.parametrize(
    ("image", "label", "listing", "names"),
    [
        ("images/{}/a.jpg", "labels/{}/a.txt", "data.yaml", "names:\n  0: dent\n  1: pit\n"),
        ("{}/images/a.jpg", "{}/labels/a.txt", "data.yaml", "nc: 2\nnames: ['dent', 'pit']\n"),
        ("obj_{}_data/a.JPG", "obj_{}_data/a.txt", "obj.names", "dent\r\npit\r\n"),
    ],
)
def test_yolo_exports_keep_their_parts_apart(tmp_path, image, label, listing, names):
    put(tmp_path / listing, names)
    put(tmp_path / "README.roboflow.txt", "Exported")
    for part, text in (("train", LINE), ("valid", LINE.replace("1", "0", 1))):
        put(tmp_path / image.format(part))
        put(tmp_path / label.format(part), text)
    dataset = read_annotations(tmp_path)
    assert labels_of(dataset.for_training()) == {image.format("train"): PIT}
    assert dataset.for_evaluation().classes == ["dent"]


def test_one_part_of_an_export_finds_the_class_names_above_it(tmp_path):
    put(tmp_path / "data.yaml", "names: [dent, pit]")
    put(tmp_path / "test/images/a.png")
    put(tmp_path / "test/labels/a.txt", LINE)
    assert read_annotations(tmp_path / "test").classes == ["pit"]


def test_coco_files_find_their_own_images(tmp_path):
    for part, col in (("train", 1), ("test", 2)):
        put(tmp_path / f"images/{part}/a.png")
        put(tmp_path / f"annotations/instances_{part}.json", coco({"bbox": [col, 0, 1, 1]}))
    assert labels_of(read_annotations(tmp_path)) == {
        "images/test/a.png": [("pit", 0, 2, 1, 1)],
        "images/train/a.png": [("pit", 0, 1, 1, 1)],
    }


def test_groups_come_from_a_table_or_from_roboflow_names(tmp_path):
    names = ["a_jpg.rf.01ab.jpg", "a_jpg.rf.99ff.jpg", "b.jpg", "c.jpg"]
    for name in names:
        put(tmp_path / name)
    put(tmp_path / "_annotations.coco.json", coco(names=names))
    put(tmp_path / "groups.csv", "image,coil\nb.jpg,007\nc,007\n")
    groups = [image.group for image in read_annotations(tmp_path, group="coil").images]
    assert groups == ["a_jpg", "a_jpg", "007", "007"]


def test_what_cannot_be_used_is_left_out_and_named(tmp_path):
    put(tmp_path / "a.png")
    put(tmp_path / "a.xml", voc(("pit", 16, 6, 25, 15), ("pit", 90, 90, 99, 99)))
    put(tmp_path / "orphan.xml", voc())
    put(tmp_path / "resized.png")
    put(tmp_path / "resized.xml", voc(size=(200, 400)))
    put(tmp_path / "broken.png", "not a picture")
    put(tmp_path / "broken.xml", voc())
    with pytest.warns(UserWarning):
        dataset = read_annotations(tmp_path, unlabelled="clean")
    assert labels_of(dataset) == {"a.png": PIT}
    for note, name in zip(dataset.notes, ["a.xml", "broken.png", "orphan.xml", "resized.xml"], strict=True):
        assert name in note


def test_a_folder_without_labels_says_what_was_looked_for(tmp_path):
    put(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"1 images and no labels in any of COCO"):
        read_annotations(tmp_path)


@pytest.mark.filterwarnings("ignore:1 masks are empty though filed under a class")
@pytest.mark.parametrize(
    ("folder", "images", "clean", "classes"),
    [
        ("neu-det/test", 288, 0, "crazing inclusion patches pitted_surface rolled-in_scale scratches"),
        ("neu-masks/test", 144, 0, "inclusion patches scratches"),
        ("magnetic-tile/test", 275, 150, "blowhole break crack fray uneven"),
        ("severstal", 8, 3, "1 2 3 4"),
    ],
)
def test_public_sets(data, folder, images, clean, classes):
    dataset = read_annotations(data / folder)
    assert (len(dataset.images), dataset.summary()["clean_images"]) == (images, clean)
    assert dataset.classes == classes.split()
