"""Spotting images that show the same piece of metal, so that validation does not test on what it has seen."""

import numpy as np
from PIL import Image
from scipy import ndimage, sparse

_SIDE, _BORDER = 24, 2
_ALIKE = 0.6
"""Fingerprints of one piece at two exposures mostly correlate above this; one unrelated pair in 1,000 does."""
_ROWS_AT_ONCE = 1024


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """A unit vector of an image's coarse blotches, without its exposure, its shading or any strip edges."""
    picture = Image.fromarray(pixels.astype(np.float32))
    small = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX))
    levels = np.log1p(small + 0.05 * small.mean())
    detail = (levels - ndimage.gaussian_filter(levels, 2))[_BORDER:-_BORDER, _BORDER:-_BORDER]
    for axis in (0, 1):
        detail = detail - np.median(detail, axis, keepdims=True)
    # The root keeps one strong mark from outweighing the rest of the surface.
    values = (np.sign(detail) * np.sqrt(np.abs(detail))).ravel()
    values -= values.mean()
    return values / max(float(np.linalg.norm(values)), 1e-9)


def repeat_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A number for each row of `fingerprints`, shared by images that look like shots of the same piece."""
    starts = range(0, len(fingerprints), _ROWS_AT_ONCE)
    alike = [
        sparse.csr_array(fingerprints[at : at + _ROWS_AT_ONCE] @ fingerprints.T > _ALIKE) for at in starts
    ]
    return sparse.csgraph.connected_components(sparse.vstack(alike), directed=False)[1]
