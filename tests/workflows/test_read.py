import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support.markings import printed

import coilsight
from coilsight.io.markings import read_photo_labels
from coilsight.simulation.marking_faces import matrix_face
from coilsight.simulation.markings import STYLES, draw_marking

SCHEDULE = ["6099", "6609", "00470", "470", "0047", "123456", "12345", "23456", "123458", "1234", "3456"]
TOO_WEAK = pytest.mark.xfail(strict=True, reason="the shipped reader is unsure of these, and rejects them")


def texts(pictures, **options):
    return coilsight.read(pictures, **options)["text"].to_list()


def test_either_polarity_at_every_quarter_turn_and_bit_depth():
    dark = printed("47120 B385K")
    pictures = [
        np.rot90(each, turns) for each in (dark, (255 - dark).astype(np.uint16) * 16) for turns in range(4)
    ]
    assert texts(pictures) == ["47120 B385K"] * 8


@pytest.mark.parametrize("degrees", [-25, 12, 140])
def test_tilted_text(degrees):
    assert texts(ndimage.rotate(printed("C27451"), degrees, order=1, cval=190)) == ["C27451"]


@pytest.mark.parametrize(("size", "margin"), [(18, 6), (200, 30), (40, 400), (30, 3)])
def test_text_of_any_size_in_any_frame(size, margin):
    assert texts(printed("730245", size, margin=margin)) == ["730245"]


@pytest.mark.parametrize("options", [{"patterns": "9999999"}, {}])
def test_touching_characters_under_uneven_light(options):
    picture = printed("7234857", 40, spacing=-3)
    assert texts((picture * np.linspace(0.4, 1.2, picture.shape[1])).astype(np.uint8), **options) == [
        "7234857"
    ]


@pytest.mark.parametrize("style", STYLES)
def test_simulated_styles_are_read_and_never_misread(style):
    pictures = [
        draw_marking(np.random.default_rng(seed), ["40721", "K35"], style=style).pixels for seed in range(12)
    ]
    found = texts(pictures, patterns="99999 A99")
    assert set(found) <= {"40721 K35", ""}
    assert found.count("") <= 2


def test_blank_and_illegible_pictures_are_rejected():
    rng = np.random.default_rng(0)
    pictures = [np.full(shape, 128, np.uint8) for shape in [(1, 1), (3, 900), (120, 200)]]
    pictures += [
        rng.integers(256, size=(100, 200), dtype=np.uint8),
        ndimage.gaussian_filter(printed("47123"), 8),
    ]
    pictures += [
        draw_marking(rng, ["47123"], fault=fault, wear=0.8).pixels for fault in ["blank", "smeared"] * 8
    ]
    assert set(texts(pictures)) | set(texts(pictures, patterns="99999")) == {""}


def test_a_code_that_is_another_upside_down_is_never_that_other():
    upright = [printed("6099"), draw_marking(np.random.default_rng(0), ["6099"], style="dots").pixels]
    turned = [np.rot90(picture, 2) for picture in upright]
    for schedule in (SCHEDULE, ["6609"]):
        assert set(texts(upright + turned, patterns="9999", expect=schedule)) <= {"6099", ""}
    assert texts(upright, patterns="9999", upright=True) == ["6099", "6099"]


def test_dotted_print_keeps_its_leading_zeros():
    rng = np.random.default_rng(5)
    picture = draw_marking(rng, ["00470"], style="dots", face=matrix_face(rng), wear=0.1).pixels
    table = coilsight.read([picture, printed("00470")], expect=["470"])
    assert table.select("text", "on_schedule").rows() == [("00470", False)] * 2


@pytest.mark.parametrize("grey", [60, 130, 250])
def test_a_half_hidden_code_is_never_another_coil(grey):
    whole, pictures = printed("123456", 40), []
    for edge in range(55, 145, 13):
        for hidden in (np.s_[:, edge:], np.s_[:, :edge], np.s_[50:, edge : edge + 40]):
            pictures.append(whole.copy())
            pictures[-1][hidden] = grey
    pictures += [whole[:50], whole[:, :151], whole[:, 37:]]
    assert set(texts(pictures, expect=SCHEDULE, patterns="999999")) <= {"123456", ""}
    assert set(texts(pictures, expect=SCHEDULE)) <= {"123456", ""}


def test_the_schedule_is_checked_but_never_forces_a_match():
    table = coilsight.read(
        [printed("47123"), printed("C512 77"), printed("1")[:5]], expect=["47128", "c-51277"]
    )
    assert table.select("text", "on_schedule").rows() == [("47123", False), ("C512 77", True), ("", None)]


def test_a_code_that_breaks_the_pattern_is_not_bent_to_it():
    assert texts([printed("471234"), printed("4712"), printed("47K23")], patterns="99999") == ["", "", ""]


@pytest.fixture(scope="module")
def billets(data):
    files, codes = zip(*read_photo_labels(data / "billet-codes" / "labels.csv"), strict=True)
    return list(zip(texts(files, patterns=["99999 XXXX", "99999 XXXXX"], threads=2), codes, strict=True))


def test_no_real_billet_is_misread(billets):
    assert all(text in (code, "") for text, code in billets)


@pytest.mark.parametrize("share", [0.5, pytest.param(0.8, marks=TOO_WEAK)])
def test_most_real_billets_are_read(billets, share):
    assert np.mean([text == code for text, code in billets]) >= share


def test_the_command_writes_readings(cli, tmp_path):
    Image.fromarray(printed("00472")).save(tmp_path / "a.png")
    Image.new("L", (80, 60), 90).save(tmp_path / "b.png")
    (schedule := tmp_path / "plan.csv").write_text("00472\n")
    result = cli("read", tmp_path, "--pattern", "99999", "--expect", schedule, "-o", tmp_path / "out.csv")
    assert (result.code, "Read 1 of 2" in result.out) == (0, True)
    header, first, second = (line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines())
    assert header[:4] == ["image", "text", "confidence", "on_schedule"]
    assert (first[1], first[3], second[1], second[4]) == ("00472", "true", "", "no text found")

    assert cli("read", tmp_path, "--expect", schedule, "-o", schedule).code == 2
    assert schedule.read_text() == "00472\n"
    for bad in ([tmp_path / "missing.png"], [tmp_path, "--model", schedule], [tmp_path, "--pattern", "9#"]):
        result = cli("read", *bad, "-o", tmp_path / "other.csv")
        assert (result.code, len(result.err.splitlines())) == (2, 1)
