"""The registry of features: name, unit, meaning and formula.

Lengths are in pixel widths, with rows stretched to their true proportion, so a disc measures round on any
camera. Grey values are relative to the strip around the defect, so light and bit depth do not matter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coilsight.imaging.measuring import Sums
from coilsight.imaging.moments import Values, shifted

_TINY = 1e-12
_EDGE_REACH_PX = 64


class _Terms:
    """A set of regions' sums, by key, and the quantities that several formulas share, as attributes."""

    def __init__(self, sums: Sums, aspect: float) -> None:
        self._sums = sums
        self.count = n = sums["shape"][:, 0]
        self.area = n * aspect
        self.length = (sums["bottom"] - sums["top"]) * aspect
        self.width = sums["right"] - sums["left"]

        row, col = sums["shape"][:, 1] / n, sums["shape"][:, 2] / n
        self.row_share, self.col_share = (row + 0.5) * aspect / self.length, (col + 0.5) / self.width
        *_, rr, rc, cc, rrr, rrc, rcc, ccc = shifted(sums["shape"], -row, -col)
        self.rr, self.rc, self.cc = rr * aspect**2 / n, rc * aspect / n, cc / n
        self.major, self.minor = _eigenvalues(self.rr, self.rc, self.cc)
        # The variance within one pixel keeps ratios finite for lines and points.
        self.spread = self.rr + self.cc + (1 + aspect**2) / 12
        self.elongation = _elongation(self.rr + aspect**2 / 12, self.rc, self.cc + 1 / 12)
        scale = n * self.area**1.5
        self.third = (rrr * aspect**3 - 3 * rcc * aspect + 1j * (3 * rrc * aspect**2 - ccc)) / scale
        self.lopsided = (rrr * aspect**3 + rcc * aspect + 1j * (rrc * aspect**2 + ccc)) / scale
        self.second = (self.rr - self.cc + 2j * self.rc) / self.area

        slant = np.arctan(aspect)
        self.perimeter = (
            slant * aspect * sums["runs"]
            + (np.pi / 2 - slant) * sums["entries_down"]
            + np.pi / 4 * np.sin(slant) * (sums["entries_falling"] + sums["entries_rising"])
        )

        self.mean = mean = sums["grey1"] / n
        square, cube = sums["grey2"] / n, sums["grey3"] / n
        self.variance = np.maximum(square - mean * mean, 0)
        self.third_grey = cube - mean * (3 * square - 2 * mean * mean)
        self.fourth_grey = sums["grey4"] / n - mean * (4 * cube - mean * (6 * square - 3 * mean * mean))
        self.energy = sums["gxx"] + sums["gyy"] + _TINY

        self.weight = weight = sums["contrast"][:, 0] + _TINY
        middle = sums["contrast"][:, 1] / weight, sums["contrast"][:, 2] / weight
        *_, rr, rc, cc = shifted(sums["contrast"], -middle[0], -middle[1])
        self.core = (rr / weight + 1 / 12) * aspect**2, rc / weight * aspect, cc / weight + 1 / 12
        _, down, across = shifted(sums["signed"], -row, -col)
        self.shading_down = down * aspect / (weight * np.sqrt(self.rr + aspect**2 / 12))
        self.shading_across = across / (weight * np.sqrt(self.cc + 1 / 12))

    def __getitem__(self, name: str) -> Values:
        return self._sums[name]

    def standardised(self, moment: Values, order: int) -> Values:
        """A central grey moment over the matching power of the deviation; 0 for an even region."""
        return np.where(self.variance > 1e-6, moment / (self.variance + _TINY) ** (order / 2), 0)

    def correlation(self, steps: str) -> Values:
        """The correlation of neighbouring pixels, from their mean squared difference."""
        return np.maximum(1 - self[steps] / (2 * self.count * self.variance + 1e-6), -1)


def _eigenvalues(rr: Values, rc: Values, cc: Values) -> tuple[Values, Values]:
    middle, half = (rr + cc) / 2, np.hypot((rr - cc) / 2, rc)
    return np.maximum(middle + half, 0), np.maximum(middle - half, 0)


def _elongation(rr: Values, rc: Values, cc: Values) -> Values:
    major, minor = _eigenvalues(rr, rc, cc)
    return np.sqrt(major / np.maximum(minor, 1e-3))


def _edge_distance(t: _Terms) -> Values:
    nearest = np.minimum(np.minimum(t["from_left"], t["from_right"]), _EDGE_REACH_PX)
    return np.where(t["bordered"] > 0, nearest, _EDGE_REACH_PX)


class Feature(NamedTuple):
    """One column of the defect table. A feature whose definition changes gets a new name."""

    name: str
    unit: str
    meaning: str
    formula: Callable[[_Terms], Values]


