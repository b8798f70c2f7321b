"""Writing a JPEG file."""

import struct
from collections.abc import Sequence
from functools import cache
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.io.formats.jpeg import mpo
from sparsecli.io.formats.jpeg.reading import APP0, PHOTOSHOP, XMP
from sparsecli.io.formats.jpeg.repairs import own_blocks
from sparsecli.io.formats.pillow import dots_per_inch, encode, metadata_settings
from sparsecli.io.image import Page
from sparsecli.io.metadata import photoshop
from sparsecli.io.metadata.record import Kind, Metadata
from sparsecli.io.storage import Tables
from sparsecli.runtime.feedback import listener

_QUALITY, _MOST_IN_A_SEGMENT = 95, 65_533


@cache
def _usual_tables() -> NDArray:
    sample = encode(np.zeros((BLOCK_SIDE, BLOCK_SIDE, 3), np.uint8), ".jpg", quality=_QUALITY)
    return np.array(list(JpegImageFile(BytesIO(sample)).quantization.values()))


def _output_tables(source: Tables) -> NDArray:
    """Return tables for luma and chroma with no step above the usual one, or the source's."""
    if not source:
        return _usual_tables()
    steps = np.reshape(
        [source[0], np.min(source[1:] or source, axis=0)], (2, BLOCK_SIDE, BLOCK_SIDE)
    )
    steps = np.minimum(steps, steps.swapaxes(1, 2))  # The picture may have been turned since.
    return np.minimum(_usual_tables(), steps.reshape(2, -1)).clip(1)


def _pack_segments(metadata: Metadata) -> bytes:
    """Return the segments that Pillow does not write."""
    segments, room = list(metadata.jpeg_segments), _MOST_IN_A_SEGMENT - len(PHOTOSHOP)
    resources = photoshop.join_iptc(metadata.photoshop, metadata.iptc)
    for start in range(0, len(resources), room):
        segments.append(("APP13", PHOTOSHOP + resources[start : start + room]))
    return b"".join(
        struct.pack(">HH", APP0 + int(marker.removeprefix("APP")), len(body) + 2) + body
        for marker, body in segments
    )


def _write_view(page: Page, lost: list[str]) -> bytes:
    settings = metadata_settings(page.metadata)
    if page.storage.inks:
        settings["mode"] = "CMYK"
    single_segments = (
        ("exif", Kind.EXIF, b""),
        ("xmp", Kind.XMP, XMP),
        ("comment", Kind.TEXT, b""),
    )
    for key, kind, header in single_segments:
        if len(header + settings.get(key, b"")) > _MOST_IN_A_SEGMENT:
            del settings[key]
            lost.append(f"{kind}, which is too long for JPEG")
    usual = {"qtables": _output_tables(page.storage.jpeg.tables).tolist(), "subsampling": 0}
    if (own := own_blocks(page)) is None and page.repaired is not None:
        listener().warn(
            "JPEG is lossy, so the known pixels change a little; write PNG to keep them"
        )
    samples, compression = own or (page.samples(), usual)
    return encode(
        samples,
        ".jpg",
        is_batch=False,
        **compression,
        dpi=tuple(min(dpi, 2**16 - 1) for dpi in dots_per_inch(page, lost)),
        extra=_pack_segments(page.metadata),
        **settings,
    )


def write(pages: Sequence[Page], lost: list[str]) -> bytes:
    views = [_write_view(page, lost) for page in pages]
    return views[0] if len(views) == 1 else mpo.join(views, [x.storage.jpeg.index for x in pages])
