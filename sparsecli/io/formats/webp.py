"""WebP, which is always written without loss."""

import struct
from collections.abc import Iterator, Sequence
from io import BytesIO

from PIL.WebPImagePlugin import WebPImageFile

from sparsecli.io.formats.base import Format
from sparsecli.io.formats.pillow import metadata_settings, read_pages, write_animation
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Kind
from sparsecli.io.stacks import make_image

_RIFF_HEADER_SIZE = 12
_KNOWN_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ")


def _unknown_chunks(data: bytes) -> Iterator[str]:
    start = _RIFF_HEADER_SIZE
    while start + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, start)
        if name not in _KNOWN_CHUNKS:
            yield f"WebP chunk {name.decode('latin-1')}"
        start += 8 + size + size % 2


def _read(data: bytes, axes: str | None) -> Image:
    pages = read_pages(WebPImageFile(BytesIO(data)), _unknown_chunks(data))
    return make_image(pages, "webp", axes, lossy=b"VP8L" not in data)


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    settings = metadata_settings(pages[0].metadata)
    return write_animation(pages, ".webp", lossless=True, exact=True, **settings)


WEBP = Format(
    read=_read,
    write=_write,
    metadata=(Kind.ICC_PROFILE, Kind.EXIF, Kind.XMP),
    alpha=True,
    animation=True,
)
