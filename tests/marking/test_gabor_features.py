import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from coilsight import GaborFeatures, InputError


@pytest.fixture
def pictures():
    return np.random.default_rng(0).random((200, 32, 32))


def papers_functions(angles):
    """Equations 1 to 6 at level 2, pixel by pixel."""
    d = 16
    omega, sigma = np.pi / (np.sqrt(2) * d), d / np.sqrt(2)
    y, x = np.mgrid[:32, :32] + 0.5
    functions = []
    for y0 in (d / 2, 3 * d / 2):
        for x0 in (d / 2, 3 * d / 2):
            for theta in angles:
                along = (x - x0) * np.cos(theta) + (y - y0) * np.sin(theta)
                across = (y - y0) * np.cos(theta) - (x - x0) * np.sin(theta)
                envelope = np.exp(-(along**2 + across**2) / sigma**2)
                functions += [envelope * np.cos(omega * along), envelope * np.sin(omega * along)]
    return np.reshape(functions, (32, -1))


def test_coefficients_solve_each_pictures_least_squares_problem(pictures):
    functions = papers_functions(np.pi * np.arange(4) / 4)
    expected = [np.linalg.lstsq(functions.T, (each - each.mean()).ravel())[0] for each in pictures[:5]]
    features = GaborFeatures().fit(pictures)
    np.testing.assert_allclose(features.transform(pictures[:5]), expected, atol=1e-7)
    filtered = np.dot(expected, functions)
    np.testing.assert_allclose(features.inverse_transform(expected), filtered, atol=1e-9)
    np.testing.assert_array_equal(features.binary(pictures[:5]).reshape(5, -1), filtered > 0)


def test_the_corrected_angles_give_full_rank(pictures):
    assert np.linalg.matrix_rank(papers_functions(2 * np.pi * np.arange(1, 5) / 4)) == 16
    assert np.linalg.matrix_rank(GaborFeatures().fit(pictures).basis_.functions) == 32


@pytest.mark.parametrize(("level", "angles", "count"), [(1, 4, 8), (2, 2, 16), (3, 4, 72)])
def test_a_level_has_two_functions_for_each_tile_and_angle(pictures, level, angles, count):
    features = GaborFeatures(level, angles).fit(pictures.reshape(200, -1))
    assert features.transform(pictures).shape == (200, count) == (200, len(features.get_feature_names_out()))


def test_whitened_coefficients_are_uncorrelated(pictures):
    whitened = GaborFeatures(whiten=True).fit_transform(pictures)
    np.testing.assert_allclose(np.cov(whitened.T, bias=True), np.eye(32), atol=1e-3)


def test_eight_bits_keep_the_reconstruction(pictures):
    exact, small = GaborFeatures().fit(pictures), GaborFeatures(whiten=True, quantise=True).fit(pictures)
    coefficients = small.transform(pictures)
    assert coefficients.dtype == np.int8
    filtered = exact.inverse_transform(exact.transform(pictures))
    assert (small.inverse_transform(coefficients) - filtered).std() < 0.02 * filtered.std()


def test_mistakes_are_named(pictures):
    with pytest.raises(InputError, match="give shape="):
        GaborFeatures().fit(np.ones((3, 30)))
    with pytest.raises(InputError, match="level must be"):
        GaborFeatures(level=0).fit(pictures)
    with pytest.raises(InputError, match=r"\(16, 64\)"):
        GaborFeatures().fit(pictures).transform(pictures.reshape(-1, 16, 64))


def test_it_keeps_scikit_learns_contract():
    check_estimator(GaborFeatures(shape=(1, -1)), on_skip=None)
