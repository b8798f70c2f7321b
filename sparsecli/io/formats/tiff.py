"""TIFF, page by page, so that three grey pages are never taken for colours."""

import math
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffWriter

from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import to_type, type_range
from sparsecli.io import exif
from sparsecli.io.formats.tiff_tags import attach_exif, read_tags, write_settings
from sparsecli.io.image import (
    AXES,
    EXIF,
    ICC,
    RESOLUTION,
    TAGS,
    TEXT,
    XMP,
    Format,
    Image,
    Page,
    check_header,
    gray_if_neutral,
    raw_file,
    split_alpha,
)
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import job_count

# The lossless methods that an output keeps, and the most that each can shrink data by.
_RATIOS = {
    COMPRESSION.NONE: 1, COMPRESSION.PACKBITS: 64, COMPRESSION.LZW: 4096,
    COMPRESSION.ADOBE_DEFLATE: 1032, COMPRESSION.DEFLATE: 1032,
    COMPRESSION.LZMA: 8192, COMPRESSION.ZSTD: 2**16,
}  # fmt: skip
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_INKS = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.CIELAB: "lab"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CLASSIC_LIMIT = 2**32 - 2**26
_TRUNCATED = "the TIFF file is truncated; copy or save it again"


def _is_raw(page: TiffPage) -> bool:
    sensors = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return page.is_dng or any(each.photometric in sensors for each in (page, *(page.pages or ())))


def _check_page(page: TiffPage, size: int) -> None:
    if page.dtype is None or page.dtype.kind == "c":
        raise SparsecliError("the TIFF file's samples are not real numbers of one type")
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    ratio = _RATIOS.get(page.compression, 2**16) if all(count for _, count in segments) else np.inf
    # Subsampled colour takes as little as one sample a pixel.
    stored = size * 8 * ratio / np.min(page.bitspersample)
    shape = (page.imagelength, page.imagewidth, page.samplesperpixel)
    check_header(shape, page.dtype, page.imagedepth, stored)
    if len(segments) < math.prod(page.chunked) or any(at + count > size for at, count in segments):
        raise SparsecliError(_TRUNCATED)


def _planes(page: TiffPage, data: bytes, whole: NDArray | None) -> NDArray:
    """(planes, height, width, samples)."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
        file = TiffImageFile(BytesIO(data))
        file.seek(page.index)
        return np.asarray(file.convert("RGB"))[None]
    array = page.asarray(maxworkers=job_count()) if whole is None else whole
    separate, _, height, width, together = page.shaped
    array = array.reshape(-1, separate, page.imagedepth, height, width, together)
    return np.moveaxis(array, 1, 4).reshape(-1, height, width, separate * together)


def _flip_signs(pixels: NDArray) -> NDArray:
    """Between Lab's signed a and b and offset ones, in which neutral colours are neighbours."""
    middle = (int(type_range(pixels.dtype)) + 1) // 2
    return pixels ^ np.array([0, middle, middle], pixels.dtype)


def _inverted(pixels: NDArray, white: float | None) -> NDArray:
    return pixels.dtype.type(white) - pixels if white else ~pixels


def _pages(page: TiffPage, data: bytes, whole: NDArray | None) -> Iterator[Page]:
    metadata, hints = read_tags(page, data)
    bits, kind = int(np.max(page.bitspersample)), page.photometric
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS
    grey = kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    compression = page.compression if page.compression in _RATIOS else COMPRESSION.ADOBE_DEFLATE
    hints |= {
        "order": page.parent.byteorder,
        "reduced": page.is_reduced,
        "planar": page.planarconfig == 2,
        "compression": int(compression),
        "premultiplied": has_alpha and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA,
        "not_rgb": grey and page.samplesperpixel > 1,
        "inverted": kind == PHOTOMETRIC.MINISWHITE and bits >= 8 and page.dtype.kind != "f",
        "black_bits": kind == PHOTOMETRIC.MINISWHITE and bits == 1,
    }
    if 8 < bits < 8 * page.dtype.itemsize and page.dtype.kind == "u":
        hints["white"] = 2**bits - 1
    for samples in _planes(page, data, whole):
        if bits < 8 and kind != PHOTOMETRIC.PALETTE and np.ndim(page.bitspersample) == 0:
            samples = to_type(samples * np.float32(255 / (2**bits - 1)), np.uint8)
        pixels, alpha = split_alpha(samples, has_alpha)
        if kind == PHOTOMETRIC.PALETTE:
            # Some writers fill the 16-bit palette with 8-bit values.
            palette = (page.colormap >> 8 * int(page.colormap.max() > 255)).astype(np.uint8)
            pixels = gray_if_neutral(palette.T[pixels[..., 0].astype(np.uint16)])
        elif kind == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind != "f":
            pixels = _inverted(pixels, hints.get("white"))
        elif (_INKS.get(kind), pixels.shape[2]) in (
            ("cmyk", 4),
            ("lab", 3),
        ) and pixels.dtype.kind == "u":
            hints["inks"] = _INKS[kind]
            pixels = _flip_signs(pixels) if kind == PHOTOMETRIC.CIELAB else pixels
        yield exif.upright(
            Page(pixels, alpha, metadata, hints), page.tags.valueof(Base.Orientation)
        )


