"""Writing a FITS file, a plane at a time. astropy makes the cards, and the other units."""

from collections.abc import Iterable, Iterator, Sequence
from io import SEEK_END
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from sparsecli.imaging.resampling import nearest
from sparsecli.io.formats.fits import units, wcs
from sparsecli.io.formats.volumes import foreign_layout, own_header
from sparsecli.io.image import Page
from sparsecli.io.metadata.record import Header
from sparsecli.io.nodata import nodata_mask

_KINDS = {"T": "TIME", "C": "CHANNEL", "Z": "Z"}
# Checksums need the whole unit in memory.
_MOST_SUMMED_BYTES = 2**27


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


def _zoom_others(
    others: list[Any], own: Header, old: fits.Header, page: Page, lost: list[str]
) -> Iterator[Any]:
    """Yield the units that go with a picture, moved as it was. Flags must not be blended."""
    for unit in others:
        if unit.name in units.DISTORTIONS:
            wcs.zoom_distortion(unit, [old], own.zoom)
        elif unit.is_image and not unit.shape:
            wcs.zoom_header(unit.header, own.zoom, lost)
        elif unit.is_image and unit.shape[-2:] == (old["NAXIS2"], old["NAXIS1"]):
            factor = own.zoom[0] if own.zoom[0] == own.zoom[1] else None
            planes = nearest(
                np.moveaxis(unit.data, (-2, -1), (0, 1)), page.pixels.shape[:2], factor
            )
            wcs.zoom_header(header := unit.header.copy(), own.zoom, lost)
            is_tiled = isinstance(unit, fits.CompImageHDU)
            numbers = np.ascontiguousarray(np.moveaxis(planes, (0, 1), (-2, -1)))
            unit = units.with_data(header, numbers, fits.ImageHDU if is_tiled else type(unit))
            unit = units.compress(unit) if is_tiled else unit
        yield unit


class Writer:
    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        self._stream, self._expected, self._lost = stream, expected, list[str]()
        self._left = 0  # the planes that the present unit still lacks
        self._last: tuple[Header, fits.Header, Page] | None = None

    def _copy(self, data: bytes, owner: tuple[Header, fits.Header, Page]) -> None:
        """Write units that hold no picture. They follow the geometry of their `owner`."""
        if owner[0].is_zoomed:
            others = units.parse_units(data, are_first=not self._stream.tell())
            data = b"".join(map(units.unit_bytes, _zoom_others(others, *owner, self._lost)))
        self._stream.write(data)

    def _changed_header(self, own: Header, page: Page) -> fits.Header:
        header = fits.Header.fromstring(own.blocks[0])
        # Errors and flags follow their picture.
        previous, self._last = self._last, (own, header.copy(), page.outline())
        self._copy(own.blocks[1], previous or self._last)
        if own.is_zoomed:
            wcs.zoom_header(header, own.zoom, self._lost)
        header.add_history(own.history)
        return header

    def _new_header(self, page: Page) -> fits.Header:
        layout = foreign_layout(self._expected, "fits", self._lost)
        if layout.steps:
            self._lost.append("voxel size")
        axes = [
            *[("RGB", 3)] * (page.n_samples > 1),
            *((_KINDS[x], n) for x, n in layout.axes[::-1]),
        ]
        shape = (*(length for _, length in axes[::-1]), 1, 1)
        header = fits.PrimaryHDU(np.broadcast_to(np.uint8(0), shape)).header
        header.update({f"CTYPE{axis}": kind for axis, (kind, _) in enumerate(axes, 3)})
        return header

    def _begin(self, page: Page) -> None:
        if own := own_header(page):
            header = self._changed_header(own, page)
            if header["NAXIS"] == 3 and len(self._expected) == 1:
                header["NAXIS3"] = page.n_samples
        else:
            header = self._new_header(page)
        self._dtype = _state_samples(header, page)
        shape = [header[f"NAXIS{axis}"] for axis in range(1, header["NAXIS"] + 1)]
        self._left, self._size = (
            int(np.prod(shape[2:])) // page.n_samples,
            int(np.prod(shape)) * self._dtype.itemsize,
        )
        if self._size > _MOST_SUMMED_BYTES and ("CHECKSUM" in header or "DATASUM" in header):
            _set(header, "CHECKSUM", None, None)
            _set(header, "DATASUM", None, None)
            self._lost.append("FITS checksums")
        self._header, self._own, self._start = header, own, self._stream.tell()
        self._next = self._start + len(header.tostring())
        self._range = [np.inf, -np.inf]

    def _end(self) -> None:
        """Write the unit's cards and its padding, and then whatever needs all of its data."""
        header, stream, own = self._header, self._stream, self._own
        low, high = sorted(np.array(self._range) * header.get("BSCALE", 1) + header.get("BZERO", 0))
        for keyword, value in (("DATAMIN", low), ("DATAMAX", high)):
            if keyword in header and np.isfinite(value):
                header[keyword] = float(value)
        stream.seek(self._start)
        stream.write(header.tostring().encode())
        stream.seek(0, SEEK_END)
        stream.write(bytes(-self._size % units.BLOCK))
        is_tiled = bool(own and own.blocks[3])
        if is_tiled or "CHECKSUM" in header or "DATASUM" in header:
            stream.seek(self._start)
            [unit] = units.parse_units(stream.read(), are_first="SIMPLE" in header)
            stream.seek(self._start)
            stream.truncate()
            stream.write(units.unit_bytes(units.compress(unit) if is_tiled else unit))
        if own and self._last:
            self._copy(own.blocks[2], self._last)

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        if not self._left:
            self._begin(page)
        top, size = self._next, page.pixels.nbytes // page.n_samples
        for band in bands:
            numbers, gaps = band.pixels, nodata_mask(band)
            if gaps is not None and numbers.dtype.kind == "f":  # NaN is the only mark of floats.
                numbers = np.where(gaps, np.nan, numbers)
            if units.sign_offset(numbers.dtype):
                numbers = units.flip_sign(numbers)
            if (known := numbers if gaps is None else numbers[~gaps]).size:
                ends = np.fmin.reduce(known, None), np.fmax.reduce(known, None)
                self._range = [np.fmin(self._range[0], ends[0]), np.fmax(self._range[1], ends[1])]
            for colour in range(page.n_samples):
                self._stream.seek(top + colour * size)
                self._stream.write(np.ascontiguousarray(numbers[..., colour], self._dtype).data)
            top += numbers.nbytes // page.n_samples
        self._next, self._left = self._next + page.pixels.nbytes, self._left - 1
        if not self._left:
            self._end()

    def finish(self, lost: list[str]) -> None:
        lost += self._lost


def compress_file(source: BinaryIO, target: BinaryIO) -> None:
    """Copy a file with its images in tiles, as the suffix `.fz` promises."""
    for number, unit in enumerate(units.parse_units(source.read(), are_first=True)):
        if units.is_image(unit) and not isinstance(unit, fits.CompImageHDU):
            target.write(b"" if number else units.unit_bytes(fits.PrimaryHDU()))
            unit = units.compress(unit)
        target.write(units.unit_bytes(unit))
