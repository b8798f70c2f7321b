"""What an ImageJ, OME or tifffile description says that a file's pages run along."""

import json
import math
import re
from contextlib import suppress

from sparsecli.imaging.axes import PlaneAxes
from sparsecli.io.image import AXES, Page
from sparsecli.io.metadata import imagej, ome

_IMAGEJ = {"T": "frames", "Z": "slices", "C": "channels"}
# tifffile's letters for what is no step in time or space: channels, samples and wavelengths.
_CHANNELS, _UNNAMED = "CSE", "Q"


def _lengths(text: str, names: dict[str, str]) -> dict[str, int]:
    found = {x: re.search(rf"""\b{name}=["']?(\d{{1,9}})""", text) for x, name in names.items()}
    return {axis: int(size[1]) for axis, size in found.items() if size}


def _of_series(text: str, samples: int) -> PlaneAxes:
    order = re.search(r"""DimensionOrder=["']XY([TZC]{3})""", text)
    lengths = _lengths(text, {x: f"Size{x}" for x in (order[1] if order else "CZT")[::-1]})
    lengths["C"] = lengths.get("C", 1) // samples  # OME counts each colour as a channel.
    return tuple(each for each in lengths.items() if each[1] > 1)


def shaped_in(page: Page) -> tuple[str, list[int]]:
    """The axes and the shape in tifffile's description, if there is one."""
    with suppress(ValueError, TypeError, KeyError, RecursionError, OverflowError):
        facts = json.loads(page.metadata.get(AXES) or page.hints["shaped"])
        shape, axes = list(map(int, facts["shape"])), str(facts.get("axes", "")).upper()
        named = len(axes) == len(shape) and max(map(axes.count, "TZ")) < 2
        if min(shape) > 0:
            return axes if named else _UNNAMED * len(shape), shape
    return "", []


def _of_shaped(page: Page) -> PlaneAxes:
    axes, shape = shaped_in(page)
    size = math.prod(page.hints.get("described", ()))
    start = next((at for at in range(len(shape) - 2, -1, -1) if math.prod(shape[at:]) == size), 0)
    return tuple(zip(axes[:start], shape[:start], strict=True))


def _named(axes: PlaneAxes) -> PlaneAxes:
    """The fastest unnamed axis counts as Z and the next as T. Any more are like channels."""
    free = [each for each in "TZ" if each not in dict(axes)]

    def name(axis: str, length: int) -> str:
        if axis in "TZ":
            return axis
        return free.pop() if free and axis not in _CHANNELS and length > 1 else "C"

    return tuple(reversed([(name(axis, length), length) for axis, length in reversed(axes)]))


def described_axes(first: Page, count: int) -> PlaneAxes:
    """For `count` pages of one size, in the letters T, Z and C."""
    text, rest = first.metadata.get(AXES, ""), "T" if "duration" in first.hints else _UNNAMED
    axes: PlaneAxes
    if ome.describes(text):
        samples = first.pixels.shape[2] + (first.alpha is not None)
        series = [_of_series(each, samples) for each in ome.series_in(text)]
        # Each series is another place, and so stands alone like a channel.
        axes, rest = series[0] if len(set(series)) == 1 else (), "C" if series[1:] else rest
    elif imagej.describes(text):
        axes = tuple(each for each in _lengths(text, _IMAGEJ).items() if each[1] > 1)
    else:
        axes = _of_shaped(first)
    repeats, left = divmod(count, math.prod(length for _, length in axes))
    if left:
        axes, repeats = (), count
    return _named(((rest, repeats),) * (repeats > 1) + axes)
