"""What a FITS file's units are, and how their numbers are stored."""

import re
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import DTypeLike, NDArray

BLOCK = 2880
DISTORTIONS = ("WCSDVARR", "D2IMARR")
# Errors, flags, weights and the like, which describe a picture's pixels and are no picture.
_COMPANIONS = re.compile(
    r"(.*(ERR(OR)?S?|DQ|FLAGS?|MASK|VAR(IANCE)?|WHT|WEIGHTS?)"
    r"|(.*[_. -])?(BPM|QUAL(ITY)?|STAT|SIGMA|RMS|UNCERT\w*|WMAP|CON|CTX|SAMP|TIME|AREA"
    r"|EXP(MAP|OSURE)|SEG[A-Z]*|WAVE[A-Z]*))([_. -].*|\d*)"
)


class Blocks(NamedTuple):
    """What a picture's `Header` holds. The last two are empty for false."""

    cards: bytes
    before: bytes  # the units between it and the picture before
    after: bytes  # those that end the file
    is_tiled: bytes
    is_rgb: bytes


def open_units(source: Any) -> fits.HDUList:
    """Return the units of an open file, with their numbers as they are stored."""
    return fits.open(source, memmap=False, do_not_scale_image_data=True, uint=False)


def parse_units(data: bytes, are_first: bool) -> list[Any]:
    """Return the units in a run of a file's bytes."""
    if are_first or not data:
        return list(open_units(BytesIO(data))) if data else []
    return list(open_units(BytesIO(unit_bytes(fits.PrimaryHDU()) + data)))[1:]


def has_checksums(header: fits.Header) -> bool:
    return "CHECKSUM" in header or "DATASUM" in header


def remove_checksums(header: fits.Header) -> bool:
    """Remove them, and return whether there were any."""
    had_some = has_checksums(header)
    header.remove("CHECKSUM", ignore_missing=True)
    header.remove("DATASUM", ignore_missing=True)
    return had_some


def unit_bytes(unit: Any) -> bytes:
    """Return a unit as a file holds it, with any checksums made anew."""
    is_primary, buffer = isinstance(unit, fits.PrimaryHDU), BytesIO()
    if has_checksums(unit.header) and not isinstance(unit, fits.CompImageHDU):
        unit.add_checksum(when="")
    units = fits.HDUList([unit] if is_primary else [fits.PrimaryHDU(), unit])
    units.writeto(buffer, output_verify="ignore")
    return buffer.getvalue()[0 if is_primary else BLOCK :]


def with_data(header: fits.Header, numbers: NDArray, kind: Any, **settings: Any) -> Any:
    """Return a unit that stores just these numbers, under the header's own scaling."""
    unit = kind(numbers, header, do_not_scale_image_data=True, **settings)
    kept = ("BSCALE", "BZERO", "BLANK", *["EXTEND"] * ("SIMPLE" in unit.header))
    unit.header.update([header.cards[x] for x in kept if x in header])
    return unit


def compress(unit: Any) -> fits.CompImageHDU:
    """Return an image unit in tiles that lose nothing."""
    has_rice = unit.data.dtype.kind != "f" and unit.data.itemsize <= 4
    method = {"compression_type": "RICE_1" if has_rice else "GZIP_2", "quantize_level": 0.0}
    remove_checksums(header := unit.header.copy())
    return with_data(header, unit.data, fits.CompImageHDU, **method)


def is_image(unit: Any) -> bool:
    return unit.is_image and len(unit.shape) >= 2 and min(unit.shape) > 0


def is_colour(header: fits.Header) -> bool:
    """Three planes along an axis with no other meaning are red, green and blue."""
    is_three = (header["NAXIS"], header.get("NAXIS3")) == (3, 3)
    return is_three and str(header.get("CTYPE3", "")).strip() in ("", "RGB")


def pictures_in(units: fits.HDUList) -> list[Any]:
    """Return the units to work on. A file of nothing but errors or flags has those."""
    images = [x for x in units if is_image(x) and x.name not in DISTORTIONS and x.shape[-2] > 1]
    return [x for x in images if not _COMPANIONS.fullmatch(x.name.upper())] or images


def sign_offset(dtype: DTypeLike) -> int:
    """Return the BZERO by which FITS stores a type that it lacks, or 0."""
    dtype = np.dtype(dtype)
    if dtype.kind == "u" and dtype.itemsize > 1:
        return 2 ** (8 * dtype.itemsize - 1)
    return -128 if dtype == np.int8 else 0


def other_sign(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")


def flip_sign(numbers: NDArray) -> NDArray:
    """Return signed integers as unsigned ones or the reverse, moved by half of their range."""
    bits = numbers.astype(f"u{numbers.itemsize}")
    return (bits ^ bits.dtype.type(2 ** (8 * bits.itemsize - 1))).view(other_sign(numbers.dtype))
