"""Several cameras side by side: one measure across the strip, and no defect counted twice."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from coilsight.line.settings import CameraSettings


class Across:
    """The cameras of one side. Places are on the line's own axis, on which each view begins at its `cross_mm`."""

    def __init__(self, cameras: Sequence[CameraSettings]) -> None:
        self.cameras = sorted(cameras, key=lambda camera: camera.cross_mm)
        self._ends_mm = {camera.name: camera.cross_mm for camera in cameras}
        self._strip_mm: dict[str, tuple[float, float] | None] = dict.fromkeys(self._ends_mm)

    def note(self, camera: CameraSettings, width_px: int, edges_px: tuple[int, int] | None) -> None:
        """Take a camera's width, and the columns between which it now sees strip."""
        self._ends_mm[camera.name] = camera.cross_mm + width_px * camera.pixel_mm.across_mm
        self._strip_mm[camera.name] = None
        if edges_px:
            near, far = sorted(self.place_mm(camera, np.array(edges_px)).tolist())
            self._strip_mm[camera.name] = near, far

    def place_mm(self, camera: CameraSettings, cols: np.ndarray) -> np.ndarray:
        """Where columns of a camera's image lie."""
        within = cols * camera.pixel_mm.across_mm
        return self._ends_mm[camera.name] - within if camera.mirrored else camera.cross_mm + within

    def share_mm(self, camera: CameraSettings) -> tuple[float, float]:
        """The part for which this camera reports defects. Neighbours divide their overlap in the middle."""
        middles = [
            (self._ends_mm[near.name] + far.cross_mm) / 2 if self._ends_mm[near.name] > far.cross_mm else None
            for near, far in pairwise(self.cameras)
        ]
        low, high = [None, *middles, None][(at := self.cameras.index(camera)) : at + 2]
        return -math.inf if low is None else low, math.inf if high is None else high

    def shift_mm(self, camera: CameraSettings) -> float:
        """From the strip's edge to where the strip begins in this camera's image."""
        own, seen = self._strip_mm[camera.name], self._seen()
        return own[0] - min(near for near, _ in seen.values()) if own and seen else 0.0

    def is_beside_strip(self, camera: CameraSettings) -> bool:
        """Whether another camera sees the strip end before this one's view begins, as on a narrow coil."""
        for other in self.cameras:
            if other != camera and (strip := self._strip_mm[other.name]):
                if other.cross_mm < camera.cross_mm:
                    if strip[1] < min(self._ends_mm[other.name] - 1, self.share_mm(camera)[0]):
                        return True
                elif strip[0] > max(other.cross_mm + 1, self.share_mm(camera)[1]):
                    return True
        return False

    def unseen_lanes_mm(self) -> list[tuple[float, float]]:
        """The spaces between neighbouring views into which the strip is seen to reach."""
        lanes = []
        for near, far in pairwise(self.cameras):
            low, high = self._ends_mm[near.name], far.cross_mm
            before, after = self._strip_mm[near.name], self._strip_mm[far.name]
            if high - low > near.pixel_mm.across_mm and (
                (before and before[1] >= low - 1) or (after and after[0] <= high + 1)
            ):
                lanes.append((low, high))
        return lanes

    def width_mm(self, seen_mm: Mapping[str, float]) -> float | None:
        """The strip's width, from the width that each camera sees of it."""
        views = [camera for camera in self.cameras if seen_mm.get(camera.name)]
        overlaps = sum(
            min(self._ends_mm[near.name] - far.cross_mm, seen_mm[near.name], seen_mm[far.name])
            for near, far in pairwise(views)
        )
        return sum(seen_mm[camera.name] for camera in views) - overlaps if views else None

    def _seen(self) -> dict[str, tuple[float, float]]:
        return {name: strip for name, strip in self._strip_mm.items() if strip}