def _read(data: bytes) -> Image:
    # Microscope formats would make tifffile skip tags, or look for other files.
    with TiffFile(
        BytesIO(data), is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False
    ) as file:
        check_size(pages=len(file.pages))
        stored = list(file.pages)
        if not stored:
            raise SparsecliError(_TRUNCATED)
        if data[8:10] == b"CR" or _is_raw(stored[0]):
            raise raw_file()
        for page in stored:
            _check_page(page, len(data))
        check_size(size=sum(page.nbytes for page in stored))
        layout, whole = file.tiff, None
        if struct.unpack_from(layout.offsetformat, data, file.pages.next_page_offset)[0]:
            raise SparsecliError(_TRUNCATED)
        if len(stored) == 1 and (file.is_imagej or file.is_stk or file.is_shaped):
            whole = _unlisted_planes(file, len(data))
        if any(page.subifds for page in stored):
            listener().warn("dropped the reduced copies in the TIFF's pyramid")
        pages = [each for page in stored for each in _pages(page, data, whole)]
    return Image(pages, "tiff", lossy=any(page.compression in _JPEGS for page in stored))


def _unlisted_planes(file: TiffFile, size: int) -> NDArray | None:
    """Large stacks may list only their first page."""
    series, promised = file.series[0], (file.imagej_metadata or {}).get("images", 1)
    count = series.size // file.pages.first.size
    if count < promised or (count > 1 and series.nbytes > size):
        raise SparsecliError(_TRUNCATED)
    check_size(pages=count, size=series.nbytes)
    return series.asarray() if count > 1 else None


def _runs(pages: list[Page]) -> list[list[Page]]:
    """Pages that can be written in one piece, as ImageJ expects of a stack."""

    def form(page: Page) -> tuple:
        hints = (page.hints.get(key) for key in ("reduced", "inks", "inverted", "not_rgb", "white"))
        return page.pixels.shape, page.pixels.dtype, page.alpha is None, *hints

    runs = [[pages[0]]]
    for page in pages[1:]:
        first = runs[-1][0]
        nothing_new = all(first.metadata.get(key) == value for key, value in page.metadata.items())
        if (
            form(page) == form(first)
            and nothing_new
            and page.hints.get("shaped") in (None, first.hints.get("shaped"))
        ):
            runs[-1].append(page)
        else:
            runs.append([page])
    return runs


def _stored_samples(page: Page, planar: bool) -> NDArray:
    pixels = page.pixels
    if page.hints.get("inks") == "lab":
        pixels = _flip_signs(pixels)
    elif page.hints.get("inverted"):
        pixels = _inverted(pixels, page.hints.get("white"))
    samples = Page(pixels, page.alpha).samples()
    return np.moveaxis(samples, 2, 0) if planar else samples


def _write_run(writer: TiffWriter, run: list[Page]) -> None:
    first, hints, channels = run[0], run[0].hints, run[0].pixels.shape[2]
    kind, colours = PHOTOMETRIC.MINISWHITE if hints.get("inverted") else PHOTOMETRIC.MINISBLACK, 1
    if hints.get("inks"):
        kind, colours = next(key for key in _INKS if _INKS[key] == hints["inks"]), channels
    elif channels >= 3 and not hints.get("not_rgb", channels > 3):
        kind, colours = PHOTOMETRIC.RGB, 3
    extra = [EXTRASAMPLE.UNSPECIFIED] * (channels - colours)
    if first.alpha is not None:
        extra.append(_ALPHAS[not hints.get("premultiplied")])
    several = colours + len(extra) > 1
    planar = several and hints.get("planar", False)
    settings: dict[str, Any] = {"compression": hints.get("compression")}
    if "white" in hints and (bits := int(hints["white"]).bit_length()) < 8 * first.pixels.itemsize:
        settings = {"bitspersample": bits}  # tifffile packs bits only without compression.
    arrays = [_stored_samples(page, planar) for page in run]
    writer.write(
        np.stack(arrays) if len(run) > 1 else arrays[0],
        photometric=kind, extrasamples=extra or None,
        planarconfig=("separate" if planar else "contig") if several else None,
        subfiletype=int(hints.get("reduced", 0)), metadata=None, maxworkers=job_count(),
        **settings, **write_settings(first),
    )  # fmt: skip


def _write(pages: list[Page]) -> bytes:
    size = sum(
        page.pixels.nbytes + (0 if page.alpha is None else page.alpha.nbytes) for page in pages
    )
    buffer = BytesIO()
    order = pages[0].hints.get("order", "<")  # Raw tags are in the order that they came in.
    with TiffWriter(buffer, bigtiff=size > _CLASSIC_LIMIT, byteorder=order) as writer:
        for run in _runs(pages):
            _write_run(writer, run)
    if any(EXIF in page.metadata for page in pages):
        attach_exif(buffer, pages)
    return buffer.getvalue()


TIFF = Format(
    _read, _write, types=None, channels=None, inks=("cmyk", "lab"), alpha=True, pages=True,
    metadata=(ICC, EXIF, XMP, RESOLUTION, TEXT, AXES, TAGS),
)  # fmt: skip
