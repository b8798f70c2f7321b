"""NumPy arrays. One is streamed if its planes follow each other in the file."""

import json
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from io import SEEK_END, BytesIO
from typing import IO, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, explaining
from sparsecli.imaging.axes import ends_in_alpha, looks_like_stack, plane_axes, resized
from sparsecli.imaging.pixels import require_numbers
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.formats.base import Format, check_header, damage_message, open_with, write_with
from sparsecli.io.image import LARGE_BYTES, Image, Page, Stored, are_alike, split_alpha
from sparsecli.io.lazy import Lazy
from sparsecli.io.storage import NpyStorage, Storage, TiffStorage
from sparsecli.runtime.limits import check_size


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _read_header(stream: IO[bytes]) -> _Header:
    """Return the header, and leave the stream at the first value."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    header = _Header(*read(stream))
    if header.dtype.hasobject:
        raise SparsecliError("the array holds pickled objects, which are never loaded")
    return header


def count_axes(head: bytes) -> int:
    """Return the number of axes of the array in a file that starts with these bytes."""
    with explaining("the .npy file is truncated or damaged"):
        return len(_read_header(BytesIO(head)).shape)


def _too_short_error(header: _Header) -> SparsecliError:
    return SparsecliError(f"the file is too short for an array of {header.shape}; it is truncated")


def _to_native(array: NDArray) -> NDArray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_array(stream: IO[bytes], size: int) -> NDArray:
    """Return the array in a stream of `size` bytes, and take no more memory than those can fill."""
    header = _read_header(stream)
    check_size(size=header.nbytes)
    if header.nbytes > size - stream.tell():
        raise _too_short_error(header)
    stream.seek(0)
    return _to_native(npy.read_array(stream, allow_pickle=False))


def write_array(array: NDArray) -> bytes:
    """Return the bytes of an NPY file, in C order."""
    buffer = BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def _is_stack(shape: tuple[int, ...]) -> bool:
    """Return whether an array without stated axes has a page for each step along its first."""
    return len(shape) == 4 or looks_like_stack(shape)


def _inner_axes(axes: str) -> str | None:
    """Return the axes within a plane if they come last, so that planes follow each other."""
    inner = axes.lstrip("TZC")
    return inner if set(inner) <= set("YXS") else None


def _describe(
    page: Page, number: int, shape: tuple[int, ...], axes: str | None, size: tuple[int, ...]
) -> Page:
    """Return a plane of this size, or some rows, with the storage that rebuilds its array."""
    if axes is None:
        return replace(page, storage=Storage(npy=NpyStorage(len(shape), _is_stack(shape))))
    if number > 0:
        return page
    storage = Storage(npy=NpyStorage(axes=axes, shape=shape))
    lengths = dict(plane_axes(axes, shape))
    if math.prod(lengths.values()) > 1:  # So that a TIFF of it has the same axes.
        lengths |= dict(zip("YXS", (*size, *page.samples().shape[2:]), strict=False))
        note = json.dumps({"shape": [*lengths.values()], "axes": "".join(lengths)})
        page_shape = (*size, page.n_samples)
        storage = replace(storage, tiff=TiffStorage(shape_note=note, described_shape=page_shape))
    return replace(page, storage=storage)


def _make_image(pages: Sequence[Page], shape: tuple[int, ...], axes: str | None) -> Image:
    if axes is not None:
        return Image(pages, "npy", axes=plane_axes(axes, shape))
    return Image(pages, "npy", axes=(("Z", len(pages)),) if len(pages) > 1 else ())


def _read_whole(stream: BinaryIO, size: int, axes: str | None) -> Image:
    array = read_array(stream, size)
    if axes is None:
        require_numbers(array)
        if not 2 <= array.ndim <= 4:
            way_out = "; name its axes with `axes`" if array.ndim > 4 else ""
            raise SparsecliError(f"an array of {array.shape} is not an image{way_out}")
        planes = array if _is_stack(array.shape) else array[None]
        check_header(planes.shape[1:], array.dtype, len(planes))
        has_alpha = ends_in_alpha(array)
        pages = [Page(*split_alpha(plane, has_alpha)) for plane in planes]
    else:
        pages = pages_of(array, axes)
        check_header(pages[0].pixels.shape, array.dtype, len(pages))
    size_of_page = pages[0].pixels.shape[:2]
    pages = [
        _describe(page, number, array.shape, axes, size_of_page)
        for number, page in enumerate(pages)
    ]
    return _make_image(pages, array.shape, axes)


def _plane_shape(header: _Header, axes: str | None) -> tuple[int, ...] | None:
    """Return the shape of one plane, or None unless they lie end to end and are many or large."""
    shape = header.shape
    if header.fortran_order or header.dtype.kind not in "buif" or min(shape, default=0) < 1:
        return None
    if axes is None:
        n_outer = 1 if _is_stack(shape) else 0
    elif len(axes) == len(shape) and (inner := _inner_axes(axes)):
        n_outer = len(axes) - len(inner)
    else:
        return None
    is_large = header.nbytes > LARGE_BYTES and (axes or len(shape) == 2 or shape[-1] == 3)
    return shape[n_outer:] if math.prod(shape[:n_outer]) > 1 or is_large else None


def _read_on_demand(stream: BinaryIO, axes: str | None) -> Image:
    size = stream.seek(0, SEEK_END)
    stream.seek(0)
    header = _read_header(stream)
    if (shape := _plane_shape(header, axes)) is None:
        stream.seek(0)
        return _read_whole(stream, size, axes)
    inner = axes and _inner_axes(axes)
    start, count = stream.tell(), math.prod(header.shape) // math.prod(shape)
    check_size(pages=count)
    sides = dict(zip(inner or "YXS", shape, strict=False))
    check_header((sides["Y"], sides["X"], sides.get("S", 1)), header.dtype)
    if header.nbytes > size - start:
        raise _too_short_error(header)
    lock = threading.Lock()

    def read_plane(number: int, part: tuple[int, ...], skipped: int = 0) -> Page:
        # A memory map would kill the process if the file were cut short meanwhile.
        plane = np.empty(part, header.dtype)
        with lock, explaining(damage_message("npy")):
            stream.seek(start + (number * math.prod(shape) + skipped) * plane.itemsize)
            if stream.readinto(plane.data) < plane.nbytes:  # type: ignore[attr-defined]
                raise _too_short_error(header)
        plane = _to_native(plane)
        page = pages_of(plane, inner)[0] if inner else Page(np.atleast_3d(plane))
        return _describe(page, number, header.shape, axes, (sides["Y"], sides["X"]))

    def read_rows(number: int, rows: slice) -> Page:
        part = (rows.stop - rows.start, *shape[1:])
        return read_plane(number, part, rows.start * math.prod(shape[1:]))

    if inner and not inner.startswith("Y"):
        return _make_image(Lazy(count, partial(read_plane, part=shape)), header.shape, axes)
    first, last = (read_rows(at, slice(0, 1)).outline(shape) for at in (0, count - 1))
    return _make_image(Stored([first, *[last] * (count - 1)], read_rows), header.shape, axes)


def _read(data: bytes, axes: str | None) -> Image:
    return _read_whole(BytesIO(data), len(data), axes)


def _require_alike(pages: Sequence[Page]) -> None:
    if not are_alike(pages):
        raise SparsecliError("NPY cannot hold pages that differ in size or type; write TIFF")


class _Writer:
    """Writes an array whose planes follow each other, in the form that the first page came from."""

    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        self._stream, self._first = stream, expected[0].outline()
        source, corner = self._first.storage.npy, self._first.outline((1, 1)).samples()
        plane = np.broadcast_to(corner, (*self._first.pixels.shape[:2], *corner.shape[2:]))
        self._inner = source.axes and _inner_axes(source.axes)
        if source.axes:
            shape = resized(source.axes, source.shape, plane)
        else:
            is_stack = source.is_stack or len(expected) > 1
            shape = (len(expected), *plane.shape) if is_stack else plane.shape
            if len(shape) < source.ndim:  # Its one channel had an axis.
                shape = (*shape, 1)
        self._shape = shape
        header = {"descr": npy.dtype_to_descr(plane.dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(stream, header)

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        _require_alike([self._first, page])
        for band in bands:
            if self._inner:
                rows = array_of([band], self._inner, self._shape[-len(self._inner) :])
            else:
                rows = np.ascontiguousarray(band.samples())
            self._stream.write(rows.data)

    def finish(self, lost: list[str]) -> None:
        """Nothing follows the last plane."""


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    _require_alike(pages)
    source = pages[0].storage.npy
    if source.axes:
        return write_array(array_of(pages, source.axes, source.shape))
    return write_with(_Writer, pages, lost)


NPY = Format(
    read=_read,
    write=_write,
    open=partial(open_with, _read_on_demand),
    writer=_Writer,
    types=None,
    channels=None,
    alpha=True,
    pages=True,
)
