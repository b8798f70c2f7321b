"""Changes of a page's depth and colours that an option or a format asks for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.imaging import color
from sparsecli.imaging.pixels import data_range_of, to_type, type_range
from sparsecli.io.image import Page
from sparsecli.io.metadata import imagej
from sparsecli.io.metadata.changes import calibrate, rescale_metadata
from sparsecli.io.metadata.record import Kind
from sparsecli.io.nodata import mark_nodata, nodata_mask
from sparsecli.io.scaling import to_stored, without_scaling
from sparsecli.runtime.parallel import spans

_BAND_ROWS, _THUMBNAIL_SIDE = 256, 160
_MIN_IS_WHITE = 0
INK_COUNTS = {"cmyk": 4, "lab": 3}
_INTEGER_TYPES = {"8": np.uint8, "16": np.uint16}


def white_level(page: Page) -> float:
    """Return the value of white, which is 1 for floats."""
    return page.storage.white or type_range(page.pixels.dtype)


def range_of(page: Page, data_range: float | None) -> float | None:
    """Return the value of white: the stated one, or else that of the file's integers."""
    if (scaling := page.storage.scaling) and np.dtype(scaling.dtype).kind != "f":
        return data_range or abs(scaling.slope) * (scaling.white or type_range(scaling.dtype))
    return data_range or (None if page.pixels.dtype.kind == "f" else white_level(page))


def opaque_alpha(page: Page) -> float:
    """Return the alpha of an opaque pixel."""
    dtype = page.pixels.dtype
    return np.iinfo(dtype).max if dtype.kind == "i" else white_level(page)


def _rescale(array: NDArray, black: float, span: float, dtype: DTypeLike) -> NDArray:
    """Return the array with the values from `black` to `black + span` over the type's range."""
    out = np.empty(array.shape, dtype)
    for band in spans(len(array), _BAND_ROWS):
        values = (array[band].astype(np.float64) - black) * (type_range(dtype) / span)
        out[band] = to_type(np.nan_to_num(values), dtype)
    return out


def to_depth(page: Page, depth: str | None, data_range: float | None = None) -> Page:
    """Return the page at a depth of "8", "16" or "float".

    Integers are rescaled by range. Floats keep the numbers, though their alpha spans 0 to 1.
    """
    if depth is None:
        return page
    if depth == "float":
        return without_scaling(page) if page.pixels.dtype.kind == "f" else _to_floats(page)
    page = without_scaling(page) if data_range else to_stored(page)
    source, dtype = page.pixels.dtype, np.dtype(_INTEGER_TYPES[depth])
    if dtype == source and white_level(page) == type_range(dtype) and data_range is None:
        return page
    span = data_range_of(page.pixels, data_range or page.storage.white, f"`depth={depth!r}`")
    black = np.iinfo(source).min if source.kind == "i" and data_range is None else 0
    return _to_integers(page, black, span, dtype)


def depth_changer(first: Page, depth: str | None) -> Callable[[Page, float | None], Page]:
    """Return `to_depth` for the output of a file, whose `first` page may calibrate them all."""
    is_same = depth is None or first.pixels.dtype == _INTEGER_TYPES.get(depth)
    ignores = is_same or first.pixels.dtype.kind == "f"
    curve = None if ignores else imagej.calibration(first.metadata.description)

    def change(page: Page, data_range: float | None) -> Page:
        page = to_depth(page, depth, data_range)
        return calibrate(page, curve) if curve is not None and depth == "float" else page

    return change


def _to_floats(page: Page) -> Page:
    if page.storage.inks == "lab":
        page = to_rgb(page)
    page = undo_positive(page)
    # float32 holds every integer of up to 24 bits.
    pixels = page.pixels.astype(np.promote_types(page.pixels.dtype, np.float32))
    alpha = page.alpha
    if alpha is not None:
        alpha = _rescale(alpha, 0, opaque_alpha(page), np.float32).astype(pixels.dtype)
    return replace(page, pixels=pixels, alpha=alpha, storage=replace(page.storage, white=None))


def _to_integers(page: Page, black: float, span: float, dtype: np.dtype) -> Page:
    new = replace(
        page,
        pixels=_rescale(page.pixels, black, span, dtype),
        alpha=None if page.alpha is None else _rescale(page.alpha, 0, opaque_alpha(page), dtype),
        storage=replace(page.storage, white=None),
    )
    if page.pixels.dtype.kind == "f" and page.metadata.photometric == _MIN_IS_WHITE:
        storage = replace(new.storage, tiff=replace(new.storage.tiff, negative=True))
        new = replace(new, metadata=new.metadata.without(Kind.PHOTOMETRIC), storage=storage)
    if (gaps := nodata_mask(page)) is None:
        # If there is a no-data value, no pixel could have it, but now one might.
        new = new.discard(Kind.NODATA)
    else:
        within = np.clip(np.array([page.metadata.nodata]), black, black + span)
        [nodata] = _rescale(within, black, span, dtype)
        new = mark_nodata(replace(new, metadata=replace(new.metadata, nodata=float(nodata))), gaps)
    gain = type_range(dtype) / span
    return new if (black, gain) == (0, 1) else rescale_metadata(new, black, gain)


