"""Zeiss's CZI, through pylibCZIrw, which puts a mosaic's tiles together. A scene is a series."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from numpy.typing import NDArray
from pylibCZIrw.czi import CziReader

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format
from sparsecli.io.formats.microscopes import series_by_place
from sparsecli.io.image import Image
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.series import Series, image_of, make_outlines
from sparsecli.runtime.limits import check_size

_LETTERS = {axis: axis for axis in "TZC"}
_LEAST_COVER = 1e-3
_TYPES = {
    "Gray8": ("uint8", 1),
    "Gray16": ("uint16", 1),
    "Gray32Float": ("float32", 1),
    "Bgr24": ("uint8", 3),
    "Bgr48": ("uint16", 3),
    "Bgr96Float": ("float32", 3),
}


def _describe(file: CziReader) -> Layout:
    """Return the steps along the axes, and the channels' names."""
    root = ElementTree.fromstring(file.raw_metadata)
    distances = root.iterfind("Metadata/Scaling/Items/Distance")
    steps = {x.get("Id", ""): float(x.findtext("Value") or 0) * 1e6 for x in distances}
    axes = "Metadata/Information/Image/Dimensions"
    steps = {axis: steps.get(axis, 0) for axis in "XYZ"}
    steps["T"] = float(root.findtext(f"{axes}/T/Positions/Interval/Increment") or 0)
    names = [each.get("Name", "") for each in root.iterfind(f"{axes}/Channels/Channel")]
    return Layout((), steps, names)


def _indices(file: CziReader) -> dict[str, Sequence[int]]:
    bounds = file.total_bounding_box.items()
    return {axis: range(*span) for axis, span in bounds if axis not in "XY"}


def _scene(
    file: CziReader, whole: Layout, scene: int | None, box: Any, kind: str
) -> Iterator[Series]:
    """Yield the series of a scene's channels that have this kind of pixel."""
    indices = _indices(file)
    indices["C"] = [channel for channel, own in file.pixel_types.items() if own == kind]

    def read(place: dict[str, int], rows: slice) -> NDArray:
        plane = {axis: indices[axis][at] for axis, at in place.items()}
        roi = (box.x, box.y + rows.start, box.w, rows.stop - rows.start)
        return file.read(roi, plane, scene)[..., ::-1]  # Colour is BGR.

    names, (dtype, samples) = whole.channels, _TYPES[kind]
    channels = [names[channel] for channel in indices["C"] if channel < len(names)]
    layout = Layout((), whole.steps, channels, "" if scene is None else f"Scene {scene}")
    [outline] = make_outlines((box.h, box.w, samples), dtype, 1)
    sizes = {axis: len(each) for axis, each in indices.items()}
    return series_by_place(sizes, _LETTERS, layout, outline, read)


def _require_tiles(file: CziReader, pixels: int) -> None:
    """One tile with a damaged place would make a huge and empty mosaic."""
    stored = 0

    def count(_: int, tile: Any) -> bool:
        nonlocal stored
        stored += tile.physicalSize.w * tile.physicalSize.h
        return True

    file.enumerate_subblocks(count)
    if stored < _LEAST_COVER * pixels:
        raise SparsecliError("the CZI file's tiles cover next to none of it; it is damaged")


def _open(path: Path, axes: str | None) -> Image:
    file = CziReader(str(path))
    check_size(pages=math.prod(map(len, _indices(file).values())))
    scenes = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    whole, kinds = _describe(file), dict.fromkeys(file.pixel_types.values())
    series = [
        x
        for at, box in scenes.items()
        for kind in kinds
        for x in _scene(file, whole, at, box, kind)
    ]
    _require_tiles(
        file, sum(len(x.outlines) * math.prod(x.outlines[0].pixels.shape[:2]) for x in series)
    )
    return image_of(series, "czi", axes)


CZI = Format(open=_open)
