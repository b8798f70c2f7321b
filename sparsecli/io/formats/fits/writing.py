"""Writing a FITS file, a plane at a time. astropy makes the cards, and the other units."""

import math
from collections.abc import Iterable, Sequence
from io import SEEK_END
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from sparsecli.imaging.resampling import nearest
from sparsecli.io.formats.fits import units, wcs
from sparsecli.io.formats.volumes import foreign_layout, own_header
from sparsecli.io.image import Page
from sparsecli.io.metadata.record import Header
from sparsecli.io.nodata import nodata_mask

_KINDS = {"T": "TIME", "C": "CHANNEL", "Z": "Z"}
# Checksums need the whole unit in memory.
_MOST_SUMMED_BYTES = 2**27


class _Picture(NamedTuple):
    own: Header
    blocks: units.Blocks
    size: tuple[int, ...]  # the new one


def _set(header: fits.Header, keyword: str, value: float | None, default: float | None) -> None:
    if value is None:
        header.remove(keyword, ignore_missing=True)
    elif header.get(keyword, default) != value:
        header[keyword] = value


def _state_samples(header: fits.Header, page: Page) -> np.dtype:
    """Give the header the page's size, type and scaling, and return the type that is stored."""
    dtype, own, nodata = page.pixels.dtype, page.metadata.header, page.metadata.nodata
    offset = units.sign_offset(dtype)
    stored = units.other_sign(dtype) if offset else dtype
    slope, intercept = (own and own.calibration) or (1, 0)
    header["BITPIX"] = fits.DTYPE2BITPIX[stored.name]
    header["NAXIS2"], header["NAXIS1"] = page.pixels.shape[:2]
    _set(header, "BSCALE", slope, 1)
    _set(header, "BZERO", intercept + slope * offset, 0)
    has_blank = nodata is not None and dtype.kind != "f" and nodata % 1 == 0
    _set(header, "BLANK", int(nodata or 0) - offset if has_blank else None, None)
    if own and own.calibration is None:
        header.remove("BUNIT", ignore_missing=True)
    return stored.newbyteorder(">")


def _zoom_unit(unit: Any, picture: _Picture, lost: list[str]) -> Any:
    """Return a unit that goes with a picture, moved as that was. Flags must not be blended."""
    zoom, cards = picture.own.zoom, fits.Header.fromstring(picture.blocks.cards)
    if unit.name in units.DISTORTIONS:
        wcs.zoom_distortion(unit, cards, zoom)
    elif unit.is_image and not unit.shape:
        wcs.zoom_header(unit.header, zoom, lost)
    elif unit.is_image and unit.shape[-2:] == (cards["NAXIS2"], cards["NAXIS1"]):
        factor = zoom[0] if zoom[0] == zoom[1] else None
        numbers = nearest(unit.data.T, picture.size[::-1], factor).T.copy()
        wcs.zoom_header(header := unit.header.copy(), zoom, lost)
        if isinstance(unit, fits.CompImageHDU):
            return units.compress(units.with_data(header, numbers, fits.ImageHDU))
        return units.with_data(header, numbers, type(unit))
    return unit


def _new_header(expected: Sequence[Page], lost: list[str]) -> fits.Header:
    layout = foreign_layout(expected, "fits", lost)
    if layout.steps:
        lost.append("voxel size")
    axes = [(_KINDS[letter], length) for letter, length in reversed(layout.axes)]
    if expected[0].n_samples > 1:
        axes.insert(0, ("RGB", 3))
    shape = (*(length for _, length in reversed(axes)), 1, 1)
    header = fits.PrimaryHDU(np.broadcast_to(np.uint8(0), shape)).header
    header.update({f"CTYPE{axis}": kind for axis, (kind, _) in enumerate(axes, 3)})
    return header


def _stored_numbers(band: Page) -> tuple[NDArray, NDArray]:
    """Return a band's numbers as FITS has them, and those of them that are data."""
    numbers, gaps = band.pixels, nodata_mask(band)
    if gaps is not None and numbers.dtype.kind == "f" and not band.storage.nodata_given:
        numbers = np.where(gaps, np.nan, numbers)  # It is the only mark that floats have.
    if units.sign_offset(numbers.dtype):
        numbers = units.flip_sign(numbers)
    return numbers, numbers if gaps is None else numbers[~gaps]


