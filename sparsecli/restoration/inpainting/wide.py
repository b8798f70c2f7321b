"""Texture for each wide hole of an image, in any type and units."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging import tiling
from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.filling import REACH
from sparsecli.imaging.pixels import to_type
from sparsecli.restoration.inpainting.places import deep_in, regions
from sparsecli.restoration.inpainting.texture import textured
from sparsecli.restoration.masks import Mask, dilated
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map

# Patches are sought this far from a hole: so many times its width, but within these bounds.
_WIDTHS, _NEAREST, _FARTHEST = 2, 160, 600
# A round hole's rim lies so far from its deep pixels.
_RIM = REACH + 2


def add_texture(image: NDArray, holes: Mask, unknown: Mask, seed: int) -> None:
    """In place, where the `holes` have been filled smoothly. Narrow ones need no more."""
    if (deep := deep_in(holes, REACH)) is None:
        return

    def refilled(window: tiling.Window) -> tuple[tiling.Window, Mask, NDArray | None]:
        margin = min(max(_WIDTHS * min(deep[window].shape), _NEAREST), _FARTHEST)
        tile = tiling.Tile(deep.shape, window, margin, 0)
        seen, own = tile.outer, np.zeros_like(deep[tile.outer])
        tile.trim(own)[...] = deep[window]
        own = dilated(own, _RIM) & holes[seen]
        # Repaired scratches are good enough to copy.
        barred = dilated(~dilated(~unknown[seen], REACH), _RIM) & unknown[seen]
        if barred.all():
            return seen, own, None
        known = image[seen][~barred]
        low, high = (each(known, axis=0).astype(np.float64) for each in (np.min, np.max))
        unit, axes = (high - low).max() or 1, opponent_axes(len(low))
        planes = mix(axes, np.moveaxis((image[seen] - low) / unit, -1, 0).astype(np.float32))
        if (filled := textured(planes, own, barred, np.random.default_rng(seed))) is None:
            return seen, own, None
        values = mix(axes.T, filled[:, own]).T * unit + low
        return seen, own, to_type(values.clip(low, high), image.dtype)

    # All are found before any is written, so that the number of threads changes nothing.
    for seen, own, values in list(ordered_map(refilled, regions(deep))):
        if values is None:
            listener().warn("a hole has no whole 8×8 patch near it to copy, so its fill is smooth")
        else:
            image[seen][own] = values
