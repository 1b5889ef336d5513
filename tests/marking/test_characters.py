import numpy as np
from scipy import ndimage
from support.markings import digit_tiles, printed

from coilsight.marking.characters import character_tile, distort, normalise


def slow_normalise(picture):
    y, x = np.indices(picture.shape)
    weights = picture.ravel() / picture.sum()
    row, col = y.ravel() @ weights, x.ravel() @ weights
    spread = np.cov(y.ravel(), x.ravel(), aweights=weights, bias=True)
    shear = spread[0, 1] / spread[0, 0]
    down, across = np.sqrt(spread[0, 0]), np.sqrt(spread[1, 1] - shear * spread[0, 1])
    row_step, col_step = down / 7, np.sqrt(0.7 * across * down) / 7
    i, j = np.indices((32, 32)) - 15.5
    places = [row + i * row_step, col + shear * i * row_step + j * col_step]
    values = ndimage.map_coordinates(picture.astype(float), places, order=1, mode="grid-constant")
    return values * 0.2 * 1024 * row_step * col_step / picture.sum()


def test_normalise_matches_the_obvious_way():
    tiles = distort(digit_tiles([30])[0], np.random.default_rng(0))[:, 3:, 2:27]
    np.testing.assert_allclose(normalise(tiles), [slow_normalise(each).ravel() for each in tiles], atol=1e-3)


def test_an_empty_picture_normalises_to_nothing():
    assert not normalise(np.zeros((1, 28, 28), np.uint8)).any()


def test_a_tile_is_the_same_in_either_polarity_and_at_any_size():
    dark, light = character_tile(printed("4", 30)), character_tile(printed("4", 90, ink=250, ground=90))
    assert np.corrcoef(normalise(np.stack([dark, light])))[0, 1] > 0.9


def test_no_distortion_moves_no_ink():
    tiles = digit_tiles([30])[0]
    assert np.corrcoef(distort(tiles, np.random.default_rng(0), 0.0).ravel(), tiles.ravel())[0, 1] > 0.98
