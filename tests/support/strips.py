"""Plain test strips, and the edge chain written the slow, obvious way."""

import numpy as np
from scipy import ndimage

from coilsight.imaging.findings import Findings
from coilsight.imaging.stream import Stream

BOX = ["row", "col", "height_px", "width_px"]


def noisy(scene, sigma=2.0, seed=0, dtype=np.uint8):
    values = scene + np.random.default_rng(seed).standard_normal(np.shape(scene), np.float32) * sigma
    return np.clip(np.rint(values), 0, np.iinfo(dtype).max).astype(dtype)


def blobs(shape, seed=0, smooth=2.0):
    """A texture whose edges form rings, islands and branches."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), smooth)
    return noisy(110 + 60 * (field > 1.2 * field.std()), 3, seed)


def reference_edges(image, threshold):
    values = image.astype(np.int64)
    gx, gy = (np.abs(ndimage.prewitt(values, axis, mode="nearest")) for axis in (1, 0))
    return np.maximum(np.maximum(gx / 3, gy / 3), (gx + gy) / 4) > threshold


def reference_labels(image, threshold):
    edges = reference_edges(image, threshold)
    edges &= ndimage.convolve(edges.astype(int), np.ones((3, 3), int), mode="constant") > 1
    closed = ndimage.binary_closing(np.pad(edges, 4), np.ones((5, 5)))[4:-4, 4:-4]
    return ndimage.label(ndimage.binary_fill_holes(closed), np.ones((3, 3)))[0]


def reference_regions(image, threshold):
    """Sorted (row, col, height, width, area)."""
    labels = reference_labels(image, threshold)
    areas = np.bincount(labels.ravel())[1:]
    boxes = ndimage.find_objects(labels)
    return sorted(
        (r.start, c.start, r.stop - r.start, c.stop - c.start, area)
        for (r, c), area in zip(boxes, areas, strict=True)
    )


def cut(image, rows):
    return [image[start : start + rows] for start in range(0, len(image), rows)]


def run(frames, detector=None, **options):
    """All findings of a strip, and its stream."""
    stream = Stream(detector, **options)
    frames = [frames] if isinstance(frames, np.ndarray) else frames
    return Findings.join([*map(stream.feed, frames), stream.finish()]), stream
