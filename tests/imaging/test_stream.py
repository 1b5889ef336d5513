import tracemalloc

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from support.strips import BOX, cut, noisy, run

from coilsight import EdgeDetector, Findings, Frame, InputError, Stream


def plain(rows, width=400, level=120.0):
    return np.full((rows, width), level, np.float32)


def gaps(findings):
    return findings.gaps.select("from_row", "to_row", "reason").rows()


def test_a_50_m_scratch_is_seen_while_it_passes_and_ends_as_one_row():
    scene = plain(100_000, 192)
    scene[:, 90] = 95
    stream = Stream(pixel_size=(0.5, 0.5), crops=True)
    parts = [stream.feed(frame) for frame in cut(noisy(scene), 1000)]
    assert next(i for i, part in enumerate(parts) if len(part.passing)) <= 5
    assert sum(map(len, parts)) == 0
    found = stream.finish()
    (scratch,) = found.defects.to_dicts()
    assert (scratch["row"], scratch["length_mm"], scratch["down_m"]) == (0, 50_000, 25)
    assert scratch["area_px"] == pytest.approx(300_000, rel=0.001)
    assert scratch["axis_major_length_px"] == pytest.approx(4 * 100_000 / 12**0.5, rel=0.001)
    assert np.diff(found.runs(0)[:, 1:]).sum() == scratch["area_px"]


def test_long_branches_join_and_neighbours_stay_apart():
    scene = plain(14_000)
    scene[100:12_000, [50, 120, 300]] = 60
    scene[9000, 50:120] = 60
    scene[4351:4356, 200:205] = 60
    found, _ = run(cut(noisy(scene), 900))
    assert sorted(found.defects.select(BOX).rows()) == [
        (99, 49, 11902, 73),
        (99, 299, 11902, 3),
        (4350, 199, 7, 7),
    ]


def test_falling_light_and_vignetting_add_no_candidates_and_hide_none():
    light = np.linspace(1, 0.7, 6000)[:, None] * (1 - 0.5 * np.linspace(-1, 1, 2048) ** 2)
    scene = 0.16 * noisy(plain(6000, 2048, 1000), 20, 5, np.uint16)
    for row in (100, 5800):
        for col in (20, 1000, 2020):
            scene[row : row + 6, col : col + 6] *= 0.72
    for detector in (EdgeDetector(), EdgeDetector(threshold=20)):
        found, stream = run(noisy(scene * light, 1), detector)
        assert (len(found), stream.coverage) == (6, 1)
        assert np.ptp(found.defects["intensity_p25"].to_numpy()) < 0.04


def test_a_large_stain_is_one_clean_region():
    scene = noisy(plain(1500, 1500), 4).astype(float)
    scene[560:760, 300:900] *= 0.45
    assert run(noisy(scene, 0.5))[0].defects.select(BOX).rows() == [(559, 299, 202, 602)]


def test_black_and_saturated_rows_are_gaps_and_not_defects():
    image = noisy(plain(2000))
    image[252:260], image[1000:1600] = 0, 255
    found, stream = run(cut(image, 100), pixel_size=(1, 2))
    assert gaps(found) == [(252, 260, "dark"), (1000, 1600, "saturated")]
    assert found.gaps.select("from_m", "to_m").row(1) == (2.0, 3.2)
    assert (len(found), stream.coverage) == (0, pytest.approx(1 - 608 / 2000))


@pytest.mark.parametrize(("level", "full"), [(2000, 4095), (32_000, 65_520), (500, 1023)])
def test_saturation_is_recognised_at_any_depth(level, full):
    image = noisy(plain(900, level=level), 9, dtype=np.uint16)
    image[500:600] = full
    assert gaps(run(image)[0]) == [(500, 600, "saturated")]


@pytest.mark.parametrize("start", [0, 700])
def test_a_lamp_that_is_off_is_a_gap_despite_the_black_level(start):
    scene = plain(1500)
    scene[start : start + 100] = 10
    found, _ = run(noisy(scene, 1))
    assert (len(found), gaps(found)) == (0, [(start, start + 100, "dark")])


@pytest.mark.parametrize("value", [0, 255])
def test_a_blind_camera_covers_nothing(value):
    found, stream = run(np.full((700, 300), value, np.uint8))
    assert (len(found), stream.coverage) == (0, 0)


@pytest.mark.parametrize("threshold", [1, 12, 20])
def test_a_flood_is_a_gap(threshold):
    found, stream = run(noisy(plain(3000, 1000), 10), EdgeDetector(threshold))
    assert (len(found), gaps(found), stream.coverage) == (0, [(0, 3000, "flood of candidates")], 0)


def test_a_burst_of_noise_does_not_raise_the_threshold_over_itself():
    image = noisy(plain(2048))
    image[1024:1280] = noisy(plain(256), 25)
    assert gaps(run(image)[0]) == [(1024, 1280, "flood of candidates")]


def test_glare_over_part_of_the_width_is_a_gap():
    image = noisy(plain(1024, 2000))
    image[256:512, 500:1100] = 255
    assert gaps(run(image)[0]) == [(256, 512, "glare")]


def test_a_lost_frame_and_a_short_buffer_leave_positions_right():
    scene = plain(5000)
    scene[4500:4510, 100:110] = scene[1800:1810, 100:110] = 40
    buffers = cut(noisy(scene), 1000)
    frames = [Frame(buffers[0], 0), Frame(buffers[1], 1000, valid_rows=300), Frame(buffers[2], 2000)]
    found, stream = run([*frames, Frame(buffers[4], 4000)], pixel_size=(1, 1))
    assert gaps(found) == [(1300, 2000, "lost frames"), (3000, 4000, "lost frames")]
    assert found.defects.select("row", "down_m").rows() == [(4499, 4.505)]
    assert (stream.length_m, stream.coverage) == (5, pytest.approx(0.66))


