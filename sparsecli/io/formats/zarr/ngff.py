"""OME-Zarr's attributes: an image's axes, and the scale and the place of each level."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.axes import PlaneAxes
from sparsecli.imaging.pixels import value_range
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.metadata.record import Header
from sparsecli.io.series import fold_axes

Json = dict[str, Any]
_TRANSFORMS = "coordinateTransformations"
_TYPES = {"t": "time", "c": "channel"}
# In µm, and in seconds.
_UNITS = {
    "angstrom": 1e-4, "nanometer": 1e-3, "micrometer": 1, "millimeter": 1e3, "centimeter": 1e4,
    "meter": 1e6, "millisecond": 1e-3, "second": 1, "minute": 60, "hour": 3600,
}  # fmt: skip
_TOP_SIDE = 1024


@dataclass
class Plan:
    """An image in a Zarr folder, less its pixels. It has no `levels` if it is a plain array."""

    path: str
    attributes: Json
    shape: list[int]
    names: list[str] | None
    levels: list[list[int]]  # the shape of each
    level_attributes: list[Json] = field(default_factory=list)
    dtype: str = ""
    fill: float | None = 0  # the value of a missing chunk


def ome_part(attributes: Json) -> Json:
    """Return what OME-Zarr defines, which version 0.5 keeps under one key."""
    return attributes.get("ome", attributes)


def multiscale_of(attributes: Json) -> Json:
    return (ome_part(attributes).get("multiscales") or [{}])[0]


def _transform(holder: Json, kind: str, default: float, ndim: int) -> NDArray:
    found = (each[kind] for each in holder.get(_TRANSFORMS, ()) if kind in each)
    return np.array(next(found, [default] * ndim), float)


def _axes(plan: Plan) -> list[Json]:
    unnamed = ("tczyx" if plan.levels else "ccctzyx")[-len(plan.shape) :]
    axes = multiscale_of(plan.attributes).get("axes") or plan.names or unnamed
    return [each if isinstance(each, dict) else {"name": each} for each in axes]


def ends_in_a_plane(plan: Plan) -> bool:
    """Return whether neither of the last two axes is time or channels, as the standard asks."""
    last = ((x.get("type"), str(x["name"]).lower()) for x in _axes(plan)[-2:])
    return not any(
        kind in _TYPES.values() or name in (*_TYPES, *_TYPES.values()) for kind, name in last
    )


def level_paths(plan: Plan, every: bool = False) -> list[str]:
    """Return those of the image's own pyramid, or of `every` one that its group has."""
    multiscales = ome_part(plan.attributes)["multiscales"][: None if every else 1]
    paths = (x["path"] for each in multiscales for x in each["datasets"])
    return [f"{plan.path}/{path}".strip("/") for path in paths]


def read_layout(plan: Plan) -> Layout:
    multiscale, axes, ndim = multiscale_of(plan.attributes), _axes(plan), len(plan.shape)
    letters = [_letter(each) for each in axes[:-2]]
    first = multiscale.get("datasets", [{}])[0]
    scale = _transform(first, "scale", 1, ndim) * _transform(multiscale, "scale", 1, ndim)
    units = [_UNITS.get(each.get("unit", ""), 0) for each in axes]
    steps = {
        x: float(step)
        for x, step in zip([*letters, "Y", "X"], scale * units, strict=True)
        if x != "C" and step
    }
    channels = ome_part(plan.attributes).get("omero", {}).get("channels", [])
    along: PlaneAxes = fold_axes(zip(letters, plan.shape, strict=False))
    return Layout(
        along,
        steps,
        [each.get("label", "") for each in channels],
        multiscale.get("name") or plan.path,
    )


def _letter(axis: Json) -> str:
    name = str(axis["name"]).lower()
    return {"time": "T", "space": "Z"}.get(
        axis.get("type") or {"t": "time", "z": "space"}.get(name, name), "C"
    )


