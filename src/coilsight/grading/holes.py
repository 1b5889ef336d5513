"""Counting a hole once, although the cameras above, below and against the light each report it."""

import numpy as np

from coilsight.grading.sets import SIZE_COLUMNS, STRIP_POSITION, DefectSets, Floats, Ints, Labels, Mask
from coilsight.schema import HOLE

REACH_MM = 20.0
"""How far two cameras may disagree about the centre of one hole."""


def _pairs(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """The places of the points that are each other's nearest, and within reach."""
    if not (len(first) and len(second)):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    from scipy.spatial import KDTree

    distance, nearest = KDTree(second).query(first)
    mutual = KDTree(first).query(second[nearest])[1] == np.arange(len(first))
    paired = np.flatnonzero(mutual & (distance <= REACH_MM))
    return paired, nearest[paired]


def _on_both_sides(sets: DefectSets, rows: Mask) -> DefectSets:
    """These rows now stand for several cameras, so a rule about one camera is left open."""
    sides, cameras = sets.labels("side"), sets.labels("camera")
    names = tuple(dict.fromkeys([*sides.names, "both"]))
    return sets.replacing(
        side=Labels(np.where(rows, names.index("both"), sides.codes), names),
        camera=Labels(np.where(rows, -1, cameras.codes), cameras.names),
    )


def join_sightings(sets: DefectSets) -> DefectSets:
    """Make one row of the holes that lie at one place on different sides, in a table that lists rows by `camera`.

    The most confident row stays, on the side `both`, with the largest of their sizes. No two rows of one side are
    ever joined, so a coil keeps at least as many holes as any one view shows.
    """
    if sets.position != STRIP_POSITION or "camera" not in sets.table.columns:
        return sets
    classes = sets.labels("class")
    if HOLE not in classes.names:
        return sets
    holes = np.flatnonzero(classes.codes == classes.names.index(HOLE))
    along, across = (sets.numbers(name)[holes] for name in STRIP_POSITION)
    points = np.column_stack([sets.owner[holes] * 2 * REACH_MM, along * 1000, across])
    faces, confidence = np.where(np.isnan(along + across), 0, sets.faces[holes]), sets.numbers("confidence")
    sizes = {name: sets.numbers(name).copy() for name in SIZE_COLUMNS if name in sets.table.columns}
    joined, repeated = np.zeros((2, len(sets.rows)), bool)
    for face, earlier in ((1, [3]), (2, [1, 3])):
        known, new = np.flatnonzero(np.isin(faces, earlier) & ~repeated[holes]), np.flatnonzero(faces == face)
        first, second = _pairs(points[known], points[new])
        twins = np.array([holes[known[first]], holes[new[second]]])
        stays, goes = np.where(confidence[twins[1]] > confidence[twins[0]], twins[::-1], twins)
        joined[stays] = repeated[goes] = True
        for size in sizes.values():
            size[stays] = np.fmax(size[stays], size[goes])
    return _on_both_sides(sets.replacing(**sizes), joined).keep(~repeated) if repeated.any() else sets