_GREY = "background"

# fmt: off
FEATURES = tuple(Feature(*entry) for entry in [
    # Shape
    ("area_px", "pixels", "Number of pixels", lambda t: t.count),
    ("perimeter_px", "px", "Crofton's perimeter, from four directions", lambda t: t.perimeter),
    ("equivalent_diameter_px", "px", "Diameter of a disc of the same area",
     lambda t: np.sqrt(4 / np.pi * t.area)),
    ("thickness_px", "px", "Twice the area over the perimeter", lambda t: 2 * t.area / t.perimeter),
    ("compactness", "", "4π area over perimeter squared; 1 for a disc",
     lambda t: 4 * np.pi * t.area / t.perimeter**2),
    ("box_length_px", "px", "Extent along the strip", lambda t: t.length),
    ("box_width_px", "px", "Extent across the strip", lambda t: t.width),
    ("box_aspect", "", "Extent along over extent across", lambda t: t.length / t.width),
    ("extent", "", "Share of the box that is filled", lambda t: t.area / (t.length * t.width)),
    ("axis_major_length_px", "px", "Long axis of the ellipse of equal moments", lambda t: 4 * np.sqrt(t.major)),
    ("axis_minor_length_px", "px", "Short axis of that ellipse", lambda t: 4 * np.sqrt(t.minor)),
    ("eccentricity", "", "Of that ellipse; 0 for a disc, near 1 for a line",
     lambda t: np.sqrt((t.major - t.minor) / (t.major + _TINY))),
    ("elongation", "", "Long axis over short axis, taking pixels as areas", lambda t: t.elongation),
    ("orientation", "rad", "Angle of the long axis from the rolling direction",
     lambda t: np.arctan2(2 * t.rc, t.rr - t.cc) / 2),
    ("alignment", "", "1 for a line along the strip, -1 across it, 0 for a disc",
     lambda t: (t.rr - t.cc) / t.spread),
    ("centroid_offset_down", "", "Centroid's place along the box, from -0.5 to 0.5", lambda t: t.row_share - 0.5),
    ("centroid_offset_across", "", "Centroid's place across the box", lambda t: t.col_share - 0.5),
    ("area_convex_px", "pixels", "Number of pixels in the convex hull", lambda t: t["hull_area"]),
    ("solidity", "", "Share of the convex hull that is filled", lambda t: t.count / t["hull_area"]),
    ("convexity", "", "Hull's perimeter over the region's", lambda t: t["hull_perimeter"] / t.perimeter),
    ("feret_diameter_max_px", "px", "Greatest caliper width",
     lambda t: np.minimum(t["feret_max"], np.hypot(t.length, t.width))),
    ("feret_diameter_min_px", "px", "Smallest caliper width", lambda t: t["feret_min"]),
    ("runs_per_row", "", "Separate stretches in a row; above 1 for branched shapes",
     lambda t: t["runs"] / (t["bottom"] - t["top"])),
    ("run_length_max_px", "px", "Longest stretch in a row", lambda t: t["run_max"]),
    ("run_length_variation", "", "Standard deviation of the stretches over their mean",
     lambda t: np.sqrt(np.maximum(t["run_squares"] * t["runs"] / t.count**2 - 1, 0))),
    ("moments_hu_0", "", "Hu's first invariant: spread", lambda t: (t.rr + t.cc) / t.area),
    ("moments_hu_1", "", "Hu's second invariant: stretch", lambda t: np.abs(t.second) ** 2),
    ("moments_hu_2", "", "Hu's third invariant: threefold asymmetry", lambda t: np.abs(t.third) ** 2),
    ("moments_hu_3", "", "Hu's fourth invariant: lopsidedness", lambda t: np.abs(t.lopsided) ** 2),
    ("moments_hu_4", "", "Hu's fifth invariant", lambda t: (t.third * t.lopsided.conj() ** 3).real),
    ("moments_hu_5", "", "Hu's sixth invariant", lambda t: (t.second * t.lopsided.conj() ** 2).real),
    ("moments_hu_6", "", "Hu's seventh invariant; changes sign in a mirror",
     lambda t: (t.third * t.lopsided.conj() ** 3).imag),
    ("edge_distance_px", "px", "To the strip's nearer edge, at most 64; small for an edge crack", _edge_distance),
    # Grey level
    ("intensity_mean", _GREY, "Mean grey level", lambda t: 1 + t.mean),
    ("intensity_min", _GREY, "Darkest pixel", lambda t: 1 + t["darkest"]),
    ("intensity_max", _GREY, "Brightest pixel", lambda t: 1 + t["brightest"]),
    ("intensity_std", _GREY, "Standard deviation", lambda t: np.sqrt(t.variance)),
    ("intensity_skewness", "", "Skewness", lambda t: t.standardised(t.third_grey, 3)),
    ("intensity_kurtosis", "", "Kurtosis; 3 for a normal distribution", lambda t: t.standardised(t.fourth_grey, 4)),
    ("intensity_p10", _GREY, "10th percentile, in steps of 1/128 up to 4", lambda t: t["p10"]),
    ("intensity_p25", _GREY, "25th percentile", lambda t: t["p25"]),
    ("intensity_median", _GREY, "Median", lambda t: t["p50"]),
    ("intensity_p75", _GREY, "75th percentile", lambda t: t["p75"]),
    ("intensity_p90", _GREY, "90th percentile", lambda t: t["p90"]),
    ("intensity_entropy", "bit", "Entropy of the histogram", lambda t: t["entropy"]),
    ("intensity_uniformity", "", "Sum of the histogram's squared shares", lambda t: t["uniformity"]),
    ("dark_share", "", "Share of pixels over 10% darker than the background", lambda t: t["dark"] / t.count),
    ("bright_share", "", "Share of pixels over 10% brighter", lambda t: t["bright"] / t.count),
    ("black_share", "", "Share of pixels over 75% darker; high for a hole", lambda t: t["black"] / t.count),
    ("contrast_mean", _GREY, "Mean absolute difference from the background", lambda t: t.weight / t.count),
    ("contrast_polarity", "", "-1 if all darker than the background, 1 if all brighter",
     lambda t: t["grey1"] / t.weight),
    ("contrast_to_noise", "", "Mean contrast over the roughness of the surroundings",
     lambda t: t.weight / t.count / (t["surround"] + 0.005)),
    ("contrast_elongation", "", "Elongation, with pixels weighted by contrast", lambda t: _elongation(*t.core)),
    ("contrast_spread", "", "Spread of the contrast over that of the region; above 1 for a ring",
     lambda t: (t.core[0] + t.core[2]) / t.spread),
    ("shading_down", "", "Brighter toward the tail than the head, as a dent is", lambda t: t.shading_down),
    ("shading_across", "", "Brighter on the right than the left", lambda t: t.shading_across),
    ("surround_roughness", _GREY, "Mean absolute deviation of the surroundings", lambda t: t["surround"]),
    # Gradient and texture
    ("gradient_mean", _GREY, "Mean Prewitt magnitude; a step of s gives s", lambda t: t["gradient"] / t.count),
    ("gradient_max", _GREY, "Greatest Prewitt magnitude", lambda t: t["gradient_max"]),
    ("gradient_std", _GREY, "Its standard deviation",
     lambda t: np.sqrt(np.maximum(t.energy / t.count - (t["gradient"] / t.count) ** 2, 0))),
    ("gradient_across_share", "", "Share of the gradient's energy across the strip", lambda t: t["gxx"] / t.energy),
    ("gradient_coherence", "", "1 if all gradients are parallel, 0 if in all directions",
     lambda t: np.hypot(t["gxx"] - t["gyy"], 2 * t["gxy"]) / t.energy),
    ("gradient_steep_share", "", "Share of pixels with a magnitude above 0.15", lambda t: t["steep"] / t.count),
    ("gradient_sharpness", "", "Greatest magnitude over the range of grey levels",
     lambda t: t["gradient_max"] / (t["brightest"] - t["darkest"] + 0.01)),
    ("texture_laplacian", _GREY, "Mean absolute Laplacian", lambda t: t["laplacian"] / t.count),
    ("texture_contrast_across", _GREY, "Root mean square difference from the pixel to the right",
     lambda t: np.sqrt(t["step_across"] / t.count)),
    ("texture_contrast_down", _GREY, "Root mean square difference from the pixel below",
     lambda t: np.sqrt(t["step_down"] / t.count)),
    ("texture_correlation_across", "", "Likeness of neighbours across the strip, from -1 to 1",
     lambda t: t.correlation("step_across")),
    ("texture_correlation_down", "", "Likeness of neighbours along the strip", lambda t: t.correlation("step_down")),
])
# fmt: on

FEATURE_NAMES = tuple(feature.name for feature in FEATURES)


def feature_matrix(sums: Sums, aspect: float) -> NDArray[np.float32]:
    """(features, regions), for pixels that are `aspect` times as long as they are wide."""
    matrix = np.empty((len(FEATURES), len(sums)), np.float32)
    for start in range(0, len(sums), 2048):  # Few enough records to stay in the cache.
        terms = _Terms(sums[start : start + 2048], aspect)
        for values, feature in zip(matrix[:, start : start + 2048], FEATURES, strict=True):
            values[:] = feature.formula(terms)
    return matrix
