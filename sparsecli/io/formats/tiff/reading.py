"""Reading a TIFF file: whole, or for a stack, each page on demand."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from sparsecli.errors import SparsecliError, explaining
from sparsecli.imaging.pixels import to_type
from sparsecli.io.conversions import INK_COUNTS, invert, opaque_alpha
from sparsecli.io.formats.base import (
    CameraRawError,
    check_header,
    damage_message,
    gray_if_neutral,
)
from sparsecli.io.formats.tiff.rows import has_rows, read_plain_rows, read_rows
from sparsecli.io.formats.tiff.samples import ALPHAS, GREYS, flip_lab_signs, ycbcr_to_rgb
from sparsecli.io.formats.tiff.tags import as_later_plane, read_tags
from sparsecli.io.image import LARGE_BYTES, Image, Page, Stored, outlines_of
from sparsecli.io.lazy import Lazy
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.changes import apply_orientation
from sparsecli.io.metadata.record import Kind
from sparsecli.io.metadata.tags import Structure
from sparsecli.io.nodata import nodata_mask
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import Storage, TiffStorage
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import job_count

# The lossless methods that an output keeps, and the most that each can shrink data by.
_RATIOS = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.LZW: 4096,
    COMPRESSION.ADOBE_DEFLATE: 1032,
    COMPRESSION.DEFLATE: 1032,
    COMPRESSION.LZMA: 8192,
    COMPRESSION.ZSTD: 2**16,
}
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_INKS = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.CIELAB: "lab", PHOTOMETRIC.ICCLAB: "lab"}
_TRUNCATED = "the TIFF file is truncated; copy or save it again"


def _is_camera_raw(stored: TiffPage) -> bool:
    sensors = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    family = (stored, *(stored.pages or ()))
    return stored.is_dng or any(each.photometric in sensors for each in family)


def _needs_pillow(stored: TiffPage) -> bool:
    """Return whether the page is YCbCr with fewer colour samples, which tifffile cannot unpack."""
    is_ycbcr = stored.photometric == PHOTOMETRIC.YCBCR and stored.compression not in _JPEGS
    return is_ycbcr and stored.is_subsampled


def _stays_ycbcr(stored: TiffPage) -> bool:
    """Return whether the page is YCbCr that its decoder does not convert to RGB."""
    is_plain_jpeg = stored.compression in _JPEGS and stored.planarconfig == 1
    is_converted = _needs_pillow(stored) or (is_plain_jpeg and not stored.extrasamples)
    return stored.photometric == PHOTOMETRIC.YCBCR and not is_converted


def _read_with_pillow(stored: TiffPage, stream: BinaryIO) -> NDArray:
    stream.seek(0)
    copy = Structure(BytesIO(stream.read()))
    # Pillow would turn it, and so would we.
    directory = copy.read(stored.offset)
    tags = [tag for tag in directory.tags if tag.code not in (Base.Orientation, Base.XMLPacket)]
    copy.amend(directory, tags, directory.following)
    copy.stream.seek(0)
    file = TiffImageFile(copy.stream)
    file.seek(stored.index)
    return np.asarray(file.convert("RGB"))


def _bit_depth(stored: TiffPage) -> int:
    return int(np.max(stored.bitspersample))


def _check_page(stored: TiffPage, file_size: int) -> None:
    if stored.dtype is None or stored.dtype.kind == "c":
        raise SparsecliError("the TIFF file's samples are not real numbers of one type")
    segments = list(zip(stored.dataoffsets, stored.databytecounts, strict=True))
    is_sparse = not all(count for _, count in segments)
    ratio = np.inf if is_sparse else _RATIOS.get(stored.compression, 2**16)
    # Subsampled colour takes as little as one sample a pixel.
    capacity = file_size * 8 * ratio / np.min(stored.bitspersample)
    shape = (stored.imagelength, stored.imagewidth, stored.samplesperpixel)
    check_header(shape, stored.dtype, stored.imagedepth, capacity)
    is_cut_off = any(offset + count > file_size for offset, count in segments)
    if is_cut_off or len(segments) < math.prod(stored.chunked):
        raise SparsecliError(_TRUNCATED)


def _read_samples(stored: TiffPage, stream: BinaryIO, array: NDArray | None) -> NDArray:
    """Return (planes, height, width, samples). `array` holds them, or some rows, if read."""
    if _needs_pillow(stored):
        return _read_with_pillow(stored, stream)[None]
    if array is None:
        array = stored.asarray(maxworkers=job_count())
    separate, _, height, width, together = stored.shaped
    height = min(height, array.size // (separate * width * together))
    array = array.reshape(-1, separate, stored.imagedepth, height, width, together)
    array = np.moveaxis(array, 1, 4).reshape(-1, height, width, separate * together)
    return ycbcr_to_rgb(array, stored) if _stays_ycbcr(stored) and array.shape[3] >= 3 else array


def _extra_samples(stored: TiffPage) -> tuple[int, ...]:
    return tuple(map(int, stored.extrasamples))[: stored.samplesperpixel - 1]


def _alpha_samples(stored: TiffPage) -> dict[int, int]:
    """Return the kind of each sample that is alpha, by its index in a pixel."""
    extras = _extra_samples(stored)
    numbered = enumerate(extras, stored.samplesperpixel - len(extras))
    return {index: kind for index, kind in numbered if kind in ALPHAS}


def _read_storage(stored: TiffPage, from_tags: TiffStorage) -> Storage:
    bits, samples, alphas = _bit_depth(stored), stored.samplesperpixel, _alpha_samples(stored)
    keeps_compression = stored.compression in _RATIOS
    tiff = replace(
        from_tags,
        reduced=bool(stored.is_reduced),
        planar=stored.planarconfig == 2,
        compression=int(stored.compression if keeps_compression else COMPRESSION.ADOBE_DEFLATE),
        not_rgb=stored.photometric in GREYS and samples > 1,
        black_bits=stored.photometric == PHOTOMETRIC.MINISWHITE and bits == 1,
        described_shape=(stored.imagelength, stored.imagewidth, samples),
        extra_samples=_extra_samples(stored),
    )
    has_spare_bits = 8 < bits < 8 * stored.dtype.itemsize and stored.dtype.kind == "u"
    return Storage(
        white=2**bits - 1 if has_spare_bits else None,
        premultiplied=bool(alphas) and alphas[min(alphas)] == EXTRASAMPLE.ASSOCALPHA,
        # The first alpha is taken out of the pixels, which moves the others down.
        further_alphas=tuple(index - 1 for index in sorted(alphas)[1:]),
        tiff=tiff,
    )


def _is_bilevel(page: Page) -> bool:
    is_grey = page.n_samples == 1 and page.pixels.dtype == np.uint8
    return is_grey and bool(np.isin(page.pixels, (0, 255)).all())


def _apply_palette(page: Page, colormap: NDArray) -> Page:
    # Some writers fill the 16-bit palette with 8-bit values.
    palette = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8)
    colours = gray_if_neutral(palette.T[page.pixels[..., 0].astype(np.uint16)], page.metadata)
    tags = tuple(tag for tag in page.metadata.tiff_tags if tag.code != Base.ColorMap)
    alpha, storage = page.alpha, replace(page.storage, white=None)
    if (gaps := nodata_mask(page)) is not None and gaps.any():  # No one colour can stand for it.
        storage = replace(storage, alpha_is_mask=alpha is None)
        alpha = np.where(gaps[..., 0], np.uint8(0), np.uint8(255) if alpha is None else alpha)
    return replace(
        page,
        pixels=np.dstack([colours, to_type(page.pixels[..., 1:], np.uint8)]),
        alpha=alpha,
        metadata=replace(page.metadata.without(Kind.NODATA), tiff_tags=tags),
        storage=storage,
    )


def _apply_photometric(page: Page, stored: TiffPage, is_measurement: bool) -> Page:
    """Return the page as its photometric interpretation shows it. Measured values stay as is."""
    photometric, pixels, metadata = stored.photometric, page.pixels, page.metadata
    storage, tiff = page.storage, page.storage.tiff
    inks, n_colours = _INKS.get(photometric), stored.samplesperpixel - len(tiff.extra_samples)
    if photometric == PHOTOMETRIC.PALETTE and not is_measurement:
        return _apply_palette(page, stored.colormap)
    if photometric == PHOTOMETRIC.PALETTE:
        tiff = replace(tiff, palette=True)
    elif photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind != "f" and not is_measurement:
        if _bit_depth(stored) < 8:
            return invert(page)
        tiff = replace(tiff, negative=True)
    elif inks and INK_COUNTS[inks] == n_colours and pixels.dtype.kind == "u":
        storage = replace(storage, inks=inks)
        tiff = replace(tiff, offset_lab=photometric == PHOTOMETRIC.ICCLAB)
        if photometric == PHOTOMETRIC.CIELAB:
            pixels = flip_lab_signs(pixels)
    elif (photometric == PHOTOMETRIC.MASK or stored.is_mask) and _is_bilevel(page):
        tiff = replace(tiff, is_mask=True)
    elif photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        metadata = replace(metadata, photometric=int(photometric))
    else:
        return page
    return replace(page, pixels=pixels, metadata=metadata, storage=replace(storage, tiff=tiff))


def _take_alpha(samples: NDArray, stored: TiffPage) -> tuple[NDArray, NDArray | None]:
    """Return the pixels, and the first sample that is alpha."""
    index = min(_alpha_samples(stored), default=None)
    if index is None:
        return samples, None
    if index == samples.shape[2] - 1:  # This needs no copy.
        return samples[..., :index], samples[..., index]
    return np.delete(samples, index, axis=2), samples[..., index]


def _join_masks(pages: Iterable[Page]) -> list[Page]:
    """Return the pages, with each mask page as the alpha of an earlier page of its size."""
    result: list[Page] = []
    unmasked: dict[tuple[int, ...], int] = {}
    for page in pages:
        size, is_mask = page.pixels.shape[:2], page.storage.tiff.is_mask
        if is_mask and size in unmasked:
            index = unmasked.pop(size)
            owner = result[index].with_lost(*page.lost, *page.metadata.names())
            alpha = np.zeros(size, owner.pixels.dtype)
            alpha[page.pixels[..., 0] > 0] = owner.pixels.dtype.type(opaque_alpha(owner))
            storage = replace(owner.storage, alpha_is_mask=True)
            result[index] = replace(owner, alpha=alpha, storage=storage)
            continue
        if page.alpha is None and not is_mask:
            unmasked[size] = len(result)
        result.append(page)
    return result


def _unlisted_planes(file: TiffFile, file_size: int) -> TiffPageSeries | None:
    """Return the series of a large stack that lists only its first page, or None."""
    description = file.pages.first.description
    stated = re.search(r"\nimages=(\d{1,9})\b", description) if file.is_imagej else None
    promised = int(stated[1]) if stated else 1
    if not (promised > 1 or file.is_stk or (file.is_shaped and '"truncated"' in description)):
        return None
    series = file.series[0]
    count = series.size // file.pages.first.size
    if count < promised or (count > 1 and (series.dataoffset or 0) + series.nbytes > file_size):
        raise SparsecliError(_TRUNCATED)
    check_size(pages=count)
    return series if count > 1 else None


class _Reader:
    """A file whose directories have all been checked, though no pixel has been read."""

    def __init__(self, stream: BinaryIO) -> None:
        # Microscope formats would make tifffile skip tags, or look for other files.
        file = TiffFile(stream, is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self._file, self._structure, self._lock = file, Structure(stream), threading.Lock()
        check_size(pages=len(file.pages))
        if not file.pages:
            raise SparsecliError(_TRUNCATED)
        first = file.pages.first
        if _is_camera_raw(first):
            raise CameraRawError()
        self._is_measurement = file.is_imagej or ome.describes(first.description)
        self._nbytes, self.lossy, layouts = 0, False, set()
        for stored in file.pages:
            _check_page(stored, self._structure.size)
            self._nbytes += stored.nbytes
            self.lossy |= stored.compression in _JPEGS
            layouts.add(self._layout(stored))
        if any(self._structure.get(file.pages.next_page_offset, file.tiff.offsetsize)):
            raise SparsecliError(_TRUNCATED)
        series = _unlisted_planes(file, self._structure.size) if len(file.pages) == 1 else None
        self._series = series
        self.count = series.size // first.size if series else len(file.pages)
        is_seekable = not series or series.dataoffset is not None
        are_alike = len(layouts) == 1 and None not in layouts and is_seekable
        self.is_stack = self.count > 1 and are_alike
        # A lossy file that comes out unchanged is copied, which needs all of its pixels.
        is_large = first.nbytes > LARGE_BYTES and not (self.lossy and self.count == 1)
        self.has_rows = are_alike and is_large and has_rows(first)

    def _layout(self, stored: TiffPage) -> tuple | None:
        """Return what decides a page's shape and type, or None if only its pixels can tell."""
        photometric = stored.photometric
        if stored.is_mask or photometric == PHOTOMETRIC.MASK:
            return None
        if stored.imagedepth > 1 or _needs_pillow(stored):
            return None
        if photometric == PHOTOMETRIC.PALETTE and not self._is_measurement:
            return None
        orientation = str(stored.tags.valueof(Base.Orientation, 1))
        samples = stored.dtype, stored.bitspersample, stored.extrasamples
        return stored.shaped, samples, photometric, orientation

    def _decode(self, stored: TiffPage, array: NDArray | None = None) -> Iterator[Page]:
        """Yield a page for each plane of one directory. `array` is as for `_read_samples`."""
        metadata, from_tags, lost = read_tags(self._structure, stored.offset)
        storage, bits = _read_storage(stored, from_tags), _bit_depth(stored)
        are_levels = stored.photometric != PHOTOMETRIC.PALETTE and not np.ndim(stored.bitspersample)
        orientation = stored.tags.valueof(Base.Orientation)
        gain = np.float32(255 / (2**bits - 1)) if bits < 8 and are_levels else None
        if gain and metadata.nodata is not None and np.isfinite(metadata.nodata):
            metadata = replace(metadata, nodata=float(np.rint(metadata.nodata * gain)))
        for number, samples in enumerate(_read_samples(stored, self._structure.stream, array)):
            if gain:
                samples = to_type(samples * gain, np.uint8)
            page = Page(*_take_alpha(samples, stored), metadata, storage, tuple(lost))
            page = _apply_photometric(page, stored, self._is_measurement)
            page = apply_orientation(page, orientation if isinstance(orientation, int) else 1)
            yield as_later_plane(page) if number else page

    def read_all(self) -> list[Page]:
        check_size(size=self._series.nbytes if self._series else self._nbytes)
        array = self._series.asarray() if self._series else None
        return _join_masks(x for stored in self._file.pages for x in self._decode(stored, array))

    def read_page(self, number: int, rows: slice | None = None) -> Page:
        """Return one page of a stack, or if it `has_rows` some of them. Any thread may ask."""
        with self._lock, explaining(damage_message("tiff")):
            if not self._series:
                stored = self._file.pages[number]
                return next(self._decode(stored, rows and read_rows(stored, rows)))
            first = self._file.pages.first
            start = self._series.dataoffset + number * first.nbytes
            samples = read_plain_rows(first, start, rows or slice(0, first.imagelength))
            page = next(self._decode(first, samples))
            return as_later_plane(page) if number else page

    def stored_pages(self) -> Stored:
        size = self._file.pages.first.shaped[2:4]
        outlines = [self.read_page(at, slice(0, 1)).outline(size) for at in range(self.count)]
        return Stored(outlines, self.read_page)


