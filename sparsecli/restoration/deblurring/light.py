"""Blur happens in linear light, and most pictures are stored behind a tone curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import from_linear, to_linear

TRANSFERS = ("srgb", "linear")
_DARKEST_MIDTONE = 0.3


@dataclass(frozen=True)
class Curve:
    """sRGB's curve, scaled so that a small step at the picture's `midtone` keeps its size."""

    white: float
    midtone: float

    @classmethod
    def of(cls, planes: NDArray, white: float) -> "Curve":
        return cls(white, max(float(np.nanmedian(planes[..., ::4, ::4])), _DARKEST_MIDTONE * white))

    def _steepness(self, values: NDArray | float) -> NDArray:
        shares = np.maximum(values / self.white, np.float32(0.04))
        return 2.4 / 1.055 * ((shares + 0.055) / 1.055) ** 1.4

    def slope(self, values: NDArray) -> NDArray:
        return self._steepness(values) / self._steepness(self.midtone)

    def to_light(self, values: NDArray) -> NDArray:
        return to_linear(values / self.white) * (self.white / self._steepness(self.midtone))

    def to_values(self, light: NDArray) -> NDArray:
        return from_linear(light * (self._steepness(self.midtone) / self.white)) * self.white


def variation(windows: NDArray, known: NDArray[np.bool_]) -> float:
    """Return the total variation. Deblurring under the wrong curve adds to it, by its ripples."""
    steps = [np.diff(windows, axis=axis, append=windows.take([-1], axis)) for axis in (1, 2)]
    return float(np.sum(np.hypot(*steps), where=known))
