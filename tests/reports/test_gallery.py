import re

import numpy as np

from coilsight.reports.gallery import Card, Picture, gallery
from coilsight.reports.text import number, percent


def test_the_outline_follows_the_mask():
    mask = np.zeros((10, 12), bool)
    mask[2:5, 3:12] = True
    html = gallery([Card(Picture.of(mask * np.uint8(99), mask), "<b>")])
    assert re.search(r'<path d="(.*?)"', html)[1] == "M3 2H12M3 5H12M3 2V5M12 2V5"
    assert "&lt;b&gt;" in html


def test_a_faint_spot_in_sixteen_bits_is_visible():
    pixels = np.full((50, 50), 2000, np.uint16)
    pixels[20:25, 20:25] = 1900
    grey = Picture.of(pixels).grey.astype(int)
    assert 50 < grey[0, 0] < 200 and grey[0, 0] - grey[22, 22] > 20


def test_a_long_thin_scratch_keeps_its_outline_in_a_small_picture():
    mask = np.zeros((40_000, 60), bool)
    mask[:, 30] = True
    picture = Picture.of(np.zeros(mask.shape, np.uint8), mask)
    assert max(picture.grey.shape) == 200 and picture.mask.any(axis=1).all()


def test_rounding_never_hides_a_gap():
    assert [percent(share) for share in (1.0, 0.99999, 1e-6, None)] == ["100%", ">99.9%", "<0.1%", "–"]
    assert [number(value) for value in (1234567, 0.01234, None, "007")] == ["1,234,567", "0.0123", "–", "007"]