class _Unit:
    """An image unit in the making. Its cards are written last, since some tell of its values."""

    def __init__(self, stream: BinaryIO, header: fits.Header, first: Page, lost: list[str]) -> None:
        self._stream, self._header, self._start = stream, header, stream.tell()
        self._dtype, self._range = _state_samples(header, first), np.full(2, np.nan)
        size = math.prod(header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"]))
        if size * self._dtype.itemsize > _MOST_SUMMED_BYTES and units.remove_checksums(header):
            lost.append("FITS checksums")
        self._next = self._start + len(header.tostring())
        self._end = self._next + size * self._dtype.itemsize

    @property
    def is_full(self) -> bool:
        return self._next >= self._end

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        top, plane_size = self._next, page.pixels.nbytes // page.n_samples
        for numbers, known in map(_stored_numbers, bands):
            if known.size:
                self._range[0] = np.fmin(self._range[0], np.fmin.reduce(known, None))
                self._range[1] = np.fmax(self._range[1], np.fmax.reduce(known, None))
            for colour in range(page.n_samples):
                self._stream.seek(top + colour * plane_size)
                self._stream.write(np.ascontiguousarray(numbers[..., colour], self._dtype).data)
            top += numbers.nbytes // page.n_samples
        self._next += page.pixels.nbytes

    def finish(self, is_tiled: bool) -> None:
        header, stream = self._header, self._stream
        ends = np.sort(self._range * header.get("BSCALE", 1) + header.get("BZERO", 0))
        for keyword, value in zip(("DATAMIN", "DATAMAX"), ends.tolist(), strict=True):
            if keyword in header and np.isfinite(value):
                header[keyword] = value
        stream.write(bytes(-self._end % units.BLOCK))
        stream.seek(self._start)
        stream.write(header.tostring().encode())
        if is_tiled or units.has_checksums(header):  # These need all of its data.
            stream.seek(self._start)
            [unit] = units.parse_units(stream.read(), are_first="SIMPLE" in header)
            stream.truncate(stream.seek(self._start))
            stream.write(units.unit_bytes(units.compress(unit) if is_tiled else unit))
        stream.seek(0, SEEK_END)


class Writer:
    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        self._stream, self._expected, self._lost = stream, expected, list[str]()
        self._unit: _Unit | None = None
        self._picture: _Picture | None = None

    def _copy(self, data: bytes, picture: _Picture) -> None:
        """Write units that hold no picture. They follow the geometry of one."""
        if picture.own.is_zoomed:
            others = units.parse_units(data, are_first=not self._stream.tell())
            data = b"".join(units.unit_bytes(_zoom_unit(x, picture, self._lost)) for x in others)
        self._stream.write(data)

    def _begin(self, page: Page) -> fits.Header:
        """Write the units that come before the page's own, and return the cards of that."""
        if (own := own_header(page)) is None:
            return _new_header(self._expected, self._lost)
        blocks = units.Blocks(*own.blocks)
        previous, self._picture = self._picture, _Picture(own, blocks, page.pixels.shape[:2])
        self._copy(blocks.before, previous or self._picture)
        header = fits.Header.fromstring(blocks.cards)
        if own.is_zoomed:
            wcs.zoom_header(header, own.zoom, self._lost)
        if blocks.is_rgb:  # It may have become grey.
            header["NAXIS3"] = page.n_samples
        header.add_history(own.history)
        return header

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        if self._unit is None or self._unit.is_full:
            self._unit = _Unit(self._stream, self._begin(page), page, self._lost)
        self._unit.add(page, bands)
        if self._unit.is_full:
            self._unit.finish(is_tiled=bool(self._picture and self._picture.blocks.is_tiled))

    def finish(self, lost: list[str]) -> None:
        if self._picture:
            self._copy(self._picture.blocks.after, self._picture)
        lost += self._lost


def compress_file(source: BinaryIO, target: BinaryIO) -> None:
    """Copy a file with its images in tiles, as the suffix `.fz` promises."""
    for number, unit in enumerate(units.parse_units(source.read(), are_first=True)):
        if units.is_image(unit) and not isinstance(unit, fits.CompImageHDU):
            target.write(b"" if number else units.unit_bytes(fits.PrimaryHDU()))
            unit = units.compress(unit)
        target.write(units.unit_bytes(unit))