def straight_alpha(page: Page) -> Page:
    """Return the page with colour that is not multiplied by alpha."""
    if page.alpha is None or not page.storage.premultiplied:
        return page
    cover = np.where(page.alpha > 0, page.alpha / np.float32(opaque_alpha(page)), 1)
    pixels = to_type(page.pixels / cover[..., None], page.pixels.dtype)
    return replace(page, pixels=pixels, storage=replace(page.storage, premultiplied=False))


def flatten_alpha(page: Page) -> NDArray:
    """Return the pixels over mid-grey, against which both black and white glyphs show."""
    if page.alpha is None:
        return page.pixels
    cover = (page.alpha / np.float32(opaque_alpha(page)))[..., None]
    pixels = straight_alpha(page).pixels
    return to_type(pixels * cover + white_level(page) / 2 * (1 - cover), pixels.dtype)


def _apply_profile(inks: NDArray, profile: bytes) -> NDArray:
    """Return 8-bit CMYK as sRGB."""
    from PIL import Image, ImageCms

    image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode="RGB"))


def _inks_to_rgb(page: Page, colours: NDArray) -> NDArray:
    inks, white = page.storage.inks, white_level(page)
    if inks == "cmyk" and colours.dtype == np.uint8 and page.metadata.profile_space == b"CMYK":
        from PIL.ImageCms import PyCMSError

        with suppress(PyCMSError):  # A damaged profile leaves the plain formula.
            return _apply_profile(colours, page.metadata.icc_profile)
    values = colours / np.float32(white)
    if inks == "cmyk":
        values = (1 - values[..., :3]) * (1 - values[..., 3:])
    else:
        steps = (white + 1) / 256  # to a unit of a and b, which are offset by 128 units
        lightest = 255 * steps if page.storage.tiff.offset_lab else white
        lab = (colours - np.array([0, 128, 128]) * steps) / [lightest, 100 * steps, 100 * steps]
        values = np.moveaxis(color.lab_d50_to_rgb(np.moveaxis(lab, -1, 0)), 0, -1)
    return to_type(values * white, colours.dtype)


def to_rgb(page: Page) -> Page:
    """Return a CMYK or Lab page as RGB and any further channels. Other pages stay as they are."""
    if not (inks := page.storage.inks):
        return page
    colours, further = np.split(page.pixels, [INK_COUNTS[inks]], axis=2)
    pixels = np.dstack([_inks_to_rgb(page, colours), further])
    storage = replace(page.storage, inks=None, jpeg=replace(page.storage.jpeg, tables=()))
    page = replace(page, pixels=pixels, storage=storage)
    return page.with_lost(f"{inks.upper()} colours (now RGB)").discard(Kind.ICC_PROFILE)


def invert(page: Page) -> Page:
    """Return a page of integers with black and white exchanged, and no-data along with them."""
    white, metadata = page.storage.white, page.metadata
    pixels = page.pixels.dtype.type(white) - page.pixels if white else ~page.pixels
    if metadata.nodata is not None:
        total = white_level(page) if pixels.dtype.kind == "u" else -1
        metadata = replace(metadata, nodata=total - metadata.nodata)
    return replace(page, pixels=pixels, metadata=metadata)


def to_positive(page: Page) -> Page:
    """Return a min-is-white page of integers with its greatest value as white."""
    if not page.storage.tiff.negative or page.pixels.dtype.kind == "f":
        return page
    tiff = replace(page.storage.tiff, negative=False, inverted=True)
    return replace(invert(page), storage=replace(page.storage, tiff=tiff))


def undo_positive(page: Page) -> Page:
    """Return a page that `to_positive` has inverted with the file's own numbers again."""
    if not page.storage.tiff.inverted:
        return page
    tiff = replace(page.storage.tiff, negative=True, inverted=False)
    return replace(invert(page), storage=replace(page.storage, tiff=tiff))


def as_shown(page: Page) -> Page:
    """Return the page in the grey or the RGB that a viewer shows."""
    return to_positive(to_rgb(page))


def thumbnail(page: Page, quality: int) -> bytes:
    """Return a small JPEG of a page of 8 or 16 bits."""
    from PIL import Image

    step = max(1, max(page.pixels.shape[:2]) // (4 * _THUMBNAIL_SIDE))
    alpha = None if page.alpha is None else page.alpha[::step, ::step]
    small = as_shown(replace(page, pixels=page.pixels[::step, ::step], alpha=alpha))
    small = to_depth(small, "8")
    picture = Image.fromarray(Page(flatten_alpha(small)).samples()).convert("RGB")
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    buffer = BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
