"""Whatever befalls a file, its reader gives a sound result or one line that names it."""

import gzip
import io
import json
import os
import shutil
import tomllib
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import tifffile
import tomli_w
import xlsxwriter
from PIL import Image
from support.annotations import HEIGHT, WIDTH, blank, coco, put, voc
from support.damage import REFUSED, accepted, damaged_bytes, damaged_documents, damaged_zips, outcome

from coilsight.errors import InputError
from coilsight.io.annotations.folder import read_annotations
from coilsight.io.coil_tables import load_tables, load_verdicts
from coilsight.io.costs import read_costs
from coilsight.io.crop_files import CropRecord, read_crop, write_crop
from coilsight.io.feature_tables import TableReader, read_labelled_features
from coilsight.io.idx import read_idx
from coilsight.io.images import read_image
from coilsight.io.markings import read_photo_labels, read_schedule
from coilsight.io.orders import read_orders
from coilsight.io.panics import quiet_panics
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.specs import read_standard
from coilsight.io.tables import read_table
from coilsight.line.settings import read_line
from coilsight.station.guards import LEAST_PASSWORD, read_users

ROWS = [(f"{470 + row:05}", ("hole", "sliver")[row % 2], row + 0.25) for row in range(12)]
HEADER = ("coil", "class", "down_m")
PIXELS = np.random.default_rng(0).integers(90, 110, (24, 32)).astype(np.uint8)
ONE_COIL = pl.DataFrame({"coil": ["A1"]})


def defect_rows(path):
    return read_table(path, required=HEADER, numbers=["down_m"]).select(HEADER).rows()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_damage_to_a_text_table_changes_no_other_row(tmp_path, separator):
    lines = [separator.join(map(str, row)).encode() for row in (HEADER, *ROWS)]
    contents = list(damaged_bytes(b"\n".join(lines), 40, start=len(lines[0]) + 1))
    for content in contents:
        if (rows := outcome(defect_rows, tmp_path / "table.csv", content)) is not REFUSED:
            whole = {row for row, line in zip(ROWS, lines[1:], strict=True) if line in content.split(b"\n")}
            assert whole <= set(rows)
            assert len(set(rows) - whole) <= 2


def test_a_damaged_workbook_is_read_whole_or_refused(tmp_path):
    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            book.set_properties({"created": np.datetime64("2020-01-01", "s").item()})
            sheet = book.add_worksheet()
            for number, row in enumerate((HEADER, *ROWS)):
                sheet.write_row(number, 0, row)

    contents = [*damaged_bytes(written(write), 40), *damaged_zips(written(write))]
    assert all(rows == ROWS for rows in accepted(defect_rows, tmp_path / "table.xlsx", contents))


def test_a_parsers_panic_is_not_printed(tmp_path, capfd):
    data = written(pl.DataFrame(ROWS, HEADER, orient="row").write_parquet)
    panics = 0
    for at in range(4, len(data), 3):
        (tmp_path / "a.parquet").write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        try:
            read_table(tmp_path / "a.parquet")
        except InputError as error:
            panics += isinstance(error.__cause__, pl.exceptions.PanicException)
    assert panics and "panicked" not in capfd.readouterr().err
    with quiet_panics():
        os.write(2, b"from another thread")
    assert capfd.readouterr().err == "from another thread"


def test_a_damaged_parquet_file_loses_no_row(tmp_path):
    data = written(pl.DataFrame(ROWS, HEADER, orient="row").write_parquet)
    tables = accepted(defect_rows, tmp_path / "table.parquet", damaged_bytes(data, 80))
    assert all(len(rows) == len(ROWS) for rows in tables)  # The format has no checksum on its values.


