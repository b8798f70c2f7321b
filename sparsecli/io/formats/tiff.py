"""TIFF, page by page, so that three grey pages are never taken for colours."""

import math
import re
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    TiffFile,
    TiffPage,
    TiffPageSeries,
    TiffWriter,
)

from sparsecli.errors import SparsecliError, explaining
from sparsecli.imaging.pixels import to_type, type_range
from sparsecli.io.conversions import opacity, white_of
from sparsecli.io.formats.tiff_tags import later_plane, read_tags, tags_of
from sparsecli.io.image import (
    AXES,
    EXIF,
    ICC,
    INTERPRETATION,
    IPTC,
    NODATA,
    PHOTOSHOP,
    RESOLUTION,
    TAGS,
    TEXT,
    XMP,
    Format,
    Image,
    Page,
    check_header,
    gray_if_neutral,
    names_in,
    raw_file,
    split_alpha,
)
from sparsecli.io.lazy import Lazy
from sparsecli.io.metadata import exif, ome
from sparsecli.io.metadata.changes import upright
from sparsecli.io.metadata.tags import SHORT, Structure, Tag, name_of
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import job_count

# The lossless methods that an output keeps, and the most that each can shrink data by.
_RATIOS = {
    COMPRESSION.NONE: 1, COMPRESSION.PACKBITS: 64, COMPRESSION.LZW: 4096,
    COMPRESSION.ADOBE_DEFLATE: 1032, COMPRESSION.DEFLATE: 1032,
    COMPRESSION.LZMA: 8192, COMPRESSION.ZSTD: 2**16,
}  # fmt: skip
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_INKS = {
    PHOTOMETRIC.SEPARATED: ("cmyk", 4), PHOTOMETRIC.CIELAB: ("lab", 3),
    PHOTOMETRIC.ICCLAB: ("lab", 3),
}  # fmt: skip
_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_IS_MASK, _IMAGEJ_TABLE_SIZE = 4, 256
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CLASSIC_LIMIT = 2**32 - 2**26
# Room for a page's directories, and for noise, which LZW makes larger.
_DIRECTORY_BYTES, _MOST_GROWTH = 1024, 1.5
_DAMAGED = "the TIFF file is truncated or damaged"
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


def _planes(page: TiffPage, stream: BinaryIO, whole: NDArray | None) -> NDArray:
    """(planes, height, width, samples)."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
        stream.seek(0)
        file = TiffImageFile(BytesIO(stream.read()))
        file.seek(page.index)
        return np.asarray(file.convert("RGB"))[None]
    array = page.asarray(maxworkers=job_count()) if whole is None else whole
    separate, _, height, width, together = page.shaped
    array = array.reshape(-1, separate, page.imagedepth, height, width, together)
    return np.moveaxis(array, 1, 4).reshape(-1, height, width, separate * together)


def _flip_signs(pixels: NDArray) -> NDArray:
    """Between Lab's signed a and b and offset ones, in which neutral colours are neighbours."""
    flips = np.zeros(pixels.shape[2], pixels.dtype)
    flips[1:3] = (int(type_range(pixels.dtype)) + 1) // 2
    return pixels ^ flips


def _inverted(pixels: NDArray, white: float | None) -> NDArray:
    return pixels.dtype.type(white) - pixels if white else ~pixels


def _storage_hints(page: TiffPage) -> dict[str, Any]:
    bits, samples = int(np.max(page.bitspersample)), page.samplesperpixel
    extras = list(map(int, page.extrasamples))[: samples - 1]
    alphas = [at for at, kind in enumerate(extras, samples - len(extras)) if kind in _ALPHAS]
    compression = page.compression if page.compression in _RATIOS else COMPRESSION.ADOBE_DEFLATE
    hints = {
        "reduced": page.is_reduced,
        "planar": page.planarconfig == 2,
        "compression": int(compression),
        "not_rgb": page.photometric in _GREYS and samples > 1,
        "black_bits": page.photometric == PHOTOMETRIC.MINISWHITE and bits == 1,
        "described": [page.imagelength, page.imagewidth, samples],
        "extras": extras,
    }
    if alphas:
        hints["premultiplied"] = extras[alphas[0] - samples] == EXTRASAMPLE.ASSOCALPHA
        hints |= {"alpha_at": alphas[0], "further_alphas": [at - 1 for at in alphas[1:]]}
    if 8 < bits < 8 * page.dtype.itemsize and page.dtype.kind == "u":
        hints["white"] = 2**bits - 1
    return hints


