"""An image file's contents: pixels the right way up, and all that must survive beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import PlaneAxes
from sparsecli.io.lazy import Lazy
from sparsecli.io.metadata.tags import name_of
from sparsecli.runtime.limits import check_size

# What a page's `metadata` may hold. The names appear in warnings.
ICC, EXIF, XMP = "ICC profile", "EXIF", "XMP"  # bytes
IPTC, PHOTOSHOP = "IPTC", "Photoshop resources"  # bytes
RESOLUTION = "resolution"  # x, y, and "inch", "cm" or "none"
TEXT = "text"  # a dict of strings
AXES = "axes"  # an ImageJ, OME or tifffile description
GAMMA = "gamma"  # PNG's colour chunks
NODATA = "no-data value"
INTERPRETATION = "photometric interpretation"  # TIFF's number, where it is not applied to pixels
TAGS = "TIFF tags"  # a list of `Tag`
CHUNKS, SEGMENTS = "PNG chunks", "JPEG segments"  # lists of names with their bytes


@dataclass(frozen=True, eq=False)
class Page:
    """`pixels` is (height, width, channels), and `alpha` (height, width).

    Losing `metadata` is worth a warning. `hints` only say how the page was stored: among them are
    `white` for fewer bits than the type has, `duration` for a frame of an animation, and `inks`
    for "cmyk" or "lab". `lost` names what the file held that cannot be kept, for that warning.
    """

    pixels: NDArray
    alpha: NDArray | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    hints: Mapping[str, Any] = field(default_factory=dict)
    lost: tuple[str, ...] = ()

    def without(self, *hints: str) -> "Page":
        return replace(self, hints={key: x for key, x in self.hints.items() if key not in hints})

    def losing(self, *names: str) -> "Page":
        return replace(self, lost=(*self.lost, *names))

    def outline(self) -> "Page":
        """With pixels of the same shape and type that take no memory."""

        def hollow(array: NDArray) -> NDArray:
            return np.broadcast_to(np.zeros((), array.dtype), array.shape)

        alpha = None if self.alpha is None else hollow(self.alpha)
        return replace(self, pixels=hollow(self.pixels), alpha=alpha)

    def samples(self) -> NDArray:
        """Alpha as the last channel, and no channel axis for plain grey."""
        if self.alpha is not None:
            return np.dstack([self.pixels, self.alpha])
        return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels


@dataclass(frozen=True, eq=False)
class Image:
    """`axes` are those that were stated for the pages, in place of the file's own."""

    pages: Sequence[Page]
    format: str
    lossy: bool = False
    axes: PlaneAxes | None = None

    @property
    def streamed(self) -> bool:
        """Whether the pages are read from the disk when asked for. Then they are all of a kind."""
        return isinstance(self.pages, Lazy)

    @cached_property
    def outlines(self) -> Sequence[Page]:
        """Each page's shape and type, and the first one's metadata, without reading them all."""
        return [self.pages[0].outline()] * len(self.pages) if self.streamed else self.pages


@dataclass(frozen=True)
class Format:
    """A file format, and what it can hold. None means anything.

    `write` adds to its second argument the names of whatever else it has to leave out.
    """

    read: Callable[[bytes], Image]
    write: Callable[[list[Page], list[str]], bytes]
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


def names_in(metadata: Mapping[str, Any]) -> list[str]:
    """For a warning, with the lists spelled out."""
    return [
        *(key for key in metadata if key not in (TAGS, CHUNKS, SEGMENTS)),
        *(name_of(tag.code) for tag in metadata.get(TAGS, ())),
        *(f"PNG chunk {name}" for name, _ in metadata.get(CHUNKS, ())),
        *(f"JPEG segment {name}" for name, _ in metadata.get(SEGMENTS, ())),
    ]


def joined_text(page: Page) -> str:
    """For formats that have one comment."""
    entries = page.metadata.get(TEXT, {}).items()
    return "\n".join(value if key == "Comment" else f"{key}: {value}" for key, value in entries)


def raw_file() -> SparsecliError:
    return SparsecliError("camera RAW cannot be read; develop it to a 16-bit TIFF first")


def profile_space(metadata: Mapping[str, Any]) -> bytes | None:
    """The kind of pixels that the ICC profile is for, such as b"GRAY"."""
    profile = metadata.get(ICC, b"")
    return profile[16:20] if profile[36:40] == b"acsp" else None


def gray_if_neutral(pixels: NDArray, metadata: Mapping[str, Any]) -> NDArray:
    """For what came out of a palette. An RGB profile needs all three channels."""
    neutral = profile_space(metadata) != b"RGB " and (pixels == pixels[..., :1]).all()
    return pixels[..., :1] if neutral else pixels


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
