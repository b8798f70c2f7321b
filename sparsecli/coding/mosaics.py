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
_USUAL_WIDTH, _MAX_ZOOM = 768, 16
# Raw patches are drawn as they are if they lie within this of 0 to 1, and are not too dim.
_OVERSHOOT, _DIM = 0.01, 0.1


def draw_patches(patches: Patches, zoom: int | None, sort: bool, count: int | None) -> Picture:
    """Return a mosaic of an even sample of the patches."""
    total = len(patches.patches)
    if not total:
        raise SparsecliError("there are no patches to draw")
    rows = patches.patches[np.linspace(0, total - 1, min(count or _PATCHES, total), dtype=int)]
    planes = _as_planes(patches, _sort_rows(rows, None) if sort else rows)
    to_colours = _stretched_colours if patches.preprocessing.steps else _true_colours
    return _draw_cubes(to_colours(planes, patches.color_space), None, zoom)


def draw_atoms(dictionary: Dictionary, zoom: int | None, sort: bool, count: int | None) -> Picture:
    """Return a mosaic of the atoms, laid out by their penalty unless sorted or counted."""
    rows = dictionary.atoms
    table = None if sort or count else _arrangement(dictionary)
    if dictionary.preprocessing.unwhitening is not None:
        rows = rows @ dictionary.preprocessing.unwhitening
    rows = (_sort_rows(rows, dictionary.usage) if sort else rows)[:count]
    return _draw_cubes(
        _stretched_colours(_as_planes(dictionary, rows), dictionary.color_space), table, zoom
    )


def _arrangement(dictionary: Dictionary) -> NDArray[np.int64] | None:
    """Return the table of atoms' numbers, with −1 for a gap, that their penalty gave them."""
    if (table := dictionary.extras.get("arrangement")) is None:
        return None
    whole = require_array(table, (None, None), "arrangement").dtype.kind == "i" and table.size
    require(whole and -1 <= table.min() <= table.max() < len(dictionary.atoms), "arrangement")
    return table.astype(np.int64)


def _sort_rows(rows: NDArray, usage: NDArray | None) -> NDArray:
    """Return the rows by falling `usage`, or with none by falling contrast."""
    return rows[np.argsort(-(rows.std(axis=1) if usage is None else usage), kind="stable")]


def _as_planes(item: Layout, rows: NDArray) -> NDArray:
    """Return the rows as (channels, count, depth, height, width)."""
    side = math.isqrt(area := rows.shape[1] // item.channels)
    shape = item.patch_shape or ((side, side) if side**2 == area else (1, area))
    return rows.reshape(len(rows), item.channels, -1, *shape[-2:]).swapaxes(0, 1)


def _true_colours(planes: NDArray, space: str) -> NDArray:
    """Return the patches' own colours, stretched together only if they would not be visible."""
    colours = np.moveaxis(to_rgb(planes, space), 0, -1)
    low, high = colours.min(), colours.max()
    visible = low > -_OVERSHOOT and _DIM < high < 1 + _OVERSHOOT
    return colours if visible else (colours - low) / ((high - low) or 1)


def _stretched_colours(planes: NDArray, space: str) -> NDArray:
    """Return the patches' colours, each stretched around mid-grey."""
    changes = np.moveaxis(planes, 0, -1) @ directions_to_rgb(space).T
    peaks = np.abs(changes).max(axis=(1, 2, 3, 4), keepdims=True)
    return 0.5 + changes / np.where(peaks > 0, 2 * peaks, 1)


def _draw_cubes(cubes: NDArray, table: NDArray[np.int64] | None, zoom: int | None) -> Picture:
    """Return a mosaic of (count, depth, height, width, channels) cubes that span 0 to 1.

    A cube is drawn as a strip of its planes.
    """
    count, depth, height, width, _ = cubes.shape
    gap = 1 if depth > 1 else 0
    pitch = depth + gap
    if table is None:
        across = min(count, math.ceil(math.sqrt(count * height / (pitch * width))))
        table = np.pad(np.arange(count), (0, -count % across), constant_values=-1)
        table = table.reshape(-1, across)
    places = table[..., None] * depth + np.arange(pitch)
    places[(table[..., None] < 0) | (np.arange(pitch) == depth)] = -1
    places = places.reshape(len(table), -1)[:, : table.shape[1] * pitch - gap]
    zoom = zoom or int(np.clip(_USUAL_WIDTH // (places.shape[1] * width), 1, _MAX_ZOOM))
    return pictures.mosaic(cubes.reshape(-1, *cubes.shape[2:]), places, zoom)
