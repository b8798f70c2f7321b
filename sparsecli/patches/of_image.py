"""All the patches of one image, which are read a chunk at a time and never exist at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.patches import cutting, preprocessing
from sparsecli.patches.cutting import Corners, Grid
from sparsecli.patches.missing import known_at
from sparsecli.patches.preprocessing import Processed
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Matrix, Preprocessing
from sparsecli.runtime.parallel import ordered_map

# More patches than this would not change what is fitted.
_ENOUGH_TO_FIT = 2**20


@dataclass(frozen=True)
class ImagePatches:
    """The patches of the `parts` of a raster, which share a grid."""

    parts: list[Raster]
    grid: Grid
    space: str
    plan: Preprocessing
    dtype: DTypeLike

    @property
    def channels(self) -> int:
        return 1 if self.space == "gray" else 3

    def fit(self) -> "ImagePatches":
        """Return a copy whose plan has its η and its whitening, fitted on these patches."""
        plan = preprocessing.fit(self.plan, self.plan.steps, self._scan, self.channels, self.dtype)
        return replace(self, plan=plan)

    def _scan(self, visit: Callable[[Matrix], NDArray]) -> Iterator[NDArray]:
        count = min(len(self.grid), _ENOUGH_TO_FIT)
        numbers = np.arange(count) * len(self.grid) // count

        def visit_chunk(task: tuple[Raster, slice]) -> NDArray:
            part, span = task
            return visit(self._read(part, self.grid.corners(numbers[span])))

        spans = cutting.chunks(count, self.grid.shape)
        return ordered_map(visit_chunk, ((part, span) for part in self.parts for span in spans))

    def known(self, part: Raster, corners: Corners) -> NDArray[np.bool_] | None:
        if part.holes is None:
            return None
        return known_at(part.holes, self.grid.shape, corners, self.channels)

    def _read(self, part: Raster, corners: Corners) -> Matrix:
        rows = cutting.read(part.values, self.grid.shape, corners, self.space, self.dtype)
        if (known := self.known(part, corners)) is None:
            return rows
        return preprocessing.fill_unknown(self.plan.steps, rows, known, self.channels)

    def preprocess(self, part: Raster, corners: Corners) -> Processed:
        """Return the preprocessed patches of a part at `corners`."""
        rows = self._read(part, corners)
        return preprocessing.apply(self.plan, self.plan.steps, rows, self.channels, self.dtype)

    def average(self) -> NDArray:
        """Return the (height, width, channels) mean of the overlapping preprocessed patches."""
        from sparsecli.patches.averaging import Canvas  # It needs Numba, which is slow to import.

        def average_part(part: Raster) -> NDArray:
            canvas = Canvas((self.channels, *part.values.shape[:-1]), self.grid.shape, self.dtype)
            canvas.add_grid(self.grid, lambda corners: self.preprocess(part, corners).patches)
            return canvas.finish()

        first, *others = map(average_part, self.parts)
        return np.moveaxis(np.concatenate([first, *others]) if others else first, 0, -1)
