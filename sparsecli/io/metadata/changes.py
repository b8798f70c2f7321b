"""What can happen to a page's pixels, and what each kind of its metadata then needs."""

from collections.abc import Callable, Container
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from sparsecli.io.image import Page
from sparsecli.io.metadata import copies, exif, geo, imagej, ome, photoshop, xmp
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.record import Blocks, Kind, Metadata, Resolution, Text
from sparsecli.io.metadata.tags import Tag, Tags, name_of
from sparsecli.io.nodata import mark_nodata, nodata_mask

# For each orientation: whether to transpose, and then the steps along rows and columns.
TURNS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip
# Pixel sizes and positions that we cannot restate: Intergraph, Zeiss, FEI and Micro-Manager.
_TAGS_IN_PIXELS = (33920, 34118, 34680, 34682, 51123)
_CHUNKS_IN_PIXELS = ("oFFs", "vpAg", "caNv")
_LEAST_VALUES, _MOST_VALUES = (280, 340), (281, 341)
# The grey response curve and the transfer function have an entry for each value.
_TAGS_IN_VALUES = (*_LEAST_VALUES, *_MOST_VALUES, 291, 301, 336, 342)
# ImageMagick keeps these as hexadecimal text.
_HEX_WITHOUT_PICTURES = tuple(f"Raw profile type {x}" for x in ("iptc", "icc", "icm"))

Value = TypeVar("Value", bytes, str, Tags, Blocks)


def _update(kind: Kind, value: Value, change: Callable[[Value], Value], lost: list[str]) -> Value:
    """Return the value after a change. It is empty if it was, or if it proves to be damaged."""
    if not value:
        return value
    try:
        with np.errstate(all="raise", under="ignore"):
            return change(value)
    except Exception:  # Whatever is wrong with it, the pixels matter more.
        lost.append(f"damaged {kind}")
        return value[:0]


def _with_metadata(page: Page, metadata: Metadata, lost: list[str]) -> Page:
    return replace(page, metadata=metadata, lost=tuple(sorted({*page.lost, *lost})))


def _remove_tags(tags: Tags, codes: Container[int], lost: list[str]) -> Tags:
    lost += [name_of(tag.code) for tag in tags if tag.code in codes]
    return tuple(tag for tag in tags if tag.code not in codes)


def _remove_value_ranges(tags: Tags, lost: list[str]) -> Tags:
    return imagej.remove_items(_remove_tags(tags, _TAGS_IN_VALUES, lost), imagej.RANGES, lost)


def _move_chunks(chunks: Blocks, move: Move, lost: list[str]) -> Blocks:
    kept = []
    for name, body in chunks:
        if name in _CHUNKS_IN_PIXELS:
            lost.append(f"PNG chunk {name}")
        elif name == "sCAL":  # A unit, and then the width and height of a pixel.
            width, height = map(float, body[1:].split(b"\0"))
            size = move.pair(width / move.factors[0], height / move.factors[1])
            kept.append((name, body[:1] + b"%r\0%r" % size))
        else:
            kept.append((name, body))
    return tuple(kept)


def _move_resolution(old: Resolution, move: Move) -> Resolution:
    x, y = move.pair(old.x * move.factors[0], old.y * move.factors[1])
    return Resolution(x, y, old.unit)


def _move_metadata(page: Page, move: Move) -> Page:
    """Return the page, whose pixels have been moved, with metadata that is true of them."""
    old, lost = page.metadata, list[str]()

    def move_description(text: str) -> str:
        if ome.describes(text):
            return ome.apply_move(text, move, lost)
        return imagej.apply_move(text, move)

    def move_tags(tags: Tags) -> Tags:
        tags = _remove_tags(tags, _TAGS_IN_PIXELS, lost)
        return geo.apply_move(imagej.remove_items(tags, imagej.SELECTIONS, lost), move, lost)

    new = replace(
        old,
        resolution=old.resolution and _move_resolution(old.resolution, move),
        description=_update(Kind.DESCRIPTION, old.description, move_description, lost),
        tiff_tags=_update(Kind.TIFF_TAGS, old.tiff_tags, move_tags, lost),
        png_chunks=_update(
            Kind.PNG_CHUNKS, old.png_chunks, lambda chunks: _move_chunks(chunks, move, lost), lost
        ),
        exif=_update(Kind.EXIF, old.exif, lambda block: exif.apply_move(block, move, lost), lost),
        xmp=_update(Kind.XMP, old.xmp, lambda packet: xmp.apply_move(packet, move, lost), lost),
        photoshop=_update(
            Kind.PHOTOSHOP, old.photoshop, lambda x: photoshop.apply_move(x, move, lost), lost
        ),
    )
    if old.header:
        (x, y), (more_x, more_y) = old.header.zoom, move.factors
        new = new.with_header(zoom=(x * more_x, y * more_y))
    return _with_metadata(page, new, lost)


