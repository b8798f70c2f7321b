"""JPEG XL, which is always written without loss. Its decoder turns the picture upright."""

from collections.abc import Sequence
from dataclasses import replace

import imagecodecs
import numpy as np

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import to_type
from sparsecli.io.formats.base import Format, check_header
from sparsecli.io.formats.jxl import libjxl
from sparsecli.io.image import Image, Page, are_alike, split_alpha
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import mark_upright
from sparsecli.io.metadata.record import GAIN_MAP, Kind, Metadata
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import Storage, Timing
from sparsecli.runtime.parallel import job_count

_EXIF, _XMP, _FROM_JPEG = b"Exif", b"xml ", b"jbrd"
_LOST_BOXES = {b"jhgm": GAIN_MAP, b"jumb": "content credentials"}
_EXPONENT_BITS = {"float32": 8, "float16": 5}


def _read(data: bytes, axes: str | None) -> Image:
    found = libjxl.describe(data, (_EXIF, _XMP))
    info, count, bits = found.info, len(found.durations), found.info.bits_per_sample
    if info.num_extra_channels > bool(info.alpha_bits):
        raise SparsecliError(
            "cannot read JPEG XL with channels beside colour and alpha; convert it to TIFF"
        )
    shape = (info.ysize, info.xsize, info.num_color_channels + info.num_extra_channels)
    check_header(shape, np.min_scalar_type(2**bits - 1), count)
    frames = imagecodecs.jpegxl_decode(data, numthreads=job_count()).reshape(count, *shape)
    is_whole = frames.dtype.kind == "u"
    if is_whole and bits < 8:
        frames = to_type(frames * np.float32(255 / (2**bits - 1)), np.uint8)
    block = found.boxes.get(_EXIF, b"")
    block = block[4 + int.from_bytes(block[:4]) :]
    metadata = Metadata(found.profile, block and exif.HEADER + block, found.boxes.get(_XMP, b""))
    white = 2**bits - 1 if is_whole and 8 < bits < 16 else None
    storage = Storage(white, is_light=True, premultiplied=bool(info.alpha_premultiplied))
    lost, pages = tuple(_LOST_BOXES[x] for x in found.boxes if x in _LOST_BOXES), []
    for frame, ticks in zip(frames, found.durations, strict=True):
        if count > 1:
            timing = Timing(
                1000 * ticks * info.tps_denominator / info.tps_numerator, info.num_loops
            )
            storage = replace(storage, timing=timing)
        pages.append(
            mark_upright(Page(*split_alpha(frame, bool(info.alpha_bits)), metadata, storage, lost))
        )
    return make_image(
        pages, "jxl", axes, not info.uses_original_profile or _FROM_JPEG in found.boxes
    )


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    if not are_alike(pages):
        raise SparsecliError("JXL cannot hold frames that differ in size or type; write TIFF")
    first, metadata = pages[0], pages[0].metadata
    (height, width, channels), dtype = first.pixels.shape, first.pixels.dtype
    bits = int(first.storage.white or 0).bit_length() or 8 * dtype.itemsize
    exponent = _EXPONENT_BITS.get(dtype.name, 0)
    facts = {"xsize": width, "ysize": height, "num_color_channels": channels}
    facts |= {"bits_per_sample": bits, "exponent_bits_per_sample": exponent}
    if first.alpha is not None:
        facts |= {"num_extra_channels": 1, "alpha_bits": bits, "alpha_exponent_bits": exponent}
        facts["alpha_premultiplied"] = first.storage.premultiplied
    timings = [page.storage.timing for page in pages if page.storage.timing and len(pages) > 1]
    if timings:
        facts |= {"have_animation": 1, "num_loops": timings[0].plays}
        facts |= {"tps_numerator": 1000, "tps_denominator": 1}
    block = metadata.exif and bytes(4) + metadata.exif.removeprefix(exif.HEADER)
    boxes = {kind: body for kind, body in ((_EXIF, block), (_XMP, metadata.xmp)) if body}
    # A frame of no duration would be a layer of the next.
    durations = [max(round(each.duration), 1) for each in timings] or [0]
    rest = libjxl.Description(profile=metadata.icc_profile, boxes=boxes, durations=durations)
    return libjxl.encode([np.atleast_3d(page.samples()) for page in pages], facts, rest)


JXL = Format(
    read=_read,
    write=_write,
    types=("float16", "float32", "uint8", "uint16"),
    metadata=(Kind.ICC_PROFILE, Kind.EXIF, Kind.XMP),
    alpha=True,
    animation=True,
)