def _is_bilevel(plane: Page) -> bool:
    lone = plane.alpha is None and plane.pixels.shape[2] == 1 and plane.pixels.dtype == np.uint8
    return lone and bool(np.isin(plane.pixels, (0, 255)).all())


def _as_shown(plane: Page, page: TiffPage, measured: bool) -> Page:
    """Apply the photometric interpretation, unless it is only a way to show `measured` values."""
    kind, pixels, hints = page.photometric, plane.pixels, dict(plane.hints)
    bits, metadata = int(np.max(page.bitspersample)), dict(plane.metadata)
    colours = page.samplesperpixel - len(hints["extras"])
    if kind == PHOTOMETRIC.PALETTE and not measured:
        # Some writers fill the 16-bit palette with 8-bit values.
        palette = (page.colormap >> 8 * int(page.colormap.max() > 255)).astype(np.uint8)
        colour = gray_if_neutral(palette.T[pixels[..., 0].astype(np.uint16)], metadata)
        pixels = np.dstack([colour, to_type(pixels[..., 1:], np.uint8)])
        if tags := [tag for tag in metadata.pop(TAGS, ()) if tag.code != Base.ColorMap]:
            metadata[TAGS] = tags
        plane = plane.without("white").losing(*[NODATA] * (metadata.pop(NODATA, None) is not None))
        hints = dict(plane.hints)
    elif kind == PHOTOMETRIC.PALETTE:
        hints["palette"] = True
    elif kind == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind != "f" and not measured:
        pixels, hints["inverted"] = _inverted(pixels, hints.get("white")), bits >= 8
        if NODATA in metadata and pixels.dtype.kind == "u":
            metadata[NODATA] = white_of(plane) - metadata[NODATA]
    elif _INKS.get(kind, (None, 0))[1] == colours and pixels.dtype.kind == "u":
        hints |= {"inks": _INKS[kind][0], "offset_lab": kind == PHOTOMETRIC.ICCLAB}
        pixels = _flip_signs(pixels) if kind == PHOTOMETRIC.CIELAB else pixels
    elif (kind == PHOTOMETRIC.MASK or page.is_mask) and _is_bilevel(plane):
        hints["mask"] = True
    elif kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        metadata[INTERPRETATION] = int(kind)
    return replace(plane, pixels=pixels, metadata=metadata, hints=hints)


def _pages(
    page: TiffPage, file: Structure, measured: bool, whole: NDArray | None
) -> Iterator[Page]:
    metadata, hints, lost = read_tags(file, page.offset)
    hints |= _storage_hints(page)
    bits = int(np.max(page.bitspersample))
    levels = page.photometric != PHOTOMETRIC.PALETTE and np.ndim(page.bitspersample) == 0
    orientation = page.tags.valueof(Base.Orientation)
    for number, samples in enumerate(_planes(page, file.stream, whole)):
        if bits < 8 and levels:
            samples = to_type(samples * np.float32(255 / (2**bits - 1)), np.uint8)
        pixels, alpha = split_alpha(samples, "alpha_at" in hints)
        if (at := hints.get("alpha_at")) not in (None, pixels.shape[2]):
            pixels, alpha = np.delete(samples, at, axis=2), samples[..., at]
        plane = _as_shown(Page(pixels, alpha, metadata, hints, tuple(lost)), page, measured)
        plane = upright(plane, orientation if isinstance(orientation, int) else 1)
        yield later_plane(plane) if number else plane


