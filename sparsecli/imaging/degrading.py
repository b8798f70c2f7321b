"""Spoiling (height, width, channels) images in known ways."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import size_of, to_type
from sparsecli.imaging.resampling import shrink
from sparsecli.runtime.parallel import spans

_BAND_ROWS = 256


def shrunk(image: NDArray, factor: int) -> NDArray:
    if min(image.shape[:2]) < factor:
        raise SparsecliError(f"the image is {size_of(image)}, too small for `downscale={factor}`")
    if factor == 1:
        return image.copy()
    planes = (plane[None].astype(np.float32) for plane in np.moveaxis(image, -1, 0))
    return np.dstack([to_type(shrink(plane, factor)[0], image.dtype) for plane in planes])


def missing_pixels(size: tuple[int, ...], share: float, seed: int) -> NDArray[np.bool_]:
    rng, bands = np.random.default_rng(seed), spans(size[0], _BAND_ROWS)
    return np.vstack([rng.random((band.stop - band.start, size[1])) < share for band in bands])


def add_noise(image: NDArray, sigma: float, seed: int) -> None:
    """In place."""
    rng = np.random.default_rng(seed)
    for band in spans(len(image), _BAND_ROWS):
        noise = sigma * rng.standard_normal(image[band].shape)
        image[band] = to_type(image[band] + noise, image.dtype)
