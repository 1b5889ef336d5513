import math

import numpy as np
import pytest
from scipy import ndimage

from coilsight import InputError, PixelSize
from coilsight.simulation.strip import VIEWS, DamagedRoll, StripSimulator
from coilsight.simulation.strip_marks import CLASSES, paint


def crowded(**settings):
    return StripSimulator(**{"seed": 3, "width_px": 500, "marks_per_mpx": 40} | settings)


@pytest.mark.parametrize("view", VIEWS)
def test_pixels_do_not_depend_on_how_frames_are_cut(view):
    settings = {"rolls": (DamagedRoll(30),), "mix": {"hole": 1, "fold": 1}, "harmless_share": 0.2}
    whole = crowded(**settings).render(view, 0, 1200)
    for frame_rows in (1, 64, 1001):
        assert (np.concatenate(list(crowded(**settings).frames(view, 1200, frame_rows))) == whole).all()
    assert (crowded(**settings).render(view, 990, 20) == whole[990:1010]).all()
    assert (crowded(seed=4, **settings).render(view, 0, 1200) != whole).mean() > 0.5


@pytest.mark.parametrize("view", VIEWS[:2])
def test_the_truth_is_exactly_where_the_image_differs_from_clean_strip(view):
    strip = crowded(harmless_share=0.3, rolls=(DamagedRoll(100),))
    change = strip.render(view, 0, 3000).astype(int) - crowded(marks_per_mpx=0).render(view, 0, 3000)
    explained = np.zeros(change.shape, bool)
    for mark in strip.marks(0, 3000, view):
        row, col, height, width = mark.box
        patch = change[row : row + height, col : col + width]
        assert np.abs(patch[mark.mask[: len(patch)]]).max() >= 5
        explained[row : row + height, col : col + width] = True
    assert explained.any()
    assert not change[~explained].any()


def test_the_back_lit_view_shows_holes_and_nothing_else():
    strip = crowded(harmless_share=0, mix={"hole": 1, "spot": 3})
    bright = strip.render("backlit", 0, 2000) > 100
    holes = [mark for mark in strip.marks(0, 2000) if mark.name == "hole"]
    regions, _ = ndimage.label(bright)
    inside = bright & (regions != regions[0, 0]) & (regions != regions[0, -1])
    assert inside.sum() == sum((mark.change == -1).sum() for mark in holes) > 0
    assert all(strip.render(view, 0, 2000)[inside].max() < 20 for view in VIEWS[:2])


def test_light_drifts_and_falls_off_and_the_edge_wanders():
    strip = StripSimulator(marks_per_mpx=0)
    lines = np.array([strip.render("top", row, 32).mean(axis=0) for row in range(0, 100_000, 2000)])
    lefts = (lines > 40).argmax(axis=1)
    assert np.ptp(lefts) > 15
    assert np.ptp((lines > 40).sum(axis=1)) <= 2
    assert np.ptp(lines[:, 400:600].mean(axis=1)) > 15
    assert lines[:, 90:120].mean() < 0.95 * lines[:, 400:600].mean()


def test_the_harmless_share_and_the_density_are_as_set():
    truth = crowded(harmless_share=0.7).truth(20_000)
    assert len(truth) == pytest.approx(2 * 40 * 10, rel=0.12)
    assert (truth["class"] == "none").mean() == pytest.approx(0.7, abs=0.05)
    assert set(truth["class"]) == {*CLASSES, "none"} - {"roll_mark"}
    assert truth["cross_mm"].is_between(0, crowded().strip_width_mm).all()


def test_a_damaged_roll_prints_once_a_turn_in_one_lane():
    roll = DamagedRoll(200, "bottom", from_m=1, to_m=9)
    truth = crowded(marks_per_mpx=0, rolls=(roll,), pixel_size=PixelSize(0.25, 1)).truth(12_000)
    assert len(truth) == math.ceil(8 / (0.2 * math.pi))
    assert np.diff(truth["down_m"]) == pytest.approx(0.2 * math.pi, abs=0.001)
    assert np.ptp(truth["cross_mm"].to_numpy()) < 0.5
    assert set(truth["side"]) == {"bottom"}


@pytest.mark.parametrize("row_spacing", [0.1, 10])
def test_every_kind_can_be_painted_at_any_pixel_shape(row_spacing):
    rng = np.random.default_rng(0)
    for name in (*CLASSES, "none") * 10:
        change = paint(name, rng, row_spacing)
        assert np.isfinite(change).all() and 0 < len(change) < 1000


@pytest.mark.parametrize("settings", [{"width_px": 8}, {"harmless_share": 80}, {"mix": {"rust": 1}}])
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        StripSimulator(**settings)
