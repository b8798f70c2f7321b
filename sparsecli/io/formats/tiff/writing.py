"""Writing a TIFF file: tifffile writes each page's pixels, and the tags are added at the end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, TiffWriter

from sparsecli.io.conversions import invert, opaque_alpha
from sparsecli.io.formats.tiff.rows import TILE, tiles_of
from sparsecli.io.formats.tiff.samples import ALPHAS, GREYS, flip_lab_signs
from sparsecli.io.formats.tiff.tags import as_later_plane, make_tags
from sparsecli.io.image import BAND_ROWS, LARGE_BYTES, Page, join_bands
from sparsecli.io.metadata import exif, imagej
from sparsecli.io.metadata.record import Kind
from sparsecli.io.metadata.tags import SHORT, Structure, Tag, name_of
from sparsecli.io.storage import Storage, TiffStorage
from sparsecli.runtime.parallel import job_count

_IMAGEJ_PALETTE_SIZE = 256
_CLASSIC_LIMIT = 2**32 - 2**26
# Room for a page's directories, and for noise, which LZW makes larger.
_DIRECTORY_BYTES, _MOST_GROWTH = 1024, 1.5


def _split_mask(page: Page) -> Iterator[Page]:
    """Yield the page, and then its alpha as a mask page if it came from one. Masks are boolean."""
    tiff = page.storage.tiff
    if page.alpha is not None and page.storage.alpha_is_mask:
        yield replace(page, alpha=None)
        mask = TiffStorage(is_mask=True, reduced=tiff.reduced, compression=tiff.compression)
        yield Page(page.alpha[..., None] > opaque_alpha(page) / 2, storage=Storage(tiff=mask))
    elif tiff.is_mask:
        yield replace(page, pixels=page.pixels > 127)
    else:
        yield page


def _split_colours(page: Page, lost: list[str]) -> Iterator[Page]:
    """Yield a page for each colour, as the channels of an ImageJ composite."""
    old = page.metadata.without(Kind.ICC_PROFILE)
    lost += page.metadata.only(Kind.ICC_PROFILE).names()
    tags = imagej.remove_items(old.tiff_tags, imagej.BY_PLANE, lost)
    metadata = replace(old, description=imagej.as_composite(old.description), tiff_tags=tags)
    for channel in range(3):
        part = replace(page, pixels=page.pixels[..., channel, None], metadata=metadata)
        yield as_later_plane(part) if channel else part


def _is_compressed(page: Page) -> bool:
    return page.storage.tiff.compression not in (None, COMPRESSION.NONE)


def _palette_size(page: Page) -> int:
    palettes = (tag for tag in page.metadata.tiff_tags if tag.code == Base.ColorMap)
    return next((len(tag.numbers) // 3 for tag in palettes), 0)


def _photometric(page: Page) -> tuple[int, int]:
    """Return the photometric interpretation, and the number of channels that it covers."""
    inks, tiff, channels = page.storage.inks, page.storage.tiff, page.pixels.shape[2]
    if tiff.is_mask:
        return PHOTOMETRIC.MASK, 1
    if inks == "cmyk":
        return PHOTOMETRIC.SEPARATED, 4
    if inks == "lab":
        return PHOTOMETRIC.ICCLAB if tiff.offset_lab else PHOTOMETRIC.CIELAB, 3
    if (stated := page.metadata.photometric) is not None:
        return stated, 1 if stated in GREYS else page.n_samples - len(tiff.extra_samples)
    if tiff.palette and _palette_size(page) == 256**page.pixels.itemsize:
        return PHOTOMETRIC.PALETTE, 1
    not_rgb = channels > 3 if tiff.not_rgb is None else tiff.not_rgb
    if channels >= 3 and not not_rgb:
        return PHOTOMETRIC.RGB, 3
    return PHOTOMETRIC.MINISWHITE if tiff.inverted or tiff.negative else PHOTOMETRIC.MINISBLACK, 1


def _interpretation(page: Page) -> tuple[int, list[int]]:
    """Return the photometric interpretation, and what each further sample is."""
    photometric, n_colours = _photometric(page)
    extras = [EXTRASAMPLE.UNSPECIFIED] * (page.pixels.shape[2] - n_colours)
    if page.alpha is None:
        return photometric, extras
    stated = page.storage.tiff.extra_samples
    if extras and len(stated) == len(extras) + 1 and any(kind in ALPHAS for kind in stated):
        return photometric, list(stated)
    alpha = EXTRASAMPLE.ASSOCALPHA if page.storage.premultiplied else EXTRASAMPLE.UNASSALPHA
    return photometric, [*extras, alpha]


def _file_samples(page: Page) -> NDArray:
    """Return the page's samples as the file has them, with alpha where its tag says."""
    photometric, extras = _interpretation(page)
    pixels = page.pixels
    if photometric == PHOTOMETRIC.CIELAB and page.storage.inks:
        pixels = flip_lab_signs(pixels)
    if page.alpha is None:
        return Page(pixels).samples()
    among_extras = next(index for index, kind in enumerate(extras) if kind in ALPHAS)
    return np.insert(pixels, page.n_samples - len(extras) + among_extras, page.alpha, axis=2)


