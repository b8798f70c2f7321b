"""JPEG. Pillow does the pixels, and the segments beside them are sorted here."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from sparsecli.io.formats.base import Format
from sparsecli.io.formats.pillow import (
    PIXELS_PER_BYTE,
    dots_per_inch,
    encode,
    metadata_settings,
    read_frames,
)
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata import exif, photoshop
from sparsecli.io.metadata.changes import TURNS, apply_orientation
from sparsecli.io.metadata.record import Kind, Metadata, comment_text
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import JpegStorage, Tables

_QUALITY, _BLOCK = 95, 8
_END, _APP0, _MOST_IN_A_SEGMENT = b"\xff\xd9", 0xFFE0, 65_533
_XMP, _PHOTOSHOP = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0"
_JFIF, _JFIF_SIZE = b"JFIF\0", 14
_LEAST_SIZES = {b"JFIF": _JFIF_SIZE, b"Adobe": 12, b"ICC_PROFILE\0": 14}
_HEADER_ENDS = (b"\xda", b"\xff", b"")  # the start of the pixels, padding, or nothing
# Segments by how they start: those that Pillow reads, and those that tell of the old file.
_UNDERSTOOD = (_JFIF, exif.HEADER, _XMP, b"ICC_PROFILE\0", b"Adobe", _PHOTOSHOP)
_STALE = {
    b"JFXX\0": "JFIF thumbnail",
    b"MPF\0": "further frames of the MPO file",
    b"FPXR\0": "FlashPix preview",
    b"JP": "content credentials",
    b"urn:iso:std:iso:ts:21496": "HDR gain map",
    b"http://ns.adobe.com/xmp/extension/\0": "extended XMP",
}

Segments = list[tuple[str, bytes]]


def _is_too_short(body: bytes) -> bool:
    return any(body.startswith(start) and len(body) < size for start, size in _LEAST_SIZES.items())


def _withhold_segments(data: bytes) -> tuple[bytes, Segments]:
    """Return the file without the segments over which Pillow might refuse it, and those."""
    kept, withheld, start = [data[:2]], [], 2
    while data.startswith(b"\xff", start) and data[start + 1 : start + 2] not in _HEADER_ENDS:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        number, body = int.from_bytes(data[start : start + 2]) - _APP0, data[start + 4 : end]
        if 0 <= number < 16 and (_is_too_short(body) or body.startswith(_PHOTOSHOP)):
            withheld.append((f"APP{number}", body))
        else:
            kept.append(data[start:end])
        start = end
    return b"".join([*kept, data[start:]]) if withheld else data, withheld


def _add_segments(page: Page, segments: Segments, trailer: bytes) -> Page:
    """Return the page with the metadata that Pillow does not gather, and with what is lost.

    `trailer` is what follows the picture in the file.
    """
    kept, comments, resources, lost = [], [], [], []
    for marker, body in segments:
        stale = [meaning for start, meaning in _STALE.items() if body.startswith(start)]
        if marker == "COM":
            comments.append(body.decode(errors="surrogateescape"))
        elif _is_too_short(body):
            lost.append(f"damaged JPEG segment {marker}")
        elif body.startswith(_PHOTOSHOP):
            resources.append(body.removeprefix(_PHOTOSHOP))
        elif body.startswith(_UNDERSTOOD):
            if body.startswith(_JFIF) and any(body[_JFIF_SIZE:]):
                lost.append("JFIF thumbnail")
        elif stale or exif.JPEG_START.search(body):
            lost += stale or [f"preview in JPEG segment {marker}"]
        else:
            kept.append((marker, body))
    metadata = replace(page.metadata, jpeg_segments=tuple(kept))
    if any(comments):
        metadata = replace(metadata, text=comment_text("\n".join(comments)))
    try:
        iptc, others = photoshop.split_iptc(b"".join(resources))
        metadata = replace(metadata, iptc=iptc, photoshop=others)
    except (ValueError, struct.error):
        lost.append(f"damaged {Kind.IPTC} or {Kind.PHOTOSHOP}")
    if trailer.strip(b"\0\xff\r\n ") and _STALE[b"MPF\0"] not in lost:
        lost.append("data that follows the picture")
    return replace(page, metadata=metadata).with_lost(*lost)


def _read_storage(file: JpegImageFile) -> JpegStorage:
    """Return the file's tables, and if it codes luma and chroma, how their upright blocks lie."""
    tables = tuple(map(tuple, file.quantization.values()))
    identifiers, numbers = bytes(x[0] for x in file.layer), [x[3] for x in file.layer]
    # How libjpeg tells that three components are not YCbCr.
    is_rgb = "jfif" not in file.info and not file.info.get("adobe_transform", identifiers != b"RGB")
    has_luma = file.mode == "L" or (file.mode == "RGB" and not is_rgb)
    if not has_luma or not file.quantization.keys() >= set(numbers):
        return JpegStorage(tables)
    transpose, down, across = TURNS.get(exif.orientation(file.info.get("exif", b"")), (False, 1, 1))
    steps = np.reshape([file.quantization[number] for number in numbers], (-1, _BLOCK, _BLOCK))
    width, height = file.size
    if transpose:
        steps, width, height = steps.swapaxes(1, 2), height, width
    return JpegStorage(
        tables,
        quantisation=tuple(tuple(table.ravel().tolist()) for table in steps),
        # A flip brings the last, partial block to the front.
        block_origin=(height % _BLOCK if down < 0 else 0, width % _BLOCK if across < 0 else 0),
    )


