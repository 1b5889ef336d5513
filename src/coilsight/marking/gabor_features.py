"""Gabor least-squares coefficients as a scikit-learn transformer."""

from math import isqrt
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from coilsight.errors import InputError
from coilsight.marking.gabor import gabor_basis, whitening

_FLOATS = [np.float64, np.float32]


class GaborFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Describe each picture by the `2 * level**2 * angles` Gabor functions that fit it best.

    Pictures come as (n, rows, cols), or as (n, pixels) with `shape`, which may hold a -1 and is square by default.
    `whiten` decorrelates the coefficients, which networks need. `quantise` rounds them to int8, each scaled to
    its range in `fit`.

    >>> pictures = np.random.default_rng(0).random((50, 32, 32))
    >>> GaborFeatures(quantise=True).fit_transform(pictures).shape
    (50, 32)
    """

    def __init__(
        self,
        level: int = 2,
        angles: int = 4,
        *,
        shape: tuple[int, int] | None = None,
        whiten: bool = False,
        quantise: bool = False,
    ) -> None:
        self.level = level
        self.angles = angles
        self.shape = shape
        self.whiten = whiten
        self.quantise = quantise

    def fit(self, X: ArrayLike, y: object = None) -> "GaborFeatures":
        """Factorise the basis for the pictures' shape, and learn the scales for `whiten` and `quantise`."""
        for name, value in (("level", self.level), ("angles", self.angles)):
            if not isinstance(value, Integral) or not 1 <= int(value) <= 16:
                raise InputError(f"{name} must be a whole number from 1 to 16, not {value!r}")
        X, given = _as_rows(X)
        pixels = validate_data(self, X, dtype=_FLOATS)
        count = pixels.shape[1]
        try:
            rows, cols = pixels[0].reshape(given or self.shape or (isqrt(count), isqrt(count))).shape
        except ValueError:
            raise InputError(
                f"rows of {count} pixels do not have the shape {self.shape or 'of a square'}; give shape="
            ) from None
        self.shape_ = rows, cols
        self.basis_ = gabor_basis(self.shape_, self.level, self.angles)
        coefficients = self.basis_.coefficients(pixels)
        self._n_features_out = width = coefficients.shape[1]
        mean, scale = whitening(coefficients) if self.whiten else (np.zeros(width), np.eye(width))
        if self.quantise:
            reach = np.abs((coefficients - mean) @ scale).max(axis=0)
            scale = scale * 127 / np.where(reach > 0, reach, 1)
        self.mean_, self.scale_ = mean, scale
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Pictures to (n, coefficients)."""
        pixels = self._checked(X)
        features = ((self.basis_.coefficients(pixels) - self.mean_) @ self.scale_).astype(pixels.dtype)
        return np.rint(features).clip(-127, 127).astype(np.int8) if self.quantise else features

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Coefficients to the reconstructed pictures, (n, pixels), less their mean grey."""
        check_is_fitted(self)
        return self.basis_.reconstruct(
            check_array(X, dtype=np.float64) @ np.linalg.inv(self.scale_) + self.mean_
        )

    def binary(self, X: ArrayLike) -> np.ndarray:
        """Pictures to their reconstructions thresholded at zero, (n, rows, cols) bool."""
        pixels = self._checked(X)
        return self.basis_.binary(pixels).reshape(-1, *self.shape_)

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X, given = _as_rows(X)
        if given not in (None, self.shape_):
            raise InputError(f"these pictures have the shape {given}, but those in fit had {self.shape_}")
        return validate_data(self, X, dtype=_FLOATS, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = [] if self.quantise else ["float64", "float32"]
        return tags


def _as_rows(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """A stack of pictures as rows of pixels, with their shape; anything else as it is."""
    if isinstance(X, list):
        X = np.asarray(X)
    return (X.reshape(len(X), -1), X.shape[1:]) if getattr(X, "ndim", None) == 3 else (X, None)
