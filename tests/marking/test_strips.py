import numpy as np
import pytest

from coilsight.marking.strips import LineBox, cut_line, cut_window


@pytest.fixture
def picture():
    return np.random.default_rng(0).integers(256, size=(40, 60), dtype=np.uint8)


@pytest.mark.parametrize("turns", range(4))
def test_a_window_is_the_turned_picture_standardised(picture, turns):
    turned = np.rot90(picture, turns)
    window = cut_window(picture, LineBox(19.5, 29.5, 0, 0, turns * np.pi / 2), turned.shape, (1, 1))
    np.testing.assert_allclose(window, 128 + 24 * (turned - turned.mean()) / turned.std(), atol=0.51)


def test_shrinking_averages_the_pixels(picture):
    means = picture.reshape(10, 4, 15, 4).mean(axis=(1, 3))
    window = cut_window(picture, LineBox(19.5, 29.5, 0, 0, 0), (10, 15), (4, 4))
    np.testing.assert_allclose(window, 128 + 24 * (means - means.mean()) / means.std(), atol=0.51)


def test_what_lies_outside_is_zero_and_bit_depth_is_irrelevant(picture):
    box = LineBox(20, 50, 40, 12, 0.1)
    strip = cut_line(picture, box)
    assert strip[:, 10:60].all()
    assert not strip[:, -40:].any()
    np.testing.assert_allclose(cut_line(picture.astype(np.uint16) * 256, box), strip.astype(int), atol=1)
