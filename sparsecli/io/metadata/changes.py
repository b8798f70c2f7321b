"""What can happen to a page's pixels, and what each kind of its metadata then needs."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.resampling import nearest
from sparsecli.io.image import (
    AXES,
    CHUNKS,
    EXIF,
    ICC,
    NODATA,
    PHOTOSHOP,
    RESOLUTION,
    TAGS,
    XMP,
    Page,
)
from sparsecli.io.metadata import exif, geo, imagej, ome, photoshop, xmp
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import Tag, name_of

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

# Takes a kind's value and the list of what is lost, and gives the new value.
Update = Callable[[Any, list[str]], Any]


def _updated(page: Page, updates: Mapping[str, Update]) -> Page:
    metadata, lost = dict(page.metadata), list(page.lost)
    for kind in metadata.keys() & updates.keys():
        try:
            with np.errstate(all="raise", under="ignore"):
                metadata[kind] = updates[kind](metadata[kind], lost)
        except Exception:  # Whatever is wrong with it, the pixels matter more.
            metadata[kind] = None
            lost.append(f"damaged {kind}")
        if not metadata[kind]:
            del metadata[kind]
    return replace(page, metadata=metadata, lost=tuple(sorted(set(lost))))


def _without(tags: list[Tag], codes: Container[int], lost: list[str]) -> list[Tag]:
    lost += [name_of(tag.code) for tag in tags if tag.code in codes]
    return [tag for tag in tags if tag.code not in codes]


def _moved(page: Page, move: Move) -> Page:
    def resolution(old: tuple, _: list[str]) -> tuple:
        return *move.pair(old[0] * move.factors[0], old[1] * move.factors[1]), old[2]

    def axes(text: str, lost: list[str]) -> str:
        return ome.moved(text, move, lost) if ome.describes(text) else imagej.moved(text, move)

    def tags(old: list[Tag], lost: list[str]) -> list[Tag]:
        old = imagej.without(_without(old, _TAGS_IN_PIXELS, lost), imagej.SELECTIONS, lost)
        return geo.moved(old, move, lost)

    def chunks(old: list[tuple[str, bytes]], lost: list[str]) -> list[tuple[str, bytes]]:
        lost += [f"PNG chunk {name}" for name, _ in old if name in _CHUNKS_IN_PIXELS]
        kept = (each for each in old if each[0] not in _CHUNKS_IN_PIXELS)
        return [(name, pixel_size(body) if name == "sCAL" else body) for name, body in kept]

    def pixel_size(body: bytes) -> bytes:
        width, height = map(float, body[1:].split(b"\0"))
        return body[:1] + b"%r\0%r" % move.pair(width / move.factors[0], height / move.factors[1])

    return _updated(page, {
        RESOLUTION: resolution, AXES: axes, TAGS: tags, CHUNKS: chunks,
        EXIF: lambda block, lost: exif.moved(block, move, lost),
        XMP: lambda packet, lost: xmp.moved(packet, move, lost),
        PHOTOSHOP: lambda block, lost: photoshop.moved(block, move, lost),
    })  # fmt: skip


def upright(page: Page, orientation: int | None = None) -> Page:
    """The page as a viewer shows it."""
    orientation = orientation or exif.orientation(page.metadata.get(EXIF, b""))
    if orientation not in TURNS:
        return page
    transpose, down, across = TURNS[orientation]

    def turned(array: NDArray) -> NDArray:
        array = array.swapaxes(0, 1) if transpose else array
        return np.ascontiguousarray(array[::down, ::across])

    pixels, alpha = turned(page.pixels), None if page.alpha is None else turned(page.alpha)
    move = Move(page.pixels.shape[:2], pixels.shape[:2], (1, 1), transpose, down, across)
    return _moved(replace(page, pixels=pixels, alpha=alpha), move)


def resampled(
    page: Page, resize: Callable[[NDArray], NDArray], factor: float | None = None
) -> Page:
    """`resize` gives the same scene in other pixels. If it crops, they are `factor` as dense."""
    pixels, alpha = resize(page.pixels), page.alpha
    if alpha is not None and page.hints.get("alpha_is_mask"):
        alpha = nearest(alpha, pixels.shape[:2], factor)
    elif alpha is not None:
        alpha = resize(alpha[..., None])[..., 0]
    before, after = page.pixels.shape[:2], pixels.shape[:2]
    move = Move(before, after, (factor or after[1] / before[1], factor or after[0] / before[0]))
    page = replace(page, pixels=pixels, alpha=alpha).without("quantisation", "block_origin")
    return _moved(page, move)


def revalued(page: Page, black: float, gain: float) -> Page:
    """For a page whose values are now (old − `black`) · `gain`."""

    def tags(old: list[Tag], lost: list[str]) -> list[Tag]:
        old = imagej.without(_without(old, _TAGS_IN_VALUES, lost), imagej.RANGES, lost)
        return geo.revalued(old, black, gain, lost)

    def axes(text: str, lost: list[str]) -> str:
        return imagej.revalued(text, black, gain, lost) if imagej.describes(text) else text

    return _updated(page, {TAGS: tags, AXES: axes})


def without_units(page: Page) -> Page:
    """For a page whose values will no longer be colours or measurements."""

    def tags(old: list[Tag], lost: list[str]) -> list[Tag]:
        old = imagej.without(_without(old, _TAGS_IN_VALUES, lost), imagej.RANGES, lost)
        return geo.uncalibrated(old, lost)

    def axes(text: str, lost: list[str]) -> str:
        return imagej.without_units(text, lost) if imagej.describes(text) else text

    false = page.metadata.keys() & {ICC, NODATA}
    metadata = {key: value for key, value in page.metadata.items() if key not in false}
    named = false - {NODATA} if "nodata_given" in page.hints else false
    return _updated(replace(page, metadata=metadata).losing(*named), {TAGS: tags, AXES: axes})


def refreshed(
    page: Page, thumbnail: exif.Thumbnail | None, dtypes: set[str], same_name: bool
) -> Page:
    """For a page that is about to be written: nothing tells of the old file or its pixels.

    `dtypes` are those of all pages, and `same_name` is whether the file is named as its input was.
    """

    def is_exceeded(tag: Tag) -> bool:
        if tag.code in _LEAST_VALUES:
            return np.fmin.reduce(page.pixels, axis=None) < tag.numbers.min()
        return tag.code in _MOST_VALUES and np.fmax.reduce(page.pixels, None) > tag.numbers.max()

    def tags(old: list[Tag], lost: list[str]) -> list[Tag]:
        false = {tag.code for tag in old if is_exceeded(tag) or exif.JPEG_START.search(tag.value)}
        return geo.refreshed(_without(old, false, lost), lost)

    def axes(text: str, lost: list[str]) -> str:
        if ome.describes(text):
            return ome.refreshed(ome.retyped(text, dtypes), same_name, lost)
        return text

    return _updated(page, {
        TAGS: tags, AXES: axes, XMP: xmp.refreshed, PHOTOSHOP: photoshop.refreshed,
        EXIF: lambda block, lost: exif.refreshed(block, thumbnail, lost),
    })  # fmt: skip