def apply_orientation(page: Page, orientation: int | None = None) -> Page:
    """Return the page as a viewer shows it. The orientation is by default that of its EXIF."""
    orientation = orientation or exif.orientation(page.metadata.exif)
    if orientation not in TURNS:
        return page
    transpose, down, across = TURNS[orientation]

    def turn(array: NDArray) -> NDArray:
        array = array.swapaxes(0, 1) if transpose else array
        return np.ascontiguousarray(array[::down, ::across])

    pixels, alpha = turn(page.pixels), None if page.alpha is None else turn(page.alpha)
    move = Move(page.pixels.shape[:2], pixels.shape[:2], (1, 1), transpose, down, across)
    return _move_metadata(replace(page, pixels=pixels, alpha=alpha), move)


def mark_upright(page: Page) -> Page:
    """Return a page that its decoder has turned, with metadata that says so."""
    if (orientation := exif.orientation(page.metadata.exif)) not in TURNS:
        return page
    size, (transpose, down, across) = page.pixels.shape[:2], TURNS[orientation]
    before = size[::-1] if transpose else size
    return _move_metadata(page, Move(before, size, (1, 1), transpose, down, across))


def resample(page: Page, resize: Callable[[NDArray], NDArray], factor: float | None = None) -> Page:
    """Return the page with resized pixels and alpha, and with metadata that is true of them.

    `resize` gives the same scene in other pixels. If it also crops, `factor` is their density.
    """
    from sparsecli.imaging.resampling import nearest  # It loads Pillow, which reading need not.

    pixels, alpha = resize(page.pixels), page.alpha
    if alpha is not None and page.storage.alpha_is_mask:
        alpha = nearest(alpha, pixels.shape[:2], factor)
    elif alpha is not None:
        alpha = resize(alpha[..., None])[..., 0]
    move = Move.between(page.pixels.shape[:2], pixels.shape[:2], factor)
    storage = replace(page.storage, jpeg=replace(page.storage.jpeg, quantisation=()))
    return _move_metadata(replace(page, pixels=pixels, alpha=alpha, storage=storage), move)


def resize_outline(page: Page, size: tuple[int, int], factor: float | None = None) -> Page:
    """Return the outline that `resample` would give, with no pixel read."""
    move = Move.between(page.pixels.shape[:2], size, factor)
    return _move_metadata(page.outline(size), move)


def rescale_metadata(page: Page, black: float, gain: float) -> Page:
    """Return the page, whose values are now (old − `black`) · `gain`, with metadata to match."""
    old, lost = page.metadata, list[str]()

    def rescale_tags(tags: Tags) -> Tags:
        return geo.rescale(_remove_value_ranges(tags, lost), black, gain, lost)

    def rescale_description(text: str) -> str:
        return imagej.rescale(text, black, gain) if imagej.describes(text) else text

    new = replace(
        old,
        tiff_tags=_update(Kind.TIFF_TAGS, old.tiff_tags, rescale_tags, lost),
        description=_update(Kind.DESCRIPTION, old.description, rescale_description, lost),
    )
    if old.header and old.header.calibration:
        slope, intercept = old.header.calibration
        new = new.with_header(calibration=(slope / gain, intercept + slope * black))
    return _with_metadata(page, new, lost)


def calibrate(page: Page, curve: Polynomial) -> Page:
    """Return a page of floats with ImageJ's calibration applied, which it does only to integers."""
    old, lost = page.metadata, list[str]()
    new = replace(
        old,
        tiff_tags=_update(
            Kind.TIFF_TAGS, old.tiff_tags, lambda tags: _remove_value_ranges(tags, lost), lost
        ),
        description=_update(
            Kind.DESCRIPTION, old.description, lambda x: imagej.as_calibrated(x, curve), lost
        ),
    )
    gaps, pixels = nodata_mask(page), curve(page.pixels).astype(page.pixels.dtype)
    page = _with_metadata(replace(page, pixels=pixels), new, lost)
    return page if gaps is None else mark_nodata(page, gaps)


