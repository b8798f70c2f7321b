"""The size of a voxel, as an OME or ImageJ description gives it."""

import re
from contextlib import suppress

from sparsecli.io.metadata import imagej, ome
from sparsecli.io.metadata.record import Metadata

_MICRONS = {
    **dict.fromkeys(("um", "µm", "μm", "micron", "microns", r"\u00B5m", "&#181;m"), 1.0),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
}


def _side(metadata: Metadata, axis: str, series: int) -> float:
    text = metadata.description
    if ome.describes(text):
        facts = dict(re.findall(r"""\s(\w+)=["']([^"'<>]*)""", ome.series_in(text)[series]))
        name = f"PhysicalSize{axis}"
        return float(facts[name]) * _MICRONS[facts.get(f"{name}Unit", "um")]
    facts = imagej.fields_of(text)
    unit = _MICRONS[facts.get(f"{axis.lower()}unit") or facts["unit"]]
    if axis == "Z":  # ImageJ leaves out a spacing of 1.
        return abs(float(facts.get("spacing", 1))) * unit
    return unit / getattr(metadata.resolution, axis.lower())


def voxel_size(metadata: Metadata, axes: str, series: int = 0) -> tuple[float, ...] | None:
    """Return the sides in µm along some of Z, Y and X, or None if the file lacks one."""
    with suppress(KeyError, IndexError, ValueError, AttributeError, ZeroDivisionError):
        sides = tuple(_side(metadata, axis, series) for axis in axes)
        return sides if all(0 < side < 1e6 for side in sides) else None
    return None
