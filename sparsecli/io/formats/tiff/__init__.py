"""TIFF, taken page by page, so that three grey pages are never mistaken for colours."""

from functools import partial

from sparsecli.io.formats.base import Format, open_with, write_with
from sparsecli.io.formats.tiff.reading import read_on_demand, read_whole
from sparsecli.io.formats.tiff.writing import Writer
from sparsecli.io.metadata.record import Kind

TIFF = Format(
    read=read_whole,
    write=partial(write_with, Writer),
    open=partial(open_with, read_on_demand),
    writer=Writer,
    types=None,
    channels=None,
    inks=("cmyk", "lab"),
    metadata=(
        Kind.ICC_PROFILE,
        Kind.EXIF,
        Kind.XMP,
        Kind.IPTC,
        Kind.PHOTOSHOP,
        Kind.RESOLUTION,
        Kind.TEXT,
        Kind.DESCRIPTION,
        Kind.NODATA,
        Kind.PHOTOMETRIC,
        Kind.TIFF_TAGS,
    ),
    alpha=True,
    pages=True,
)
