"""Guessing a straight streak and a disk from the zeros that they leave in a picture's spectrum.

The zeros are evenly spaced, so the cepstrum, which is the transform of the log spectrum, dips at a
streak's length, and on a ring at a disk's diameter (Cannon, 1976). That needs no strong edges, so
it serves for print and for noisy pictures.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsecli.imaging.psf import Psf, named_psf
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import periodogram, tile_side

# Nearer to the middle, the scene's own cepstrum hides any dip.
_SHORTEST = 6
_KERNELS_ACROSS, _SMOOTHING, _DIRECTIONS = 3, 0.8, 90
# This quantile of the powers is added to all, so that what lies below the noise makes no dips.
_FLOOR = 0.3


def _cepstrum(grey: Grey, side: int) -> NDArray:
    """Return it with its origin at `side // 2`."""
    down, across = np.meshgrid(np.arange(side), np.arange(side // 2 + 1), indexing="ij")
    down[side // 2 :] -= side
    powers = periodogram(grey, side, down.ravel(), across.ravel()).reshape(down.shape)
    cepstrum = np.fft.irfft2(np.log(powers + np.quantile(powers, _FLOOR)))
    return ndimage.gaussian_filter(np.fft.fftshift(cepstrum), _SMOOTHING)


def streak_and_disk(grey: Grey, most: int) -> list[Psf]:
    """Return the likeliest of each that is up to `most` across, whether or not there is a blur."""
    side = tile_side(grey, _KERNELS_ACROSS * most)
    lengths = np.arange(_SHORTEST, min(most, side // 2 - 2), 0.5)
    if not lengths.size:
        return []
    angles = np.linspace(0, np.pi, _DIRECTIONS, endpoint=False)
    places = side // 2 + np.multiply.outer([-np.sin(angles), np.cos(angles)], lengths)
    polar = ndimage.map_coordinates(_cepstrum(grey, side), places, order=1)
    angle, length = np.unravel_index(polar.argmin(), polar.shape)
    diameter = lengths[np.median(polar, axis=0).argmin()]
    streak = named_psf("motion", (float(lengths[length]), float(np.degrees(angles[angle]))))
    return [streak, named_psf("disk", [diameter / 2])]
