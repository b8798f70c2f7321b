"""FITS, through astropy. Each unit that holds a picture is a series, and the others are copied."""

from functools import partial

from sparsecli.io.formats.base import Format, write_with
from sparsecli.io.formats.fits.reading import open_fits
from sparsecli.io.formats.fits.writing import Writer
from sparsecli.io.formats.volumes import as_numbers
from sparsecli.io.metadata.record import Kind

FITS = Format(
    open=open_fits,
    write=partial(write_with, Writer),
    writer=Writer,
    prepare=as_numbers,
    types=None,
    metadata=(Kind.DESCRIPTION, Kind.NODATA),
    pages=True,
)
