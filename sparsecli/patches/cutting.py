"""Where patches lie in an image, and cutting them out."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, require_at_least, verbatim
from sparsecli.imaging.color import from_rgb
from sparsecli.imaging.pixels import size_of, type_range
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import spans

Shape = tuple[int, int]
Corners = tuple[NDArray[np.integer], NDArray[np.integer]]
PatchSize = int | str | Shape
PATCH_SIZE = 8
_VALUES_PER_CHUNK = 2**16


def patch_shape_of(size: PatchSize) -> Shape:
    """Read 8, '8x12' or (8, 12), as height by width."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX×]([1-9]\d*))?", text)):
        raise OptionError(f"`patch_size` must be like 8 or 8x12, not {verbatim(repr(size))}")
    return int(match[1]), int(match[2] or match[1])


def require_patches(image: NDArray, shape: Shape) -> None:
    if image.shape[0] < shape[0] or image.shape[1] < shape[1]:
        raise SparsecliError(
            f"the image is {size_of(image)}, smaller than a patch of {shape[1]}×{shape[0]}; "
            "use a smaller `patch_size`"
        )
    if image.dtype.kind == "f" and not np.isfinite([image.min(), image.max()]).all():
        raise SparsecliError("the image holds NaN or infinite pixels; inpaint it first")


@dataclass(frozen=True)
class Grid:
    """Patches at every pairing of `rows` and `columns`, numbered row by row."""

    shape: Shape
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]

    @classmethod
    def over(cls, size: tuple[int, ...], shape: Shape, stride: int | None) -> "Grid":
        """The last row and column are always covered. With no stride, patches overlap by half."""
        require_at_least(1, stride=stride)
        rows, columns = (
            np.append(np.arange(0, length - side, stride or max(1, side // 2)), length - side)
            for length, side in zip(size, shape, strict=False)
        )
        return cls(shape, rows, columns)

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    def corners(self, numbers: NDArray[np.int64] | slice) -> Corners:
        if isinstance(numbers, slice):
            numbers = np.arange(numbers.start, numbers.stop)
        down, across = np.divmod(numbers, len(self.columns))
        return self.rows[down], self.columns[across]


def touching(holes: NDArray[np.bool_], shape: Shape) -> NDArray[np.bool_]:
    """Marks the top left corner of every whole patch that holds a hole."""
    touched = holes.copy()
    for view, side in zip((touched, touched.T), shape, strict=True):
        seen = 1
        while shift := min(seen, side - seen):
            view[:-shift] |= view[shift:]
            seen += shift
        view[max(len(view) - side + 1, 0) :] = False
    return touched


def chunks(count: int, shape: Shape) -> list[slice]:
    """Runs of patches that stay in cache."""
    return spans(count, max(64, _VALUES_PER_CHUNK // (shape[0] * shape[1])))


def cut(planes: NDArray, shape: Shape, corners: Corners) -> NDArray:
    """Rows flattened as (channel, row, column), in the planes' own type."""
    windows: Any = sliding_window_view(planes, shape, axis=(1, 2))
    return np.moveaxis(windows, 0, 2)[corners].reshape(
        len(corners[0]), len(planes) * windows[0, 0, 0].size
    )


def read(image: NDArray, shape: Shape, corners: Corners, space: str) -> Matrix:
    """Patches of a grey or RGB image, in a file's units and in a colour space."""
    patches = cut(np.moveaxis(image, -1, 0), shape, corners).astype(np.float32, order="C")
    patches /= np.float32(type_range(image.dtype))
    if image.shape[2] == 1 and space != "gray":
        patches = np.tile(patches, 3)
    if space == "rgb" or (space == "gray" and image.shape[2] == 1):
        return patches
    planes = from_rgb(patches.reshape(len(patches), 3, shape[0] * shape[1]).swapaxes(0, 1), space)
    return np.concatenate(planes, axis=1)


def views(image: NDArray, whole_colour: bool) -> list[NDArray]:
    """The parts of an image that patches count as images: itself if RGB, else each channel."""
    if whole_colour and image.shape[2] == 3:
        return [image]
    return [image[..., channel : channel + 1] for channel in range(image.shape[2])]