def new_plan(layout: Layout, size: Sequence[int], samples: int) -> Plan:
    """Return the plan of version 0.5 for an image of another format. Colours become channels."""
    lengths = {axis: layout.length(axis) * (samples if axis == "C" else 1) for axis in "TCZ"}
    lengths = {axis: n for axis, n in lengths.items() if n > 1} | dict(zip("YX", size, strict=True))
    axes = [{"name": x.lower(), "type": _TYPES.get(x.lower(), "space")} for x in lengths]
    for axis, letter in zip(axes, lengths, strict=True):
        if letter in layout.steps:
            axis["unit"] = "second" if letter == "T" else "micrometer"
    scale, levels, datasets = [layout.steps.get(x, 1.0) for x in lengths], [[*lengths.values()]], []
    while max(levels[-1][-2:]) > _TOP_SIDE:
        levels.append([*levels[-1][:-2], *(-(-side // 2) for side in levels[-1][-2:])])
    for level in range(len(levels)):
        steps = [*scale[:-2], *(step * 2**level for step in scale[-2:])]
        transforms = [
            {"type": "scale", "scale": steps},
            {"type": "translation", "translation": [0.0] * len(steps)},
        ]
        datasets.append({"path": str(level), _TRANSFORMS: transforms})
    ome: Json = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    names = ("red", "green", "blue") if samples == 3 == lengths.get("C") else layout.channels
    if any(names) and len(names) == lengths.get("C", 1):
        colours = ("FF0000", "00FF00", "0000FF") if samples == 3 else ("FFFFFF",) * len(names)
        ome["omero"] = {
            "channels": [{"label": x, "color": c} for x, c in zip(names, colours, strict=True)]
        }
    return Plan("", {"ome": ome}, levels[0], [x.lower() for x in lengths], levels)


def reductions(plan: Plan) -> list[NDArray]:
    """Return the whole factors by which each level is smaller than the one before it."""
    datasets, ndim = multiscale_of(plan.attributes)["datasets"], len(plan.shape)
    scales = [_transform(x, "scale", 0, ndim) for x in datasets]
    steps = np.array(scales) if np.all(scales) else 1 / np.array(plan.levels)
    return list(np.rint(steps[1:] / steps[:-1]).clip(1).astype(int))


def move_levels(plan: Plan, own: Header) -> None:
    """Give each level the scale and the place of means of the first, which has been zoomed."""
    multiscale, ndim = multiscale_of(plan.attributes), len(plan.shape)
    datasets, factors = (
        multiscale["datasets"],
        np.cumprod([np.ones(ndim), *reductions(plan)], axis=0),
    )
    del ome_part(plan.attributes)["multiscales"][1:]
    if _TRANSFORMS not in datasets[0]:  # Before version 0.4.
        return
    scale, origin = (
        _transform(datasets[0], *each, ndim) for each in (("scale", 1), ("translation", 0))
    )
    has_places = own.is_zoomed or any(len(each[_TRANSFORMS]) > 1 for each in datasets)
    origin[-2:] += scale[-2:] * own.shift[::-1]
    scale[-2:] /= own.zoom[::-1]
    for dataset, factor in zip(datasets, factors, strict=True):
        dataset[_TRANSFORMS] = [{"type": "scale", "scale": (scale * factor).tolist()}]
        if has_places:
            place = (origin + scale * (factor - 1) / 2).tolist()
            dataset[_TRANSFORMS].append({"type": "translation", "translation": place})


def set_windows(plan: Plan, own: Header, coarsest: Any) -> None:
    """Keep each channel's display window on the same values. One with none spans a middle plane."""
    channels = ome_part(plan.attributes).get("omero", {}).get("channels", [])
    for number, channel in enumerate(channels):
        if own.calibration is None or "window" not in channel:
            outer = zip(_axes(plan), coarsest.shape[:-2], strict=False)
            plane = coarsest[
                *(min(number, n - 1) if _letter(x) == "C" else n // 2 for x, n in outer), :, :
            ]
            low, high = value_range(plane).tolist()
            channel["window"] = {"min": low, "max": high, "start": low, "end": high}
        elif own.calibration != (1, 0):
            slope, intercept = own.calibration
            channel["window"] = {
                key: (x - intercept) / slope for key, x in channel["window"].items()
            }
