"""The adjoint of cutting patches: averaging them where they overlap."""

from collections.abc import Callable

import numpy as np

from sparsecli.kernels.overlap import add_patches
from sparsecli.patches.cutting import Corners, Grid, Shape, chunks
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import ordered_map


class Canvas:
    """Weighted sums of patches on (channels, height, width) planes."""

    def __init__(self, size: tuple[int, ...], patch_shape: Shape) -> None:
        self.sums, self.weights = np.zeros(size, np.float32), np.zeros(size[1:], np.float32)
        self._patch_shape = patch_shape

    def add(self, patches: Matrix, corners: Corners, weights: Matrix | None = None) -> None:
        blocks = np.ascontiguousarray(patches).reshape(-1, len(self.sums), *self._patch_shape)
        weights = np.ones(len(blocks), np.float32) if weights is None else weights
        rows, columns = (np.array(each, np.int64) for each in corners)
        add_patches(blocks, weights, rows, columns, self.sums, self.weights)

    def add_grid(self, grid: Grid, make: Callable[[Corners], Matrix]) -> None:
        def made(span: slice) -> tuple[Matrix, Corners]:
            corners = grid.corners(span)
            return make(corners), corners

        for patches, corners in ordered_map(made, chunks(len(grid), grid.shape)):
            self.add(patches, corners)

    def add_image(self, planes: Matrix, weight: float) -> None:
        self.sums += np.float32(weight) * planes
        self.weights += np.float32(weight)

    def finish(self) -> Matrix:
        self.sums /= self.weights
        return self.sums
