"""A fluorescence microscope's PSF, by scalar diffraction. Lengths are in µm."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, require_positive
from sparsecli.imaging.psf import Psf

OIL = 1.515
# In nm: from the deep ultraviolet to the far end of what cameras see.
_WAVELENGTHS = (100, 20_000)
# How far it is drawn: in λn / NA² along the axis, and in λ / NA beside the cone of light.
_DEPTHS, _WIDTHS, _MOST_PIXELS = 6, 4, 64
_MOST_SAMPLES = 7


@dataclass(frozen=True)
class Optics:
    aperture: float
    wavelength: float  # in nm
    immersion: float = OIL
    confocal: bool = False

    def __post_init__(self) -> None:
        require_positive(aperture=self.aperture, immersion=self.immersion)
        if self.aperture > self.immersion:
            raise OptionError(
                f"`aperture={self.aperture}` is above the refractive index, {self.immersion}; "
                "check it, or give `immersion`"
            )
        if not _WAVELENGTHS[0] <= self.wavelength <= _WAVELENGTHS[1]:
            raise OptionError(f"`wavelength` must be in nm, such as 520, not {self.wavelength}")

    def intensity(self, depths: NDArray, radii: NDArray) -> NDArray:
        """Return |∫ J₀(k·NA·ρ·r) · exp(i·k·z·√(n² − NA²ρ²)) ρ dρ|² as (depths, radii)."""
        from scipy.special import j0

        k = 2000 * np.pi / self.wavelength
        count = 64 + int(k * (self.aperture * radii.max() + self.immersion * np.abs(depths).max()))
        sines = self.aperture * (np.arange(count) + 0.5) / count
        phases = np.exp(1j * k * np.outer(depths, np.sqrt(self.immersion**2 - sines**2)))
        light = np.abs((phases * sines) @ j0(k * np.outer(sines, radii))) ** 2
        return light**2 if self.confocal else light

    def psf(self, voxel: tuple[float, ...], shape: tuple[int, ...]) -> Psf:
        """Return the PSF on voxels of these sides, as far as an image of `shape` can see it."""
        spot, steps = self.wavelength / 1000 / self.aperture, np.array([1, *voxel][-3:])
        depth = _DEPTHS * spot * self.immersion / self.aperture if len(shape) == 3 else 0
        planes = min(math.ceil(depth / steps[0]), shape[0] - 1, _MOST_PIXELS)
        sine = min(self.aperture / self.immersion, 0.9)
        cone = 0 if self.confocal else planes * steps[0] * sine / math.sqrt(1 - sine**2)
        places = []
        for step, side in zip(steps[1:], shape[-2:], strict=True):
            most = side - 1 if len(shape) == 3 else (side - 1) // 2
            reach = min(math.ceil((cone + _WIDTHS * spot) / step), most, _MOST_PIXELS)
            # A pixel that is coarser than the finest detail gathers the light all over it.
            count = min(int(2 * step / spot) * 2 + 1, _MOST_SAMPLES)
            within = (np.arange(count) - count // 2) / count
            places.append(np.add.outer(np.arange(-reach, reach + 1), within) * min(step, 4 * spot))
        distances = np.hypot(places[0][:, :, None, None], places[1])
        radii = np.arange(0, distances.max() + spot / 8, spot / 16)
        profiles = self.intensity(np.arange(-planes, planes + 1) * steps[0], radii)
        kernel = np.array([np.interp(distances, radii, x).sum(axis=(1, 3)) for x in profiles])
        return Psf.of(kernel if len(shape) == 3 else kernel[0])
