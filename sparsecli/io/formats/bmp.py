"""BMP."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from sparsecli.io.formats.base import Format
from sparsecli.io.formats.pillow import PIXELS_PER_BYTE, dots_per_inch, read_pages, rgb_pixels
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Kind
from sparsecli.io.stacks import make_image

_DENSITY_AT, _METRES_PER_INCH = 38, 0.0254
_COLOUR_SPACE_AT, _SPACES_WITH_PROFILE = 70, (b"DEBM", b"KNIL")


def _read(data: bytes, axes: str | None) -> Image:
    lost = [Kind.ICC_PROFILE] if data.startswith(_SPACES_WITH_PROFILE, _COLOUR_SPACE_AT) else []
    pages = read_pages(BmpImageFile(BytesIO(data)), lost, len(data) * PIXELS_PER_BYTE)
    return make_image(pages, "bmp", axes)


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    [page] = pages
    if page.alpha is not None:
        page = replace(page, pixels=rgb_pixels(page))
    # Pillow writes no alpha mask, without which readers ignore the fourth channel.
    data = bytearray(imagecodecs.bmp_encode(np.ascontiguousarray(page.samples())))
    density = (min(round(dpi / _METRES_PER_INCH), 2**31 - 1) for dpi in dots_per_inch(page, lost))
    struct.pack_into("<ii", data, _DENSITY_AT, *density)
    return bytes(data)


BMP = Format(read=_read, write=_write, metadata=(Kind.RESOLUTION,), alpha=True)
