"""JPEG. Pillow does the pixels, and the segments beside them are sorted here."""

from sparsecli.io.formats.base import Format
from sparsecli.io.formats.jpeg.reading import read
from sparsecli.io.formats.jpeg.repairs import as_stored
from sparsecli.io.formats.jpeg.writing import write
from sparsecli.io.metadata.record import Kind

JPEG = Format(
    read=read,
    write=write,
    prepare=as_stored,
    inks=("cmyk",),
    metadata=(
        Kind.ICC_PROFILE,
        Kind.EXIF,
        Kind.XMP,
        Kind.IPTC,
        Kind.PHOTOSHOP,
        Kind.RESOLUTION,
        Kind.TEXT,
        Kind.JPEG_SEGMENTS,
    ),
    lossy=True,
)
