"""Changes of a page's depth and colours that an option or a format asks for."""

from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.imaging import color
from sparsecli.imaging.pixels import data_range_of, to_type, type_range
from sparsecli.io.image import ICC, Page
from sparsecli.runtime.parallel import spans

_BAND_ROWS = 256
_DEPTHS = {"8": np.uint8, "16": np.uint16, "float": np.float32}


def _without(page: Page, *hints: str) -> Page:
    return replace(
        page, hints={key: value for key, value in page.hints.items() if key not in hints}
    )


def white_of(page: Page) -> float:
    return page.hints.get("white") or type_range(page.pixels.dtype)


def opacity(page: Page) -> float:
    """The alpha of an opaque pixel."""
    dtype = page.pixels.dtype
    return np.iinfo(dtype).max if dtype.kind == "i" else white_of(page)


def _rescaled(array: NDArray, black: float, span: float, dtype: DTypeLike) -> NDArray:
    out = np.empty(array.shape, dtype)
    for band in spans(len(array), _BAND_ROWS):
        values = (array[band].astype(np.float64) - black) * (type_range(dtype) / span)
        out[band] = to_type(np.nan_to_num(values), dtype)
    return out


def to_depth(page: Page, depth: str | None, data_range: float | None = None) -> Page:
    """Integers are rescaled by range. Floats keep the numbers, though their alpha spans 0 to 1."""
    source = page.pixels.dtype
    if depth is None or (depth == "float" and source.kind == "f"):
        return page
    dtype = np.dtype(_DEPTHS[depth])
    if dtype == source and white_of(page) == type_range(dtype) and data_range is None:
        return page
    if depth == "float" and page.hints.get("inks") == "lab":
        page = to_rgb(page)
    alpha = None if page.alpha is None else _rescaled(page.alpha, 0, opacity(page), dtype)
    if depth == "float":
        # float32 holds every integer of up to 24 bits.
        pixels = page.pixels.astype(np.promote_types(source, dtype))
        alpha = None if alpha is None else alpha.astype(pixels.dtype)
        return _without(replace(page, pixels=pixels, alpha=alpha), "white", "inverted")
    span = data_range_of(page.pixels, data_range or page.hints.get("white"), f"`depth={depth!r}`")
    black = np.iinfo(source).min if source.kind == "i" and data_range is None else 0
    return _without(
        replace(page, pixels=_rescaled(page.pixels, black, span, dtype), alpha=alpha), "white"
    )


def straight_alpha(page: Page) -> Page:
    if page.alpha is None or not page.hints.get("premultiplied"):
        return page
    cover = np.where(page.alpha > 0, page.alpha / np.float32(opacity(page)), 1)
    pixels = to_type(page.pixels / cover[..., None], page.pixels.dtype)
    return _without(replace(page, pixels=pixels), "premultiplied")


def flattened(page: Page) -> NDArray:
    """The pixels over mid-grey, against which both black and white glyphs show."""
    if page.alpha is None:
        return page.pixels
    cover = (page.alpha / np.float32(opacity(page)))[..., None]
    pixels = straight_alpha(page).pixels
    return to_type(pixels * cover + white_of(page) / 2 * (1 - cover), pixels.dtype)


def _through_profile(page: Page) -> NDArray:
    from PIL import Image, ImageCms

    inks = Image.frombytes("CMYK", page.pixels.shape[1::-1], page.pixels.tobytes())
    profile, srgb = BytesIO(page.metadata[ICC]), ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(inks, profile, srgb, outputMode="RGB"))


def to_rgb(page: Page) -> Page:
    """CMYK and Lab pages as RGB. Others are left alone."""
    if not (inks := page.hints.get("inks")):
        return page
    dtype, white = page.pixels.dtype, white_of(page)
    if inks == "cmyk" and dtype == np.uint8 and page.metadata.get(ICC, b"")[16:20] == b"CMYK":
        pixels = _through_profile(page)
    else:
        values = page.pixels / np.float32(white)
        if inks == "cmyk":
            values = (1 - values[..., :3]) * (1 - values[..., 3:])
        else:
            lab = (values - [0, 128 / 255, 128 / 255]) * [1, 2.55, 2.55]
            values = np.moveaxis(color.to_rgb(np.moveaxis(lab, -1, 0), "lab"), 0, -1)
        pixels = to_type(values * white, dtype)
    metadata = {key: value for key, value in page.metadata.items() if key != ICC}
    return _without(replace(page, pixels=pixels, metadata=metadata), "inks", "tables")
