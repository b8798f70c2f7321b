"""An image file's contents: pixels the right way up, and all that must survive beside them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError
from sparsecli.runtime.limits import check_size

# What a page's `metadata` may hold. The names appear in warnings.
ICC, EXIF, XMP = "ICC profile", "EXIF", "XMP"  # bytes
RESOLUTION = "resolution"  # x, y, and "inch", "cm" or "none"
TEXT = "text"  # a dict of strings
AXES = "axes"  # an ImageJ or OME description
GAMMA = "gamma"  # PNG's colour chunks
TAGS = "TIFF tags"


@dataclass(frozen=True, eq=False)
class Page:
    """`pixels` is (height, width, channels), and `alpha` (height, width).

    Losing `metadata` is worth a warning. `hints` only say how the page was stored: among them are
    `white` for fewer bits than the type has, `duration` for a frame of an animation, and `inks`
    for "cmyk" or "lab".
    """

    pixels: NDArray
    alpha: NDArray | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    hints: Mapping[str, Any] = field(default_factory=dict)

    def samples(self) -> NDArray:
        """Alpha as the last channel, and no channel axis for plain grey."""
        if self.alpha is not None:
            return np.dstack([self.pixels, self.alpha])
        return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels


@dataclass(frozen=True, eq=False)
class Image:
    pages: list[Page]
    format: str
    lossy: bool = False


@dataclass(frozen=True)
class Format:
    """A file format, and what it can hold. None means anything."""

    read: Callable[[bytes], Image]
    write: Callable[[list[Page]], bytes]
    types: tuple[str, ...] | None = ("uint8",)
    channels: tuple[int, ...] | None = (1, 3)
    inks: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    alpha: bool = False
    pages: bool = False
    animation: bool = False
    lossy: bool = False


def split_alpha(samples: NDArray, has_alpha: bool) -> tuple[NDArray, NDArray | None]:
    samples = np.atleast_3d(samples)
    return (samples[..., :-1], samples[..., -1]) if has_alpha else (samples, None)


def joined_text(page: Page) -> str:
    """For formats that have one comment."""
    entries = page.metadata.get(TEXT, {}).items()
    return "\n".join(value if key == "Comment" else f"{key}: {value}" for key, value in entries)


def raw_file() -> SparsecliError:
    return SparsecliError("camera RAW cannot be read; develop it to a 16-bit TIFF first")


def gray_if_neutral(pixels: NDArray) -> NDArray:
    """For what came out of a palette."""
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def check_header(
    shape: tuple[int, ...], dtype: DTypeLike, pages: int = 1, stored: float = np.inf
) -> None:
    """Before decoding. `stored` is the most pixels that a file of this size could hold."""
    pixels = shape[0] * shape[1]
    size = pages * int(np.prod(shape, dtype=object)) * np.dtype(dtype).itemsize
    check_size(pixels=pixels, pages=pages, size=size)
    if not size:
        raise SparsecliError("the image has no pixels")
    if pixels > stored:
        raise SparsecliError(
            f"the file is too short for the {shape[1]}×{shape[0]} pixels that it claims; "
            "it is truncated or damaged"
        )
