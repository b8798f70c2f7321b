"""Atoms and patches as pictures."""

import math

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.imaging import pictures
from sparsecli.imaging.color import directions_to_rgb, to_rgb
from sparsecli.imaging.pictures import Picture
from sparsecli.records.kinds import Dictionary, Layout, Patches
from sparsecli.records.validation import require, require_array

_PATCHES = 1024
_USUAL_WIDTH, _MOST_ZOOM = 768, 16
# Raw patches are drawn as they are if they lie within this of 0 to 1, and are not too dim.
_OVERSHOOT, _DIM = 0.01, 0.1


def of_patches(patches: Patches, zoom: int | None, sort: bool, count: int | None) -> Picture:
    if not (total := len(patches.patches)):
        raise SparsecliError("there are no patches to draw")
    rows = patches.patches[np.linspace(0, total - 1, min(count or _PATCHES, total), dtype=int)]
    planes = _planes(patches, _most_first(rows, None) if sort else rows)
    raw = not patches.preprocessing.steps
    return _drawn((_as_they_are if raw else _stretched)(planes, patches.color_space), None, zoom)


def of_atoms(dictionary: Dictionary, zoom: int | None, sort: bool, count: int | None) -> Picture:
    rows, table = dictionary.atoms, None if sort or count else _structure(dictionary)
    if dictionary.preprocessing.unwhitening is not None:
        rows = rows @ dictionary.preprocessing.unwhitening
    rows = (_most_first(rows, dictionary.usage) if sort else rows)[:count]
    return _drawn(_stretched(_planes(dictionary, rows), dictionary.color_space), table, zoom)


def _structure(dictionary: Dictionary) -> NDArray[np.int64] | None:
    """The table of atoms' numbers, with −1 for a gap, in which their penalty lays them out."""
    if (table := dictionary.extras.get("arrangement")) is None:
        return None
    whole = require_array(table, (None, None), "arrangement").dtype.kind == "i" and table.size
    require(whole and -1 <= table.min() <= table.max() < len(dictionary.atoms), "arrangement")
    return table.astype(np.int64)


def _most_first(rows: NDArray, usage: NDArray | None) -> NDArray:
    return rows[np.argsort(-(rows.std(axis=1) if usage is None else usage), kind="stable")]


def _planes(item: Layout, rows: NDArray) -> NDArray:
    """(channels, count, depth, height, width)."""
    side = math.isqrt(area := rows.shape[1] // item.channels)
    shape = item.patch_shape or ((side, side) if side**2 == area else (1, area))
    return rows.reshape(len(rows), item.channels, -1, *shape[-2:]).swapaxes(0, 1)


def _as_they_are(planes: NDArray, space: str) -> NDArray:
    colours = np.moveaxis(to_rgb(planes, space), 0, -1)
    low, high = colours.min(), colours.max()
    visible = low > -_OVERSHOOT and _DIM < high < 1 + _OVERSHOOT
    return colours if visible else (colours - low) / ((high - low) or 1)


def _stretched(planes: NDArray, space: str) -> NDArray:
    changes = np.moveaxis(planes, 0, -1) @ directions_to_rgb(space).T
    peaks = np.abs(changes).max(axis=(1, 2, 3, 4), keepdims=True)
    return 0.5 + changes / np.where(peaks > 0, 2 * peaks, 1)


def _drawn(cubes: NDArray, table: NDArray[np.int64] | None, zoom: int | None) -> Picture:
    """(count, depth, height, width, channels), from 0 to 1. A cube is a strip of its planes."""
    count, depth, height, width, _ = cubes.shape
    pitch = depth + (depth > 1)
    if table is None:
        across = min(count, math.ceil(math.sqrt(count * height / (pitch * width))))
        table = (
            np.append(np.arange(count), [-1] * (-count % across)).reshape(-1, across).astype(int)
        )
    places = table[..., None] * depth + np.arange(pitch)
    places[(table[..., None] < 0) | (np.arange(pitch) == depth)] = -1
    places = places.reshape(len(table), -1)[:, : table.shape[1] * pitch - (depth > 1)]
    zoom = zoom or int(np.clip(_USUAL_WIDTH // (places.shape[1] * width), 1, _MOST_ZOOM))
    return pictures.mosaic(cubes.reshape(-1, *cubes.shape[2:]), places, zoom)
