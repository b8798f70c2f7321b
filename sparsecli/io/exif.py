"""Keeping metadata true when pixels are turned upright or resized."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import IFD, Base
from PIL.Image import Exif

from sparsecli.io.image import AXES, EXIF, RESOLUTION, TAGS, XMP, Page

HEADER = b"Exif\0\0"
# For each orientation: whether to transpose, and then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip
_GEO_PIXEL_SCALE, _GEO_TIE_POINTS, _GEO_TRANSFORM = 33550, 33922, 34264


def parse(data: bytes) -> Exif:
    """Damaged EXIF is common, and no reason to refuse a picture."""
    exif = Exif()
    try:
        exif.load(data)
        exif.tobytes()
    except Exception:
        return Exif()
    return exif


def _with_size(exif: Exif, pixels: NDArray) -> bytes:
    if Base.ExifImageWidth in (details := exif.get_ifd(IFD.Exif)):
        details[Base.ExifImageHeight], details[Base.ExifImageWidth] = pixels.shape[:2]
    return exif.tobytes()


def turn_of(data: bytes) -> tuple[bool, int, int]:
    return _TURNS.get(parse(data).get(Base.Orientation, 1), (False, 1, 1))


def upright(page: Page, orientation: int | None = None) -> Page:
    """The page as a viewer shows it."""
    metadata = dict(page.metadata)
    exif = parse(metadata[EXIF]) if EXIF in metadata else Exif()
    if (turn := _TURNS.get(orientation or exif.get(Base.Orientation, 1))) is None:
        return page
    transpose, down, across = turn

    def turned(array: NDArray) -> NDArray:
        return np.ascontiguousarray(
            (array.swapaxes(0, 1) if transpose else array)[::down, ::across]
        )

    pixels = turned(page.pixels)
    if Base.Orientation in exif:
        exif[Base.Orientation] = 1
        metadata[EXIF] = _with_size(exif, pixels)
    if XMP in metadata:
        metadata[XMP] = re.sub(rb'(tiff:Orientation(?:="|>))\d', rb"\g<1>1", metadata[XMP])
    if transpose and RESOLUTION in metadata:
        x, y, unit = metadata[RESOLUTION]
        metadata[RESOLUTION] = (y, x, unit)
    alpha = None if page.alpha is None else turned(page.alpha)
    return replace(page, pixels=pixels, alpha=alpha, metadata=metadata)


def resampled(page: Page, resize: Callable[[NDArray], NDArray], factor: float) -> Page:
    """`resize` makes pixels `factor` times as dense, over the same scene."""
    alpha = None if page.alpha is None else resize(page.alpha[..., None])[..., 0]
    page = replace(page, pixels=resize(page.pixels), alpha=alpha)
    metadata = dict(page.metadata)
    if RESOLUTION in metadata:
        x, y, unit = metadata[RESOLUTION]
        metadata[RESOLUTION] = (x * factor, y * factor, unit)
    if EXIF in metadata and (exif := parse(metadata[EXIF])):
        for tag in {Base.XResolution, Base.YResolution} & set(exif):
            exif[tag] = float(exif[tag]) * factor
        metadata[EXIF] = _with_size(exif, page.pixels)
    if AXES in metadata:
        metadata[AXES] = re.sub(
            r'(?<=PhysicalSize[XY]=")[^"]+',
            lambda size: repr(float(size[0]) / factor),
            metadata[AXES],
        )
    if TAGS in metadata:
        metadata[TAGS] = [_resampled_tag(factor, *tag) for tag in metadata[TAGS]]
    return replace(page, metadata=metadata)


def _resampled_tag(factor: float, code: int, kind: int, count: int, value: Any) -> tuple:
    scales = {
        _GEO_PIXEL_SCALE: [1 / factor, 1 / factor, 1],
        _GEO_TIE_POINTS: [factor, factor, 1, 1, 1, 1],
        _GEO_TRANSFORM: [1 / factor, 1 / factor, 1, 1],
    }
    if code in scales:
        value = (np.resize(scales[code], count) * value).tolist()
    return code, kind, count, value
