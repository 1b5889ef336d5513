from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from coilsight.reports.coil_map import coil_map
from coilsight.schema import DEFECTS, GAPS


def lanes(svg):
    return ElementTree.fromstring(svg).findall("g")


def centres(lane):
    """Marks' centres as shares of the side's length and width."""
    strip = lane.find("rect").attrib
    return [
        tuple(
            (float(mark.get(start)) + float(mark.get(size)) / 2) / float(strip[size])
            for start, size in (("x", "width"), ("y", "height"))
        )
        for mark in lane.find("g").iter("rect")
    ]


def test_defects_and_gaps_lie_where_they_are_on_their_own_side():
    defects = pl.DataFrame({"side": ["top", "both"], "down_m": [25.0, 50], "cross_mm": [100.0, 900]})
    gaps = pl.DataFrame({"side": ["bottom"], "from_m": [10.0], "to_m": [20.0], "reason": ["lost"]})
    top, bottom = lanes(coil_map(defects, gaps, length=100, width=1000))
    np.testing.assert_allclose(centres(top), [(0.25, 0.1), (0.5, 0.9)], atol=0.002)
    np.testing.assert_allclose(centres(bottom), [(0.5, 0.9)], atol=0.002)
    assert top.find("rect[@class='gap']") is None
    gap, strip = bottom.find("rect[@class='gap']"), bottom.find("rect")
    assert float(gap.get("x")) == float(gap.get("width")) == pytest.approx(float(strip.get("width")) / 10)


def test_positions_outside_the_coil_stay_on_the_map():
    defects = pl.DataFrame({"down_m": [-5.0, 900, None], "cross_mm": [-400.0, None, 3]})
    shown = np.array(centres(lanes(coil_map(defects, length=100, width=1000))[0]))
    assert len(shown) == 2 and (np.abs(shown - 0.5) < 0.501).all()


@pytest.mark.parametrize("in_pixels", [False, True])
def test_a_clean_coil_of_unknown_size_has_an_empty_map(in_pixels):
    svg = coil_map(pl.DataFrame(schema=DEFECTS), pl.DataFrame(schema=GAPS), in_pixels=in_pixels)
    assert [centres(lane) for lane in lanes(svg)] == [[], []]


def test_a_crowded_coil_stays_small_and_keeps_its_offender():
    down = np.random.default_rng(0).uniform(0, 1000, 200_000)
    defects = pl.DataFrame({"down_m": down, "cross_mm": down[::-1], "offender": np.arange(200_000) == 77})
    gaps = pl.DataFrame({"from_m": down[:20_000], "to_m": down[:20_000] + 0.01})
    svg = coil_map(defects, gaps, length=1000, width=1000)
    assert len(svg) < 150_000
    assert "200,000 defects" in svg and svg.count('class="offender"') == 2


def test_class_names_stay_text():
    defects = pl.DataFrame({"down_m": [1.0], "cross_mm": [1.0], "class": ["<script>"]})
    assert "&lt;script&gt;" in coil_map(defects) and "<script>" not in coil_map(defects)
