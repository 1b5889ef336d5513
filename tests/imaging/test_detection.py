import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from polars.testing import assert_frame_equal
from support.strips import BOX, blobs, cut, noisy, reference_edges, reference_labels, reference_regions

import coilsight
from coilsight import CoverageWarning, EdgeDetector, InputError, detect
from coilsight.imaging.detection import stages


def regions(frames, threshold, **options):
    return sorted(
        detect(frames, threshold=threshold, flat_field=False, **options).select(*BOX, "area_px").rows()
    )


@given(
    st.integers(1, 600),
    st.sampled_from([1, 2, 3, 62, 63, 64, 65, 66, 127, 128, 129, 130, 200]),
    st.sampled_from([0, 10 / 3, 5.25, 6, 7, 20, 45]),
    st.sampled_from([np.uint8, np.uint16]),
    st.integers(0, 999),
)
def test_equals_the_plain_chain(height, width, threshold, dtype, seed):
    image = blobs((height, width), seed).astype(dtype)
    assert regions(image, threshold) == reference_regions(image, threshold)


@pytest.mark.parametrize("threshold", [20_000, 30_000, 36_000.5, 1e9])
def test_equals_the_plain_chain_over_the_whole_16_bit_range(threshold):
    image = np.random.default_rng(1).integers(0, 65536, (300, 190)).astype(np.uint16)
    assert regions(image, threshold) == reference_regions(image, threshold)


def test_equals_the_plain_chain_on_real_steel(data):
    paths = sorted((data / "neu-det/train/images").iterdir())[::48] + sorted(data.glob("severstal/*/*.jpg"))
    for path in paths:
        image = np.asarray(Image.open(path).convert("L"))
        for threshold in (12, 25):
            assert regions(image, threshold) == reference_regions(image, threshold), path


def test_a_ring_of_4096_rows_swallows_its_island_and_an_open_arch_does_not():
    image = np.full((4400, 300), 100, np.uint8)
    image[101:4195, 20:120] = image[101:4195, 170:270] = 160
    image[111:4185, 30:110] = image[111:4195, 180:260] = 100
    image[2000:2005, 60:65] = image[2000:2005, 210:215] = 30
    found = regions(cut(image, 700), 20)
    assert found == reference_regions(image, 20)
    assert [region[2] for region in found] == [4096, 4096, 7]


def test_stages_show_the_edges_and_regions():
    image = blobs((300, 150))
    edges, filled = stages(image, EdgeDetector(20, flat_field=False))
    assert (edges == reference_edges(image, 20)).all()
    assert (filled == (reference_labels(image, 20) > 0)).all()


@pytest.fixture(scope="module")
def strip():
    rng = np.random.default_rng(3)
    scene = np.linspace(140, 100, 5300)[:, None] * np.ones(1100, np.float32)
    for row, col, height, width in rng.integers([0, 60, 1, 1], [5290, 1000, 90, 40], (150, 4)):
        scene[row : row + height, col : col + width] *= rng.choice([0.6, 1.4])
    scene[200:5200, 500] *= 0.6
    scene[np.arange(1100) < 30 + 10 * np.sin(np.arange(5300) / 150)[:, None]] = 4
    return noisy(scene)


@pytest.mark.parametrize(("rows", "threads"), [(1, 1), (64, 2), (1000, 3), (257, 1)])
def test_frames_and_threads_change_nothing(strip, rows, threads):
    whole = detect(strip, pixel_size=(0.25, 0.5), threads=1)
    assert len(whole) > 100
    for frames in (cut(strip, rows), iter(cut(strip, rows))):
        assert_frame_equal(detect(frames, pixel_size=(0.25, 0.5), threads=threads), whole, check_exact=True)


def test_two_cameras_run_at_once(strip):
    views = [strip, strip[::-1, ::-1]] * 2
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda view: detect(cut(view, 600), threads=2), views))
    for view, table in zip(views, together, strict=True):
        assert_frame_equal(table, detect(view, threads=1), check_exact=True)


def test_bit_depth_changes_nothing(strip):
    low = detect(strip)
    for scale in (16, 256):
        assert_frame_equal(detect(strip.astype(np.uint16) * scale), low, rel_tol=1e-4)


@pytest.mark.parametrize("sigma", [0, 5])
def test_a_faint_spot_in_16_bits_is_found(sigma):
    scene = np.full((200, 300), 2000.0)
    scene[50:56, 70:76] = 1900
    assert detect(noisy(scene, sigma, dtype=np.uint16)).select(BOX).rows() == [(49, 69, 8, 8)]


@pytest.mark.parametrize("inset", [0, 4])
def test_pits_in_the_corners_of_an_odd_image(inset):
    scene = np.full((1999, 8191), 120, np.float32)
    for row in (inset, 1996 - inset):
        for col in (inset, 8188 - inset):
            scene[row : row + 3, col : col + 3] = 50
    assert len(detect(noisy(scene))) == 4


@pytest.mark.parametrize("sigma", [0.3, 1, 4, 15])
def test_sensor_noise_gives_no_candidates(sigma):
    assert detect(noisy(np.full((2000, 2048), 120, np.float32), sigma)).is_empty()


def test_skipped_strip_is_warned_of():
    image = noisy(np.full((400, 300), 120))
    image[100:140] = 0
    with pytest.warns(CoverageWarning, match=r"10\.0%.*row 100 \(dark\)"):
        assert detect(image).is_empty()


def test_no_frames_give_an_empty_table_with_every_column():
    assert detect([]).schema == detect(blobs((50, 50)), threshold=20, flat_field=False).schema


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (np.zeros((9, 9, 3), np.uint8), {}, "grey image"),
        (np.full((9, 9), 0.5), {}, "whole grey levels"),
        ([np.zeros((9, 9), np.uint8), np.zeros((9, 8), np.uint8)], {}, "began with 9 px"),
        (np.zeros((9, 9), np.uint8), {"threshold": float("nan")}, "threshold"),
        (np.zeros((9, 9), np.uint8), {"bits": 12}, "8 bits"),
        ("strip.png", {}, "use inspect"),
    ],
)
def test_bad_input_names_its_cause(frames, options, cause):
    with pytest.raises(InputError, match=cause):
        detect(frames, **options)


def test_every_public_name_exists():
    assert all(callable(getattr(coilsight, name)) for name in coilsight.__all__)


def test_importing_the_package_loads_no_library():
    code = "import sys, coilsight.cli.main; print({'numpy', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
