"""A series' axes, voxel size and channel names. As OME-XML they pass from any format to any."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.axes import PlaneAxes, count_planes
from sparsecli.io.image import Page
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.dimensions import read_axes
from sparsecli.io.metadata.voxels import voxel_size

_SCHEMA, _CREATOR = "http://www.openmicroscopy.org/Schemas/OME/2016-06", "sparsecli"
_SECONDS = r' TimeIncrement="([0-9.e+-]+)"(?![^<>]*TimeIncrementUnit="(?!s"))'


@dataclass(frozen=True)
class Layout:
    """`steps` are in µm along X, Y and Z, and in seconds along T. Some may be unknown."""

    axes: PlaneAxes = ()
    steps: Mapping[str, float] = field(default_factory=dict)
    channels: Sequence[str] = ()
    name: str = ""

    @classmethod
    def of(cls, pages: Sequence[Page]) -> "Layout":
        """Return what the first page's description says of these pages."""
        metadata = pages[0].metadata
        sides = {axis: voxel_size(metadata, axis) for axis in "XYZ"}
        steps = {axis: side[0] for axis, side in sides.items() if side}
        if seconds := re.search(_SECONDS, metadata.description):
            steps["T"] = float(seconds[1])
        return cls(read_axes(pages[0], len(pages)), steps, ome.channel_names(metadata.description))

    def length(self, letter: str) -> int:
        return count_planes(tuple(each for each in self.axes if each[0] == letter))

    def places(self, order: str) -> NDArray:
        """Return the place of each plane in a file whose axes are in this order."""
        ranks = np.argsort([order.index(letter) for letter, _ in self.axes], kind="stable")
        numbers = np.arange(count_planes(self.axes)).reshape([n for _, n in self.axes])
        return np.argsort(numbers.transpose(ranks), axis=None)


def is_ours(description: str) -> bool:
    """Return whether a description says no more than layouts do."""
    return f' Creator="{_CREATOR}"' in description


def _text(name: object) -> str:
    return "".join(each if each.isprintable() else " " for each in str(name))


def _add_series(root: Element, number: int, start: int, layout: Layout, first: Page) -> None:
    height, width, samples = first.pixels.shape
    dtype = first.pixels.dtype.name
    order = dict.fromkeys([*(letter for letter, _ in reversed(layout.axes)), *"ZCT"])
    facts = {"ID": f"Pixels:{number}", "DimensionOrder": "XY" + "".join(order)}
    facts |= {"Type": ome.TYPES.get(dtype, dtype), "SizeX": str(width), "SizeY": str(height)}
    facts |= {f"Size{x}": str(layout.length(x) * (samples if x == "C" else 1)) for x in "CZT"}
    if samples > 1:
        facts["Interleaved"] = "true"
    for axis, step in layout.steps.items():
        if 0 < step < np.inf:
            facts["TimeIncrement" if axis == "T" else f"PhysicalSize{axis}"] = f"{step:.12g}"
    image = SubElement(root, "Image", ID=f"Image:{number}", Name=_text(layout.name))
    pixels = SubElement(image, "Pixels", facts)
    for at in range(layout.length("C")):
        channel = SubElement(pixels, "Channel", ID=f"Channel:{number}:{at}")
        channel.set("SamplesPerPixel", str(samples))
        if len(layout.channels) == layout.length("C") and layout.channels[at]:
            channel.set("Name", _text(layout.channels[at]))
    SubElement(pixels, "TiffData", IFD=str(start), PlaneCount=str(count_planes(layout.axes)))


def describe(series: Sequence[tuple[Layout, Page]]) -> str:
    """Return the OME-XML of these series, each with its first page, if there is anything to say."""
    if len(series) == 1 and not (series[0][0].axes or series[0][0].steps):
        return ""
    root, start = Element("OME", xmlns=_SCHEMA, Creator=_CREATOR), 0
    for number, (layout, first) in enumerate(series):
        _add_series(root, number, start, layout, first)
        start += count_planes(layout.axes)
    return '<?xml version="1.0" encoding="UTF-8"?>' + tostring(root).decode()
