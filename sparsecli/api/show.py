import math

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, require_at_least
from sparsecli.imaging import pictures
from sparsecli.imaging.color import directions_to_rgb, to_rgb
from sparsecli.patches.dictionaries import as_dictionary
from sparsecli.records.kinds import Dictionary, Layout, Patches
from sparsecli.records.validation import validate

_PATCHES = 1024
_USUAL_WIDTH = 768


def show(
    item: Dictionary | Patches | NDArray,
    *,
    zoom: int | None = None,
    sort: bool = False,
    count: int | None = None,
) -> NDArray[np.uint8]:
    """Draw atoms, or an even sample of `count` patches, as an 8-bit grey or RGB mosaic.

    Raw patches keep their colours. Atoms and preprocessed patches are each stretched around
    mid-grey. `sort` puts the most used atoms, or the patches of most contrast, first.
    """
    require_at_least(1, zoom=zoom, count=count)
    if isinstance(item, Layout) and not isinstance(item, Dictionary | Patches):
        raise SparsecliError(f"a dictionary or patches are wanted, not {item.kind}")
    if isinstance(item, Patches):
        if not (total := len(validate(item).patches)):
            raise SparsecliError("there are no patches to draw")
        sample = np.linspace(0, total - 1, min(count or _PATCHES, total), dtype=int)
        rows, usage = item.patches[sample], None
    else:
        item = as_dictionary(item)
        rows, usage = item.atoms, item.usage
        if item.preprocessing.unwhitening is not None:
            rows = rows @ item.preprocessing.unwhitening
    if sort:
        rows = rows[np.argsort(-(rows.std(axis=1) if usage is None else usage), kind="stable")]
    tiles = _tiles(item, rows[:count])
    across = math.ceil(math.sqrt(len(tiles) * tiles.shape[1] / tiles.shape[2]))
    zoom = zoom or int(np.clip(_USUAL_WIDTH // (across * tiles.shape[2]), 1, 16))
    return pictures.mosaic(tiles, min(across, len(tiles)), zoom)


def _tiles(item: Layout, rows: NDArray) -> NDArray:
    """(count, height, width, channels), from 0 to 1."""
    side = math.isqrt(area := rows.shape[1] // item.channels)
    shape = item.patch_shape or ((side, side) if side**2 == area else (1, area))
    planes = rows.reshape(len(rows), item.channels, *shape).swapaxes(0, 1)
    if isinstance(item, Patches) and not item.preprocessing.steps:
        colours = np.moveaxis(to_rgb(planes, item.color_space), 0, -1)
        low, high = colours.min(), colours.max()
        # Floats in other units, and dim 16-bit data, would not be visible as they are.
        visible = low > -0.01 and 0.1 < high < 1.01
        return colours if visible else (colours - low) / ((high - low) or 1)
    changes = np.moveaxis(planes, 0, -1) @ directions_to_rgb(item.color_space).T
    peaks = np.abs(changes).max(axis=(1, 2, 3), keepdims=True)
    return 0.5 + changes / np.where(peaks > 0, 2 * peaks, 1)
