"""Reading a FITS file. Rows stay in the file's order, in which viewers draw the first lowest."""

import math
import re
from collections.abc import Callable, Iterator
from io import SEEK_END
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import open_with
from sparsecli.io.formats.fits.units import (
    BLOCK,
    Blocks,
    flip_sign,
    is_colour,
    open_units,
    other_sign,
    pictures_in,
    sign_offset,
)
from sparsecli.io.image import Image
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.metadata.record import Header, Metadata
from sparsecli.io.series import Series, fold_axes, image_of, make_outlines
from sparsecli.io.storage import Scaling, Storage
from sparsecli.runtime.limits import check_size

_CHANNELS = re.compile("FREQ|ENER|WAV|AWAV|LAMBDA|V(RAD|OPT|ELO)|FELO|ZOPT|BETA|STOKES|CHAN|RGB")
_TIMES = re.compile("TIME|UTC|TAI|TT|MJD|DATE")


def _letters(header: fits.Header) -> Iterator[str]:
    """Yield the letter of each axis that planes run along, the fastest first."""
    unnamed = iter("ZT")
    for axis in range(3, header["NAXIS"] + 1):
        kind = str(header.get(f"CTYPE{axis}", "")).upper()
        if _CHANNELS.match(kind) or header[f"NAXIS{axis}"] == 1:
            yield "C"
        else:
            yield "T" if _TIMES.match(kind) else next(unnamed, "C")


def _series(unit: Any, own: Header, is_rgb: bool) -> Series:
    header, (*outer, height, width) = unit.header, unit.shape
    stored = np.dtype(fits.BITPIX2DTYPE[header["BITPIX"]])
    slope, zero = float(header.get("BSCALE", 1)), header.get("BZERO", 0)
    blank = header.get("BLANK") if stored.kind != "f" else None
    is_flipped = stored.kind != "f" and (slope, zero) == (1, sign_offset(other_sign(stored)))
    if is_flipped or (slope, zero) == (1, 0):
        metadata, storage = (
            Metadata(header=own, nodata=None if blank is None else blank + zero),
            None,
        )
    else:
        scaling = Scaling(slope, float(zero), stored.name, blank)
        metadata, storage = Metadata(header=own), Storage(scaling=scaling)

    def read(number: int, rows: slice) -> NDArray:
        if is_rgb:
            numbers = np.dstack([unit.section[colour, rows] for colour in range(3)])
        else:
            numbers = unit.section[*map(int, np.unravel_index(number, outer)), rows]
        return flip_sign(numbers) if is_flipped else numbers

    axes = () if is_rgb else fold_axes(zip([*_letters(header)][::-1], outer, strict=True))
    shape, count = ((height, width, 3), 1) if is_rgb else ((height, width, 1), math.prod(outer))
    dtype = other_sign(stored) if is_flipped else stored
    outlines = make_outlines(shape, dtype, count, metadata, storage)
    return Series(Layout(axes, name=unit.name), outlines, read)


def _span(unit: Any) -> tuple[int, int]:
    place = unit.fileinfo()
    return place["hdrLoc"], place["datLoc"] + place["datSpan"]


def _cards(unit: Any, get: Callable[[int, int], bytes]) -> bytes:
    """Return its header, with spaces for the characters that astropy would not write."""
    if isinstance(unit, fits.CompImageHDU):
        return unit.header.tostring().encode("ascii", "replace")
    place = unit.fileinfo()
    return re.sub(rb"[^ -~]", b" ", get(place["hdrLoc"], place["datLoc"]))


def _read(stream: BinaryIO, axes: str | None) -> Image:
    def get(start: int, stop: int) -> bytes:
        check_size(size=stop - start)
        stream.seek(start)
        return stream.read(max(stop - start, 0))

    size = stream.seek(0, SEEK_END)
    stream.seek(0)
    units = open_units(stream)
    last = units[len(units) - 1]
    end = _span(last)[1]
    # astropy only warns of a unit that is cut off. The padding after the last is often missing.
    padding = BLOCK - 1 if isinstance(last, fits.CompImageHDU) else -last.size % BLOCK
    if size < end - padding or get(end, end + 1) == b"X":
        raise SparsecliError("the FITS file is truncated; copy it again")
    pictures, series = pictures_in(units), []
    spans = [(0, 0), *map(_span, pictures)]
    for unit, ((_, start), (stop, after)) in zip(pictures, pairwise(spans), strict=True):
        is_rgb = axes is None and is_colour(unit.header)
        blocks = Blocks(
            cards=_cards(unit, get),
            before=get(start, stop),
            after=get(after, end).ljust(end - after, b"\0") if unit is pictures[-1] else b"",
            is_tiled=b"1" if isinstance(unit, fits.CompImageHDU) else b"",
            is_rgb=b"1" if is_rgb else b"",
        )
        series.append(_series(unit, Header("fits", blocks), is_rgb))
    return image_of(series, "fits", axes)


def open_fits(path: Path, axes: str | None) -> Image:
    return open_with(_read, path, axes)