def _in_ome_order(pages: Sequence[Page]) -> Sequence[Page]:
    """Return the pages in the order of their OME axes, wherever the file has put each."""
    text = outlines_of(pages)[0].metadata.description if len(pages) > 1 else ""
    order = ome.page_order(text, len(pages)) if ome.describes(text) else None
    if order is None or order == sorted(order):
        return pages

    def page_at(number: int) -> Page:
        page, description = pages[order[number]], "" if number else ome.in_order(text)
        return replace(page, metadata=replace(page.metadata, description=description))

    ordered = Lazy(len(pages), page_at)
    return ordered if isinstance(pages, Lazy) else list(ordered)


def read_whole(data: bytes, axes: str | None) -> Image:
    """Return the image in a file's bytes."""
    reader = _Reader(BytesIO(data))
    return make_image(_in_ome_order(reader.read_all()), "tiff", axes, reader.lossy)


def read_on_demand(stream: BinaryIO, axes: str | None) -> Image:
    """Return the image in an open file: streamed, if its pages are alike, and many or large."""
    reader = _Reader(stream)
    pages: Sequence[Page]
    if reader.has_rows:
        pages = reader.stored_pages()
    else:
        pages = Lazy(reader.count, reader.read_page) if reader.is_stack else reader.read_all()
    return make_image(_in_ome_order(pages), "tiff", axes, reader.lossy)