def _layout(page: Page) -> tuple:
    """Return what pages must share to be written in one piece, as ImageJ expects of a stack."""
    tiff = page.storage.tiff
    samples = page.pixels.shape, page.pixels.dtype, page.storage.white, _interpretation(page)
    return samples, tiff.reduced, tiff.compression, tiff.planar


def _plain_interpretation(page: Page) -> tuple[int, list[int]]:
    """Return it as grey or RGB with further samples. The page's tags will say what they are."""
    photometric, extras = _interpretation(page)
    if photometric != PHOTOMETRIC.RGB:
        photometric = PHOTOMETRIC.MINISBLACK
        extras = [EXTRASAMPLE.UNSPECIFIED] * (page.n_samples - 1 - len(extras)) + extras
    return photometric, extras


def _write_bands(writer: TiffWriter, page: Page, bands: Iterable[Page], continues: bool) -> None:
    """Write a large page: in one piece, or if it is compressed, in tiles."""
    (photometric, extras), is_tiled = _plain_interpretation(page), _is_compressed(page)
    samples = (_file_samples(invert(x) if x.storage.tiff.inverted else x) for x in bands)
    place = writer.write(
        tiles_of(samples) if is_tiled else None,
        shape=(*page.pixels.shape[:2], page.n_samples)[: 2 if page.n_samples == 1 else 3],
        dtype=page.pixels.dtype,
        tile=TILE if is_tiled else None,
        rowsperstrip=None if is_tiled else BAND_ROWS,
        contiguous=continues and not is_tiled,
        photometric=photometric,
        extrasamples=extras or None,
        planarconfig="contig" if page.n_samples > 1 else None,
        compression=page.storage.tiff.compression,
        metadata=None,
        software=False,
        maxworkers=job_count(),
        buffersize=LARGE_BYTES,
        returnoffset=True,
    )
    if not is_tiled:  # tifffile continues a piece only from whole arrays, so it has left room.
        file, end = writer.filehandle, writer.filehandle.tell()
        file.seek(place[0])
        for each in samples:
            file.write_array(each, writer.tiff.byteorder + each.dtype.char)
        file.seek(end)


def _write_pixels(writer: TiffWriter, page: Page, continues: bool) -> None:
    tiff, white = page.storage.tiff, page.storage.white
    photometric, extras = _plain_interpretation(page)
    samples, planarconfig = _file_samples(page), None
    if page.n_samples > 1 and tiff.planar:
        samples, planarconfig = np.moveaxis(samples, 2, 0), "separate"
    elif page.n_samples > 1:
        planarconfig = "contig"
    bits = None
    if white is not None and int(white).bit_length() < 8 * page.pixels.itemsize:
        bits = int(white).bit_length()
    subfiletype = FILETYPE.REDUCEDIMAGE if tiff.reduced else FILETYPE.UNDEFINED
    if tiff.is_mask:
        subfiletype |= FILETYPE.MASK
    is_plain = not (bits or _is_compressed(page) or page.pixels.dtype == bool)
    writer.write(
        samples,
        contiguous=continues and is_plain,
        photometric=photometric,
        extrasamples=extras or None,
        planarconfig=planarconfig,
        subfiletype=int(subfiletype),
        bitspersample=bits,
        # tifffile packs bits only without compression.
        compression=None if bits else tiff.compression,
        metadata=None,
        software=False,
        maxworkers=job_count(),
    )


