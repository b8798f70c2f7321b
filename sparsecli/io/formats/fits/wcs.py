"""Keeping a FITS header's coordinates true when its pixels are resampled."""

import re
from typing import Any

from astropy.io import fits

from sparsecli.io.formats.fits.units import DISTORTIONS

Zoom = tuple[float, float]
# Sizes of a pixel that are outside the standard, by the axis that they follow.
_SIZES = (
    ("XPIXSZ", "PIXSIZE1", "SECPIX1", "PIXSCAL1", "SECPIX", "PIXSCALE", "CPERR1", "D2IMERR1"),
    ("YPIXSZ", "PIXSIZE2", "SECPIX2", "PIXSCAL2", "CPERR2", "D2IMERR2"),
)
# What counts in old pixels, and cannot be restated: sections, colour filters and plate solutions.
_STALE = re.compile(
    r"(DATA|BIAS|TRIM)SEC|BAYERPAT|[XY]BAYROFF|CNPIX\d|PPO\d|AMD[XY]\d+|PLT(RA|DEC)\w+"
)


def _moved(place: float, factor: float) -> float:
    """Return where a place has gone. The first pixel spans 0.5 to 1.5."""
    return (place - 0.5) * factor + 0.5


def _zoom_system(header: fits.Header, key: str, zoom: Zoom) -> None:
    """Change one of the header's coordinate systems, which are keyed by a letter or by nothing."""
    entries = [found for x in header if (found := re.fullmatch(rf"(CD|PC)(\d)_(\d){key}", x))]
    terms = [x for x in entries if x[1] == "PC" and header[x[0]] and x[2] != x[3]]
    # CDELT scales a row of the matrix, and so serves only if the columns all change alike.
    mixes = any(zoom[0] != zoom[1] or (x[2] in "12") != (x[3] in "12") for x in terms)
    has_cd = any(x[1] == "CD" for x in entries)
    for axis, factor in enumerate(zoom, 1):
        header[f"CRPIX{axis}{key}"] = _moved(header.get(f"CRPIX{axis}{key}", 0), factor)
        column = {x[0] for x in entries if x[3] == str(axis) and (x[1] == "CD" or mixes)}
        if mixes:
            column.add(f"PC{axis}_{axis}{key}")
        elif not has_cd or f"CDELT{axis}{key}" in header:
            column.add(f"CDELT{axis}{key}")
        for keyword in sorted(column):
            header[keyword] = header.get(keyword, 1) / factor


def zoom_header(header: fits.Header, zoom: Zoom, lost: list[str]) -> None:
    for keyword in list(header):
        if old := re.fullmatch(r"(PC|CD)00(\d)00(\d)", keyword):  # From before the standard.
            header[f"{old[1]}{old[2]}_{old[3]}"] = header.pop(keyword)
    systems = (re.fullmatch(r"(?:CRPIX|CRVAL|CDELT|CTYPE)[12]([A-Z]?)", x) for x in header)
    for key in sorted({found[1] for found in systems if found}):
        _zoom_system(header, key, zoom)
    for keyword in list(header):
        if sip := re.fullmatch(r"([AB])P?_(\d+)_(\d+)", keyword):
            header[keyword] *= (
                zoom["AB".index(sip[1])] / zoom[0] ** int(sip[2]) / zoom[1] ** int(sip[3])
            )
        elif _STALE.fullmatch(keyword):
            del header[keyword]
            lost.append("FITS cards that count in the old pixels")
    for axis, factor in enumerate(zoom, 1):
        for keyword in _SIZES[axis - 1]:
            if isinstance(header.get(keyword), int | float):
                header[keyword] *= factor if "ERR" in keyword else 1 / factor
        if f"LTV{axis}" in header or f"LTM{axis}_{axis}" in header:  # IRAF's place on the detector
            header[f"LTV{axis}"] = _moved(header.get(f"LTV{axis}", 0), factor)
            header[f"LTM{axis}_{axis}"] = header.get(f"LTM{axis}_{axis}", 1) * factor
        if f"NPIX{axis}" in header:  # The size of an image that is all one value.
            header[f"NPIX{axis}"] = round(header[f"NPIX{axis}"] * factor)


def zoom_distortion(table: Any, picture: fits.Header, zoom: Zoom) -> None:
    """Change a table of shifts in pixels. The header of its `picture` tells along which axis."""
    prefix = dict(zip(DISTORTIONS, ("DP", "D2IM"), strict=True))[table.name]
    is_along_y = picture.get(f"{prefix}2.EXTVER") == table.ver
    table.data *= zoom[is_along_y]
    for axis, factor in enumerate(zoom[: table.data.ndim], 1):
        table.header[f"CRVAL{axis}"] = _moved(table.header.get(f"CRVAL{axis}", 0), factor)
        table.header[f"CDELT{axis}"] = table.header.get(f"CDELT{axis}", 1) * factor
