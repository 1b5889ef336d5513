import numpy as np
from scipy import ndimage

from coilsight.recognition.repeats import fingerprint, repeat_groups


def test_exposures_of_one_piece_group_and_a_shared_strip_edge_does_not():
    rng = np.random.default_rng(0)
    shots = []
    for _ in range(10):
        piece = 1 + ndimage.gaussian_filter(rng.normal(size=(120, 160)), 3)
        piece[:, :30] = 0.05
        shots += [
            np.roll(piece, shift, 0) * light + rng.normal(5, 1, piece.shape)
            for shift, light in ((0, 60), (1, 150))
        ]
    shots += [np.zeros((1, 1)), np.full((50, 50), 255)]
    groups = repeat_groups(np.array([fingerprint(shot) for shot in shots]))
    assert groups.tolist() == [*np.repeat(range(10), 2), 10, 11]
