import numpy as np
import pytest
import torch
from support.textured import grey, mark, texture

from coilsight.imaging.learned.examples import CONTRAST_UNIT, Defect, store_examples
from coilsight.imaging.learned.grafts import Graft
from coilsight.imaging.learned.grid import REACH_PX, STRIDE_PX
from coilsight.imaging.learned.muon import orthogonalised
from coilsight.imaging.learned.samples import DEFECT, UNKNOWN, Sampler
from coilsight.imaging.learned.targets import COUNTS, HEAT, REACHES, cell_targets
from coilsight.imaging.learned.training import train_networks


def wide_frame(outlined=True):
    pixels = texture(512, 4096)
    label = mark(pixels, "pit", 300, 3000, 4, 5)
    return store_examples(
        [(grey(pixels), [Defect(0, 300, 3000, 304, 3005, label.mask if outlined else None)])]
    )


def test_examples_do_not_depend_on_light_or_bit_depth_and_are_blank_beside_the_strip():
    pixels = grey(texture(300, 512))
    pixels[:, :100] = 0
    plain, deep = store_examples([(pixels, []), (pixels.astype(np.uint16) * 11, [])])
    assert np.abs(plain.contrast - deep.contrast).max() <= 1
    assert not plain.contrast[:, :100].any()
    assert plain.contrast[:, 130:].std() / CONTRAST_UNIT == pytest.approx(5 / 120, rel=0.1)


def test_a_black_patch_on_the_border_of_a_cutting_is_seen():
    pixels = grey(texture(200, 200))
    pixels[:, :60] = 3
    assert (store_examples([(pixels, [])])[0].contrast[:, :60] < -0.9 * CONTRAST_UNIT).all()


@pytest.mark.parametrize("outlined", [True, False])
def test_a_speck_in_a_wide_frame_is_drawn_often_with_its_labels_on_it(outlined):
    batch = Sampler(wide_frame(outlined)).batch(np.random.default_rng(0), 60, 192)
    assert len(batch.boxes) > 10
    assert set(np.unique(batch.masks)) == {0, DEFECT if outlined else UNKNOWN}
    for picture, _, top, left, bottom, right in batch.boxes:
        light = batch.contrast[int(picture)] + 1
        row, col = int((top + bottom) / 2), int((left + right) / 2)
        assert light[row, col] < 0.7 * np.median(light)
        assert batch.masks[int(picture), row, col]


def test_only_a_class_that_runs_both_ways_is_turned():
    images = []
    for kind, sizes in enumerate([[(60, 4)] * 4, [(60, 4)] * 3 + [(4, 60)]]):
        for height, width in sizes:
            pixels = texture(256, 256)
            mark(pixels, "scratch", 100, 100, height, width)
            images.append((grey(pixels), [Defect(kind, 100, 100, 100 + height, 100 + width)]))
    batch = Sampler(store_examples(images)).batch(np.random.default_rng(0), 300, 256)
    _, kinds, top, left, bottom, right = batch.boxes.T
    wide = right - left > bottom - top
    assert not wide[kinds == 0].any()
    assert wide[kinds == 1].mean() == pytest.approx(0.375, abs=0.08)
    for picture, _, top, left, bottom, right in batch.boxes[kinds >= 0]:
        light = batch.contrast[int(picture)] + 1
        assert light[int((top + bottom) / 2), int((left + right) / 2)] > 1.15 * np.median(light[light != 1])


def test_a_varied_graft_carries_its_outline_and_stays_on_its_border():
    pixels, rng = texture(400, 400), np.random.default_rng(0)
    labels = [mark(pixels, "pit", 30, 30, 360, 30), mark(pixels, "pit", 0, 200, 20, 40)]
    defects = [Defect(0, x.row, x.col, x.row + x.height, x.col + x.width, x.mask) for x in labels]
    marked, host = store_examples([(grey(pixels), defects), (grey(texture(700, 700, 1)), [])])
    for defect, on_border in zip(defects, (False, True), strict=True):
        grafts = (Graft.cut(marked, defect).varied(rng, may_turn=True) for _ in range(40))
        made = [example for graft in grafts if (example := graft.onto(host, rng))]
        assert len(made) > 15
        for contrast, [(_, top, left, bottom, right, mask)] in made:
            assert np.median(contrast[top:bottom, left:right][mask]) < -0.3 * CONTRAST_UNIT
            assert not on_border or min(top, left, 512 - bottom, 512 - right) <= 1


def test_every_box_has_a_fully_hot_cell_that_points_at_it():
    rng = np.random.default_rng(0)
    for _ in range(100):
        corner, size = rng.uniform(0, 90, 2), np.exp(rng.uniform(0, 4.6, 2))
        targets = cell_targets(np.array([[0, 0, *corner, *(corner + size)]], np.float32), 1, 192)[0]
        cell = np.unravel_index(targets[..., HEAT].argmax(), targets.shape[:2])
        centre, reaches = (np.array(cell) + 0.5) * STRIDE_PX, targets[cell][REACHES]
        assert targets[cell][HEAT] == pytest.approx(1)
        assert [*(centre - reaches[:2]), *(centre + reaches[2:])] == pytest.approx(
            [*corner, *(corner + size)], abs=1e-3
        )


def test_a_long_scratch_is_hot_all_along_and_a_cut_defect_is_ignored():
    targets = cell_targets(np.array([[0, 0, 0, 20, 640, 24], [0, -1, 0, 100, 8, 110]], np.float32), 1, 640)[0]
    assert (targets[10:30, 1, HEAT] == 1).all()
    assert targets[..., REACHES].max() == REACH_PX
    assert np.argwhere(targets[..., COUNTS] == 0).tolist() == [[0, 6]]


def test_orthogonalising_keeps_the_singular_vectors():
    matrix = torch.from_numpy(np.random.default_rng(0).standard_normal((24, 144), np.float32))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-3)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.25


def train(**options):
    settings = {"steps": 2, "seconds": 1e9, "seed": 0, "threads": 1, "progress": lambda done: None}
    return train_networks(wide_frame(), 1, **settings | options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA kernels add in no fixed order")
def test_the_seed_fixes_the_weights_on_one_thread_or_two():
    first, again, other = (
        torch.cat([weight.flatten() for weight in train(**options).networks.parameters()])
        for options in ({}, {"threads": 2}, {"seed": 1})
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_time_budget_ends_the_schedule():
    trained = train(steps=10_000, seconds=1e-3)
    assert (trained.steps, trained.planned_steps) == (1, 10_000)
