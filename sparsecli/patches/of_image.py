"""All the patches of one image, which are read a chunk at a time and never exist at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.patches import cutting, preprocessing
from sparsecli.patches.cutting import Corners, Grid
from sparsecli.patches.preprocessing import Processed
from sparsecli.records.kinds import Matrix, Preprocessing
from sparsecli.runtime.parallel import ordered_map

# More patches than this would not change what is fitted.
_ENOUGH_TO_FIT = 2**20


@dataclass(frozen=True)
class ImagePatches:
    """`parts` are as `cutting.views` gives them, and share one `grid`."""

    parts: list[NDArray]
    grid: Grid
    space: str
    plan: Preprocessing

    @property
    def channels(self) -> int:
        return 1 if self.space == "gray" else 3

    def fitted(self) -> "ImagePatches":
        plan = preprocessing.fit(self.plan, self.plan.steps, self._scan, self.channels)
        return replace(self, plan=plan)

    def _scan(self, visit: Callable[[Matrix], NDArray]) -> Iterator[NDArray]:
        count = min(len(self.grid), _ENOUGH_TO_FIT)
        numbers = np.arange(count) * len(self.grid) // count

        def visit_chunk(task: tuple[NDArray, slice]) -> NDArray:
            part, span = task
            corners = self.grid.corners(numbers[span])
            return visit(cutting.read(part, self.grid.shape, corners, self.space))

        spans = cutting.chunks(count, self.grid.shape)
        return ordered_map(visit_chunk, ((part, span) for part in self.parts for span in spans))

    def processed(self, part: NDArray, corners: Corners) -> Processed:
        rows = cutting.read(part, self.grid.shape, corners, self.space)
        return preprocessing.apply(self.plan, self.plan.steps, rows, self.channels)
