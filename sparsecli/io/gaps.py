"""Pixels that hold no measurement: no-data values, and the colour under full transparency.

They are taken out before a page is worked on and put back after, so algorithms see only NaN.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.filling import fill_gaps
from sparsecli.imaging.filters import REACH
from sparsecli.imaging.pixels import to_type
from sparsecli.io.image import Page
from sparsecli.io.nodata import has_nodata, mark_nodata, nodata_mask, nodata_to_nan
from sparsecli.runtime.parallel import run_all

_TILE_SIDE = 512
# A pixel is all but hidden if its alpha is this share of one that is so near.
_FAINT, _NEAR = 1 / 50, 4


def hidden_in(page: Page) -> NDArray | None:
    """Return where alpha hides the colour, if anywhere. Premultiplied colour is rightly black."""
    if page.alpha is None or page.storage.premultiplied or page.alpha.all():
        return None
    return page.alpha == 0


def with_nan(page: Page) -> NDArray:
    """Return the pixels, as floats with NaN in the gaps if there are any."""
    if (hidden := hidden_in(page)) is None and not has_nodata(page):
        return page.pixels
    pixels = nodata_to_nan(page)
    if hidden is not None:
        pixels[hidden] = np.nan
    return pixels


def put_back(page: Page, pixels: NDArray) -> Page:
    """Return the page with new pixels of its size, which this may change, and with its own gaps."""
    if (hidden := hidden_in(page)) is not None:
        pixels[hidden] = page.pixels[hidden]
    for channel in page.storage.further_alphas:
        pixels[..., channel] = page.pixels[..., channel]
    if (gaps := nodata_mask(page)) is None:
        return replace(page, pixels=pixels)
    np.copyto(pixels, page.pixels, where=gaps)
    return mark_nodata(replace(page, pixels=pixels), gaps)


def mark_resized(old: Page, new: Page, factor: float | None) -> Page:
    """Return the resized page with no data wherever the middle of a pixel had none."""
    from sparsecli.imaging.resampling import nearest  # It loads Pillow, which filters need not.

    gaps = nodata_mask(old)
    return new if gaps is None else mark_nodata(new, nearest(gaps, new.pixels.shape[:2], factor))


def spread_colour(page: Page) -> NDArray:
    """Return the pixels for resampling, which brings hidden ones to light. No-data is NaN.

    Hidden pixels take the colours around them. So do those that are all but hidden, as if colour
    were multiplied by alpha.
    """
    pixels, alpha = nodata_to_nan(page) if has_nodata(page) else page.pixels, page.alpha
    if alpha is None or page.storage.premultiplied or alpha.min() == alpha.max():
        return pixels
    out = np.empty_like(pixels)

    def spread(tile: tiling.Tile) -> None:
        planes = tile.read(np.moveaxis(pixels, -1, 0)).astype(np.float64)
        most = cover = tile.read(alpha)
        for _ in range(2 * _NEAR):
            wide = np.pad(most.T, [(1,), (0,)], "edge")
            most = np.maximum.reduce([wide[:-2], wide[1:-1], wide[2:]])
        finite, unseen = np.isfinite(planes), cover <= most * _FAINT
        filled = np.where(finite, fill_gaps(planes.copy(), unseen | ~finite), planes)
        out[tile.inner] = to_type(np.moveaxis(tile.trim(filled), 0, -1), out.dtype)

    run_all(spread, tiling.tiles(pixels.shape, _TILE_SIDE, REACH + _NEAR))
    return out
