"""The series that an instrument's file holds, as an image whose pages stay on the disk."""

import threading
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from operator import itemgetter

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError, explaining
from sparsecli.imaging.axes import PlaneAxes, count_planes
from sparsecli.io.formats.base import check_header, damage_message
from sparsecli.io.image import Image, Page, Stored, are_alike
from sparsecli.io.metadata.layout import Layout, describe
from sparsecli.io.metadata.record import Metadata
from sparsecli.io.scaling import scale, scaled_type
from sparsecli.io.stacks import with_axes
from sparsecli.io.storage import Storage
from sparsecli.runtime.limits import check_size


@dataclass(frozen=True)
class Series:
    """Planes of one size. `read` returns the stored numbers in some rows of one."""

    layout: Layout
    outlines: Sequence[Page]
    read: Callable[[int, slice], NDArray]


def make_outlines(
    shape: Sequence[int],
    dtype: DTypeLike,
    count: int,
    metadata: Metadata | None = None,
    storage: Storage | None = None,
) -> list[Page]:
    """Return the outlines of planes of (height, width, samples), once their size is checked."""
    metadata, storage, dtype = metadata or Metadata(), storage or Storage(), np.dtype(dtype)
    if dtype.kind not in "buif":
        raise SparsecliError(f"the file holds {dtype.name} values, but real numbers are wanted")
    if min(count, *shape) < 1:
        raise SparsecliError("the image has no pixels")
    dtype = scaled_type(storage.scaling) if storage.scaling else dtype.newbyteorder("=")
    check_size(pages=count)
    check_header(tuple(map(int, shape)), dtype)
    first = Page(np.broadcast_to(np.zeros((), dtype), shape), None, metadata, storage)
    return [first, *[replace(first, metadata=metadata.with_header(blocks=()))] * (count - 1)]


def fold_axes(axes: Iterable[tuple[str, int]]) -> PlaneAxes:
    """Return the axes as OME can state them: none of length 1, and each letter once."""
    long = [(letter, int(length)) for letter, length in axes if length != 1]
    runs = [(letter, count_planes(tuple(run))) for letter, run in groupby(long, itemgetter(0))]
    return tuple(runs) if len(dict(runs)) == len(runs) else (("C", count_planes(tuple(runs))),)


def _outlines(series: Sequence[Series]) -> list[Page]:
    """Return those of all the series, with the description of them on the first."""
    first, *others = (page for each in series for page in each.outlines)
    description = describe([(each.layout, each.outlines[0]) for each in series])
    tiff = replace(first.storage.tiff, described_shape=first.pixels.shape)
    metadata = replace(first.metadata, description=description)
    return [replace(first, metadata=metadata, storage=replace(first.storage, tiff=tiff)), *others]


def image_of(series: Sequence[Series], format: str, axes: str | None) -> Image:
    """Return the image of a file's series, with the axes that a user states, if any."""
    if not series:
        raise SparsecliError(f"the {format.upper()} file holds no image")
    starts = [0, *accumulate(len(each.outlines) for each in series)]
    check_size(pages=starts[-1])
    outlines, lock = _outlines(series), threading.Lock()

    def read(number: int, rows: slice) -> Page:
        at, outline = bisect(starts, number) - 1, outlines[number].rows(rows)
        with lock, explaining(damage_message(format)):
            stored = series[at].read(number - starts[at], rows).reshape(outline.pixels.shape)
        if scaling := outline.storage.scaling:
            stored = scale(stored, scaling)
        return replace(outline, pixels=np.array(stored, outline.pixels.dtype, order="C"))

    pages: Sequence[Page] = Stored(outlines, read)
    if len({(each.outlines[0].pixels.dtype, each.outlines[0].n_samples) for each in series}) > 1:
        check_size(size=sum(page.pixels.nbytes for page in outlines))
        pages = list(pages)
    by_series = tuple(each.layout.axes for each in series)
    if len(series) == 1:
        image = Image(pages, format, axes=by_series[0])
    elif len(set(by_series)) == 1 and are_alike(pages):
        image = Image(pages, format, axes=(("C", len(series)), *by_series[0]), series=by_series)
    else:
        image = Image(pages, format, axes=(("C", len(pages)),), series=by_series)
    stated = with_axes(image, axes, outlines[0])
    if len(series) == 1 and stated.pages is pages and fold_axes(stated.axes) != image.axes:
        # So that a file of another format gets the axes that were stated.
        layout = replace(series[0].layout, axes=fold_axes(stated.axes))
        return image_of([replace(series[0], layout=layout)], format, None)
    return stated
