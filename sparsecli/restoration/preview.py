"""A picture of one region at several strengths, to choose from before a long run."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.imaging.pixels import size_of
from sparsecli.imaging.sheets import contact_sheet, draw_differences, draw_images
from sparsecli.imaging.tiling import ALIGNMENT, Tile, Window, tiles
from sparsecli.restoration.engine import restore
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.parallel import ordered_map

_STRENGTHS = (0.7, 1, 1.4, 2)
_SIDE = 256
# Detail is judged on the means of cells, in which little noise is left.
_CELL = 8


def parse_region(text: str) -> tuple[int, ...]:
    if not (match := re.fullmatch(r"(\d{1,9}), *(\d{1,9}), *([1-9]\d{,8}), *([1-9]\d{,8})", text)):
        raise OptionError(f"`region` must be like 100,50,256,256, not {verbatim(repr(text))}")
    return tuple(map(int, match.groups()))


def _window_of(region: tuple[int, ...], image: NDArray) -> Window:
    left, top, width, height = region
    if top + height > image.shape[0] or left + width > image.shape[1]:
        raise OptionError(f"`region` reaches outside the image, which is {size_of(image)}")
    return slice(top, top + height), slice(left, left + width)


def _detailed_window(image: NDArray) -> Window:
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


def draw_preview(task: Any, volume: Volume, region: tuple[int, ...] | None) -> NDArray[np.uint8]:
    """Return a region of a picture and each result, over what was taken away.

    The task is a `Denoising` or a `Deblurring`. It measures the whole picture, so this shows
    what a full run gives.
    """
    middle = len(volume) // 2
    planes, volume = volume.planes[middle], task.prepare(volume)
    image = np.moveaxis(planes[: volume.channels], 0, -1)
    window = _window_of(region, image) if region else _detailed_window(image)
    rows, columns = (slice(span.start - span.start % ALIGNMENT, span.stop) for span in window)
    parts = task.measure(volume)
    cutting = task.cutting(volume, parts)
    cutting = replace(cutting, tiles=[Tile(volume.size, (rows, columns), cutting.margin)])

    def result(strength: float) -> NDArray:
        stronger = replace(task, strength=strength * task.strength)
        planes = next(islice(restore(volume, stronger.plans(volume, parts), cutting), middle, None))
        return np.moveaxis(planes, 0, -1)[window].astype(np.float64)

    before, results = image[window].astype(np.float64), list(ordered_map(result, _STRENGTHS))
    with np.errstate(invalid="ignore"):
        taken = draw_differences([before - each for each in results])
    (top, bottom), (left, right) = ((span.start, span.stop) for span in window)
    where = f"region {left},{top},{right - left},{bottom - top}"
    captions = ["input", *(f"strength {each * task.strength:.3g}" for each in _STRENGTHS)]
    upper = list(zip(captions, draw_images([before, *results], volume.white), strict=True))
    return contact_sheet([upper, [(where, None), *(("removed", each) for each in taken)]])
