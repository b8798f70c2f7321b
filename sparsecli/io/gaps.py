"""Pixels that hold no measurement: no-data values, and the colour under full transparency.

They are taken out before a page is worked on and put back after, so algorithms see only NaN.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.filling import REACH, bridged
from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.resampling import nearest
from sparsecli.io.conversions import opaque_alpha
from sparsecli.io.image import Page
from sparsecli.io.nodata import mark_nodata, nodata_mask

_TILE_SIDE = 512
# A pixel is all but hidden if its alpha is this share of one that is so near.
_FAINT, _NEAR = 1 / 50, 4

Work = Callable[[Page], Page]


def _as_floats(page: Page, gaps: NDArray, stand_in: float, work: Work) -> Page:
    """Gives float pixels, and alpha in its own type."""
    pixels = page.pixels.astype(np.promote_types(page.pixels.dtype, np.float32))
    np.copyto(pixels, stand_in, where=gaps)
    if page.alpha is None or page.alpha.dtype.kind == "f":
        return work(replace(page, pixels=pixels))
    alpha = (page.alpha / opaque_alpha(page)).astype(pixels.dtype)
    storage = replace(page.storage, white=None)
    done = work(replace(page, pixels=pixels, alpha=alpha, storage=storage))
    assert done.alpha is not None
    alpha = to_type(done.alpha * opaque_alpha(page), page.alpha.dtype)
    return replace(done, alpha=alpha, storage=replace(done.storage, white=page.storage.white))


def around_nodata(page: Page, work: Work, stand_in: float = np.nan) -> Page:
    """The marks keep their places, and no other pixel gets their value."""
    if (marks := nodata_mask(page)) is None or np.isnan(page.metadata.nodata or 0):
        return work(page)
    if not marks.any():
        return mark_nodata(work(page), np.False_)
    done = _as_floats(page, marks, stand_in, work)
    gaps = ~np.isfinite(done.pixels)
    if not np.isfinite(page.pixels).all():  # The page's own NaN stays NaN.
        gaps &= nearest(marks, gaps.shape[:2])
    return mark_nodata(
        replace(done, pixels=to_type(np.where(gaps, 0, done.pixels), page.pixels.dtype)), gaps
    )


def hidden_in(page: Page) -> NDArray | None:
    """Premultiplied colour is rightly black there."""
    if page.alpha is None or page.storage.premultiplied or page.alpha.all():
        return None
    return page.alpha[..., None] == 0


def around_transparency(page: Page, work: Work) -> Page:
    """For work that moves no pixel. Hidden colour has no effect, and stays as it is."""
    if (hidden := hidden_in(page)) is None:
        done = work(page)
    else:
        done = _as_floats(page, hidden, np.nan, work)
        pixels = to_type(np.where(hidden, page.pixels, done.pixels), page.pixels.dtype)
        done = replace(done, pixels=pixels, alpha=page.alpha)
    for channel in page.storage.further_alphas:
        done.pixels[..., channel] = page.pixels[..., channel]
    return done


def as_filtered(page: Page) -> NDArray:
    """The pixels that work is given inside both `around_nodata` and `around_transparency`."""
    found = [
        gaps for gaps in (nodata_mask(page), hidden_in(page)) if gaps is not None and gaps.any()
    ]
    if not found:
        return page.pixels
    pixels = page.pixels.astype(np.promote_types(page.pixels.dtype, np.float32))
    for gaps in found:
        np.copyto(pixels, np.nan, where=gaps)
    return pixels


def with_colour_spread(page: Page) -> Page:
    """For resampling, which brings hidden pixels to light: they take the colours around them.

    So do those that are all but hidden, as if colour were multiplied by alpha.
    """
    if (alpha := page.alpha) is None or page.storage.premultiplied or not np.ptp(alpha * 1):
        return page

    def spread(tile: tiling.Tile) -> NDArray:
        planes = np.moveaxis(tile.read(page.pixels), -1, 0).astype(np.float64)
        most = cover = tile.read(alpha)
        for _ in range(2 * _NEAR):
            wide = np.pad(most.T, [(1,), (0,)], "edge")
            most = np.maximum.reduce([wide[:-2], wide[1:-1], wide[2:]])
        finite, unseen = np.isfinite(planes), cover <= most * _FAINT
        filled = np.where(finite, bridged(planes.copy(), unseen | ~finite), planes)
        return to_type(np.moveaxis(filled, 0, -1), page.pixels.dtype)

    pixels = np.empty_like(page.pixels)
    tiling.fill(pixels, tiling.tiles(pixels.shape, _TILE_SIDE, REACH + _NEAR), spread)
    return replace(page, pixels=pixels)
