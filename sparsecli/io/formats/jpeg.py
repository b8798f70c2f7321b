"""JPEG. Pillow does the pixels, and the segments beside them are sorted here."""

import struct
from dataclasses import replace
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from sparsecli.io.formats.pillow import PIXELS_PER_BYTE, dpi_of, embedded, encode, frames_of
from sparsecli.io.image import (
    EXIF,
    ICC,
    IPTC,
    PHOTOSHOP,
    RESOLUTION,
    SEGMENTS,
    TEXT,
    XMP,
    Format,
    Image,
    Page,
)
from sparsecli.io.metadata import exif, photoshop
from sparsecli.io.metadata.changes import TURNS, upright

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


def _is_stump(body: bytes) -> bool:
    return any(body.startswith(start) and len(body) < size for start, size in _LEAST_SIZES.items())


def _screened(data: bytes) -> tuple[bytes, Segments]:
    """The file less the segments over which Pillow might refuse it, and those."""
    kept, withheld, start = [data[:2]], [], 2
    while data.startswith(b"\xff", start) and data[start + 1 : start + 2] not in _HEADER_ENDS:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        number, body = int.from_bytes(data[start : start + 2]) - _APP0, data[start + 4 : end]
        if 0 <= number < 16 and (_is_stump(body) or body.startswith(_PHOTOSHOP)):
            withheld.append((f"APP{number}", body))
        else:
            kept.append(data[start:end])
        start = end
    return b"".join([*kept, data[start:]]) if withheld else data, withheld


def _beside_the_pixels(found: Segments, rest: bytes) -> tuple[dict[str, Any], list[str]]:
    """The metadata that Pillow does not gather, and what is lost. `rest` follows the picture."""
    segments, comments, resources, lost = [], [], [], []
    for marker, body in found:
        stale = [meaning for start, meaning in _STALE.items() if body.startswith(start)]
        if marker == "COM":
            comments.append(body.decode(errors="surrogateescape"))
        elif _is_stump(body):
            lost.append(f"damaged JPEG segment {marker}")
        elif body.startswith(_PHOTOSHOP):
            resources.append(body.removeprefix(_PHOTOSHOP))
        elif body.startswith(_UNDERSTOOD):
            lost += ["JFIF thumbnail"] * (body.startswith(_JFIF) and any(body[_JFIF_SIZE:]))
        elif stale or exif.JPEG_START.search(body):
            lost += stale or [f"preview in JPEG segment {marker}"]
        else:
            segments.append((marker, body))
    metadata: dict[str, Any] = {SEGMENTS: segments}
    metadata[TEXT] = {"Comment": "\n".join(comments)} if any(comments) else {}
    try:
        metadata[IPTC], metadata[PHOTOSHOP] = photoshop.split_iptc(b"".join(resources))
    except (ValueError, struct.error):
        lost.append(f"damaged {IPTC} or {PHOTOSHOP}")
    if rest.strip(b"\0\xff\r\n ") and _STALE[b"MPF\0"] not in lost:
        lost.append("data that follows the picture")
    return {key: value for key, value in metadata.items() if value}, lost


def _compression_of(file: JpegImageFile) -> dict[str, Any]:
    """Each component's quantisation table, and where the blocks start, in the upright picture."""
    identifiers, numbers = bytes(x[0] for x in file.layer), [x[3] for x in file.layer]
    # How libjpeg tells that three components are not YCbCr.
    as_rgb = "jfif" not in file.info and not file.info.get("adobe_transform", identifiers != b"RGB")
    coded = file.mode == "L" or (file.mode == "RGB" and not as_rgb)
    if not coded or not file.quantization.keys() >= set(numbers):
        return {}
    transpose, down, across = TURNS.get(exif.orientation(file.info.get("exif", b"")), (False, 1, 1))
    tables = np.reshape([file.quantization[number] for number in numbers], (-1, _BLOCK, _BLOCK))
    tables = tables.swapaxes(1, 2) if transpose else tables
    height, width = file.size if transpose else file.size[::-1]
    return {
        "quantisation": tables.reshape(len(tables), -1).tolist(),
        # A flip brings the last, partial block to the front.
        "block_origin": (height % _BLOCK if down < 0 else 0, width % _BLOCK if across < 0 else 0),
    }


def _read(data: bytes) -> Image:
    data, withheld = _screened(data)
    file = JpegImageFile(stream := BytesIO(data))
    end = data.find(_END, stream.tell())  # Pillow has read up to the compressed pixels.
    rest = data[end + len(_END) :] if end > 0 else b""
    metadata, lost = _beside_the_pixels(withheld + file.applist, rest)
    [page] = frames_of(file, len(data) * PIXELS_PER_BYTE)
    tables = [list(table) for table in file.quantization.values()]
    hints = {**page.hints, "tables": tables, **_compression_of(file)}
    page = replace(page, metadata={**page.metadata, **metadata}, hints=hints, lost=tuple(lost))
    return Image([upright(page)], "jpeg", lossy=True)


@cache
def _usual_tables() -> NDArray:
    sample = encode(np.zeros((_BLOCK, _BLOCK, 3), np.uint8), ".jpg", quality=_QUALITY)
    return np.array(list(JpegImageFile(BytesIO(sample)).quantization.values()))


def _segments(page: Page) -> bytes:
    metadata, room = page.metadata, _MOST_IN_A_SEGMENT - len(_PHOTOSHOP)
    resources = photoshop.with_iptc(metadata.get(PHOTOSHOP, b""), metadata.get(IPTC, b""))
    parts = (resources[start : start + room] for start in range(0, len(resources), room))
    return b"".join(
        struct.pack(">HH", _APP0 + int(marker.removeprefix("APP")), len(body) + 2) + body
        for marker, body in [
            *metadata.get(SEGMENTS, ()),
            *(("APP13", _PHOTOSHOP + x) for x in parts),
        ]
    )


def _write(pages: list[Page], lost: list[str]) -> bytes:
    [page], tables = pages, _usual_tables()
    if given := page.hints.get("tables"):
        came = np.reshape([given[0], np.min(given[1:] or given, axis=0)], (2, _BLOCK, _BLOCK))
        # The picture may have been turned since.
        tables = np.minimum(tables, np.minimum(came, came.swapaxes(1, 2)).reshape(2, -1)).clip(1)
    settings: dict[str, Any] = embedded(page) | ({"mode": "CMYK"} if page.hints.get("inks") else {})
    for key, name, header in (("exif", EXIF, b""), ("xmp", XMP, _XMP), ("comment", TEXT, b"")):
        if len(header + settings.get(key, b"")) > _MOST_IN_A_SEGMENT:
            del settings[key]
            lost.append(f"{name}, which is too long for JPEG")
    dpi = tuple(min(each, 2**16 - 1) for each in dpi_of(page, lost))
    return encode(
        page.samples(), ".jpg", is_batch=False, qtables=tables.tolist(), subsampling=0, dpi=dpi,
        extra=_segments(page), **settings,
    )  # fmt: skip


JPEG = Format(
    _read, _write, inks=("cmyk",), lossy=True,
    metadata=(ICC, EXIF, XMP, IPTC, PHOTOSHOP, RESOLUTION, TEXT, SEGMENTS),
)  # fmt: skip