TABLES = {
    "defects": (
        "coil,side,class,defect,down_m,p_hole\nA1,top,hole,1,2.5,0.9\nA1,bottom,pit,2,7.25,0.1\n",
        lambda path: load_tables(path, None, None, Profile()).defects["coil"],
    ),
    "coils": (
        "coil,length_m,sides,coverage\nA1,100.5,both,0.99\nA2,90,top,1\n",
        lambda path: load_tables(ONE_COIL, path, None, Profile()).coils["coil"],
    ),
    "gaps": (
        "coil,side,from_m,to_m\nA1,top,1.5,2\nA1,bottom,7,9.5\n",
        lambda path: load_tables(ONE_COIL, None, path, Profile()).gaps["coil"],
    ),
    "verdicts": ("coil,verdict\nA1,pass\nA2,NOK\n", lambda path: load_verdicts(path, Profile())["coil"]),
    "orders": (
        "order,spec,tonnes,price_per_t,max_risk,min_width_mm\nO1,spec,20,900,0.05,1000\nO2,spec,5,700,,\n",
        lambda path: [order.name for order in read_orders(path, Profile())[0]],
    ),
    "features": (
        "class,area,contrast\nhole,12,0.5\npit,3,0.25\nhole,9,0.75\n",
        lambda path: read_labelled_features(TableReader(path), "class").table["class"],
    ),
    "costs": ("true,hole,none\nhole,0,200\nnone,1.5,0\n", lambda path: read_costs(path).classes),
    "schedule": ("coil,grade\n00470,DC04\n00471 B2,DC05\n", read_schedule),
    "photos": (
        "image,text\na.png,00470\nb.png,471 B2\n",
        lambda path: dict(read_photo_labels(path)).values(),
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_row_of_a_damaged_table_keeps_a_name(tmp_path, examples, kind):
    shutil.copy(examples / "exposed-panels.toml", tmp_path / "spec.toml")
    text, names_in = TABLES[kind]
    assert len(outcome(names_in, tmp_path / "table.csv", text)) >= 2
    for names in accepted(names_in, tmp_path / "table.csv", damaged_bytes(text.encode(), 24)):
        assert all(isinstance(name, str) and name for name in names)


PLANT = """
database = "line.db"
marking = { path = "photos", patterns = ["99999"] }
opcua = { url = "opc.tcp://127.0.0.1:4840" }
mqtt = { host = "127.0.0.1", port = 1883, topic = "mill/line", user = "line", password_file = "secret" }
plc = { url = "opc.tcp://127.0.0.1:4841", speed = "ns=3;s=V", speed_unit = "m/s", write = { ready = "ns=3;s=R" } }
[[cameras]]
name = "top"
side = "top"
pixel_mm = [0.5, 0.5]
source = { kind = "pylon", address = "127.0.0.1", line_trigger = "Line1", encoder = { wraps_at = 1024 } }
[[cameras]]
name = "bottom"
side = "bottom"
pixel_mm = "0.5,1"
source = { kind = "folder", path = "frames", settle_s = 1 }
"""


def checked_costs(path):
    values = read_costs(path).values
    assert np.isfinite(values).all()
    assert (values >= 0).all()


def checked_model(read):
    """Settings that were accepted hold no NaN."""

    def check(path):
        settings = read(path)
        assert "NaN" not in json.dumps(settings.model_dump(), default=str)

    return check


SETTINGS = {
    "every-measure.toml": checked_model(read_standard),
    "pickling-line-costs.toml": checked_costs,
    "vendor-profile.toml": checked_model(load_profile),
    "line.toml": checked_model(read_line),
    "plant": checked_model(read_line),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_damaged_settings_are_sound_or_refused(tmp_path, examples, name):
    text = PLANT if name == "plant" else (examples / name).read_text(encoding="utf-8")
    assert outcome(SETTINGS[name], tmp_path / "settings.toml", text) is not REFUSED
    retyped = map(tomli_w.dumps, damaged_documents(tomllib.loads(text), 100, more=["~nobody-here/x", "a\0b"]))
    accepted(SETTINGS[name], tmp_path / "settings.toml", [*damaged_bytes(text.encode(), 24), *retyped])


def test_a_damaged_users_file_lets_nobody_in_without_a_password(tmp_path):
    contents = damaged_bytes("# QA\nanna:correct-horse\njörg:battery-staple\n".encode(), 60)
    for users in accepted(read_users, tmp_path / "users", contents):
        assert all(name and len(password) >= LEAST_PASSWORD for name, password in users.items())


def pillow(format, pixels=PIXELS):
    return written(lambda buffer: Image.fromarray(pixels).save(buffer, format))


def tiff(**options):
    return written(lambda buffer: tifffile.imwrite(buffer, PIXELS, **options))


IMAGES = {
    "jpeg": lambda: pillow("JPEG"),
    "bmp": lambda: pillow("BMP"),
    "npy": lambda: written(lambda buffer: np.save(buffer, PIXELS[:4, :8])),
    "npy by columns": lambda: written(lambda buffer: np.save(buffer, PIXELS[:8, :6].copy().T)),
    "tiff": tiff,
    "lzw tiff": lambda: tiff(compression="lzw"),
    "tiled tiff": lambda: tiff(compression="zlib", tile=(16, 16)),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_a_damaged_image_is_grey_levels_or_refused(tmp_path, kind):
    data, path = IMAGES[kind](), tmp_path / "frame"
    for pixels in accepted(read_image, path, damaged_bytes(data, 60)):
        assert pixels.ndim == 2
        assert pixels.dtype in (np.uint8, np.uint16)
    # These formats cannot show every changed bit, but none may hide a lost end.
    assert all(outcome(read_image, path, data[:end]) is REFUSED for end in range(0, len(data) - 16, 53))


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS * np.uint16(200), np.dstack([PIXELS] * 3)])
def test_a_damaged_png_is_read_exactly_or_refused(tmp_path, pixels):
    for read in accepted(read_image, tmp_path / "frame.png", damaged_bytes(pillow("PNG", pixels), 100)):
        np.testing.assert_array_equal(read, np.atleast_3d(pixels)[..., 0])


def test_a_damaged_crop_gives_its_own_record_or_none(tmp_path):
    record = CropRecord(
        coil="A", camera="top", box=(1, 2, 3, 4), detector={}, pixel_mm=None, features={"a": 1.5}
    )
    write_crop(path := tmp_path / "crop.png", PIXELS[:4, :4], record)
    assert all(
        read in (record, None) for read in accepted(read_crop, path, damaged_bytes(path.read_bytes(), 60))
    )


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)])
def test_a_damaged_idx_file_keeps_its_shape(tmp_path, pack):
    data = pack(b"\0\0\x08\x03" + np.array([2, 3, 4], ">u4").tobytes() + bytes(range(24)))
    assert all(
        read.shape == (2, 3, 4) for read in accepted(read_idx, tmp_path / "idx3", damaged_bytes(data, 80))
    )


