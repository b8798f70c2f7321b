"""The adjoint of cutting patches: averaging them where they overlap."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from sparsecli.kernels.overlap import add_patches
from sparsecli.patches.cutting import Corners, Grid, Shape, chunks, has_depth
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import ordered_map


class Canvas:
    """Weighted sums of patches on (channels, height, width) planes, or of cubes on stacks."""

    def __init__(
        self, size: tuple[int, ...], patch_shape: Shape, dtype: DTypeLike = np.float32
    ) -> None:
        self.sums = np.zeros(size, dtype)
        self.weights = np.zeros(size[1:], dtype)
        self._patch_shape = patch_shape

    def add(self, patches: Matrix, corners: Corners, weights: Matrix | None = None) -> None:
        """Add rows of patches at their `corners`, with a weight each."""
        channels, *_, height, width = self.sums.shape
        depth = self._patch_shape[0] if has_depth(self._patch_shape) else 1
        cubes = patches.reshape(-1, channels, depth, *self._patch_shape[-2:])
        if weights is None:
            weights = np.ones(len(cubes), self.sums.dtype)
        planes, rows, columns = (np.array(each, np.int64) for each in (0, *corners)[-3:])
        # A stack is taken as one tall image, and a cube as a patch in each of its planes.
        for plane in range(depth):
            add_patches(
                np.ascontiguousarray(cubes[:, :, plane]),
                weights,
                (planes + plane) * height + rows,
                columns,
                self.sums.reshape(channels, -1, width),
                self.weights.reshape(-1, width),
            )

    def add_grid(self, grid: Grid, make: Callable[[Corners], Matrix]) -> None:
        """Add the patches that `make` returns for each chunk of the grid's corners."""

        def make_chunk(span: slice) -> tuple[Matrix, Corners]:
            corners = grid.corners(span)
            return make(corners), corners

        for patches, corners in ordered_map(make_chunk, chunks(len(grid), grid.shape)):
            self.add(patches, corners)

    def add_image(self, planes: Matrix, weight: float) -> None:
        self.sums += np.float32(weight) * planes
        self.weights += np.float32(weight)

    def finish(self) -> Matrix:
        """Return the weighted means. They take the place of the sums."""
        self.sums /= self.weights
        return self.sums
