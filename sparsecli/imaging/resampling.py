"""Bicubic resizing, exactly as Pillow does it, on float planes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsecli.records.kinds import Matrix


def resize(planes: Matrix, height: int, width: int) -> Matrix:
    """Resize (channels, height, width) planes, with antialiasing when they shrink."""
    resized = (
        Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC) for plane in planes
    )
    return np.stack([np.asarray(plane) for plane in resized])


def rescale(planes: Matrix, factor: float) -> Matrix:
    height, width = (max(1, round(side * factor)) for side in planes.shape[1:])
    return resize(planes, height, width)


def shrink(planes: Matrix, scale: int) -> Matrix:
    """Crop to a multiple of `scale`, then divide the size by it."""
    height, width = planes.shape[1] // scale, planes.shape[2] // scale
    return resize(planes[:, : height * scale, : width * scale], height, width)


def nearest(image: NDArray, size: tuple[int, ...], factor: float) -> NDArray:
    """For (height, width, ...) labels, which must not be blended."""
    rows, columns = (
        np.minimum((np.arange(new) + 0.5) / factor, old - 1).astype(int)
        for new, old in zip(size, image.shape, strict=False)
    )
    return image[rows][:, columns]