def test_positions_come_from_the_encoder():
    scene = plain(1000)
    scene[700:710, 100:110] = 40
    first, second = cut(noisy(scene), 500)
    found, stream = run([Frame(first, position_m=0), Frame(second, position_m=0.52)], pixel_size=(1, 1))
    assert (found.defects["down_m"].item(), stream.length_m) == (0.725, 1.02)


def test_skipping_is_instant_and_allowed_before_the_first_frame():
    stream = Stream()
    found = Findings.join(
        [stream.skip(10**12, "unreadable"), stream.feed(noisy(plain(300))), stream.finish()]
    )
    assert gaps(found) == [(0, 10**12, "unreadable")]


def test_flush_shows_a_defect_in_the_last_rows_and_changes_nothing():
    scene = plain(900)
    scene[290:300, 100:110] = 40
    image = noisy(scene)
    stream = Stream()
    parts = [stream.feed(image[:300]), stream.flush(), stream.feed(image[300:]), stream.finish()]
    assert (len(parts[0]), len(parts[1])) == (0, 0)
    assert parts[1].passing.defects.select("defect", *BOX).rows() == [(0, 289, 99, 11, 12)]
    assert_frame_equal(Findings.join(parts).defects, run(image)[0].defects)


@pytest.mark.parametrize("rows", [50, 700])
def test_the_camera_may_reuse_its_buffer(rows):
    scene = plain(2100)
    scene[600:1500, 100:110] = 40
    image, buffer = noisy(scene), np.empty((rows, 400), np.uint8)

    def refilled():
        for frame in cut(image, rows):
            buffer[:] = frame
            yield buffer
            buffer[:] = 0

    assert_frame_equal(run(refilled())[0].defects, run(image)[0].defects)


def test_memory_does_not_grow_with_the_strip():
    scene = plain(1000, 512)
    scene[:, 200] = scene[500:510, 50:60] = 60
    frame = noisy(scene)

    def peak(frames):
        stream = Stream()
        tracemalloc.start()
        for _ in range(frames):
            stream.feed(frame)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    run([frame] * 10)
    assert peak(200)[0] < 1.2 * peak(20)[0]


def test_calibration_removes_a_weak_pixel():
    scene = plain(600)
    scene[:, 77] *= 0.8
    blank = noisy(scene, seed=1)
    scene[300:305, 75:80] *= 0.5
    assert run(noisy(scene))[0].defects["height_px"].to_list() == [600]
    assert run(noisy(scene), calibration=blank)[0].defects["height_px"].to_list() == [7]


def test_crops_hold_the_pixels_and_the_mask():
    scene = plain(1400)
    scene[250:262, 5:15] = scene[300:1300, 300] = 40
    image = noisy(scene)
    found, _ = run(cut(image, 64), crops=True)
    small, long = found.crop(0), found.crop(1)
    assert (small.row, small.col, small.mask.sum()) == (233, 0, found.defects["area_px"][0])
    assert (small.pixels == image[233:279, :32]).all()
    assert (long.row_step, long.col_step) == (3, 1)
    assert (long.pixels == image[283:1317:3, 283:318]).all()


def test_frames_out_of_order_and_after_the_end_are_refused():
    stream, frame = Stream(), noisy(plain(10))
    stream.feed(frame)
    with pytest.raises(InputError, match="begins at row 5"):
        stream.feed(Frame(frame, 5))
    stream.finish()
    with pytest.raises(InputError, match="finished"):
        stream.feed(frame)


@pytest.mark.parametrize("blur_px", [1, 200])
def test_a_lamp_that_fails_over_part_of_the_width_leaves_a_gap_until_it_is_back(blur_px):
    scene = np.full((3072, 1024), 120.0)
    scene[1024:2048] *= np.clip((600 - np.arange(1024)) / blur_px, 0.02, 1)
    for rows in (3072, 100):
        assert gaps(run(cut(noisy(scene), rows))[0]) == [(1024, 2048, "part of the width dark")]


def test_a_strip_that_arrives_late_or_tapers_leaves_no_gap():
    rows, cols = np.ogrid[:4096, :1024]
    scene = np.where(abs(cols - 512) < 300 - np.maximum(rows - 1024, 0) / 15, 130.0, 25)
    scene[:512] = 25
    assert gaps(run(noisy(scene, 0.5))[0]) == []


def test_nothing_but_noise_is_a_gap_under_the_default_threshold():
    snow = np.random.default_rng(0).integers(0, 256, (1000, 512), np.uint8)
    assert gaps(run(snow)[0]) == [(0, 1000, "noise")]
    assert run(noisy(np.full((1000, 512), 120.0), 25))[1].coverage == 1


def test_saturation_is_noticed_at_once_where_a_dim_head_hid_the_bit_depth():
    image = noisy(np.full((2500, 512), 500.0), 6, dtype=np.uint16)
    image[1024:1700] = 4095
    found, stream = run(image)
    assert (gaps(found), stream.bits) == ([(1024, 1700, "saturated")], 12)


def test_a_threshold_from_deeper_images_is_a_gap_and_not_clean_strip():
    def reasons(level, threshold):
        stream = Stream(EdgeDetector(threshold))
        return gaps(Findings.join([stream.feed(noisy(plain(600, level=level))), stream.finish()]))

    assert reasons(120.0, 15 * 16) == [(0, 600, "threshold too high")]
    assert reasons(40.0, 100) == []  # A bright defect can still reach it.
