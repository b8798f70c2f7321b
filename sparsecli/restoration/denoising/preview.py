"""A picture of one region at several strengths, to choose from before a long run."""

import re

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.imaging.pixels import size_of
from sparsecli.imaging.sheets import contact_sheet, draw_differences, draw_images
from sparsecli.imaging.tiling import Window, tiles
from sparsecli.restoration.denoising.denoiser import Denoiser, Part
from sparsecli.runtime.parallel import ordered_map

_STRENGTHS = (0.7, 1, 1.4, 2)
_SIDE = 256
# Detail is judged on the means of cells, in which little noise is left.
_CELL = 8


def parse_region(text: str) -> tuple[int, ...]:
    if not (match := re.fullmatch(r"(\d+), *(\d+), *([1-9]\d*), *([1-9]\d*)", text)):
        raise OptionError(f"`region` must be like 100,50,256,256, not {verbatim(repr(text))}")
    return tuple(map(int, match.groups()))


def window_of(region: tuple[int, ...], image: NDArray) -> Window:
    left, top, width, height = region
    if top + height > image.shape[0] or left + width > image.shape[1]:
        raise OptionError(f"`region` reaches outside the image, which is {size_of(image)}")
    return slice(top, top + height), slice(left, left + width)


def detailed_window(image: NDArray) -> Window:
    height, width = (min(_SIDE, side) for side in image.shape[:2])

    def detail(window: Window) -> float:
        sample = image[window][: height // _CELL * _CELL : 2, : width // _CELL * _CELL : 2]
        cells = sample.reshape(height // _CELL, _CELL // 2, width // _CELL, _CELL // 2, -1)
        with np.errstate(invalid="ignore"):
            steps = np.abs(np.diff(cells.mean(axis=(1, 3, 4), dtype=float)))
        return float(np.sqrt(steps[np.isfinite(steps)]).sum())

    corners = (
        (min(rows.start, image.shape[0] - height), min(columns.start, image.shape[1] - width))
        for rows, columns in (tile.inner for tile in tiles(image.shape, _SIDE))
    )
    windows = [(slice(top, top + height), slice(left, left + width)) for top, left in corners]
    return max(windows, key=detail) if min(height, width) >= _CELL else windows[0]


def draw_preview(
    denoiser: Denoiser, image: NDArray, parts: list[Part], window: Window, white: float | None
) -> NDArray[np.uint8]:
    """The input and each result, over what was taken away. `parts` are of the whole image."""
    before, pipelines = image[window].astype(np.float64), list(denoiser.pipelines(parts))

    def restored(strength: float) -> NDArray:
        after = before.copy()
        for channels, pipeline in pipelines:
            tile = pipeline.tile_at(window)
            after[..., channels] = tile.trim(pipeline.restored(tile, strength))
        return after

    results = list(ordered_map(restored, _STRENGTHS))
    with np.errstate(invalid="ignore"):
        taken = draw_differences([before - each for each in results])
    (top, bottom), (left, right) = ((span.start, span.stop) for span in window)
    region = f"region {left},{top},{right - left},{bottom - top}"
    captions = ["input", *(f"strength {each * denoiser.strength:.3g}" for each in _STRENGTHS)]
    upper = list(zip(captions, draw_images([before, *results], white), strict=True))
    return contact_sheet([upper, [(region, None), *(("removed", each) for each in taken)]])
