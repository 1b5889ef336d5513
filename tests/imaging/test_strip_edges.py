import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support.strips import noisy, run

ROWS, COLS = np.ogrid[:3000, :900]


def wandering(amplitude=20, period=1200, beside=4):
    left = np.rint(80 + amplitude * np.sin(2 * np.pi * ROWS / period)).astype(int)
    return np.where((left <= COLS) & (left + 700 > COLS), 130.0, beside), left[:, 0]


@pytest.mark.parametrize(
    ("amplitude", "period", "beside", "blur"),
    [
        (0, 100, 0, 0),
        (20, 1200, 4, 0),
        (60, 900, 4, 1.5),
        (15, 300, 10, 0),
        (100, 5000, 4, 1),
        (20, 1200, 35, 3),
    ],
)
def test_the_edge_itself_is_no_defect(amplitude, period, beside, blur):
    scene = ndimage.gaussian_filter(wandering(amplitude, period, beside)[0], blur)
    found, stream = run(noisy(scene), pixel_size=(1, 1))
    assert (len(found), stream.coverage) == (0, 1)
    assert stream.width_mm == pytest.approx(700, abs=8 if amplitude > 80 else 2)


def test_positions_follow_the_edge_and_cracks_and_holes_are_found():
    scene, left = wandering()
    for row in (300, 900):
        scene[row - 4 : row + 4, left[row] + 196 : left[row] + 204] = 70
    scene[1270:1290, : left[1280] + 25] = 4
    scene[1800:1803, left[1800] + 680 :] = 4
    scene[(ROWS - 2200) ** 2 + (COLS - 400) ** 2 < 150**2] = 4
    scene[2600:2610, 10:20] = 200
    table = run(noisy(scene), pixel_size=(1, 1))[0].defects
    assert len(table) == 5
    assert table["cross_mm"][:2].to_list() == pytest.approx([200, 200], abs=1)
    assert (table["edge_distance_px"] < 6).to_list() == [False, False, True, True, False]
    assert (table["black_share"] > 0.4).to_list() == [False, False, True, True, True]
    assert table["area_px"][4] == pytest.approx(np.pi * 151**2, rel=0.01)
    mirrored = run(noisy(scene)[:, ::-1], pixel_size=(1, 1), mirrored=True)[0].defects
    assert mirrored["cross_mm"].to_list() == pytest.approx(table["cross_mm"].to_list(), abs=1)


def test_a_vignetted_strip_keeps_its_edges_and_a_borderless_one_its_width():
    vignette = 1 - 0.75 * np.linspace(-1, 1, 900) ** 2
    for scene, width in ((wandering()[0], 700), (np.full((600, 900), 130.0), 900)):
        found, stream = run(noisy(scene * vignette, 1), pixel_size=(1, 1))
        assert (len(found), stream.width_mm) == (0, pytest.approx(width, abs=2))


def test_every_strand_is_inspected():
    scene, left = wandering()
    for offset in (220, 460):
        scene[(left[:, None] + offset <= COLS) & (left[:, None] + offset + 14 > COLS)] = 4
    for offset in (100, 350, 600):
        scene[1500:1508, left[1504] + offset - 4 : left[1504] + offset + 4] = 70
    table = run(noisy(scene), pixel_size=(1, 1))[0].defects
    assert table["cross_mm"].to_list() == pytest.approx([100, 350, 600], abs=1)


@pytest.mark.parametrize(("start", "grey"), [(0, 255), (600, 220)])
def test_a_bright_band_is_not_taken_for_the_whole_strip(start, grey):
    scene = np.full((2000, 900), 50.0)
    scene[start:, 300:450] = grey
    scene[1000:1010, 700:710] = 25
    assert (999, 699) in run(noisy(scene, 1))[0].defects.select("row", "col").rows()


def test_a_slit_that_opens_later_is_a_defect():
    scene, _ = wandering()
    scene[1000:2500, 400:420] = 4
    assert run(noisy(scene))[0].defects["height_px"].to_list() == [1502]


def test_a_back_lit_camera_finds_holes_and_notices_a_dead_lamp():
    scene = np.where(wandering()[0] > 100, 5.0, 240.0)
    scene[700:704, 300:304] = 220
    scene[2048:] = 3
    found, _ = run(noisy(scene, 1), backlit=True, side="both", crops=True)
    assert found.defects.select("side", "row", "col").row(0) == ("both", 699, 299)
    assert found.crop(0).pixels.max() > 200
    assert found.gaps.select("to_row", "reason").rows() == [(3000, "back light off")]
    assert found.gaps["from_row"].item() <= 2048


@pytest.mark.parametrize(("backlit", "beside", "hole"), [(False, 35, 2), (True, 180, 240), (True, 100, 100)])
def test_holes_do_not_hide_a_border_that_is_greyer_than_they_are(backlit, beside, hole):
    scene, left = wandering()
    scene = np.where(scene > 100, 5.0 if backlit else 130.0, beside)
    for row in range(384, 3000, 512):  # The middle rows of blocks, where the search for the edges begins.
        scene[row - 10 : row + 10, left[row] + 290 : left[row] + 310] = hole
    found, stream = run(noisy(scene, 1), pixel_size=(1, 1), backlit=backlit)
    assert found.defects["cross_mm"].to_list() == pytest.approx([300] * 6, abs=2)
    assert stream.coverage == 1


@given(st.integers(1, 400), st.integers(1, 300), st.integers(0, 999), st.sampled_from([1, 3, 12, 40]))
def test_any_pattern_of_black_stays_within_the_image(height, width, seed, grain):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).standard_normal((height, width)), (3 * grain, grain)
    )
    found, stream = run(noisy(np.where(field > field.mean(), 140, 2)), pixel_size=(1, 1), crops=True)
    table = found.defects
    assert ((table["col"] >= 0) & (table["col"] + table["width_px"] <= width)).all()
    assert np.isfinite(table[:, 3:].to_numpy()).all()
    assert 0 <= stream.width_mm <= width


def test_real_strip_edges_are_found_and_dark_steel_is_not_cut_off(data):
    def width(path):
        return run(np.asarray(Image.open(path).convert("L")), pixel_size=(1, 1))[1].width_mm

    widths = [width(path) for path in sorted(data.glob("severstal/*/*.jpg"))]
    assert widths == pytest.approx([1581, 1600, 1150, 1600, 1600, 1108, 1600, 1600], abs=5)
    narrowed = [width(path) < 195 for path in sorted(data.glob("neu-det/train/images/*"))[::6]]
    assert np.mean(narrowed) < 0.02


@pytest.mark.parametrize(("top", "bottom"), [(50, 150), (0, 40), (120, 200)])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_black_patch_on_the_side_of_a_small_image_is_one_whole_defect(top, bottom, flipped):
    scene = np.full((200, 200), 130.0)
    scene[top:bottom, :50] = 4
    table = run(noisy(scene[:, ::-1] if flipped else scene))[0].defects
    assert table["area_px"].to_list() == pytest.approx([50 * (bottom - top)], rel=0.06)


def test_a_small_image_keeps_a_border_that_runs_its_whole_length():
    scene = np.full((200, 200), 130.0)
    scene[:, :50] = 4
    found, stream = run(noisy(scene))
    assert (len(found), stream.edges_px) == (0, (50, 200))
