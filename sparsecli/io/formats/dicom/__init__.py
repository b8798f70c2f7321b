"""DICOM, through pydicom. It is written only from DICOM, uncompressed, and marked as derived."""

from sparsecli.io.formats.base import Format
from sparsecli.io.formats.dicom.reading import open_file
from sparsecli.io.formats.dicom.writing import obstacle, write
from sparsecli.io.formats.volumes import as_numbers
from sparsecli.io.metadata.record import Kind

DICOM = Format(
    open=open_file,
    write=write,
    prepare=as_numbers,
    obstacle=obstacle,
    types=None,
    metadata=(Kind.DESCRIPTION, Kind.NODATA),
    pages=True,
)
