"""Uniform samples of patches from a stream of images of any length."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.patches import cutting
from sparsecli.patches.cutting import Grid, Shape
from sparsecli.patches.missing import NOTHING_KNOWN, Mask, known_at
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Matrix, Patches, Source
from sparsecli.runtime.limits import check_size


def parts_in(image: Raster, space: str | None) -> list[Raster]:
    """Return the parts of an image, which must have colours if `space` needs them."""
    if space not in (None, "gray") and (channels := image.values.shape[-1]) not in (1, 3):
        raise SparsecliError(
            f"the image has {channels} channels, so no colours; use `color_space='gray'`"
        )
    return image.parts(whole_colour=True)


def _usable_patches(holes: Mask, grid: Grid, whole: bool) -> NDArray[np.int64]:
    """Return the numbers of the patches with no hole, or unless `whole`, with any known pixel."""
    touched = cutting.corners_touching(holes if whole else ~holes, grid.shape)
    return np.flatnonzero(touched[np.ix_(*grid.starts)] != whole)


class _Reservoir:
    """A reservoir sample: each patch so far has the same chance to be among those held."""

    def __init__(self, shape: Shape, space: str, capacity: float, rng: np.random.Generator) -> None:
        self.space = space
        self._capacity = capacity
        self._rng = rng
        self._seen = 0
        self.patches = np.empty((0, math.prod(shape) * (1 if space == "gray" else 3)), np.float32)
        self.positions = np.empty((0, 1 + len(shape)), np.int32)

    def turn_to_rgb(self) -> None:
        self.space = "rgb"
        self.patches = np.tile(self.patches, 3).copy()

    def add(self, image: Raster, grid: Grid, number: int, whole: bool) -> None:
        holes = image.holes
        usable = None if holes is None else _usable_patches(holes, grid, whole)
        if not (count := len(grid if usable is None else usable)):
            return
        self._seen += count
        held = len(self.patches)
        size = int(min(self._seen, self._capacity))
        check_size(size=size * self.patches.shape[1] * 4)
        # The image's share, rounded up or down at random.
        share = (size * count + int(self._rng.integers(self._seen))) // self._seen
        taken = max(share, size - held)
        numbers = np.arange(taken)
        if taken < count:
            numbers = np.sort(self._rng.choice(count, taken, replace=False))
        numbers = numbers if usable is None else usable[numbers]
        evicted = self._rng.choice(held, taken - (size - held), replace=False)
        slots = np.concatenate([evicted, np.arange(held, size)])
        for array in (self.patches, self.positions):
            array.resize((size, array.shape[1]), refcheck=False)
        for span in cutting.chunks(taken, grid.shape):
            corners = grid.corners(numbers[span])
            rows = cutting.read(image.values, grid.shape, corners, self.space)
            if holes is not None and not whole:
                channels = rows.shape[1] // math.prod(grid.shape)
                rows[~known_at(holes, grid.shape, corners, channels)] = np.nan
            self.patches[slots[span]] = rows
            self.positions[slots[span]] = np.column_stack(np.broadcast_arrays(number, *corners))

    def in_order(self) -> tuple[Matrix, NDArray[np.int32]]:
        """Return the patches and their positions, in the order of the positions."""
        if self._seen == len(self.patches):
            return self.patches, self.positions
        order = np.lexsort(self.positions.T[::-1])
        return self.patches[order], self.positions[order]


def sample_patches(
    images: Iterable[Raster],
    shape: Shape,
    stride: int,
    count: float,
    space: str | None,
    seed: int,
    whole: bool = True,
) -> Patches:
    """Return up to `count` patches. With no `space` they are RGB if any image is.

    Unless they must be `whole`, they are NaN where they are missing.
    """
    reservoir = _Reservoir(shape, space or "gray", count, np.random.default_rng(seed))
    sources = []
    number = 0
    for raster in images:
        image = raster.values
        cutting.require_patches(image, shape)
        if space is None and reservoir.space == "gray" and image.shape[-1] == 3:
            reservoir.turn_to_rgb()
        for part in parts_in(raster, space):
            reservoir.add(part, Grid.over(image.shape, shape, stride), number, whole)
            number += 1
        channels = 1 if space == "gray" and image.shape[-1] == 3 else image.shape[-1]
        sources.append(Source((*image.shape[:-1], channels), image.dtype.name))
    if not sources:
        raise SparsecliError("there are no images to take patches from")
    if not len(reservoir.patches):
        raise SparsecliError(
            "every patch has pixels with no data; inpaint them, or use a smaller `patch_size`"
            if whole
            else NOTHING_KNOWN
        )
    rows, positions = reservoir.in_order()
    most = "all" if count == np.inf else int(count)
    return Patches(
        rows,
        patch_shape=shape,
        color_space=reservoir.space,
        positions=positions,
        sources=tuple(sources),
        options={"stride": int(stride), "count": most, "seed": int(seed)},
    )
