"""Where patches lie in an image, and cutting them out.

For cubes, an image is a stack: (depth, height, width, channels).
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import OptionError, SparsecliError, require_at_least, verbatim
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.pixels import size_of, type_range
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import spans

Shape = tuple[Any, ...]
# An array for each side of a patch, with where each patch begins along it.
Corners = tuple[NDArray[np.integer], ...]
PatchSize = int | str | Shape
PATCH_SIZE = 8
_VALUES_PER_CHUNK = 2**16


def patch_shape_of(size: PatchSize) -> Shape:
    """Return (height, width) for 8, '8x12' or (8, 12), and with a depth first for '4x8x8'."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not re.fullmatch(r"[1-9]\d*([xX×][1-9]\d*){0,2}", text):
        raise OptionError(f"`patch_size` must be like 8, 8x12 or 4x8x8, not {verbatim(repr(size))}")
    sides = tuple(map(int, re.findall(r"\d+", text)))
    require_at_least(1, patch_size=max(sides))
    return sides if len(sides) > 1 else sides * 2


def has_depth(shape: Shape | None) -> bool:
    return len(shape or ()) == 3


def with_depth(sides: Shape) -> Shape:
    """Return (depth, height, width) for the sides of something flat or deep."""
    return tuple(sides) if has_depth(sides) else (1, *sides)


def require_patches(image: NDArray, shape: Shape, noun: str = "patch") -> None:
    if has_depth(shape) and len(image) < shape[0]:
        raise SparsecliError(
            f"there {'is 1 plane' if len(image) == 1 else f'are {len(image)} planes'}, and a "
            f"{noun} is {shape[0]} deep; give a stack, or a `patch_size` with less depth"
        )
    plane = image[0] if has_depth(shape) else image
    height, width = shape[-2:]
    if plane.shape[0] < height or plane.shape[1] < width:
        raise SparsecliError(
            f"the image is {size_of(plane)}, smaller than a {noun} of {width}×{height}; "
            "extract or learn with a smaller `patch_size`"
        )


@dataclass(frozen=True)
class Grid:
    """Patches at every combination of `starts`, which has an array for each side, row by row."""

    shape: Shape
    starts: tuple[NDArray[np.int64], ...]

    @classmethod
    def over(cls, size: tuple[int, ...], shape: Shape, stride: int | None) -> "Grid":
        """Return a grid that covers the last row and column. With no stride it overlaps by half."""
        require_at_least(1, stride=stride)
        starts = (
            np.append(np.arange(0, length - side, stride or max(1, side // 2)), length - side)
            for length, side in zip(size, shape, strict=False)
        )
        return cls(shape, tuple(starts))

    @property
    def rows(self) -> NDArray[np.int64]:
        return self.starts[-2]

    @property
    def columns(self) -> NDArray[np.int64]:
        return self.starts[-1]

    def __len__(self) -> int:
        return math.prod(map(len, self.starts))

    def corners(self, numbers: NDArray[np.int64] | slice) -> Corners:
        """Return the corners of the patches with these numbers."""
        if isinstance(numbers, slice):
            numbers = np.arange(*numbers.indices(len(self)))
        places = np.unravel_index(numbers, tuple(map(len, self.starts)))
        return tuple(starts[place] for starts, place in zip(self.starts, places, strict=True))


def corners_touching(holes: NDArray[np.bool_], shape: Shape) -> NDArray[np.bool_]:
    """Return a mask of the first corners of the whole patches that hold a hole."""
    touched = holes.copy()
    for axis, side in enumerate(shape):
        view, seen = touched.swapaxes(0, axis), 1
        while shift := min(seen, side - seen):
            view[:-shift] |= view[shift:]
            seen += shift
        view[max(len(view) - side + 1, 0) :] = False
    return touched


def chunks(count: int, shape: Shape) -> list[slice]:
    """Return slices of so few patches that they stay in cache."""
    return spans(count, max(64, _VALUES_PER_CHUNK // math.prod(shape)))


def cut(planes: NDArray, shape: Shape, corners: Corners) -> NDArray:
    """Return the patches as rows, flattened as (channel, row, column), in the planes' type."""
    windows: Any = sliding_window_view(planes, shape, axis=tuple(range(1, planes.ndim)))
    patches = np.moveaxis(windows, 0, len(shape))[corners]
    return patches.reshape(len(corners[0]), len(planes) * math.prod(shape))


def read(
    image: NDArray, shape: Shape, corners: Corners, space: str, dtype: DTypeLike = np.float32
) -> Matrix:
    """Return patches of a grey or RGB image in a colour space, divided by its type's range."""
    patches = cut(np.moveaxis(image, -1, 0), shape, corners).astype(dtype, order="C")
    patches /= type_range(image.dtype)
    if image.shape[-1] == 1 and space != "gray":
        patches = np.tile(patches, 3)
    if space == "rgb" or (space == "gray" and image.shape[-1] == 1):
        return patches
    planes = from_rgb(patches.reshape(len(patches), 3, math.prod(shape)).swapaxes(0, 1), space)
    return np.concatenate(planes, axis=1)
