import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coilsight.imaging.learned.boxes import box_runs, elect
from coilsight.imaging.learned.candidates import Candidates, settle


def candidate(top, left, bottom, right, kind=0, logit=2.0, tile=0):
    runs = np.array([[row, left, right] for row in range(top, bottom)])
    logits = np.where(np.arange(2) == kind, logit, -9.0)[None]
    box = np.array([[top, left, bottom, right]], float)
    return Candidates(box, logits, np.array([tile]), runs, np.array([0, len(runs)]))


def extents(found):
    regions = (found.runs[start:stop] for start, stop in zip(found.offsets, found.offsets[1:], strict=False))
    return sorted((runs[0, 0], runs[:, 1].min(), runs[-1, 0] + 1, runs[:, 2].max()) for runs in regions)


def settled(*parts):
    return extents(settle(Candidates.stack(list(parts)), math.inf)[0])


def painted(runs, shape=(40, 40)):
    mask = np.zeros(shape, int)
    for row, start, stop in runs:
        mask[row, start:stop] += 1
    return mask


def test_cells_that_agree_elect_one_averaged_box():
    boxes = np.array([[0, 0, 100, 100], [0, 0, 100, 110], [0, 0, 100, 104], [0, 200, 50, 250]], float)
    leaders, voted = elect(boxes, np.full(4, 0.5), np.array([0, 0, 1, 0]), 10)
    assert leaders.tolist() == [0, 3]
    assert voted.tolist() == [[0, 0, 100, 105], [0, 200, 50, 250]]


def test_tiny_boxes_a_pixel_apart_are_one_defect():
    boxes = np.array([[10, 10, 12, 12], [11, 12, 13, 14]], float)
    assert elect(boxes, np.ones(2), np.zeros(2, np.int64), 10)[0].tolist() == [0]


def test_regions_are_masks_or_else_boxes_and_stay_on_the_strip():
    mask = np.zeros((40, 40), bool)
    mask[5:8, 3:20:2] = True
    spans = np.tile(np.array([[4, 12], [15, 36]], np.int32), (40, 1, 1))
    strip = painted([(row, *span) for row in range(40) for span in spans[row]])
    boxes = np.array([[4, 2, 9, 22], [4, 2, 9, 22], [20, 30, 25, 40]])
    runs, offsets = box_runs(boxes, np.array([True, False, True]), mask, spans)
    outline, box, unmarked = (painted(part) for part in np.split(runs, offsets[1:-1]))
    assert (outline == mask * strip).all()
    assert (box == painted([(row, 2, 22) for row in range(4, 9)]) * strip).all()
    assert (unmarked == painted([(row, 30, 36) for row in range(20, 25)])).all()


@given(st.lists(st.tuples(*[st.integers(0, 19)] * 2, *[st.integers(1, 20)] * 2), min_size=1, max_size=6))
def test_a_union_has_each_pixel_once(boxes):
    parts = Candidates.stack([candidate(row, col, row + rows, col + cols) for row, col, rows, cols in boxes])
    runs = parts.united().runs
    assert (painted(runs) == (painted(parts.runs) > 0)).all()
    assert ((np.diff(runs[:, 0]) > 0) | (runs[1:, 1] > runs[:-1, 2])).all()


def test_short_neighbours_stay_apart_and_long_chains_join():
    assert len(settled(candidate(0, 0, 80, 9), candidate(70, 0, 150, 9))) == 2
    chain = [candidate(top, 0, top + 150, 9) for top in (0, 140, 280)]
    assert settled(*chain) == [(0, 0, 430, 9)]
    assert len(settled(*chain, candidate(420, 0, 500, 9, kind=1), candidate(0, 12, 150, 20))) == 3


def test_a_doubtful_candidate_bridges_nothing_and_vanishes_inside_a_long_defect():
    ends = candidate(0, 0, 150, 9), candidate(280, 0, 430, 9)
    assert len(settled(*ends, candidate(140, 0, 290, 9, logit=-3))) == 3
    assert settled(*ends, candidate(140, 0, 290, 9), candidate(100, 0, 200, 9, logit=-3)) == [(0, 0, 430, 9)]


def test_two_tiles_views_of_one_defect_become_one():
    assert settled(candidate(0, 0, 100, 50), candidate(30, 0, 130, 50, tile=1)) == [(0, 0, 130, 50)]
    assert settled(candidate(0, 0, 50, 50), candidate(2, 0, 52, 50, kind=1, logit=1, tile=1)) == [
        (0, 0, 50, 50)
    ]


def test_a_chain_waits_whole_while_its_end_is_open():
    parts = [candidate(0, 50, 20, 60), candidate(0, 0, 80, 9), candidate(70, 0, 150, 9)]
    done, cut, waiting = settle(Candidates.stack(parts), 140)
    assert extents(done) == [(0, 50, 20, 60)] and not cut.any()
    assert len(waiting.boxes) == 2


def test_an_overlong_defect_with_breaks_is_cut_into_parts_that_touch():
    whole = candidate(0, 0, 5000, 3)
    dotted = whole._replace(runs=whole.runs[::2], offsets=np.array([0, 2500]))
    done, cut, waiting = settle(dotted, 4900)
    assert cut.tolist() == [True]
    assert waiting.runs[0, 0] == done.runs[-1, 0] + 1
