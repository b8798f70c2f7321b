"""Spoiling (height, width, channels) images in known ways."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.blurs import Blur
from sparsecli.imaging.filling import bridged
from sparsecli.imaging.fourier import Convolver, scene_around
from sparsecli.imaging.pixels import size_of, to_type, usable
from sparsecli.imaging.resampling import nearest, shrink
from sparsecli.imaging.slabs import Filter
from sparsecli.runtime.parallel import spans

_BAND_ROWS = 256


def blurring(blur: Blur, shape: tuple[int, ...]) -> Filter:
    """Mirror images lie beyond the edges. NaN stays, and counts for nothing."""
    blur.require_fit(shape)

    def work(values: NDArray) -> NDArray:
        lens, known = Convolver(blur.kernel, values.shape[1:]), usable(values)

        def blurred(planes: NDArray) -> NDArray:
            return lens.image_of(scene_around(planes.astype(np.float64), blur.kernel))

        out = blurred(np.where(known, values, 0))
        if not known.all():
            out /= np.maximum(blurred(known), 1e-9)
        if known.any() and blur.kernel.min() >= 0:  # Rounding must make no count negative.
            out = out.clip(values[known].min(), values[known].max())
        return np.where(known, out, values)

    return Filter(work, [side // 2 for side in blur.kernel.shape])


def shrunk(image: NDArray, factor: int) -> NDArray:
    if min(image.shape[:2]) < factor:
        raise SparsecliError(f"the image is {size_of(image)}, too small for `downscale={factor}`")
    if factor == 1:
        return image.copy()

    def smaller(plane: NDArray) -> NDArray:
        """A gap shows where it lies in the middle of a new pixel, and else has no effect."""
        known = usable(plane)
        filled = bridged(np.where(known, plane, 0).astype(np.float32)[None], ~known[None])
        small = to_type(shrink(filled, factor)[0], image.dtype)
        kept, middles = (nearest(each, small.shape, 1 / factor) for each in (known, plane))
        return np.where(kept, small, middles)

    return np.dstack([smaller(plane) for plane in np.moveaxis(image, -1, 0)])


def missing_pixels(size: tuple[int, ...], share: float, seed: int) -> NDArray[np.bool_]:
    rng, bands = np.random.default_rng(seed), spans(size[0], _BAND_ROWS)
    return np.vstack([rng.random((band.stop - band.start, size[1])) < share for band in bands])


def add_noise(image: NDArray, sigma: float, seed: int) -> None:
    """In place."""
    rng = np.random.default_rng(seed)
    for band in spans(len(image), _BAND_ROWS):
        noise = sigma * rng.standard_normal(image[band].shape)
        image[band] = to_type(image[band] + noise, image.dtype)
