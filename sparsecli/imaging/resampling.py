"""Bicubic resizing, exactly as Pillow does it, on float planes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsecli.records.kinds import Matrix

Box = tuple[float, float, float, float]


def resize(
    planes: Matrix,
    height: int,
    width: int,
    box: Box | None = None,
    kernel: Image.Resampling = Image.Resampling.BICUBIC,
) -> Matrix:
    """Resize (channels, height, width) planes, with antialiasing when they shrink.

    `box` is the left, top, right and bottom of the part to show.
    """
    resized = (Image.fromarray(plane).resize((width, height), kernel, box) for plane in planes)
    return np.stack([np.asarray(plane) for plane in resized])


def rescale(planes: Matrix, factor: float) -> Matrix:
    height, width = (max(1, round(side * factor)) for side in planes.shape[1:])
    return resize(planes, height, width)


def nearest(image: NDArray, size: tuple[int, ...], factor: float | None = None) -> NDArray:
    """Resize (height, width, ...) labels, which must not be blended."""
    rows, columns = (
        np.minimum((np.arange(new) + 0.5) / (factor or new / old), old - 1).astype(int)
        for new, old in zip(size, image.shape, strict=False)
    )
    return image[rows][:, columns]
