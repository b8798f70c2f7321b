"""What may have happened to a scene, as linear operators on (channels, ...) arrays.

Degrading, training and restoring share them.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling

from sparsecli.imaging.fourier import fast_length, filtered, response_of
from sparsecli.imaging.resampling import resize


class Operator(Protocol):
    def forward(self, scene: NDArray) -> NDArray:
        """Return the image of a scene."""

    def adjoint(self, image: NDArray) -> NDArray:
        """Return the transpose applied to an image, which has the shape of a scene."""


@dataclass(frozen=True, eq=False)
class Mask:
    """Only the `known` pixels are seen, and the others are 0."""

    known: NDArray[np.bool_]

    def forward(self, scene: NDArray) -> NDArray:
        return np.where(self.known, scene, scene.dtype.type(0))

    adjoint = forward


@dataclass(frozen=True)
class Downscale:
    """A float32 scene of `size` is cropped to a multiple of `factor`, and shrunk by it."""

    factor: int
    size: tuple[int, ...]
    kernel: Resampling = Resampling.BICUBIC

    def forward(self, scene: NDArray) -> NDArray:
        height, width = (side // self.factor for side in self.size)
        cropped = scene[:, : height * self.factor, : width * self.factor]
        return resize(cropped, height, width, kernel=self.kernel)

    def adjoint(self, image: NDArray) -> NDArray:
        down, along = map(self._matrix, self.size)
        return down.T @ image @ along

    def _matrix(self, length: int) -> NDArray:
        impulses = np.eye(length // self.factor * self.factor, length, dtype=np.float32)
        return resize(impulses[None], length // self.factor, length, kernel=self.kernel)[0]


class Blur:
    """Convolution with a PSF of odd sides, by Fourier transforms.

    The image has `shape`. The scene is larger by as far as the PSF reaches, so nothing wraps.
    """

    def __init__(self, psf: NDArray, shape: tuple[int, ...]) -> None:
        scene = [side + width - 1 for side, width in zip(shape, psf.shape, strict=True)]
        self.psf, self._image, self._scene = psf, shape, tuple(scene)
        self._grid = [fast_length(side) for side in scene]
        self._adjoint = response_of(np.flip(psf), self._grid)
        self._response, self.power = self._adjoint.conj(), np.abs(self._adjoint) ** 2

    def forward(self, scene: NDArray) -> NDArray:
        return filtered(scene, self._response, self._grid, self._image)

    def adjoint(self, image: NDArray) -> NDArray:
        return filtered(image, self._adjoint, self._grid, self._scene)

    def filter(self, image: NDArray, response: NDArray) -> NDArray:
        """Return the image, with zeros around it, after a `response` laid out like `power`."""
        return filtered(image, response, self._grid, self._image)

    @property
    def frequencies(self) -> list[NDArray]:
        """These are the cycles a pixel along each axis of `power`."""
        *others, last = self._grid
        return [*map(np.fft.fftfreq, others), np.fft.rfftfreq(last)]

    def gaussian(self, image: NDArray, sigma: float) -> NDArray:
        frequencies = np.ix_(*self.frequencies)
        squares = sum(np.square(each, dtype=image.dtype) for each in frequencies)
        return self.filter(image, np.exp(-2 * (np.pi * sigma) ** 2 * squares))

    def crop(self, scene: NDArray) -> NDArray:
        """Return the part of a scene that lies within the image's frame."""
        return scene[:, *(slice(side // 2, -(side // 2) or None) for side in self.psf.shape)]

    def extend(self, image: NDArray) -> NDArray:
        """Return the scene that is the image with its mirror images."""
        return np.pad(image, [(0,), *((side // 2,) for side in self.psf.shape)], "symmetric")
