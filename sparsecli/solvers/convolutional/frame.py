"""An image as the convolutional kernels see it, and the places of filters on it."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsecli.kernels.blocks import ROW_MULTIPLE, padded
from sparsecli.kernels.filtering import add_filters
from sparsecli.kernels.vectors import SHORT
from sparsecli.records.kinds import Matrix

Offsets = NDArray[np.int64]


class Nonzeros(NamedTuple):
    """A convolutional code, as `kernels.filtering` describes it."""

    corners: Offsets
    atoms: NDArray[np.int32]
    weights: Matrix

    @classmethod
    def none(cls, dtype: DTypeLike) -> "Nonzeros":
        return cls(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, dtype))


def _whole_pieces(width: int) -> int:
    return -(-width // SHORT) * SHORT


def as_strips(filters: Matrix) -> Matrix:
    """Return each filter as a row, in which zeros fill up its lines to whole pieces."""
    *others, width = filters.shape
    lines = padded(filters, *others, _whole_pieces(width), dtype=filters.dtype)
    return lines.reshape(len(filters), -1)


class Frame:
    """The layout of a flat image of this `shape`, with a rim for filters of this `window`."""

    def __init__(self, shape: Sequence[int], window: Sequence[int]) -> None:
        self.shape, self.window = tuple(shape), tuple(window)
        channels, *sides = shape
        self._rims = [0, *(side - 1 for side in window[1:])]
        # How many places there are along each axis.
        self.places = tuple(side + rim for side, rim in zip(sides, self._rims[1:], strict=True))
        depth, height, width = self.places
        # No piece of a filter may reach into the next line, which another thread may own.
        pitch = width + _whole_pieces(window[-1]) - 1
        self._outer = (channels, depth + self._rims[1], height + self._rims[2], pitch)

    def offsets(self, *indices: ArrayLike) -> Offsets:
        """Return the offset of each combination of channel, plane, row and column."""
        strides = [math.prod(self._outer[axis + 1 :]) for axis in range(4)]
        steps = (np.multiply(x, step) for x, step in zip(indices, strides, strict=True))
        return np.asarray(sum(np.ix_(*steps)), np.int64).ravel()

    @cached_property
    def taps(self) -> Offsets:
        return self.offsets(*map(np.arange, self.window))

    @cached_property
    def starts(self) -> Offsets:
        *others, width = self.window
        return self.offsets(*map(np.arange, others), np.arange(0, width, SHORT))

    def inside(self, flat: Matrix) -> Matrix:
        """Return a view of the image's own samples."""
        spans = (slice(rim, rim + side) for rim, side in zip(self._rims, self.shape, strict=True))
        return flat[: math.prod(self._outer)].reshape(self._outer)[*spans]

    def embed(self, samples: ArrayLike, dtype: DTypeLike) -> Matrix:
        """Return the flat image. A vector may be read from anywhere in it."""
        flat = np.zeros(math.prod(self._outer) + ROW_MULTIPLE, dtype)
        self.inside(flat)[...] = samples
        return flat

    def numbers_of(self, corners: Offsets) -> Offsets:
        """Return the numbers of places, which are counted row by row."""
        return np.ravel_multi_index(np.unravel_index(corners, self._outer[1:]), self.places)

    def corners_of(self, numbers: Offsets) -> Offsets:
        return np.ravel_multi_index(np.unravel_index(numbers, self.places), self._outer[1:])

    def synthesise(self, filters: Matrix, parts: Iterable[Nonzeros]) -> Matrix:
        """Return the image Σ dₖ ∗ αₖ of a code that comes in parts."""
        image, known = self.embed(0, filters.dtype), self.embed(1, filters.dtype)
        strips = as_strips(filters)
        for part in parts:
            add_filters(image, known, strips, self.starts, *part)
        return self.inside(image)
