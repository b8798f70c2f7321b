"""Where each step of a model works: at which size, on which planes and on which patches."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE

STRIDE = 2
DIVISORS = (1, 2, 4)
# A reduced image is mirrored this far, since few patches would cover its edge.
COARSE_RIM = 4
# The patches move from step to step, so that their grid leaves no trace.
_OFFSETS = ((0, 0), (1, 1), (0, 1), (1, 0))
_STAGGERED_OFFSETS = ((0, 0), (1, 1), (0, 2), (1, 3), (0, 1), (1, 0), (0, 3), (1, 2))


class Stage(NamedTuple):
    """A step sees the first `channels` and the memory, at 1 / `divisor` of their size.

    Its patches lie on a square grid that starts at `offset`. If `staggered`, they lie on every
    other point of it, as the black squares of a chessboard do.
    """

    divisor: int
    channels: int
    staggered: bool
    offset: tuple[int, int]

    def corners(self, shape: tuple[int, ...]) -> NDArray[np.int64]:
        """Return the flat offsets of the patches in a (height, width) plane, row by row."""
        rows = np.arange(self.offset[0], shape[0] - PATCH_SIDE + 1, STRIDE)
        columns = np.arange(self.offset[1] % STRIDE, shape[1] - PATCH_SIDE + 1, STRIDE)
        # Writing to pixels that the patch before has just written would stall the processor.
        columns = columns[np.argsort(columns % PATCH_SIDE, kind="stable")]
        corners = np.add.outer(rows * shape[1], columns)
        if not self.staggered:
            return corners.ravel()
        return corners[rows[:, None] // STRIDE % 2 == (columns - self.offset[1]) // STRIDE % 2]

    @property
    def overlap(self) -> int:
        """The number of patches on each pixel."""
        return PATCH_AREA // STRIDE**2 // (2 if self.staggered else 1)

    def planes(self, channels: int) -> list[int]:
        """Return the planes that it sees of an image of so many channels."""
        return [*range(self.channels), channels]

    def features(self, channels: int) -> NDArray[np.int64]:
        """Return the same, as entries of a patch."""
        return np.add.outer(np.array(self.planes(channels)) * PATCH_AREA, range(PATCH_AREA)).ravel()


def plain_layout(steps: int, channels: int, staggered: bool = False) -> NDArray[np.int64]:
    """Return the layout in which every step sees everything, at full size."""
    return np.tile([1, channels, staggered], (steps, 1))


def stages_of(layout: NDArray) -> list[Stage]:
    """Return the stage of each row: its divisor, its channels, and whether it is staggered."""
    stages, turns = [], Counter[int]()
    for divisor, channels, staggered in layout.astype(int).tolist():
        offsets = _STAGGERED_OFFSETS if staggered else _OFFSETS
        stages.append(Stage(divisor, channels, staggered, offsets[turns[divisor] % len(offsets)]))
        turns[divisor] += 1
    return stages


def resizers(length: int, divisor: int) -> tuple[NDArray, NDArray]:
    """Return the matrices that reduce one axis with a mirrored rim, and enlarge it bilinearly."""
    if divisor == 1:
        return np.eye(length), np.eye(length)
    means = np.kron(np.eye(length // divisor), np.full(divisor, 1 / divisor))
    down = np.pad(means, [(COARSE_RIM, COARSE_RIM), (0, 0)], "symmetric")
    places = (np.arange(length) + 0.5) / divisor - 0.5 + COARSE_RIM
    return down, np.maximum(1 - np.abs(places[:, None] - np.arange(len(down))), 0)
