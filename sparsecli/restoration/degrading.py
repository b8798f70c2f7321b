"""The tasks that spoil images in known ways."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.operators import Blur, Downscale, Mask
from sparsecli.imaging.pixels import to_type, usable
from sparsecli.imaging.psf import Psf
from sparsecli.imaging.resampling import nearest
from sparsecli.restoration.deblurring.cutting import channels_of, cutting_for
from sparsecli.restoration.engine import UNLIMITED, Block, Plan, restore
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.parallel import spans

_BAND_VALUES = 2**16
# Blocks are in float64, and so are thinner than those of deblurring.
_DEPTH = 24


def blur(psfs: Sequence[Psf], volume: Volume) -> Iterator[NDArray]:
    """Blur all channels alike, or each by its own PSF. Mirror images lie beyond the edges."""
    plans = []
    for psf, channels in zip(psfs, channels_of(psfs), strict=True):
        psf.require_fit((len(volume), *volume.size) if psf.has_depth else volume.size)
        kernel = psf.kernel if psf.has_depth else psf.kernel[None]
        limits = UNLIMITED if kernel.min() < 0 else None
        plans.append(Plan(partial(_convolve, kernel), channels, limits=limits))
    margins = np.max([np.array(psf.kernel.shape) // 2 for psf in psfs], axis=0).tolist()
    cutting = cutting_for(margins)
    return restore(
        volume, plans, replace(cutting, depth=min(cutting.depth, _DEPTH), real=np.float64)
    )


def _convolve(kernel: NDArray, block: Block) -> NDArray:
    """Gaps count for nothing."""
    operator, known = Blur(kernel, block.planes.shape[1:]), block.known
    blurred = operator.forward(operator.extend(Mask(known).forward(block.planes)))
    if not known.all():
        blurred /= np.maximum(operator.forward(operator.extend(known.astype(float))), 1e-9)
    return blurred


def shrink(factor: int, volume: Volume) -> Iterator[NDArray]:
    """A gap shows where it lies in the middle of a new pixel, and else has no effect."""
    height, width = volume.size
    if min(height, width) < factor:
        raise SparsecliError(f"the image is {width}×{height}, too small for `downscale={factor}`")

    def smaller(channel: NDArray) -> NDArray:
        known = usable(channel)
        filled = fill_gaps(Mask(known).forward(channel).astype(np.float32)[None], ~known[None])
        small = Downscale(factor, volume.size).forward(filled)[0]
        kept, middles = (nearest(each, small.shape, 1 / factor) for each in (known, channel))
        return to_type(np.where(kept, small, middles), volume.dtype)

    return (np.stack(list(map(smaller, plane))) for plane in volume.planes)


def _bands(shape: tuple[int, ...]) -> list[slice]:
    return spans(shape[0], max(_BAND_VALUES // math.prod(shape[1:]), 1))


def add_noise(sigma: float, rng: np.random.Generator, volume: Volume) -> Iterator[NDArray]:
    """The noise is `sigma · rng.standard_normal((height, width, channels))`."""
    [planes] = volume.planes
    image = np.moveaxis(planes, 0, -1)
    noisy = np.empty(image.shape, volume.dtype)
    for band in _bands(image.shape):
        noise = sigma * rng.standard_normal(image[band].shape)
        noisy[band] = to_type(image[band] + noise, noisy.dtype)
    yield np.moveaxis(noisy, -1, 0)


def missing_pixels(
    size: tuple[int, ...], share: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    return np.vstack([rng.random((x.stop - x.start, size[1])) < share for x in _bands(size[:2])])
