"""The smooth first guess at missing pixels."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix

# A missing pixel must have a known one within this many rows and columns.
REACH = 6
_WIDTHS_AND_WEIGHTS = ((0.7, 1.0), (1.5, 0.23), (3.0, 0.035))


def blur(planes: Matrix, width: float) -> Matrix:
    """A Gaussian blur of at most `REACH` pixels, with zeros beyond the edges."""
    radius = min(REACH, int(3 * width))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2).astype(np.float32)
    for _ in range(2):
        source = np.ascontiguousarray(planes.swapaxes(-1, -2))
        planes = source.copy()
        for shift in range(1, radius + 1):
            scaled = taps[radius + shift] * source
            planes[..., shift:, :] += scaled[..., :-shift, :]
            planes[..., :-shift, :] += scaled[..., shift:, :]
    return planes / taps.sum() ** 2


def smooth_fill(planes: Matrix, holes: NDArray[np.bool_]) -> Matrix:
    """Normalised convolution: a mean of the known pixels nearby, the nearest counting most."""
    known = np.concatenate([np.where(holes, 0, planes), [~holes]], dtype=np.float32)
    sums = np.sum([weight * blur(known, width) for width, weight in _WIDTHS_AND_WEIGHTS], axis=0)
    return np.where(holes, sums[:-1] / np.maximum(sums[-1], 1e-20), planes)


def bridged(planes: NDArray, unknown: NDArray[np.bool_]) -> NDArray:
    """Put in place stand-ins for NaN and infinite pixels that disturb their neighbours least."""
    for plane, holes in zip(planes, unknown, strict=True):
        if holes.any():
            mean = 0.0 if holes.all() else plane[~holes].mean()
            detail = np.where(holes, 0, plane - mean).astype(np.float32)
            plane[holes] = mean + smooth_fill(detail[None], holes)[0][holes]
    return planes
