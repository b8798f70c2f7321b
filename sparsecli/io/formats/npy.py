"""NumPy arrays."""

import json
import math
from dataclasses import replace
from io import BytesIO
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import looks_like_stack, plane_axes
from sparsecli.imaging.pixels import require_numbers
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.image import Format, Image, Page, check_header
from sparsecli.runtime.limits import check_size


def read_array(stream: IO[bytes], size: int) -> NDArray:
    """Never unpickles, and allocates no more than the `size` bytes of `stream` can fill."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise SparsecliError("the array holds pickled objects, which are never loaded")
    check_size(size=(needed := math.prod(shape) * dtype.itemsize))
    if needed > size - stream.tell():
        raise SparsecliError(f"the file is too short for an array of {shape}; it is truncated")
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def write_array(array: NDArray) -> bytes:
    buffer = BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def _read(data: bytes) -> Image:
    array = read_array(BytesIO(data), len(data))
    require_numbers(array)
    if not 2 <= array.ndim <= 4:
        way_out = "; name its axes with `axes`" * (array.ndim > 4)
        raise SparsecliError(f"an array of {array.shape} is not an image{way_out}")
    stack = array.ndim == 4 or looks_like_stack(array.shape)
    pages = array if stack else array[None]
    check_header(pages.shape[1:], array.dtype, len(pages))
    hints = {"axes": array.ndim, "stack": stack}
    return Image([Page(np.atleast_3d(page), hints=hints) for page in pages], "npy")


def read_with_axes(data: bytes, axes: str) -> Image:
    array = read_array(BytesIO(data), len(data))
    first, *others = pages_of(array, axes)
    check_header(first.pixels.shape, array.dtype, 1 + len(others))
    along, size = plane_axes(axes, array.shape), first.samples().shape
    hints: dict[str, Any] = {"array": {"axes": axes, "shape": array.shape}}
    if others:  # So that a TIFF of it has the same axes.
        lengths = dict(along) | dict(zip("YXS", size, strict=False))
        hints["shaped"] = json.dumps({"shape": [*lengths.values()], "axes": "".join(lengths)})
        hints["described"] = [*size, 1][:3]
    return Image([replace(first, hints=hints), *others], "npy", axes=along)


def _write(pages: list[Page], _: list[str]) -> bytes:
    if len({(page.pixels.shape, page.pixels.dtype, page.alpha is None) for page in pages}) > 1:
        raise SparsecliError("NPY cannot hold pages that differ in size or type; write TIFF")
    if "array" in pages[0].hints:
        return write_array(array_of(pages, **pages[0].hints["array"]))
    stack = len(pages) > 1 or pages[0].hints.get("stack")
    array = np.stack([page.samples() for page in pages]) if stack else pages[0].samples()
    return write_array(array[..., None] if array.ndim < pages[0].hints.get("axes", 0) else array)


NPY = Format(_read, _write, types=None, channels=None, alpha=True, pages=True)
