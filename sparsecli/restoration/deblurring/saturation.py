"""Clipped highlights: where they stay white, and where they are lamps, which no fit can follow."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.operators import Blur
from sparsecli.records.kinds import Matrix

# A lamp is so many times brighter than white at least, and spoils so many pixels around it.
_BRIGHTER, _GLARE = 1.5, 3
_STEEP_SHARE, _STRAY_LIGHT = 0.15, 0.01
# Half of a picture of the night is within this share of its range from black.
NIGHT = 0.15


def blown_out(clipped: NDArray[np.bool_], blur: Blur) -> NDArray[np.bool_]:
    """Return the pixels whose light fell on clipped ones alone, and so may well be white."""
    seen = blur.crop(blur.adjoint((~clipped).astype(np.float32)))
    return clipped & (seen < _STRAY_LIGHT)


def lamps_in(
    image: Matrix, clipped: NDArray[np.bool_], blur: Blur, is_night: bool
) -> NDArray[np.bool_]:
    """Return the pixels in and around the clipped trace of whatever is far brighter than white.

    Fitting those would send rings far out. A lamp gives itself away by an edge that is too steep
    for the blur of anything white. A camera's tone curve softens that edge, so if it `is_night`,
    all that is clipped counts as a lamp.
    """
    if not clipped.any():
        return clipped
    from scipy import ndimage

    span, (edges, steep) = float(np.ptp(image)), np.zeros((2, *image.shape), bool)
    for axis, side in enumerate(blur.psf.shape, 1):
        steepest = span * np.moveaxis(blur.psf, axis - 1, 0).reshape(side, -1).sum(axis=1).max()
        for shift in (-1, 1):
            beside = np.arange(image.shape[axis]) + shift
            is_edge = clipped & ~clipped.take(beside, axis, mode="clip")
            edges |= is_edge
            steep |= is_edge & (
                image - image.take(beside, axis, mode="clip") > _BRIGHTER * steepest
            )
    labels, _ = ndimage.label(clipped.any(axis=0), np.ones((3,) * (image.ndim - 1)))
    steeps, all_edges = (np.bincount(labels.ravel(), x.sum(axis=0).ravel()) for x in (steep, edges))
    lamps = labels > 0 if is_night else (steeps > _STEEP_SHARE * all_edges)[labels]
    return np.broadcast_to(ndimage.maximum_filter(lamps, 2 * _GLARE + 1), image.shape)
