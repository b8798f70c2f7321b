"""The images of the methods that learn from whole pictures, not from patches."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.pixels import size_of, unit_planes
from sparsecli.imaging.tiling import Window, tiles
from sparsecli.patches.rasters import Raster
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import Matrix

_TILE_SIDE, _LEAST_SIDE = 768, 48
_MOST_PIXELS = 72_000_000


class TrainingSet(NamedTuple):
    """(channels, height, width) planes from about 0 to 1. All are grey, or all are RGB.

    A pair has twice the channels: those of a noisy image, and then those of its truth.
    """

    scenes: list[Matrix]
    pairs: list[Matrix]
    # Of all the images, each counted by its side.
    share_of_pairs: float


def require_twins(image: NDArray, truth: NDArray) -> None:
    if image.shape != truth.shape:
        raise SparsecliError(
            f"the image is {size_of(image)}×{image.shape[2]}, "
            f"but its truth is {size_of(truth)}×{truth.shape[2]}"
        )


def _whole_windows(holes: NDArray | None, window: Window) -> Iterator[Window]:
    """Yield the window, or if it has holes, such of its quarters and theirs as have none."""
    if holes is None or not holes[window].any():
        yield window
    elif min(holes[window].shape) >= 2 * _LEAST_SIDE:
        middles = ((x.start, (x.start + x.stop) // 2, x.stop) for x in window)
        for rows, columns in product(*map(pairwise, middles)):
            yield from _whole_windows(holes, (slice(*rows), slice(*columns)))


def _tiles_of(image: Raster, truth: Raster, gray: bool) -> Iterator[list[Matrix]]:
    """Yield each tile that is not blank: alone if it is clean, and else before its truth."""
    require_twins(image.values, truth.values)
    versions = [image.without(truth.missing), truth.without(image.missing)]
    if np.array_equal(versions[0].values, versions[1].values):
        del versions[1]
    if any(x.values.dtype.kind == "f" for x in versions):  # A float truth has its image's units.
        versions = [replace(x, values=x.values.astype(np.float32, copy=False)) for x in versions]
    for parts in zip(*(parts_in(each, None) for each in versions), strict=True):
        for tile in tiles(parts[0].values.shape, _TILE_SIDE):
            for window in _whole_windows(parts[0].holes, tile.inner):
                planes = [unit_planes(part.values[window]) for part in parts]
                planes = [from_rgb(x, "gray") if gray and len(x) == 3 else x for x in planes]
                if span := np.ptp(planes[0]):
                    yield [(each - planes[0].min()) / span for each in planes]


def sample_tiles(
    twins: Iterable[tuple[Raster, Raster]], space: str | None, seed: int
) -> TrainingSet:
    """Return a uniform sample of images with their truths. A clean image is its own truth.

    With no `space`, they are in colour if any is.
    """
    rng, pixels, number = np.random.default_rng(seed), 0, 0
    kept: list[tuple[float, int, list[Matrix]]] = []
    for image, truth in twins:
        for versions in _tiles_of(image, truth, space == "gray"):
            heapq.heappush(kept, (rng.random(), number, versions))
            pixels, number = pixels + versions[0][0].size, number + 1
            while pixels > _MOST_PIXELS:
                pixels -= heapq.heappop(kept)[2][0][0].size
    if not kept:
        raise SparsecliError("there is nothing to learn from: every image is blank or full of gaps")
    channels = 3 if space == "rgb" else max(len(versions[0]) for _, _, versions in kept)
    scenes, pairs = list[Matrix](), list[Matrix]()
    for _, _, versions in sorted(kept, key=lambda entry: entry[1]):
        planes = np.concatenate([np.repeat(x, channels // len(x), axis=0) for x in versions])
        (pairs if len(versions) > 1 else scenes).append(planes)
    sides = [sum(np.sqrt(each[0].size) for each in images) for images in (scenes, pairs)]
    # Where there are no other scenes, noise is made up on the truths of the pairs.
    return TrainingSet(scenes or [pair[channels:] for pair in pairs], pairs, sides[1] / sum(sides))
