"""Least-squares Gabor coefficients of small pictures, after Omidvar and Wilson.

Their angles 2πk/n give every function twice, which makes the normal equations singular; these are πk/n.
"""

import math
from functools import cache
from itertools import product

import numpy as np


class GaborBasis:
    """The Gabor functions that tile a picture at one level, factorised once.

    Level `i` centres an even and an odd function, at each of `angles` directions, on each of `i` x `i` tiles.
    Pictures are rows of pixels. Each is fitted with its mean removed, so zero parts ink from background.
    """

    def __init__(self, shape: tuple[int, int], level: int = 2, angles: int = 4) -> None:
        rows, cols = (np.indices(shape).reshape(2, -1) + 0.5) * level / np.reshape(shape, (2, 1))
        functions = []
        for tile_row, tile_col, turn in product(range(level), range(level), range(angles)):
            # In units of a tile's side, the extent is 1/√2 and the frequency π/√2.
            y, x, angle = rows - tile_row - 0.5, cols - tile_col - 0.5, math.pi * turn / angles
            envelope = np.exp(-2 * (x * x + y * y))
            phase = math.pi / math.sqrt(2) * (x * math.cos(angle) + y * math.sin(angle))
            functions += [envelope * np.cos(phase), envelope * np.sin(phase)]
        self.functions = np.array(functions)
        """One function in each row."""
        # Neighbouring functions are nearly dependent, so factorise them by SVD rather than square their
        # condition number in the normal equations.
        solver = np.linalg.pinv(self.functions)
        self._solver = solver - solver.mean(axis=0)
        self._single_solver = np.ascontiguousarray(self._solver, np.float32)

    def coefficients(self, pictures: np.ndarray) -> np.ndarray:
        """(n, pixels) to (n, functions), in float64 for float64 pictures and otherwise in float32."""
        return pictures @ (self._solver if pictures.dtype == np.float64 else self._single_solver)

    def reconstruct(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, functions) to the filtered pictures, (n, pixels)."""
        return coefficients @ self.functions.astype(coefficients.dtype)

    def binary(self, pictures: np.ndarray) -> np.ndarray:
        """The filtered pictures, thresholded at zero."""
        return self.reconstruct(self.coefficients(pictures)) > 0


@cache
def gabor_basis(shape: tuple[int, int], level: int = 2, angles: int = 4) -> GaborBasis:
    """The shared basis for these settings."""
    return GaborBasis(shape, level, angles)


def whitening(values: np.ndarray, floor: float = 1e-12) -> tuple[np.ndarray, np.ndarray]:
    """The mean and matrix for which `(values - mean) @ matrix` has unit covariance.

    `floor` is added to each variance, as a share of the largest.
    """
    mean = values.mean(axis=0, dtype=np.float64)
    centred = values - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    return mean, axes / np.sqrt(variances.clip(min=0) + floor * variances.max() + 1e-30)
