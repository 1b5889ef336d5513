import numpy as np

from coilsight.imaging.learned.boxes import box_runs


def test_pixels_that_two_strands_claim_count_once():
    spans = np.tile(np.array([[0, 30], [10, 40]], np.int32), (2, 1, 1))
    runs, _ = box_runs(np.array([[0, 15, 1, 35]]), np.array([False]), np.empty((0, 0), np.bool_), spans)
    assert runs.tolist() == [[0, 15, 30], [0, 30, 35]]
