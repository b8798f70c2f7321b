"""Denoising: measure the noise, make it uniform, remove it tile by tile, and change units back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import blur, bridged
from sparsecli.imaging.pixels import to_type
from sparsecli.models.unrolled import Network
from sparsecli.noise.description import (
    Noise,
    Stabiliser,
    centred,
    channel_variances,
    stabilisers_for,
)
from sparsecli.patches.cutting import Grid, Shape, cut
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.groups import regress
from sparsecli.restoration.patchwise import KSVD_SHAPE, PatchDenoiser, learn_on_noisy
from sparsecli.runtime.feedback import listener

_TILE_SIDE, _MARGIN, _RIM = 768, 24, 8
_TRAINING_PATCHES = 100_000
_GROUP_SIZE = 60
# No pixel is changed by more than this many σ.
_LARGEST_CHANGE = 6
# A mean squared gradient, in σ per pixel.
_FLAT_SLOPE = 0.004

# Takes (channels, height, width) planes in opponent colours and in units of σ.
Cleaner = Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Job:
    image: NDArray
    stabilisers: list[Stabiliser]
    spectrum: NDArray | None
    dictionary: Dictionary | None
    seed: int

    @property
    def channels(self) -> int:
        return self.image.shape[2]

    @property
    def variances(self) -> NDArray:
        return channel_variances(self.spectrum, self.channels)

    def stabilised(self, planes: NDArray) -> NDArray:
        return np.stack(
            [each.forward(plane) for each, plane in zip(self.stabilisers, planes, strict=True)]
        )

    def sample(self, shape: Shape) -> Matrix:
        padding = [
            (0, max(0, side - length))
            for side, length in zip(shape, self.image.shape, strict=False)
        ]
        image = np.pad(self.image, [*padding, (0, 0)], "reflect") if np.any(padding) else self.image
        grid, rng = Grid.over(image.shape, shape, 1), np.random.default_rng(self.seed)
        count = min(len(grid), _TRAINING_PATCHES // self.channels)
        corners = grid.corners(np.sort(rng.choice(len(grid), count, replace=False)))
        patches = cut(np.moveaxis(image, -1, 0), shape, corners)
        patches[~np.isfinite(patches).all(axis=1)] = 0
        planes = self.stabilised(patches.reshape(count, self.channels, -1).swapaxes(0, 1))
        return np.concatenate(mix(opponent_axes(self.channels), centred(planes)), axis=1)


def _patch(job: Job) -> Cleaner:
    assert job.dictionary is not None
    span = max(np.ptp(each.forward(np.array(each.bounds))) for each in job.stabilisers)
    return PatchDenoiser(job.dictionary, job.spectrum, span)


def _ksvd(job: Job) -> Cleaner:
    shape = (job.dictionary and job.dictionary.patch_shape) or KSVD_SHAPE
    learned = learn_on_noisy(job.sample(shape), job.channels, job.dictionary, job.seed)
    listener().learned(learned)
    return _patch(replace(job, dictionary=learned))


def _unrolled(job: Job) -> Cleaner:
    assert job.dictionary is not None
    return Network(job.dictionary, job.spectrum).denoise


def _group(job: Job) -> Cleaner:
    def clean(noisy: Matrix) -> Matrix:
        # A noisy guide already holds the ridge that a clean one needs added.
        first = regress(noisy, noisy, 16, 0.15 * variances, 1.15 * variances)
        return regress(noisy, first, _GROUP_SIZE, variances)

    variances = job.variances
    return clean


def _combined(job: Job) -> Cleaner:
    def clean(noisy: Matrix) -> Matrix:
        guide = unrolled(noisy)
        # Groups help on edges and patterns. In flat areas they would bring noise back.
        slopes = blur(np.square(np.gradient(guide[0])).sum(axis=0), 2)
        share = most * (1 - _FLAT_SLOPE / np.maximum(slopes, _FLAT_SLOPE))
        grouped = regress(noisy, guide, _GROUP_SIZE, job.variances, wanted=share > 0)
        return guide + share * (grouped - guide)

    unrolled, most = _unrolled(job), 0.45 if job.spectrum is None else 0.6
    return clean


METHODS: dict[str, Callable[[Job], Cleaner]] = {
    "patch": _patch,
    "ksvd": _ksvd,
    "unrolled": _unrolled,
    "group": _group,
    "combined": _combined,
}


def remove_noise(
    image: NDArray, bounds: NDArray, noise: Noise, strength: float, method: str,
    dictionary: Dictionary | None, seed: int, out: NDArray,
) -> None:  # fmt: skip
    """Denoise one or three channels into `out`."""
    stabilisers = stabilisers_for(image, bounds, noise, strength)
    job = Job(image, stabilisers, noise.spectrum, dictionary, seed)
    clean, axes = METHODS[method](job), opponent_axes(job.channels)

    def restore(tile: tiling.Tile) -> NDArray:
        values = np.moveaxis(tile.read(image), -1, 0)
        unknown = ~np.isfinite(values)
        stable = bridged(job.stabilised(values), unknown)
        planes = mix(axes, centred(stable))
        stable += mix(axes.T, clean(planes) - planes).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        restored = [each.backward(plane) for each, plane in zip(stabilisers, stable, strict=True)]
        return np.moveaxis(
            np.where(unknown, values, to_type(np.stack(restored), image.dtype)), 0, -1
        )

    rim = max(_RIM, *((dictionary and dictionary.patch_shape) or (0,)))
    tiling.fill(out, tiling.tiles(image.shape, _TILE_SIDE, max(_MARGIN, rim), rim), restore)
