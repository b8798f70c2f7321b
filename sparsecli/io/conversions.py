"""Changes of a page's depth and colours that an option or a format asks for."""

from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.imaging import color
from sparsecli.imaging.pixels import data_range_of, to_type, type_range
from sparsecli.io.image import ICC, NODATA, Page, profile_space
from sparsecli.io.metadata.changes import revalued
from sparsecli.io.nodata import marked, marks_in
from sparsecli.runtime.parallel import spans

_BAND_ROWS, _THUMBNAIL_SIDE = 256, 160
INK_COUNTS = {"cmyk": 4, "lab": 3}
_DEPTHS = {"8": np.uint8, "16": np.uint16, "float": np.float32}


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
        return replace(page, pixels=pixels, alpha=alpha).without("white", "inverted")
    span = data_range_of(page.pixels, data_range or page.hints.get("white"), f"`depth={depth!r}`")
    black = np.iinfo(source).min if source.kind == "i" and data_range is None else 0
    new = replace(page, pixels=_rescaled(page.pixels, black, span, dtype), alpha=alpha)
    if (marks := marks_in(page)) is not None:
        within = np.clip([page.metadata[NODATA]], black, black + span)
        [mark] = _rescaled(within, black, span, dtype)
        new = marked(replace(new, metadata={**new.metadata, NODATA: float(mark)}), marks)
    elif NODATA in page.metadata:  # No pixel could have that value, but now one might.
        metadata = {key: value for key, value in page.metadata.items() if key != NODATA}
        new = replace(new, metadata=metadata).losing(NODATA)
    gain = type_range(dtype) / span
    return (new if (black, gain) == (0, 1) else revalued(new, black, gain)).without("white")


def straight_alpha(page: Page) -> Page:
    if page.alpha is None or not page.hints.get("premultiplied"):
        return page
    cover = np.where(page.alpha > 0, page.alpha / np.float32(opacity(page)), 1)
    pixels = to_type(page.pixels / cover[..., None], page.pixels.dtype)
    return replace(page, pixels=pixels).without("premultiplied")


def flattened(page: Page) -> NDArray:
    """The pixels over mid-grey, against which both black and white glyphs show."""
    if page.alpha is None:
        return page.pixels
    cover = (page.alpha / np.float32(opacity(page)))[..., None]
    pixels = straight_alpha(page).pixels
    return to_type(pixels * cover + white_of(page) / 2 * (1 - cover), pixels.dtype)


def _through_profile(inks: NDArray, profile: bytes) -> NDArray:
    from PIL import Image, ImageCms

    image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode="RGB"))


def _inks_as_rgb(page: Page, colours: NDArray) -> NDArray:
    inks, white = page.hints["inks"], white_of(page)
    if inks == "cmyk" and colours.dtype == np.uint8 and profile_space(page.metadata) == b"CMYK":
        from PIL.ImageCms import PyCMSError

        with suppress(PyCMSError):  # A damaged profile leaves the plain formula.
            return _through_profile(colours, page.metadata[ICC])
    values = colours / np.float32(white)
    if inks == "cmyk":
        values = (1 - values[..., :3]) * (1 - values[..., 3:])
    else:
        lab = (values - [0, 128 / 255, 128 / 255]) * [1, 2.55, 2.55]
        values = np.moveaxis(color.to_rgb(np.moveaxis(lab, -1, 0), "lab"), 0, -1)
    return to_type(values * white, colours.dtype)


def to_rgb(page: Page) -> Page:
    """CMYK and Lab pages as RGB, followed by any further channels. Others are left alone."""
    if not (inks := page.hints.get("inks")):
        return page
    colours, further = np.split(page.pixels, [INK_COUNTS[inks]], axis=2)
    pixels = np.dstack([_inks_as_rgb(page, colours), further])
    metadata = {key: value for key, value in page.metadata.items() if key != ICC}
    lost = [f"{inks.upper()} colours (now RGB)", *page.metadata.keys() & {ICC}]
    return replace(page, pixels=pixels, metadata=metadata).without("inks", "tables").losing(*lost)


def thumbnail(page: Page, quality: int) -> bytes:
    """A small JPEG of a page of 8 or 16 bits."""
    from PIL import Image

    step = max(1, max(page.pixels.shape[:2]) // (4 * _THUMBNAIL_SIDE))
    alpha = None if page.alpha is None else page.alpha[::step, ::step]
    small = to_depth(to_rgb(replace(page, pixels=page.pixels[::step, ::step], alpha=alpha)), "8")
    picture = Image.fromarray(Page(flattened(small)).samples()).convert("RGB")
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.save(buffer := BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()
