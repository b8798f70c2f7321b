"""What the writers of FITS, NIfTI, MRC and Zarr share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from sparsecli.errors import SparsecliError
from sparsecli.io.conversions import to_depth, undo_positive
from sparsecli.io.image import Page, are_alike
from sparsecli.io.metadata import imagej, ome
from sparsecli.io.metadata.dimensions import read_series
from sparsecli.io.metadata.layout import Layout, is_ours
from sparsecli.io.metadata.record import Header


def own_header(page: Page) -> Header | None:
    """Return the header, if this is the first page that it describes."""
    header = page.metadata.header
    return header if header and header.blocks else None


def foreign_layout(pages: Sequence[Page], format: str, lost: list[str]) -> Layout:
    """Return the layout of pages that came from another format, and are to be one array."""
    if not are_alike(pages):
        raise SparsecliError(f"{format.upper()} cannot hold pages that differ in size; write TIFF")
    layout, text = Layout.of(pages), pages[0].metadata.description
    if imagej.describes(text) or (ome.describes(text) and not is_ours(text)):
        lost.append("details of the ImageJ or OME description")
    if read_series(pages[0], len(pages)):
        lost.append("division into series, which are now channels")
    if any(layout.channels) and format != "zarr":
        lost.append("channel names")
    return layout


def as_numbers(page: Page) -> Page:
    """Return the page as the numbers that were read, in a type that every such format has."""
    page = undo_positive(page)
    if page.storage.is_light and page.storage.white:
        page = to_depth(page, "16")
    wider = {"bool": np.uint8, "float16": np.float32}.get(page.pixels.dtype.name)
    return replace(page, pixels=page.pixels.astype(wider)) if wider else page


def write_plane(stream: BinaryIO, offset: int, bands: Iterable[Page], dtype: DTypeLike) -> None:
    stream.seek(offset)
    for band in bands:
        stream.write(np.ascontiguousarray(band.pixels, dtype).data)