def _read(data: bytes, axes: str | None) -> Image:
    data, withheld = _withhold_segments(data)
    stream = BytesIO(data)
    file = JpegImageFile(stream)
    end = data.find(_END, stream.tell())  # Pillow has read up to the compressed pixels.
    trailer = data[end + len(_END) :] if end > 0 else b""
    [page] = read_frames(file, len(data) * PIXELS_PER_BYTE)
    page = _add_segments(page, withheld + file.applist, trailer)
    page = replace(page, storage=replace(page.storage, jpeg=_read_storage(file)))
    return make_image([apply_orientation(page)], "jpeg", axes, lossy=True)


@cache
def _usual_tables() -> NDArray:
    sample = encode(np.zeros((_BLOCK, _BLOCK, 3), np.uint8), ".jpg", quality=_QUALITY)
    return np.array(list(JpegImageFile(BytesIO(sample)).quantization.values()))


def _output_tables(source: Tables) -> NDArray:
    """Return tables for luma and chroma with no step above the usual one, or the source's."""
    if not source:
        return _usual_tables()
    steps = np.reshape([source[0], np.min(source[1:] or source, axis=0)], (2, _BLOCK, _BLOCK))
    steps = np.minimum(steps, steps.swapaxes(1, 2))  # The picture may have been turned since.
    return np.minimum(_usual_tables(), steps.reshape(2, -1)).clip(1)


def _pack_segments(metadata: Metadata) -> bytes:
    """Return the segments that Pillow does not write."""
    segments, room = list(metadata.jpeg_segments), _MOST_IN_A_SEGMENT - len(_PHOTOSHOP)
    resources = photoshop.join_iptc(metadata.photoshop, metadata.iptc)
    for start in range(0, len(resources), room):
        segments.append(("APP13", _PHOTOSHOP + resources[start : start + room]))
    return b"".join(
        struct.pack(">HH", _APP0 + int(marker.removeprefix("APP")), len(body) + 2) + body
        for marker, body in segments
    )


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    [page] = pages
    settings = metadata_settings(page.metadata)
    if page.storage.inks:
        settings["mode"] = "CMYK"
    single_segments = (
        ("exif", Kind.EXIF, b""),
        ("xmp", Kind.XMP, _XMP),
        ("comment", Kind.TEXT, b""),
    )
    for key, kind, header in single_segments:
        if len(header + settings.get(key, b"")) > _MOST_IN_A_SEGMENT:
            del settings[key]
            lost.append(f"{kind}, which is too long for JPEG")
    return encode(
        page.samples(),
        ".jpg",
        is_batch=False,
        qtables=_output_tables(page.storage.jpeg.tables).tolist(),
        subsampling=0,
        dpi=tuple(min(dpi, 2**16 - 1) for dpi in dots_per_inch(page, lost)),
        extra=_pack_segments(page.metadata),
        **settings,
    )


JPEG = Format(
    read=_read,
    write=_write,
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
