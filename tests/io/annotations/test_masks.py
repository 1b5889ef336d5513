import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support.annotations import blank, labels_of, put, voc

from coilsight.io.annotations.folder import read_annotations

BOXES = [(2, 2, 6, 8), (2, 10, 6, 8), (12, 30, 1, 1)]
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [0, 0, 128]], np.uint8)


@pytest.fixture
def numbered(tmp_path):
    """A mask of 0/1/2/3 in which two classes touch and the third is one pixel."""
    put(tmp_path / "images/a.png")
    mask = blank()
    for value, (row, col, height, width) in enumerate(BOXES, 1):
        mask[row : row + height, col : col + width] = value
    return mask


def expect(folder, *names):
    found = labels_of(read_annotations(folder))
    assert found == {"images/a.png": sorted((name, *box) for name, box in zip(names, BOXES, strict=True))}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_class_numbers(tmp_path, numbered, dtype):
    put(tmp_path / "masks/a.png", numbered.astype(dtype))
    expect(tmp_path, "1", "2", "3")


def test_class_numbers_spread_over_the_greys(tmp_path, numbered):
    put(tmp_path / "masks/a.png", numbered * 85)
    expect(tmp_path, "85", "170", "255")


def test_a_palette_with_a_void_border(tmp_path, numbered):
    numbered[0] = 255
    picture = Image.fromarray(numbered)
    picture.putpalette([*COLOURS.ravel().tolist(), *[0] * 753, 224, 224, 192])
    picture.save(put(tmp_path / "SegmentationClass/a.png"))
    put(tmp_path / "class_names.txt", "_background_\npit\ndent\nhole\n")
    expect(tmp_path, "pit", "dent", "hole")


def test_a_class_list_without_the_background_starts_at_one(tmp_path, numbered):
    put(tmp_path / "masks/a.png", numbered)
    put(tmp_path / "classes.txt", "pit\ndent\nhole\n")
    expect(tmp_path, "pit", "dent", "hole")


def test_cvat_colours(tmp_path, numbered):
    put(tmp_path / "SegmentationClass/a.png", COLOURS[numbered])
    put(tmp_path / "SegmentationObject/a.png", COLOURS[numbered])
    put(tmp_path / "labelmap.txt", "# label:color\nbackground:0,0,0::\nhole:0,0,128::\npit:128,0,0::\n")
    expect(tmp_path, "pit", "#008000", "hole")


def test_roboflow_masks_lie_beside_their_images(tmp_path, numbered):
    put(tmp_path / "images/a_mask.png", numbered)
    put(tmp_path / "images/_classes.csv", "Pixel Value, Class\n0, background\n1, pit\n2, dent\n3, hole\n")
    expect(tmp_path, "pit", "dent", "hole")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("blur", [0, 0.5, 1])
def test_black_and_white_with_soft_edges_is_one_class(tmp_path, suffix, blur):
    mask = blank()
    mask[5:15, 10:30] = 255
    put(tmp_path / "images/a.png")
    put(tmp_path / f"masks/a{suffix}", ndimage.gaussian_filter(mask, blur))
    dataset = read_annotations(tmp_path)
    assert labels_of(dataset) == {"images/a.png": [("defect", 5, 10, 10, 20)]}
    assert (dataset.images[0].mask() != (mask > 0)).sum() <= 4


def test_mvtec_reuses_names_in_every_folder(tmp_path):
    put(tmp_path / "train/good/000.png")
    put(tmp_path / "test/good/000.png")
    for col, name in enumerate(["crack", "oil"]):
        mask = blank()
        mask[3, col] = 255
        put(tmp_path / f"test/{name}/000.png")
        put(tmp_path / f"ground_truth/{name}/000_mask.png", mask)
    assert labels_of(read_annotations(tmp_path).for_training()) == {
        "test/crack/000.png": [("crack", 3, 0, 1, 1)],
        "test/good/000.png": [],
        "test/oil/000.png": [("oil", 3, 1, 1, 1)],
        "train/good/000.png": [],
    }


def test_masks_outline_the_boxes_of_the_same_image(tmp_path):
    put(tmp_path / "images/a.png")
    put(tmp_path / "annotations/a.xml", voc(("scratch", 1, 1, 20, 20)))
    put(tmp_path / "masks/a.png", np.eye(*blank().shape, dtype=np.uint8) * 255)
    (label,) = read_annotations(tmp_path).images[0].labels
    assert label.name == "scratch"
    assert (label.mask == np.eye(20)).all()
