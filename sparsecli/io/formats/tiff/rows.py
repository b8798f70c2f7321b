"""Some rows of a large TIFF page, read and written without the rest."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from tifffile import TiffPage

from sparsecli.io.image import BAND_ROWS, LARGE_BYTES
from sparsecli.runtime.parallel import spans

TILE = (BAND_ROWS, BAND_ROWS)


def has_rows(stored: TiffPage) -> bool:
    """Return whether the page is upright, in whole bytes, and plain or in small pieces."""
    is_upright = stored.tags.valueof(Base.Orientation, 1) == 1
    in_bytes = stored.bitspersample == 8 * stored.dtype.itemsize and stored.shaped[0] == 1
    is_divided = stored.is_final or np.prod(stored.chunks) * stored.dtype.itemsize < LARGE_BYTES
    return is_upright and in_bytes and is_divided


def read_plain_rows(stored: TiffPage, start: int, rows: slice) -> NDArray:
    """Return rows of a plane like this page, which lies uncompressed at `start`."""
    file, length = stored.parent, stored.size // stored.imagelength
    file.filehandle.seek(start + rows.start * length * stored.dtype.itemsize)
    dtype = file.byteorder + stored.dtype.char
    return file.filehandle.read_array(dtype, (rows.stop - rows.start) * length)


def read_rows(stored: TiffPage, rows: slice) -> NDArray:
    """Return (rows, width, samples), from just those strips or tiles that hold them."""
    if stored.is_final:
        return read_plain_rows(stored, stored.dataoffsets[0], rows)
    width, handle = stored.imagewidth, stored.parent.filehandle
    height = stored.tilelength or stored.rowsperstrip
    across = -(-width // (stored.tilewidth or width))
    shape = (rows.stop - rows.start, width, stored.samplesperpixel)
    samples = np.full(shape, stored.nodata, stored.dtype)
    for index in range(rows.start // height * across, -(-rows.stop // height) * across):
        handle.seek(stored.dataoffsets[index])
        if data := handle.read(stored.databytecounts[index]):
            piece, (_, _, top, left, _), _ = stored.decode(
                data, index, jpegtables=stored.jpegtables
            )
            piece = piece[0, max(rows.start - top, 0) : rows.stop - top, : width - left]
            samples[max(top - rows.start, 0) :, left:][: len(piece), : piece.shape[1]] = piece
    return samples


def tiles_of(bands: Iterable[NDArray]) -> Iterator[NDArray]:
    return (band[:, span] for band in bands for span in spans(band.shape[1], TILE[1]))
