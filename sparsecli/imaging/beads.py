"""The PSF in a picture of a bead or a star, with its background and its noise."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.psf import Psf

_LEAST_SIDE = 9
# The bead ends where, a little smoothed, it sinks below so many σ of what noise is then left.
_ABOVE_NOISE, _SMOOTHING = 4, 1.0
# A ground that holds less than this share of all the light is the PSF's own.
_LEAST_GROUND = 0.1


def without_background(psf: Psf) -> Psf:
    """Return a peak that stands on an even ground without that, and centred. Others stay."""
    if psf.name or min(psf.sides[-2:]) < _LEAST_SIDE:
        return psf
    bead = psf.draw()
    sides = [bead[..., 0, :], bead[..., -1, :], bead[..., 0], bead[..., -1]]
    faces = np.concatenate(sides, axis=None)
    ground = np.median(faces)
    noise, height = faces.std(), bead.max() - ground
    steps = np.concatenate(list(map(np.diff, sides)), axis=None)
    # A ground varies as noise does, from one pixel to the next. A PSF's own skirts are smooth.
    is_even = noise < height / 8 and noise <= 1.2 * steps.std()
    has_ground = abs(ground) * bead.size > _LEAST_GROUND * abs(bead.sum())
    if not (is_even and (has_ground or np.mean(faces < 0) > 0.25)):
        return psf
    return Psf.of(_cut_out(bead - faces.mean(), noise))


def _cut_out(bead: NDArray, noise: float) -> NDArray:
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(bead, _SMOOTHING)
    left = noise / (2 * np.sqrt(np.pi) * _SMOOTHING) ** (bead.ndim / 2)
    labels, _ = ndimage.label(smooth > _ABOVE_NOISE * left)
    peak = np.unravel_index(smooth.argmax(), bead.shape)
    # Its faint skirts are more noise than light, unless they are smoothed.
    kernel = np.where(smooth > _ABOVE_NOISE * noise, bead, smooth if noise else bead).clip(0)
    kernel *= labels == labels[peak]
    shifts = [side - 1 - 2 * at for side, at in zip(bead.shape, peak, strict=True)]
    return np.pad(kernel, [(max(x, 0), max(-x, 0)) for x in shifts])
