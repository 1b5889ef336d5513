import numpy as np
import pytest
from scipy import ndimage, stats
from skimage.measure import regionprops
from support.strips import blobs, noisy, reference_labels

from coilsight import detect
from coilsight.imaging.features import FEATURE_NAMES, feature_matrix
from coilsight.imaging.measuring import SUMS, measure_regions
from coilsight.imaging.rows import Rows


def measure(image, mask, aspect=1.0):
    steps = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(int))
    runs = np.column_stack([*np.nonzero(steps == 1), np.nonzero(steps == -1)[1]]).copy(order="C")
    rows = Rows.empty(0, np.zeros(image.shape[1], image.dtype)).extended([image], [np.zeros(len(image))])
    sums = np.zeros(1, SUMS)
    measure_regions(
        sums, runs, np.array([0, len(runs)]), rows.addresses, rows.like, rows.down_m, rows.edges, 0, aspect
    )
    return dict(zip(FEATURE_NAMES, feature_matrix(sums, aspect)[:, 0].tolist(), strict=True))


@pytest.fixture(scope="module")
def scene():
    image = blobs((260, 330), 4, 3)
    image[20:150, 40:140] = noisy(np.full((130, 100), 40), 9)
    return image, reference_labels(image, 20)


def test_there_are_at_least_51_distinct_features():
    assert len(set(FEATURE_NAMES)) == len(FEATURE_NAMES) >= 51


@pytest.mark.parametrize("aspect", [1.0, 4.0, 0.4])
def test_shapes_equal_scikit_image(scene, aspect):
    image, labels = scene
    for region, unscaled in zip(regionprops(labels, spacing=(aspect, 1)), regionprops(labels), strict=True):
        ours = measure(image, labels == region.label, aspect)
        theirs = {
            "area_px": region.num_pixels,
            "area_convex_px": unscaled.area_convex,
            "equivalent_diameter_px": region.equivalent_diameter_area,
            "axis_major_length_px": region.axis_major_length,
            "axis_minor_length_px": region.axis_minor_length,
            "eccentricity": region.eccentricity,
            "extent": region.extent,
            "solidity": region.solidity,
        }
        if aspect == 1:
            theirs["perimeter_px"] = region.perimeter_crofton
            theirs |= {f"moments_hu_{i}": value for i, value in enumerate(region.moments_hu)}
            assert ours["feret_diameter_max_px"] == pytest.approx(region.feret_diameter_max, abs=1)
        assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=1e-5, abs=1e-14)
        if region.eccentricity > 0.01:
            assert np.sin(ours["orientation"] - region.orientation) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_and_gradient_features_equal_plain_numpy(scene, dtype):
    image, labels = scene[0].astype(dtype), scene[1]
    gy, gx = (ndimage.prewitt(image.astype(float), axis, mode="nearest") / 3 for axis in (0, 1))
    laplacian = ndimage.laplace(image.astype(float), mode="nearest")
    across = np.diff(image.astype(float), axis=1, append=image[:, -1:])
    for label in range(1, labels.max() + 1):
        mask = labels == label
        ours = measure(image, mask)
        background = image[mask].max() / ours["intensity_max"]
        grey, gradient = image[mask] / background, np.hypot(gx, gy)[mask] / background
        plain = {
            "intensity_mean": grey.mean(),
            "intensity_min": grey.min(),
            "intensity_std": grey.std(),
            "intensity_skewness": stats.skew(grey),
            "intensity_kurtosis": stats.kurtosis(grey, fisher=False),
            "contrast_mean": np.abs(grey - 1).mean(),
            "black_share": (grey < 0.25).mean(),
            "gradient_mean": gradient.mean(),
            "gradient_max": gradient.max(),
            "gradient_std": gradient.std(),
            "gradient_across_share": (gx[mask] ** 2).sum() / (gx[mask] ** 2 + gy[mask] ** 2).sum(),
            "texture_laplacian": np.abs(laplacian[mask]).mean() / background,
            "texture_contrast_across": np.sqrt((across[mask] ** 2).mean()) / background,
        }
        assert {name: ours[name] for name in plain} == pytest.approx(plain, rel=2e-3, abs=2e-4)
        percentiles = [ours[f"intensity_{name}"] for name in ("p10", "p25", "median", "p75", "p90")]
        expected = np.percentile(grey, [10, 25, 50, 75, 90], method="inverted_cdf")
        assert percentiles == pytest.approx(expected, abs=1 / 255)
        counts = np.unique(grey, return_counts=True)[1]
        if background < 128:
            assert ours["intensity_entropy"] == pytest.approx(stats.entropy(counts, base=2), rel=1e-4)


def test_grey_levels_are_relative_to_the_surroundings():
    scene = np.full((80, 80), 200.0)
    scene[30:50, 30:50] = 100
    for light in (1, 0.4):
        (defect,) = detect(noisy(scene * light, 0.5)).to_dicts()
        assert defect["intensity_median"] == pytest.approx(0.5, abs=0.01)
        assert defect["contrast_polarity"] == pytest.approx(-1, abs=0.02)


def test_a_disc_measures_round_on_oblong_pixels():
    rows, cols = np.ogrid[:60, :160]
    disc = np.hypot(rows - 29.5, (cols - 79.5) * 0.25) <= 5
    image = noisy(np.where(disc, 60, 130))
    (found,) = detect(image, pixel_size=(0.25, 1)).to_dicts()
    assert found["contrast_elongation"] == pytest.approx(1, abs=0.05)
    assert found["elongation"] == pytest.approx(12 / 10.5, abs=0.02)
    assert (found["length_mm"], found["width_mm"]) == (12, 10.5)  # The edge reaches one pixel further.
    assert measure(image, disc, 4.0)["compactness"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("value", [0, 7, 255])
@pytest.mark.parametrize(
    "where", [np.s_[4, 4], np.s_[0, 0], np.s_[3], np.s_[:, 8], np.s_[:], np.s_[::3, ::4]]
)
def test_every_feature_is_finite(value, where):
    mask = np.zeros((9, 9), bool)
    mask[where] = True
    assert np.isfinite(list(measure(np.full((9, 9), value, np.uint8), mask, 4.0).values())).all()