def _page_tags(page: Page, file: Structure, lost: list[str]) -> list[Tag]:
    """Return the tags that hold the page's metadata and say what its samples are."""
    photometric, extras = _interpretation(page)
    tags = make_tags(page, file, lost)
    if photometric != PHOTOMETRIC.PALETTE and _palette_size(page) not in (0, _IMAGEJ_PALETTE_SIZE):
        tags = [tag for tag in tags if tag.code != Base.ColorMap]
        lost.append(name_of(Base.ColorMap))
    tags.append(Tag.of(Base.PhotometricInterpretation, SHORT, photometric))
    if extras:
        tags.append(Tag.of(Base.ExtraSamples, SHORT, extras))
    return tags


def _write_directories(file: Structure, pages: list[Page], lost: list[str]) -> None:
    """Give each page a new directory at the file's end, with its metadata.

    tifffile would not write pointers, nor tags that differ between the pages of one piece.
    """
    directories = [file.read(file.first)]
    while directories[-1].following:
        directories.append(file.read(directories[-1].following))
    following = 0
    for page, old in reversed(list(zip(pages, directories, strict=True))):
        tags = _page_tags(page, file, lost)
        replaced = {Base.ExtraSamples, *(tag.code for tag in tags)}
        tags += [tag for tag in old.tags if tag.code not in replaced]
        is_unchanged = set(tags) == set(old.tags) and following == old.following
        following = old.offset if is_unchanged else file.add(tags, following)
    file.first = following


def _byte_order(page: Page) -> str:
    """Return the input's byte order, on which the bytes of some tags depend."""
    has_big_exif = page.metadata.exif.removeprefix(exif.HEADER).startswith(b"MM")
    return page.storage.tiff.byte_order or (">" if has_big_exif else "<")


def _most_bytes(page: Page) -> float:
    size = page.pixels.nbytes + (0 if page.alpha is None else page.alpha.nbytes)
    return size * (_MOST_GROWTH if _is_compressed(page) else 1) + _DIRECTORY_BYTES


class Writer:
    """Takes pages one at a time, and keeps only their outlines. `expected` tell of their size."""

    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        is_big = sum(map(_most_bytes, expected)) > _CLASSIC_LIMIT
        self._stream = stream
        self._writer = TiffWriter(stream, bigtiff=is_big, byteorder=_byte_order(expected[0]))
        self._outlines: list[Page] = []
        self._is_imagej, self._lost = False, list[str]()

    def _lacks_place(self, page: Page) -> bool:
        """Return whether the page is RGB of more than 8 bits, in a file for ImageJ."""
        is_rgb = page.n_samples == 3 and _photometric(page)[0] == PHOTOMETRIC.RGB
        return self._is_imagej and is_rgb and page.pixels.itemsize > 1

    def _continues(self, page: Page) -> bool:
        return bool(self._outlines) and _layout(page) == _layout(self._outlines[-1])

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        if not self._outlines:
            self._is_imagej = imagej.describes(page.metadata.description)
        top = next(bands := iter(bands))
        if len(top.pixels) < len(page.pixels):
            bands = chain([top], bands)
            if not (self._lacks_place(page) or page.storage.white):
                _write_bands(self._writer, page, bands, self._continues(page))
                return self._outlines.append(page)
            page = join_bands(bands)
        page = invert(page) if page.storage.tiff.inverted else page
        parts = _split_colours(page, self._lost) if self._lacks_place(page) else _split_mask(page)
        for part in parts:
            _write_pixels(self._writer, part, self._continues(part))
            self._outlines.append(part.outline())

    def finish(self, lost: list[str]) -> None:
        self._writer.close()
        lost += self._lost
        _write_directories(Structure(self._stream), self._outlines, lost)
