"""Clipped highlights: where they stay white, and how little the pixels around them are trusted."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.operators import Blur
from sparsecli.records.kinds import Matrix

_MOST_EXCESS = 3
_STRAY_LIGHT = 0.01


def blown_out(clipped: NDArray[np.bool_], blur: Blur) -> NDArray[np.bool_]:
    """Return the pixels whose light fell on clipped ones alone, and so may well be white."""
    seen = blur.crop(blur.adjoint((~clipped).astype(np.float32)))
    return clipped & (seen < _STRAY_LIGHT)


def saturation_variance(image: Matrix, clipped: NDArray[np.bool_], blur: Blur) -> Matrix:
    """Return a variance for each pixel of an image whose range is 1.

    A lamp may be many times brighter than white. Fitting its tails as closely as the rest would
    send rings far out. It gives itself away by an edge too steep for the blur of anything white.
    """
    edges, excess = np.zeros((2, *image.shape), np.float32)
    for axis, side in enumerate(blur.psf.shape, 1):
        steepest = np.moveaxis(blur.psf, axis - 1, 0).reshape(side, -1).sum(axis=1).max()
        is_edge, step = (np.diff(x, axis=axis, append=x.take([-1], axis)) for x in (clipped, image))
        edges += is_edge
        excess += np.where(is_edge, (np.abs(step) / steepest - 1).clip(0) ** 2, 0)
    if not excess.any():
        return excess
    excess = (blur.adjoint(excess) / np.maximum(blur.adjoint(edges), 1e-3)).clip(0, _MOST_EXCESS)
    return blur.forward(blur.adjoint(clipped.astype(np.float32)) ** 2 * excess).clip(0) ** 2
