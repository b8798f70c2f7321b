"""Reading a JPEG file, and sorting the segments beside its pixels."""

import struct
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.io.formats.base import check_header
from sparsecli.io.formats.jpeg import mpo
from sparsecli.io.formats.pillow import (
    PIXELS_PER_BYTE,
    read_frames,
)
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata import exif, photoshop
from sparsecli.io.metadata.changes import TURNS, apply_orientation
from sparsecli.io.metadata.record import APPENDED_FILE, MPO_FRAMES, Kind, comment_text
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import JpegStorage

_END, APP0 = b"\xff\xd9", 0xFFE0
# Less than this after the picture is a camera's note, and more may be a video.
_LEAST_FILE = 2**12
XMP, PHOTOSHOP = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0"
_JFIF, _JFIF_SIZE = b"JFIF\0", 14
_LEAST_SIZES = {b"JFIF": _JFIF_SIZE, b"Adobe": 12, b"ICC_PROFILE\0": 14}
_HEADER_ENDS = (b"\xda", b"\xff", b"")  # the start of the pixels, padding, or nothing
# Segments by how they start: those that Pillow reads, and those that tell of the old file.
_UNDERSTOOD = (_JFIF, exif.HEADER, XMP, b"ICC_PROFILE\0", b"Adobe", PHOTOSHOP, mpo.HEADER)
_STALE = {
    b"JFXX\0": "JFIF thumbnail",
    b"FPXR\0": "FlashPix preview",
    b"JP": "content credentials",
    b"urn:iso:std:iso:ts:21496": "HDR gain map",
    b"http://ns.adobe.com/xmp/extension/\0": "extended XMP",
}
_GAIN_MAPS = (b"hdrgm:", b"HDRGainMap", b"urn:iso:std:iso:ts:21496")

Segments = list[tuple[str, bytes]]


def _is_too_short(body: bytes) -> bool:
    return any(body.startswith(start) and len(body) < size for start, size in _LEAST_SIZES.items())


def withhold_segments(data: bytes) -> tuple[bytes, Segments]:
    """Return the file without the segments over which Pillow might refuse it, and those."""
    kept, withheld, start = [data[:2]], [], 2
    while data.startswith(b"\xff", start) and data[start + 1 : start + 2] not in _HEADER_ENDS:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        number, body = int.from_bytes(data[start : start + 2]) - APP0, data[start + 4 : end]
        if 0 <= number < 16 and (_is_too_short(body) or body.startswith(PHOTOSHOP)):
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
        elif body.startswith(PHOTOSHOP):
            resources.append(body.removeprefix(PHOTOSHOP))
        elif body.startswith(_UNDERSTOOD):
            if body.startswith(_JFIF) and any(body[_JFIF_SIZE:]):
                lost.append("JFIF thumbnail")
        elif stale:
            lost += stale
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
    if trailer := trailer.strip(b"\0\xff\r\n "):
        lost.append(
            APPENDED_FILE if len(trailer) >= _LEAST_FILE else "data that follows the picture"
        )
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
    steps = np.reshape(
        [file.quantization[number] for number in numbers], (-1, BLOCK_SIDE, BLOCK_SIDE)
    )
    width, height = file.size
    if transpose:
        steps, width, height = steps.swapaxes(1, 2), height, width
    return JpegStorage(
        tables,
        quantisation=tuple(tuple(table.ravel().tolist()) for table in steps),
        # A flip brings the last, partial block to the front.
        block_origin=(
            height % BLOCK_SIDE if down < 0 else 0,
            width % BLOCK_SIDE if across < 0 else 0,
        ),
    )


def read_view(data: bytes) -> Page:
    """Return one picture as it is stored, and so not yet upright."""
    bare, withheld = withhold_segments(data)
    stream = BytesIO(bare)
    file = JpegImageFile(stream)
    end = bare.find(_END, stream.tell())  # Pillow has read up to the compressed pixels.
    trailer = bare[end + len(_END) :] if end > 0 else b""
    [page] = read_frames(file, len(data) * PIXELS_PER_BYTE)
    page = _add_segments(page, withheld + file.applist, trailer)
    jpeg = replace(_read_storage(file), source=data)
    return replace(page, storage=replace(page.storage, jpeg=jpeg))


def _further_view(frame: mpo.Frame, first: Page) -> Page | None:
    """Return the frame if it is a picture like the first, and no preview or map of gains."""
    if frame.is_preview or any(name in frame.data for name in _GAIN_MAPS):
        return None
    with suppress(SyntaxError, OSError):  # Editors cut the frames off, and leave their index.
        if JpegImageFile(BytesIO(frame.data)).size == first.pixels.shape[1::-1]:
            view = read_view(frame.data)
            return view if view.pixels.shape == first.pixels.shape else None
    return None


def read(data: bytes, axes: str | None) -> Image:
    first, *others = mpo.split(data)
    views, lost = [(read_view(first.data), first.segment)], []
    for frame in others:
        if view := _further_view(frame, views[0][0]):
            views.append((view, frame.segment))
            check_header(view.pixels.shape, np.uint8, pages=len(views))
        else:
            lost.append("preview in the MPO file" if frame.is_preview else MPO_FRAMES)
    pages = []
    for number, (view, index) in enumerate(views):
        jpeg = view.storage.jpeg
        if len(views) > 1:
            jpeg = replace(jpeg, index=index, is_further_view=number > 0)
        view = replace(view, storage=replace(view.storage, jpeg=jpeg))
        pages.append(apply_orientation(view.with_lost(*lost)))
    return make_image(pages, "jpeg", axes, lossy=True)