SQUARE = [[2, 2], [9, 2], [9, 8], [2, 8]]
JSON_LABELS = {
    "COCO": coco(
        {"bbox": [2, 3, 4, 5]},
        {"bbox": [2, 2, 7, 6], "segmentation": [[2, 2, 9, 2, 5, 8]]},
        {"bbox": [0, 3, 1, 2], "segmentation": {"size": [HEIGHT, WIDTH], "counts": [3, 2, 795]}},
    ),
    "LabelMe": {
        "imageHeight": HEIGHT,
        "imageWidth": WIDTH,
        "shapes": [
            {"label": "pit", "points": SQUARE[:3], "shape_type": "polygon"},
            {"label": "pit", "points": SQUARE[:2], "shape_type": "circle"},
            {"label": "pit", "points": SQUARE[1:3], "shape_type": "line"},
        ],
    },
    "Label Studio": [
        {
            "data": {"image": "/upload/a.png"},
            "annotations": [
                {
                    "result": [
                        {"value": {"x": 5, "y": 5, "width": 20, "height": 30, "rectanglelabels": ["pit"]}},
                        {"value": {"points": [[5, 5], [50, 5], [9, 60]], "polygonlabels": ["pit"]}},
                    ]
                }
            ],
        }
    ],
}
CVAT = """<annotations><image name="a.png" width="40" height="20">
<box label="pit" xtl="1" ytl="2" xbr="9" ybr="8" rotation="10"/><polyline label="pit" points="1,1;30,15"/>
<ellipse label="pit" cx="9" cy="9" rx="4" ry="2"/>
<mask label="pit" left="3" top="3" width="2" height="2" rle="1, 3"/></image></annotations>"""
TEXT_LABELS = {
    "a.xml": voc(("pit", 1, 2, 9, 8), ("pit", 20, 5, 30, 15)),
    "annotations.xml": CVAT,
    "a.txt": "0 0.5 0.5 0.25 0.2\n1 0.1 0.1 0.4 0.1 0.2 0.6\n",
    "train.csv": "ImageId,ClassId,EncodedPixels\na.png,1,3 2 23 2\na.png,2,700 5\n",
    "data.yaml": "nc: 2\nnames: [pit, 'roll mark']\n",
    "labelmap.txt": "background:0,0,0::\npit:255,0,0::\n",
}


