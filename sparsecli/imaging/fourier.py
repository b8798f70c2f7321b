"""Convolving (channels, ...) arrays by Fourier transforms."""

from itertools import count

import numpy as np
from numpy.typing import NDArray


def _fast_length(least: int) -> int:
    """A multiple of 4 with no prime factor above 5."""
    return next(x for x in count(least + -least % 4, 4) if 30 ** x.bit_length() % x == 0)


class Convolver:
    """An image of `shape`, and the scene that it shows: as much larger as the kernel reaches."""

    def __init__(self, kernel: NDArray, shape: tuple[int, ...]) -> None:
        scene = [side + width - 1 for side, width in zip(shape, kernel.shape, strict=True)]
        self._grid = [_fast_length(side) for side in scene], range(-len(shape), 0)
        self._image, self._scene = (tuple(map(slice, (None, *each))) for each in (shape, scene))
        self._adjoint = self._spectrum(np.flip(kernel)) * float(np.prod(self._grid[0]) ** 0.5)
        self._response, self.power = self._adjoint.conj(), np.abs(self._adjoint) ** 2

    def _spectrum(self, values: NDArray) -> NDArray:
        # With NumPy's usual scaling, float32 takes four times as long.
        return np.fft.rfftn(values, *self._grid, "ortho")

    def _through(self, response: NDArray, values: NDArray) -> NDArray:
        spectrum = self._spectrum(values)
        spectrum *= response
        return np.fft.irfftn(spectrum, *self._grid, "ortho")

    def image_of(self, scene: NDArray) -> NDArray:
        return self._through(self._response, scene)[self._image]

    def spread(self, image: NDArray) -> NDArray:
        """The adjoint of `image_of`."""
        return self._through(self._adjoint, image)[self._scene]

    def filtered(self, image: NDArray, response: NDArray) -> NDArray:
        """With zeros around the image. `response` is laid out like `power`."""
        return self._through(response, image)[self._image]

    def smoothed(self, image: NDArray, sigma: float) -> NDArray:
        """By a Gaussian."""
        *others, last = self._grid[0]
        frequencies = np.ix_(*map(np.fft.fftfreq, others), np.fft.rfftfreq(last))
        squares = sum(np.square(each, dtype=image.dtype) for each in frequencies)
        return self.filtered(image, np.exp(-2 * (np.pi * sigma) ** 2 * squares))


def within_frame(scene: NDArray, kernel: NDArray) -> NDArray:
    return scene[:, *(slice(side // 2, -(side // 2) or None) for side in kernel.shape)]


def scene_around(image: NDArray, kernel: NDArray) -> NDArray:
    """The image with its mirror images, as wide as an odd kernel reaches."""
    return np.pad(image, [(0,), *((side // 2,) for side in kernel.shape)], "symmetric")
