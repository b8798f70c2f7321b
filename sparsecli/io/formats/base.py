"""What a format provides, and what its readers and writers share."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError
from sparsecli.io.disk import Contents
from sparsecli.io.image import Image, Page, Stored
from sparsecli.io.metadata.record import Kind, Metadata
from sparsecli.runtime.limits import check_size

_EXTRA = "pip install 'sparsecli[formats]'"


class PageWriter(Protocol):
    """Writes pages as they come, and keeps none of their pixels.

    `page` gives the shape and the metadata, and `bands` the pixels from top to bottom.
    """

    def add(self, page: Page, bands: Iterable[Page]) -> None: ...

    def finish(self, lost: list[str]) -> None: ...


# Takes a stream, or the path of a format that is a folder, and outlines of the pages to come.
WriterType = Callable[[Any, Sequence[Page]], PageWriter]


@dataclass(frozen=True, kw_only=True)
class Format:
    """A file format: how it is read and written, and what it can hold.

    It needs `read` or `open`, which also take the axes that the user states, if any. `write` adds
    to its second argument the names of whatever it has to leave out.
    """

    read: Callable[[bytes, str | None], Image] | None = None
    write: Callable[[Sequence[Page], list[str]], Contents] | None = None
    # Like `read`, but the pages stay on the disk if the file's layout allows it.
    open: Callable[[Path, str | None], Image] | None = None
    # Gives the same bytes as `write`, page by page, for the pages of any streamed image.
    writer: WriterType | None = None
    # Changes a page before its metadata is made ready for writing.
    prepare: Callable[[Page], Page] = lambda page: page
    # Returns what else of a page it cannot hold, with the way out.
    obstacle: Callable[[Page], str | None] = lambda page: None
    types: tuple[str, ...] | None = ("uint8",)  # of a format for pictures. None: any numbers
    channels: tuple[int, ...] | None = (1, 3)  # None: any
    inks: tuple[str, ...] = ()
    metadata: tuple[Kind, ...] = ()
    alpha: bool = False
    pages: bool = False
    animation: bool = False
    lossy: bool = False


class CameraRawError(SparsecliError):
    """A TIFF file that proves to hold a sensor's data, and whose first page may be a preview."""


@cache
def get_format(name: str) -> Format:
    """Return the format of this name. Its module and libraries are imported only now."""
    try:
        return getattr(import_module(f"sparsecli.io.formats.{name}"), name.upper())
    except ModuleNotFoundError as error:
        raise SparsecliError(f"{name.upper()} needs {error.name}; run: {_EXTRA}") from error


def open_with(read: Callable[[BinaryIO, str | None], Image], path: Path, axes: str | None) -> Image:
    """Return what `read` finds in the file, which stays open while streamed pages are in use."""
    with ExitStack() as cleanup:
        image = read(cleanup.enter_context(path.open("rb")), axes)
        if image.streamed:
            release_with(image, cleanup.pop_all().close)
        return image


def release_with(image: Image, release: Callable[[], object]) -> None:
    """Have `release` called once nothing can read the streamed image's pages any more."""
    pages = image.pages
    weakref.finalize(pages.read if isinstance(pages, Stored) else pages, release)


def write_with(writer_type: WriterType, pages: Sequence[Page], lost: list[str]) -> bytes:
    """Return the bytes that a page writer makes of the pages."""
    buffer = BytesIO()
    writer = writer_type(buffer, pages)
    for page in pages:
        writer.add(page, [page])
    writer.finish(lost)
    return buffer.getvalue()


def check_header(
    shape: tuple[int, ...], dtype: DTypeLike, pages: int = 1, capacity: float = np.inf
) -> None:
    """Check the sizes that a header states, before any memory is taken for them.

    `capacity` is the most pixels that a file of this size could hold.
    """
    pixels = shape[0] * shape[1]
    size = pages * math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    check_size(pixels=pixels, pages=pages, size=size)
    if not size:
        raise SparsecliError("the image has no pixels")
    if pixels > capacity:
        raise SparsecliError(
            f"the file is too short for the {shape[1]}×{shape[0]} pixels that it claims; "
            "it is truncated or damaged"
        )


def require_bytes(path: Path, needed: float) -> None:
    if path.stat().st_size < needed:
        raise SparsecliError("the file is too short for what its header states; it is truncated")


def gray_if_neutral(pixels: NDArray, metadata: Metadata) -> NDArray:
    """Return one channel of a palette's colours if all are grey. An RGB profile needs all three."""
    neutral = metadata.profile_space != b"RGB " and (pixels == pixels[..., :1]).all()
    return pixels[..., :1] if neutral else pixels


def damage_message(format: str) -> str:
    return f"the {format.upper()} file is truncated or damaged"
