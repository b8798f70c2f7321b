"""Finding the blur that is to be undone: as it is given, fitted from a guess, or from nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.beads import without_background
from sparsecli.imaging.masks import dilate
from sparsecli.imaging.pixels import require_white
from sparsecli.imaging.psf import POINT, Psf
from sparsecli.noise.blurred import variance_in
from sparsecli.restoration.deblurring.field import Field
from sparsecli.restoration.deblurring.fitting import fitted, misfit_of
from sparsecli.restoration.deblurring.light import Curve, variation
from sparsecli.restoration.deblurring.regions import Grey
from sparsecli.restoration.deblurring.solver import try_out
from sparsecli.restoration.deblurring.spectrum import Spectrum
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.feedback import listener

# The most ripples that deblurring as light may leave, if the file has a tone curve and if not.
# An estimated kernel's own error counts for more in light, which darkens shadows beside lights.
_IF_STATED, _IF_UNSTATED, _IF_ESTIMATED = 1.1, 1.06, 1.0
_WINDOW, _REGIONS, _LEAST_NOISE, _GLARE = 144, 2, 0.003, 5
# A smaller picture shows neither its blur nor its tone curve.
_LEAST_SIDE = 48


@dataclass(frozen=True)
class Finding:
    """`misfit` is the kernel's error, as a share of the range."""

    field: Field
    curve: Curve | None = None
    misfit: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Search:
    exact: bool = False
    kernel_size: int | None = None
    transfer: str | None = None
    # What the file says. It may have been blurred since, as values.
    stated_transfer: str | None = None

    def find(self, volume: Volume, psf: Psf | None) -> Finding | None:
        """Return the blur, or None with a warning if there is none to undo. Both are reported."""
        finding = self._estimate(volume) if psf is None else self._check(volume, psf)
        listener().learned(finding.field.overall if finding else POINT)
        if finding:
            listener().found(transfer="srgb" if finding.curve else "linear")
        return finding

    def _check(self, volume: Volume, psf: Psf) -> Finding:
        psf.require_fit((len(volume), *volume.size) if psf.has_depth else volume.size)
        psf = psf if self.exact else without_background(psf)
        is_judged = not (self.exact or psf.has_depth) and psf.kernel.size > 1
        grey = Grey.of(volume.planes[0]) if is_judged or self._is_in_doubt(volume) else None
        misfit = 0.0
        if grey and is_judged and np.ptp(grey.values) and min(volume.size) >= _LEAST_SIDE:
            for spectrum in Spectrum.for_sides(grey, [2 * max(psf.reach) + 1]):
                psf = fitted(psf, spectrum) if psf.name else psf
                misfit = misfit_of(spectrum.trueness(psf.kernel), grey)
        if psf.name:
            is_one = psf.name != "motion" and len(set(psf.numbers)) == 1 and not psf.has_depth
            listener().found(**{psf.name: psf.numbers[0] if is_one else psf.numbers})
        most = _IF_STATED if self.stated_transfer else _IF_UNSTATED
        return Finding(Field(psf), self._curve(volume, grey, psf.kernel, misfit, most), misfit)

    def _estimate(self, volume: Volume) -> Finding | None:
        from sparsecli.restoration.deblurring import blind  # SciPy is slow to import.

        grey = Grey.of(volume.planes[0])
        if min(volume.size) < _LEAST_SIDE or not np.ptp(grey.values):
            cause = "too small" if np.ptp(grey.values) else "too flat"
            listener().warn(f"the image is {cause} to show its blur, so it stays as it is")
            return None
        most = min(self.kernel_size or blind.usual_size(volume.size), min(volume.size) // 2)
        choice = blind.choose(grey, most) or blind.choose_by_night(grey, volume.planes[0], most)
        if not choice:
            listener().warn("no blur was found that explains the image, so it stays as it is")
            return None
        curve = self._curve(volume, grey, choice.psf.kernel, choice.misfit, _IF_ESTIMATED)
        field = choice.refined(curve, volume.size)
        listener().found(kernel_size=max(field.overall.kernel.shape), varies=bool(field.cells))
        return Finding(field, curve, choice.misfit)

    def _is_in_doubt(self, volume: Volume) -> bool:
        """Floats of no stated range, signed integers and stacks are measurements of light."""
        is_picture = len(volume) == 1 and volume.white is not None and volume.dtype.kind != "i"
        is_unstated = self.transfer is None and self.stated_transfer != "linear"
        return is_picture and is_unstated and min(volume.size) >= _LEAST_SIDE

    def _curve(
        self, volume: Volume, grey: Grey | None, kernel: NDArray, misfit: float, most: float
    ) -> Curve | None:
        if self.transfer != "srgb" and not (grey and self._is_in_doubt(volume)):
            return None
        white = require_white(volume.white, "`transfer='srgb'`")
        curve = Curve.of(volume.planes[len(volume) // 2], white)
        if self.transfer or grey is None:
            return curve
        windows, spoilt = grey.best(max(_WINDOW, 4 * len(kernel)), _REGIONS)
        values = (windows * grey.span + grey.low).astype(np.float32)
        noise = variance_in(values, kernel).usual + (max(misfit, _LEAST_NOISE) * grey.span) ** 2

        sound = ~np.array([dilate(each, _GLARE) for each in spoilt])

        def ripples(curve: Curve | None) -> float:
            scenes = try_out(values, spoilt, Psf.of(kernel), noise**0.5, curve)
            return variation(scenes.clip(0, white), sound)

        return curve if ripples(curve) < most * ripples(None) else None