def remove_units(page: Page) -> Page:
    """Return the page without the metadata that takes its values for colours or measurements."""
    if page.storage.nodata_given:  # The file had none, and so loses none.
        page = replace(page, metadata=page.metadata.without(Kind.NODATA))
    page = page.discard(Kind.ICC_PROFILE).discard(Kind.NODATA)
    old, lost = page.metadata.with_header(calibration=None), list[str]()

    def clean_tags(tags: Tags) -> Tags:
        return geo.remove_calibration(_remove_value_ranges(tags, lost), lost)

    def clean_description(text: str) -> str:
        return imagej.remove_units(text, lost) if imagej.describes(text) else text

    new = replace(
        old,
        tiff_tags=_update(Kind.TIFF_TAGS, old.tiff_tags, clean_tags, lost),
        description=_update(Kind.DESCRIPTION, old.description, clean_description, lost),
    )
    return _with_metadata(page, new, lost)


def _is_stale(tag: Tag, pixels: NDArray) -> bool:
    """Return whether the tag states a bound that the pixels pass."""
    if tag.code in _LEAST_VALUES and np.fmin.reduce(pixels, axis=None) < tag.numbers.min():
        return True
    return tag.code in _MOST_VALUES and np.fmax.reduce(pixels, axis=None) > tag.numbers.max()


def remove_stale_metadata(page: Page, dtypes: set[str], same_name: bool) -> Page:
    """Return the page with nothing that is true only of the old file or its pixels.

    `dtypes` are those of all pages, and `same_name` is whether the file is named as its input was.
    """
    old, lost = page.metadata, list[str]()

    def clean_tags(tags: Tags) -> Tags:
        stale = {tag.code for tag in tags if _is_stale(tag, page.pixels)}
        return geo.remove_statistics(_remove_tags(tags, stale, lost), lost)

    def clean_description(text: str) -> str:
        if ome.describes(text):
            return ome.remove_stale(ome.set_types(text, dtypes), same_name, lost)
        return text

    new = replace(
        old,
        tiff_tags=_update(Kind.TIFF_TAGS, old.tiff_tags, clean_tags, lost),
        description=_update(Kind.DESCRIPTION, old.description, clean_description, lost),
    )
    return _with_metadata(page, new, lost)


def _clean_text(text: Text, lost: list[str]) -> Text:
    kept = []
    for key, value in text:
        if key in _HEX_WITHOUT_PICTURES:
            kept.append((key, value))
        elif copies.is_text(value.encode(errors="surrogateescape")):
            kept.append((key, copies.remove_encoded(value, Kind.TEXT, lost)))
        else:
            lost.append(f"binary data in the {Kind.TEXT}")
    return tuple(kept)


def remove_copies(page: Page, thumbnail: exif.Thumbnail | None) -> Page:
    """Return the page with only such metadata as is known to hold no picture of the old pixels."""
    old, lost = page.metadata, list[str]()

    def clean_tags(tags: Tags) -> Tags:
        doubtful = {tag.code for tag in tags if not copies.is_harmless_tag(tag)} - {*imagej.TAGS}
        return imagej.remove_pictures(_remove_tags(tags, doubtful, lost), lost)

    def clean_blocks(blocks: Blocks, kind: str) -> Blocks:
        lost.extend(f"{kind} {name}" for name, body in blocks if not copies.is_harmless(body))
        return tuple((name, body) for name, body in blocks if copies.is_harmless(body))

    def clean_exif(block: bytes) -> bytes:
        # Photographers need a MakerNote, but nothing that was painted out may hide in one.
        return exif.renew_previews(block, thumbnail, page.repaired is None, lost)

    new = replace(
        old,
        tiff_tags=_update(Kind.TIFF_TAGS, old.tiff_tags, clean_tags, lost),
        png_chunks=clean_blocks(old.png_chunks, "PNG chunk"),
        jpeg_segments=clean_blocks(old.jpeg_segments, "JPEG segment"),
        text=_clean_text(old.text, lost),
        description=copies.remove_encoded(old.description, "description", lost),
        exif=_update(Kind.EXIF, old.exif, clean_exif, lost),
        xmp=_update(Kind.XMP, old.xmp, lambda packet: xmp.remove_stale(packet, lost), lost),
        iptc=_update(Kind.IPTC, old.iptc, lambda x: photoshop.remove_iptc_pictures(x, lost), lost),
        photoshop=_update(
            Kind.PHOTOSHOP, old.photoshop, lambda x: photoshop.remove_pictures(x, lost), lost
        ),
    )
    if new.text != old.text:
        png = replace(page.storage.png, text_chunks=b"")
        page = replace(page, storage=replace(page.storage, png=png))
    return _with_metadata(page, new, lost)
