import base64
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_masks
from skimage.measure import points_in_poly
from support.annotations import HEIGHT, WIDTH, blank, coco, labels_of, put, voc

from coilsight import InputError
from coilsight.io.annotations.folder import read_annotations
from coilsight.io.annotations.shapes import Drawing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def in_every_format(row, col, height, width):
    right, bottom = col + width, row + height
    mask = blank()
    mask[row:bottom, col:right] = 255
    runs = " ".join(f"{x * HEIGHT + row + 1} {height}" for x in range(col, right))
    fractions = np.array([col + width / 2, row + height / 2, width, height]) / ([WIDTH, HEIGHT] * 2)
    ring = [col, row, right, row, right, bottom, col, bottom]
    percent = {"x": col / 0.4, "y": row / 0.2, "width": width / 0.4, "height": height / 0.2}
    rectangle = {"label": "pit", "shape_type": "rectangle", "points": [[right, bottom], [col, row]]}
    packed = coco_masks.encode(np.asfortranarray(mask // 255))
    task = {"annotations": [{"result": [{"value": percent | {"rectanglelabels": ["pit"]}}]}]}
    cvat = '<annotations><image name="a.png">{}</image></annotations>'.format
    return {
        "voc": {"a.xml": voc(("pit", col + 1, row + 1, right, bottom))},
        "coco box": {"x.json": coco({"bbox": [col, row, width, height], "segmentation": []})},
        "coco polygon": {"x.json": coco({"segmentation": [ring]})},
        "coco runs": {"x.json": coco({"segmentation": packed | {"counts": packed["counts"].decode()}})},
        "yolo": {"a.txt": "0 " + " ".join(f"{value:.6f}" for value in fractions), "classes.txt": "pit\n"},
        "yolo polygon": {"a.txt": "pit " + " ".join(map(str, np.divide(ring, [WIDTH, HEIGHT] * 4)))},
        "labelme": {"a.json": {"shapes": [rectangle], "imagePath": "..\\old\\b.png"}},
        "label studio": {"x.json": [task | {"data": {"image": "/data/upload/1/0a1b2c3d-a.png"}}]},
        "cvat box": {
            "x.xml": cvat(f'<box label="pit" xtl="{col}" ytl="{row}" xbr="{right}" ybr="{bottom}"/>')
        },
        "cvat mask": {
            "x.xml": cvat(
                f'<mask label="pit" rle="0, {height * width}" left="{col}" top="{row}" '
                f'width="{width}" height="{height}"/>'
            )
        },
        "run lengths": {"train.csv": f"ImageId,ClassId,EncodedPixels\na.png,pit,{runs}\n"},
        "old run lengths": {"train.csv": f"ImageId_ClassId;EncodedPixels\na.png_pit;{runs}\na.png_dent;\n"},
        "mask": {"masks/pit/a.png": mask},
    }


@pytest.mark.parametrize("kind", in_every_format(0, 0, 1, 1))
@pytest.mark.parametrize("box", [(0, 0, 1, 1), (HEIGHT - 1, WIDTH - 1, 1, 1), (3, 7, 5, 11)])
def test_a_box_covers_the_same_pixels_in_every_format(tmp_path, kind, box):
    put(tmp_path / "a.png")
    for name, content in in_every_format(*box)[kind].items():
        put(tmp_path / name, content)
    dataset = read_annotations(tmp_path)
    assert labels_of(dataset) == {"a.png": [("pit", *box)]}
    assert dataset.classes == ["pit"]
    assert dataset.images[0].mask().sum() == box[2] * box[3]


@given(st.integers(0, 10_000))
def test_polygons_cover_the_pixels_whose_centres_are_inside(seed):
    ring = np.random.default_rng(seed).uniform(-5, [WIDTH + 5, HEIGHT + 5], (7, 2))
    drawing = Drawing(None, (HEIGHT, WIDTH), None)
    drawing.add_polygons("pit", [ring])
    rows, cols = np.indices(drawing.shape)
    expected = points_in_poly(np.column_stack([cols.ravel(), rows.ravel()]) + 0.5, ring).reshape(
        drawing.shape
    )
    drawn = blank() > 0
    drawn[drawing.labels[0].window] = drawing.labels[0].mask
    assert (drawn == expected).all()


def test_labelme_circles_lines_and_masks(tmp_path):
    picture = io.BytesIO()
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(picture, "png")
    painted = {"points": [[30, 2], [32, 4]], "mask": base64.b64encode(picture.getvalue()).decode()}
    shapes = [
        {"label": "disc", "shape_type": "circle", "points": [[10, 10], [10, 14]]},
        {"label": "line", "shape_type": "linestrip", "points": [[20.5, 1.5], [20.5, 18.5]]},
        {"label": "paint", "shape_type": "mask"} | painted,
    ]
    put(tmp_path / "a.png")
    put(tmp_path / "a.json", {"shapes": shapes})
    labels = read_annotations(tmp_path).images[0].labels
    assert [label.box for label in labels] == [(6, 6, 8, 8), (1, 20, 18, 1), (2, 30, 3, 3)]
    assert [label.mask.sum() for label in labels] == [52, 18, 3]


def test_cvat_masks_run_along_rows_and_boxes_can_be_turned(tmp_path):
    put(tmp_path / "a.png")
    put(
        tmp_path / "annotations.xml",
        '<annotations><image name="a.png"><tag label="seen"/>'
        '<mask label="pit" rle="1, 3, 2" left="5" top="4" width="3" height="2"/>'
        '<box label="dent" xtl="10" ytl="8" xbr="20" ybr="12" rotation="90"/></image></annotations>',
    )
    pit, dent = read_annotations(tmp_path).images[0].labels
    assert pit.mask.tolist() == [[False, True, True], [True, False, False]]
    assert dent.box == (5, 13, 10, 4)


@pytest.mark.parametrize(
    "line", ["0 0,5 0,5 0,25 0,5", "0,0.5,0.5,0.25,0.5", "0.0\t.5\t.5\t.25\t.5\t0.9\r\n\r\n"]
)
def test_yolo_as_scripts_and_locales_write_it(tmp_path, line):
    put(tmp_path / "a.png")
    put(tmp_path / "a.txt", line)
    assert labels_of(read_annotations(tmp_path)) == {"a.png": [("0", 5, 15, 10, 10)]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "0 .5 .5 .1 .1\n0 12 9 4 4", "line 2: 12 is not a fraction"),
        ("a.txt", "0 .5 .5", "needs a class"),
        ("a.txt", "0 nan .5 .1 .1", "coordinates"),
        ("a.txt", "3 .5 .5 .1 .1", "class 3 is not among the 1 in"),
        ("a.txt", ".5 .5 .1 .1 0", "'.5' is no class number"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "XML entities"),
        (
            "a.xml",
            '<annotations><image name="a"><cuboid label="pit"/></image></annotations>',
            "<cuboid> is not",
        ),
        ("x.json", coco({"bbox": [0.2, 0.3, 0.1, 0.1]}), "fractions of the image"),
        ("x.json", coco({"segmentation": {"size": [20, 40], "counts": [3, 2]}}), "cover 5 pixels"),
        ("a_mask.jpg", np.eye(20, 40, dtype=np.uint8) * 30, "JPEG with no white"),
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("a.xml", voc(("pit", "", 1, 2, 2)), "has no bndbox/xmin"),
        ("a.json", '{"shapes": [', "not valid JSON"),
        ("a.json", {"shapes": [{"label": "pit"}]}, "'points' is missing"),
        ("x.json", coco({"category_id": 7, "bbox": [1, 1, 1, 1]}), "unlisted category_id 7"),
        ("x.csv", "ImageId,ClassId,EncodedPixels\na.png,1,790 20\n", "outside the image"),
        ("x.csv", "ImageId,ClassId,EncodedPixels\na.png,1,1 2 3\n", "no length"),
    ],
)
def test_a_damaged_label_file_is_named(tmp_path, name, content, cause):
    put(tmp_path / "a.png")
    put(tmp_path / "classes.txt", "pit")
    put(tmp_path / name, content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_annotations(tmp_path)


def test_voc_objects_within_a_wrapper_are_not_taken_for_a_clean_image(tmp_path):
    put(tmp_path / "a.png")
    text = voc(("pit", 1, 1, 2, 2)).replace("<object>", "<objects><object>")
    put(tmp_path / "a.xml", text.replace("</object>", "</object></objects>"))
    assert labels_of(read_annotations(tmp_path)) == {"a.png": [("pit", 0, 0, 2, 2)]}


def test_images_that_the_groups_file_misses_are_reported(tmp_path):
    put(tmp_path / "a.png")
    put(tmp_path / "a.txt", "")
    put(tmp_path / "groups.csv", "image,group\nframe-a.png,470\n")
    with pytest.warns(UserWarning, match="1 images have no group"):
        read_annotations(tmp_path)
