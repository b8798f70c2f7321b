"""Finding, in what a solver has removed, whatever noise cannot explain.

A prior shrinks faint things, and so takes light from them. Where something is surely there, the
measured light is given back. Filters of three widths search for it, as in Starck and Murtagh's
multiresolution support (1995).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.filters import blur, inside_share, local_mean
from sparsecli.records.kinds import Matrix

# In σ of the filter. White noise goes so far about once in half a million pixels.
SIGNIFICANT = 4.4
# What the filter, a Gaussian of one pixel, leaves of white noise's variance.
PASSED = 1 / (4 * np.pi)
_SCALES, _LEAST_SIDE = 3, 8
# Nine tenths of a normal variable's sizes lie below this.
_NINE_TENTHS = 1.645
# A skew of 1, as few photons or speckle have, lengthens the tail by so many σ.
_PER_SKEW, _OUTLIER = 2, 8
# A point stands this many times higher above its ring than the ring's own values are apart.
_ALONE = (1.5, 2.5)
_RADIUS = 4
_RING = [(0, 4), (3, 3), (4, 0), (3, -3), (0, -4), (-3, -3), (-4, 0), (-3, 3)]
# Within this share above the threshold, a thing comes to count in full.
_RAMP, _CORE_WIDTH = 0.1, 0.7
_MASK_WIDTH, _MASK_GAIN = 1.5, 15


def _lone_points(planes: Matrix) -> Matrix:
    """Return the filtered height of what stands above or below an even ring around it."""
    smooth, (height, width) = local_mean(planes, 1), planes.shape[1:]
    wide = np.pad(smooth, [(0,), (_RADIUS,), (_RADIUS,)], "reflect")
    ring = [wide[:, _RADIUS + y :, _RADIUS + x :][:, :height, :width] for y, x in _RING]
    low, high = ring[0].copy(), ring[0].copy()
    for each in ring[1:]:
        np.minimum(low, each, out=low)
        np.maximum(high, each, out=high)
    heights = smooth - (low + high) / 2
    ratios = np.abs(heights) / (high - low + 1e-20)
    return heights * ((ratios - _ALONE[0]) / (_ALONE[1] - _ALONE[0])).clip(0, 1)


def _thresholds(pixels: Matrix, filtered: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
    """Return how far down and up each plane's noise may reach. Both arguments are in σ."""
    each_plane: dict[str, Any] = {"axis": (1, 2), "keepdims": True}
    pixels = pixels[:, ::2].clip(-_OUTLIER, _OUTLIER)
    squares = np.square(pixels)
    skew = np.mean(squares * pixels, **each_plane) / np.mean(squares, **each_plane).clip(1) ** 1.5
    # Coarse noise passes the filter more freely than white noise.
    spread = np.quantile(np.abs(filtered[:, ::3, ::3]), 0.9, **each_plane) / _NINE_TENTHS
    down, up = (spread.clip(1) * (threshold + _PER_SKEW * x.clip(0)) for x in (-skew, skew))
    return -down.astype(np.float32), up.astype(np.float32)


def _halved(planes: NDArray) -> Matrix:
    even = np.pad(planes, [(0, 0), *((0, side % 2) for side in planes.shape[1:])], "edge")
    rows = even[:, ::2] + even[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def without_grain(planes: Matrix) -> Matrix:
    """Return a slight blur. Blurring what it takes away keeps the peaks (Tukey's twicing)."""
    smooth = local_mean(planes, 1)
    return smooth + local_mean(planes - smooth, 1)


def significant(
    removed: Matrix,
    kept: Matrix,
    levels: Matrix,
    threshold: float = SIGNIFICANT,
    scales: int = _SCALES,
) -> Matrix:
    """Return the part of the `removed` planes that is no noise. `levels` is their σ.

    Of a faint point, the solver may have `kept` half, so that neither half is significant alone.
    So the two are judged together.
    """
    found = np.zeros_like(removed)
    if not scales or min(removed.shape[1:]) < _LEAST_SIDE:
        return found
    smooth, unit = local_mean(removed, 1), 1 / (np.float32(PASSED**0.5) * levels)
    down, up = _thresholds(removed / levels, smooth * unit, threshold)
    heights = (smooth + _lone_points(kept) if kept.any() else smooth) * unit
    # At an edge, the filter has fewer pixels to average.
    heights *= np.sqrt(inside_share(removed.shape, 1))
    excess = np.maximum(heights / down, heights / up) - 1
    if excess.max() > 0:
        core = (excess / _RAMP).clip(0, 1)
        mask = np.minimum(_MASK_GAIN * blur(core, _MASK_WIDTH), 1)
        found = mask * without_grain(removed)
        # It may be sharper than any filter, and then leaves more than noise at its core.
        left = removed - found
        powers = local_mean(np.square(left / levels), _CORE_WIDTH)
        found += core * (powers - 1).clip(0, 1) * left
    smaller = _halved(removed - found), _halved(kept + found), _halved(levels) / 2
    if (wider := significant(*smaller, threshold, scales - 1)).any():
        height, width = removed.shape[1:]
        found += local_mean(wider.repeat(2, axis=1).repeat(2, axis=2), 0.8)[:, :height, :width]
    return found
