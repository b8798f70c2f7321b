"""Pixels that the blur did not make. They count as unseen, and are put back afterwards."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.masks import Mask, dilate

# A hot pixel tops its neighbours by so many times their range, and so many typical steps.
_RANGES, _STEPS = 2, 8
# Under a kernel whose peak is above this share, a point may well be one pixel wide.
_SHARPEST = 0.25
_SAMPLED_ROWS = 64


def _typical_step(plane: NDArray) -> float:
    steps = np.abs(np.diff(plane[:: len(plane) // _SAMPLED_ROWS + 1]))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


def _hot(plane: NDArray, step: float) -> Mask:
    wide = np.pad(plane, 1, "reflect")
    found = plane - np.maximum(wide[1:-1, :-2], wide[1:-1, 2:]) > _STEPS * step
    rows, columns = found.nonzero()
    ring = np.array([wide[rows + y, columns + x] for y, x in np.ndindex(3, 3) if (y, x) != (1, 1)])
    if len(rows):
        bar = ring.max(axis=0) + _RANGES * np.ptp(ring, axis=0) + _STEPS * step
        found[rows, columns] = plane[rows, columns] > bar
    return found


def _blank(plane: NDArray, is_black: Mask, step: float) -> Mask:
    """Return the black that touches the border and ends abruptly, as aligning or padding leaves."""
    rim = np.pad(np.zeros(np.subtract(plane.shape, 2), bool), 1, constant_values=True)
    if is_black.all() or np.count_nonzero(is_black & rim) < min(plane.shape) / 4:
        return is_black & is_black.all()
    from scipy.ndimage import binary_propagation

    blank = binary_propagation(is_black & rim, mask=is_black)
    grown = [dilate(blank, distance) for distance in range(5)]
    near, far = (plane[grown[x] & ~grown[x - 1]] - plane[blank][0] for x in (2, 4))
    first = plane[grown[1] & ~blank] - plane[blank][0]
    if len(far) and np.median(first) > 3 * step and np.median(near) > 0.85 * np.median(far):
        return grown[1]
    return np.zeros_like(blank)


def find_strays(image: NDArray, black: NDArray | float, kernel: NDArray) -> Mask:
    """Return the hot pixels, blank borders and black planes of (channels, ..., height, width)."""
    strays, is_black = np.zeros(image.shape, bool), (image == black).all(axis=0)
    if min(image.shape[-2:]) < 8:
        return strays
    for place in np.ndindex(image.shape[1:-2]):
        with np.errstate(invalid="ignore", over="ignore"):
            planes = image[:, *place].astype(np.float32)
            steps = list(map(_typical_step, planes))
            if kernel.max() < _SHARPEST * kernel.reshape(-1, *kernel.shape[-2:]).sum((1, 2)).max():
                strays[:, *place] = list(map(_hot, planes, steps))
            strays[:, *place] |= _blank(planes.mean(axis=0), is_black[place], min(steps))
    return strays
