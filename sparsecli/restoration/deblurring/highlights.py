"""Clipped highlights: where they stay white, and how little the pixels around them are trusted."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.fourier import Convolver, within_frame
from sparsecli.records.kinds import Matrix

_MOST_HEAT = 3
_STRAY_LIGHT = 0.01


def blown_out(clipped: NDArray[np.bool_], kernel: Matrix, lens: Convolver) -> NDArray[np.bool_]:
    """The pixels whose light fell on clipped ones alone. Nothing says that they are not white."""
    seen = within_frame(lens.spread((~clipped).astype(np.float32)), kernel)
    return clipped & (seen < _STRAY_LIGHT)


def doubt(image: Matrix, clipped: NDArray[np.bool_], kernel: Matrix, lens: Convolver) -> Matrix:
    """A σ for each pixel of an image whose range is 1.

    A lamp may be many times brighter than white. Fitting its tails as closely as the rest would
    send rings far out. It gives itself away by an edge too steep for the blur of anything white.
    """
    edges, excess = np.zeros((2, *image.shape), np.float32)
    for axis in range(1, image.ndim):
        steepest = np.moveaxis(kernel, axis - 1, 0).reshape(kernel.shape[axis - 1], -1).sum(1).max()
        is_edge, step = (np.diff(x, axis=axis, append=x.take([-1], axis)) for x in (clipped, image))
        edges += is_edge
        excess += is_edge * (np.abs(step) / steepest - 1).clip(0) ** 2
    if not excess.any():
        return excess
    heat = (lens.spread(excess) / np.maximum(lens.spread(edges), 1e-3)).clip(0, _MOST_HEAT)
    return lens.image_of(lens.spread(clipped.astype(np.float32)) ** 2 * heat).clip(0)
