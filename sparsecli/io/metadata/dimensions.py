"""What an ImageJ, OME or tifffile description says that a file's pages run along."""

import json
import math
import re
from contextlib import suppress
from itertools import combinations

from sparsecli.imaging.axes import PlaneAxes, count_planes
from sparsecli.io.image import Page
from sparsecli.io.metadata import imagej, ome

_IMAGEJ = {"T": "frames", "Z": "slices", "C": "channels"}
# tifffile's letters for what is no step in time or space: channels, samples and wavelengths.
_CHANNELS, _UNNAMED = "CSE", "Q"


def _lengths(text: str, names: dict[str, str]) -> dict[str, int]:
    """Return the length that the text gives each axis, under the name that it has there."""
    found = {x: re.search(rf"""\b{name}=["']?(\d{{1,9}})""", text) for x, name in names.items()}
    return {axis: int(size[1]) for axis, size in found.items() if size}


def _ome_axes(text: str, samples: int) -> PlaneAxes:
    order = re.search(r"""DimensionOrder=["']XY([TZC]{3})""", text)
    lengths = _lengths(text, {x: f"Size{x}" for x in (order[1] if order else "CZT")[::-1]})
    lengths["C"] = lengths.get("C", 1) // samples  # OME counts each colour as a channel.
    return tuple(each for each in lengths.items() if each[1] > 1)


def _part_of_set(axes: PlaneAxes, count: int) -> PlaneAxes:
    """Return the axes within one of a set of files. If that is in doubt, pages stand alone."""
    parts = (part for size in (1, 2) for part in combinations(axes, size))
    fitting = [part for part in parts if count_planes(part) == count]
    if len(fitting) == 1:
        return fitting[0]
    return (("C", count),) if "C" in dict(axes) and count > 1 else ()


def read_shape_note(page: Page) -> tuple[str, list[int]]:
    """Return the axes and the shape in tifffile's description. Both are empty if it has none."""
    with suppress(ValueError, TypeError, KeyError, RecursionError, OverflowError):
        facts = json.loads(page.metadata.description or page.storage.tiff.shape_note)
        shape, axes = list(map(int, facts["shape"])), str(facts.get("axes", "")).upper()
        named = len(axes) == len(shape) and max(map(axes.count, "TZ")) < 2
        if min(shape) > 0:
            return axes if named else _UNNAMED * len(shape), shape
    return "", []


def _tifffile_axes(page: Page) -> PlaneAxes:
    axes, shape = read_shape_note(page)
    size = math.prod(page.storage.tiff.described_shape)
    start = next((at for at in range(len(shape) - 2, -1, -1) if math.prod(shape[at:]) == size), 0)
    return tuple(zip(axes[:start], shape[:start], strict=True))


def _name_axes(axes: PlaneAxes) -> PlaneAxes:
    """Return the axes as T, Z and C. The fastest unnamed one is Z, the next T, and any more C."""
    free = [each for each in "TZ" if each not in dict(axes)]

    def name(axis: str, length: int) -> str:
        if axis in "TZ":
            return axis
        return free.pop() if free and axis not in _CHANNELS and length > 1 else "C"

    return tuple(reversed([(name(axis, length), length) for axis, length in reversed(axes)]))


def read_axes(first: Page, count: int) -> PlaneAxes:
    """Return the axes that `count` pages like the first run along, by its description."""
    text = first.metadata.description
    # The axis along which the pages run that the description leaves over.
    outer = "T" if first.storage.timing else _UNNAMED
    axes: PlaneAxes
    if ome.describes(text):
        series = [_ome_axes(each, first.n_samples) for each in ome.series_in(text)]
        axes = series[0] if len(set(series)) == 1 else ()
        # Each series is another place, and so stands alone like a channel.
        outer = "C" if len(series) > 1 else outer
        if count_planes(axes) > count:
            axes = _part_of_set(axes, count)
    elif imagej.describes(text):
        axes = tuple(each for each in _lengths(text, _IMAGEJ).items() if each[1] > 1)
    else:
        axes = _tifffile_axes(first)
    repeats, left = divmod(count, count_planes(axes))
    if left:
        axes, repeats = (), count
    if repeats > 1:
        axes = ((outer, repeats), *axes)
    return _name_axes(axes)


def read_series(first: Page, count: int) -> tuple[PlaneAxes, ...]:
    """Return the axes of each series, if the description divides `count` pages among several."""
    text = first.metadata.description
    series = ome.axes_by_series(text) if ome.describes(text) else ()
    return series if len(series) > 1 and sum(map(count_planes, series)) == count else ()