def _with_masks_as_alpha(pages: Iterable[Page]) -> list[Page]:
    """A mask page says which pixels of an earlier page of its size are valid."""
    joined: list[Page] = []
    unmasked: dict[tuple[int, ...], int] = {}
    for page in pages:
        size, is_mask = page.pixels.shape[:2], page.hints.get("mask")
        if is_mask and size in unmasked:
            owner = joined[at := unmasked.pop(size)].losing(*page.lost, *names_in(page.metadata))
            alpha = (page.pixels[..., 0] > 0) * owner.pixels.dtype.type(opacity(owner))
            joined[at] = replace(owner, alpha=alpha, hints={**owner.hints, "alpha_is_mask": True})
            continue
        if page.alpha is None and not is_mask:
            unmasked[size] = len(joined)
        joined.append(page)
    return joined


class _Reader:
    """A file whose directories have all been checked, though no pixel has been read."""

    def __init__(self, stream: BinaryIO) -> None:
        # Microscope formats would make tifffile skip tags, or look for other files.
        file = TiffFile(stream, is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self._file, self._tags, self._lock = file, Structure(stream), threading.Lock()
        check_size(pages=len(file.pages))
        if not file.pages:
            raise SparsecliError(_TRUNCATED)
        first = file.pages.first
        if self._tags.get(8, 2) == b"CR" or _is_raw(first):
            raise raw_file()
        self._measured = file.is_imagej or ome.describes(first.description)
        self._bytes, self._lossy, kinds = 0, False, set()
        for page in file.pages:
            _check_page(page, self._tags.size)
            self._bytes += page.nbytes
            self._lossy |= page.compression in _JPEGS
            kinds.add(self._kind_of(page))
        following = self._tags.get(file.pages.next_page_offset, file.tiff.offsetsize)
        if any(following):
            raise SparsecliError(_TRUNCATED)
        self._series = _unlisted_planes(file, self._tags.size) if len(file.pages) == 1 else None
        self._count = self._series.size // first.size if self._series else len(file.pages)
        in_reach = not self._series or self._series.dataoffset is not None
        self.is_stack = self._count > 1 and len(kinds) == 1 and None not in kinds and in_reach

    def _kind_of(self, page: TiffPage) -> tuple | None:
        """Pages of one kind give planes of one shape and type. None if that cannot be foreseen."""
        kind = page.photometric
        if page.is_mask or page.imagedepth > 1 or kind == PHOTOMETRIC.MASK:
            return None
        if kind == PHOTOMETRIC.PALETTE and not self._measured:
            return None
        if kind == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
            return None
        turn = str(page.tags.valueof(Base.Orientation, 1))
        return page.shaped, page.dtype, page.bitspersample, kind, page.extrasamples, turn

    def whole(self) -> Image:
        check_size(size=self._series.nbytes if self._series else self._bytes)
        whole, stored = self._series.asarray() if self._series else None, self._file.pages
        planes = (x for page in stored for x in _pages(page, self._tags, self._measured, whole))
        return Image(_with_masks_as_alpha(planes), "tiff", self._lossy)

    def streamed(self) -> Image:
        return Image(Lazy(self._count, self._plane), "tiff", self._lossy)

    def _plane(self, number: int) -> Page:
        with self._lock, explaining(_DAMAGED):
            if not self._series:
                return next(_pages(self._file.pages[number], self._tags, self._measured, None))
            first, handle = self._file.pages.first, self._file.filehandle
            handle.seek(self._series.dataoffset + number * first.nbytes)
            samples = handle.read_array(self._file.byteorder + first.dtype.char, first.size)
            plane = next(_pages(first, self._tags, self._measured, samples))
            return later_plane(plane) if number else plane


def _read(data: bytes) -> Image:
    return _Reader(BytesIO(data)).whole()


def open_tiff(path: Path) -> Image:
    """A stack stays on the disk, and its file stays open for as long as its pages are in use."""
    with ExitStack() as opened:
        stream = opened.enter_context(path.open("rb"))
        with explaining(_DAMAGED):
            if not (reader := _Reader(stream)).is_stack:
                return reader.whole()
        weakref.finalize(reader, opened.pop_all().close)
        return reader.streamed()


def _unlisted_planes(file: TiffFile, size: int) -> TiffPageSeries | None:
    """Large stacks may list only their first page."""
    description = file.pages.first.description
    stated = re.search(r"\nimages=(\d{1,9})\b", description) if file.is_imagej else None
    promised = int(stated[1]) if stated else 1
    if not (promised > 1 or file.is_stk or (file.is_shaped and '"truncated"' in description)):
        return None
    series = file.series[0]
    count = series.size // file.pages.first.size
    if count < promised or (count > 1 and (series.dataoffset or 0) + series.nbytes > size):
        raise SparsecliError(_TRUNCATED)
    check_size(pages=count)
    return series if count > 1 else None


def _with_masks_as_pages(pages: list[Page]) -> Iterator[Page]:
    for page in pages:
        if page.alpha is None or not page.hints.get("alpha_is_mask"):
            yield replace(page, pixels=page.pixels > 127) if page.hints.get("mask") else page
            continue
        yield replace(page, alpha=None)
        hints = {key: page.hints.get(key) for key in ("reduced", "compression")} | {"mask": True}
        yield Page(page.alpha[..., None] > opacity(page) / 2, hints=hints)


def _interpretation(page: Page) -> tuple[int, list[int]]:
    """The photometric interpretation, and what each further sample is."""
    hints, channels = page.hints, page.pixels.shape[2]
    stated = hints.get("extras", [])
    kind, colours = PHOTOMETRIC.MINISWHITE if hints.get("inverted") else PHOTOMETRIC.MINISBLACK, 1
    if hints.get("mask"):
        kind = PHOTOMETRIC.MASK
    elif hints.get("inks") == "cmyk":
        kind, colours = PHOTOMETRIC.SEPARATED, 4
    elif hints.get("inks") == "lab":
        kind, colours = PHOTOMETRIC.ICCLAB if hints.get("offset_lab") else PHOTOMETRIC.CIELAB, 3
    elif INTERPRETATION in page.metadata:
        kind = page.metadata[INTERPRETATION]
        colours = 1 if kind in _GREYS else channels + (page.alpha is not None) - len(stated)
    elif hints.get("palette") and _table_size(page) == 256**page.pixels.itemsize:
        kind = PHOTOMETRIC.PALETTE
    elif channels >= 3 and not hints.get("not_rgb", channels > 3):
        kind, colours = PHOTOMETRIC.RGB, 3
    extras = [EXTRASAMPLE.UNSPECIFIED] * (channels - colours)
    if page.alpha is None:
        return kind, extras
    if len(stated) == len(extras) + 1 and len(stated) > 1 and "alpha_at" in hints:
        return kind, stated
    return kind, [*extras, _ALPHAS[not hints.get("premultiplied")]]


def _table_size(page: Page) -> int:
    tables = (tag for tag in page.metadata.get(TAGS, ()) if tag.code == Base.ColorMap)
    return next((len(tag.numbers) // 3 for tag in tables), 0)


def _stored_samples(page: Page, planar: bool) -> NDArray:
    pixels, (kind, extras) = page.pixels, _interpretation(page)
    if kind == PHOTOMETRIC.CIELAB and page.hints.get("inks"):
        pixels = _flip_signs(pixels)
    elif page.hints.get("inverted"):
        pixels = _inverted(pixels, page.hints.get("white"))
    if page.alpha is None:
        samples = Page(pixels).samples()
    else:
        after = next(len(extras) - 1 - at for at, each in enumerate(extras) if each in _ALPHAS)
        samples = np.insert(pixels, pixels.shape[2] - after, page.alpha, axis=2)
    return np.moveaxis(samples, 2, 0) if planar else samples


def _form(page: Page) -> tuple:
    """Pages of one form are written in one piece, as ImageJ expects of a stack."""
    hints = (page.hints.get(key) for key in ("reduced", "white", "compression", "planar"))
    return page.pixels.shape, page.pixels.dtype, _interpretation(page), *hints


def _write_pixels(writer: TiffWriter, page: Page, continues: bool) -> None:
    """As grey or RGB with further samples. `_label` says what they really are."""
    hints, (kind, extras) = page.hints, _interpretation(page)
    count = page.pixels.shape[2] + (page.alpha is not None)
    if kind != PHOTOMETRIC.RGB:
        kind, extras = PHOTOMETRIC.MINISBLACK, [0] * (count - 1 - len(extras)) + extras
    planar = count > 1 and hints.get("planar", False)
    settings: dict[str, Any] = {"compression": hints.get("compression")}
    if "white" in hints and (bits := int(hints["white"]).bit_length()) < 8 * page.pixels.itemsize:
        settings = {"bitspersample": bits}  # tifffile packs bits only without compression.
    plain = settings.get("compression", 0) in (None, COMPRESSION.NONE) and page.pixels.dtype != bool
    writer.write(
        _stored_samples(page, planar), contiguous=continues and plain,
        photometric=kind, extrasamples=extras or None,
        planarconfig=("separate" if planar else "contig") if count > 1 else None,
        subfiletype=int(hints.get("reduced") or 0) | _IS_MASK * bool(hints.get("mask")),
        metadata=None, software=False, maxworkers=job_count(), **settings,
    )  # fmt: skip


def _label(file: Structure, pages: list[Page], lost: list[str]) -> None:
    """Give each page a new directory at the file's end, with its metadata.

    tifffile would not write pointers, nor tags that differ between the pages of one piece.
    """
    directories = [file.read(file.first)]
    while directories[-1].following:
        directories.append(file.read(directories[-1].following))
    following = 0
    for page, written in reversed(list(zip(pages, directories, strict=True))):
        kind, extras = _interpretation(page)
        if page.hints.get("inverted") and NODATA in page.metadata and page.pixels.dtype.kind == "u":
            mark = white_of(page) - page.metadata[NODATA]
            page = replace(page, metadata={**page.metadata, NODATA: mark})
        tags = tags_of(page, file, lost)
        if kind != PHOTOMETRIC.PALETTE and _table_size(page) not in (0, _IMAGEJ_TABLE_SIZE):
            tags = [tag for tag in tags if tag.code != Base.ColorMap]
            lost.append(name_of(Base.ColorMap))
        tags.append(Tag.of(Base.PhotometricInterpretation, SHORT, kind))
        tags += [Tag.of(Base.ExtraSamples, SHORT, extras)] if extras else []
        stated = {Base.ExtraSamples, *(tag.code for tag in tags)}
        tags += [tag for tag in written.tags if tag.code not in stated]
        unchanged = set(tags) == set(written.tags) and following == written.following
        following = written.offset if unchanged else file.add(tags, following)
    file.first = following


def _byte_order(page: Page) -> str:
    """That of the input, since some tags' bytes depend on it."""
    big_exif = page.metadata.get(EXIF, b"").removeprefix(exif.HEADER).startswith(b"MM")
    return page.hints.get("order", ">" if big_exif else "<")


def _most_bytes(page: Page) -> float:
    size = page.pixels.nbytes + (0 if page.alpha is None else page.alpha.nbytes)
    plain = page.hints.get("compression") in (None, COMPRESSION.NONE)
    return size * (1 if plain else _MOST_GROWTH) + _DIRECTORY_BYTES


class Writer:
    """Takes pages one at a time, and keeps only their outlines. `expected` tell of their size."""

    def __init__(self, stream: BinaryIO, expected: list[Page]) -> None:
        big, order = sum(map(_most_bytes, expected)) > _CLASSIC_LIMIT, _byte_order(expected[0])
        self._stream, self._writer = stream, TiffWriter(stream, bigtiff=big, byteorder=order)
        self._written: list[Page] = []

    def add(self, page: Page) -> None:
        for each in _with_masks_as_pages([page]):
            continues = bool(self._written) and _form(each) == _form(self._written[-1])
            _write_pixels(self._writer, each, continues)
            self._written.append(each.outline())

    def finish(self, lost: list[str]) -> None:
        self._writer.close()
        _label(Structure(self._stream), self._written, lost)


def _write(pages: list[Page], lost: list[str]) -> bytes:
    writer = Writer(buffer := BytesIO(), pages)
    for page in pages:
        writer.add(page)
    writer.finish(lost)
    return buffer.getvalue()


TIFF = Format(
    _read, _write, types=None, channels=None, inks=("cmyk", "lab"), alpha=True, pages=True,
    metadata=(ICC, EXIF, XMP, IPTC, PHOTOSHOP, RESOLUTION, TEXT, AXES, NODATA, TAGS,
              INTERPRETATION),
)  # fmt: skip
