"""Fitting a Gaussian, a disk or a streak to a picture's spectrum, and judging any kernel by it."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from sparsecli.imaging.psf import Psf, named_psf
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.spectrum import FIXED, Spectrum

# The sizes that are tried, as multiples of the guess, and the angles, in degrees from it.
_SIZES, _ANGLES = np.geomspace(0.6, 1.6, 21), np.linspace(-12, 12, 9)
# A scene may be soft in itself. Only a blur that has zeros can be told from that.
_SOFTNESS = {"gaussian": 1e3, "disk": 1e-4, "motion": 1e-4}
_LEAST_PRESENCE, _AS_GOOD = 0.6, 0.9
# The evidence that it takes to change the guess by a factor of e.
_TRUST = 0.006
# What a kernel of each presence leaves unexplained, as a share of so many σ of the picture.
_PRESENCES, _MISFITS, _SPAN = (0.3, 0.55, 0.8), (0.022, 0.008, 0), 5


def misfit_of(presence: float, grey: Grey) -> float:
    """Return the kernel's error as a share of the range, which a few bright spots may widen."""
    contrast = min(_SPAN * float(grey.values[::4, ::4].std()), 1)
    return contrast * float(np.interp(presence, _PRESENCES, _MISFITS))


def fitted(guess: Psf, spectrum: Spectrum) -> Psf:
    """Return the blur of this name, near the guess, that explains the spectrum best."""

    def psf_at(size: float, angle: float) -> Psf:
        if guess.name == "motion":
            return named_psf("motion", (size * guess.numbers[0], guess.numbers[1] + angle))
        return named_psf(guess.name, [size * each for each in guess.numbers])

    @cache  # Each search tries the best of the last one again.
    def merit(size: float, angle: float) -> float:
        fit = spectrum.fit(psf_at(size, angle).kernel, _SOFTNESS[guess.name], FIXED)
        return fit.evidence - _TRUST * np.log(size) ** 2

    def best(sizes: Iterable[float], angles: Iterable[float]) -> tuple[float, float]:
        angles = angles if guess.name == "motion" else [0]
        trials = [(size, angle) for size in sizes for angle in angles]
        return max(trials, key=lambda each: merit(*each))

    size, angle = best(_SIZES, [0])
    if guess.name == "motion":
        size, angle = best(_SIZES, [best([size], _ANGLES)[1]])
    for step in (1, 0.5, 0.25):
        size, _ = best(size * 1.025 ** (step * np.arange(-1, 2)), [angle])
        _, angle = best([size], angle + 1.5 * step * np.arange(-1, 2))
    found = psf_at(size, angle)
    if guess.name == "gaussian":
        return found
    # A small or much clipped picture may show no dips, and a chart of bars has dips of its own.
    before, after = (spectrum.fit(x.kernel, _SOFTNESS[guess.name]) for x in (guess, found))
    is_better = after.presence > _LEAST_PRESENCE and before.evidence < _AS_GOOD * after.evidence
    return found if is_better else guess