def checked_labels(path):
    """The labels of the one image, which lie within it."""
    (image,) = read_annotations(path.parent).images
    for label in image.labels:
        assert 0 <= label.row < label.row + label.height <= HEIGHT
        assert 0 <= label.col < label.col + label.width <= WIDTH
        assert label.mask is None or label.mask.shape == label.box[2:]
    return image.labels


@pytest.mark.parametrize("kind", JSON_LABELS)
def test_a_wrong_field_never_makes_a_labelled_image_clean(tmp_path, kind):
    put(tmp_path / "a.png")
    document, path = JSON_LABELS[kind], tmp_path / "a.json"
    count = len(outcome(checked_labels, path, json.dumps(document)))
    for text in map(json.dumps, damaged_documents(document, 150, more=[None])):
        labels = outcome(checked_labels, path, text, blamed=tmp_path)
        is_emptied = any(f'"{key}": []' in text for key in ("annotations", "shapes", "result"))
        assert labels is REFUSED or is_emptied or len(labels) >= count - 1, text
    accepted(checked_labels, path, damaged_bytes(json.dumps(document).encode(), 24), blamed=tmp_path)


@pytest.mark.parametrize("name", TEXT_LABELS)
def test_damaged_label_files_give_labels_within_the_image(tmp_path, name):
    put(tmp_path / "a.png")
    if name in ("data.yaml", "labelmap.txt"):
        put(tmp_path / "a.txt", TEXT_LABELS["a.txt"])
    assert outcome(checked_labels, tmp_path / name, TEXT_LABELS[name])
    accepted(checked_labels, tmp_path / name, damaged_bytes(TEXT_LABELS[name].encode(), 48), blamed=tmp_path)


def test_cvat_attributes_of_any_value(tmp_path):
    put(tmp_path / "a.png")

    def contents():
        root = ElementTree.fromstring(CVAT)
        for element in root.iter():
            for key, value in list(element.attrib.items()):
                for wrong in ("", "nan", "-3", "1e30"):
                    element.set(key, wrong)
                    yield ElementTree.tostring(root)
                element.set(key, value)

    assert all(
        len(labels) >= 3
        for labels in accepted(checked_labels, tmp_path / "a.xml", contents(), blamed=tmp_path)
    )


def test_a_damaged_mask_is_read_exactly_or_refused(tmp_path):
    put(tmp_path / "a.png")
    mask = blank()
    mask[2:5, 3:9], mask[10:12, 20:22] = 1, 2
    for labels in accepted(checked_labels, tmp_path / "a_mask.png", damaged_bytes(pillow("PNG", mask), 60)):
        assert [(label.name, label.box) for label in labels] == [("1", (2, 3, 3, 6)), ("2", (10, 20, 2, 2))]
