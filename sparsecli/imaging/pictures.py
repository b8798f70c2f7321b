"""8-bit pictures for people to look at."""

import numpy as np
from numpy.typing import NDArray
from skimage.util import montage

from sparsecli.imaging.pixels import to_type
from sparsecli.runtime.limits import check_size

Picture = NDArray[np.uint8]
_LINE, _GAP = 32, 8
_SAMPLE_SIDE = 1024


def mosaic(tiles: NDArray, table: NDArray[np.int64], zoom: int) -> Picture:
    """Return (count, height, width, channels) tiles that span 0 to 1, between thin dark lines.

    `table` has the number of the tile in each place, or -1 for none.
    """
    _, height, width, channels = tiles.shape
    line = max(1, zoom // 3)
    check_size(pixels=table.size * (height * zoom + line) * (width * zoom + line))
    blank = np.full((1, height, width, channels), _LINE, np.uint8)
    placed = np.concatenate([to_type(tiles * 255, np.uint8), blank])[table.ravel()]
    large = placed.repeat(zoom, axis=1).repeat(zoom, axis=2)
    out = montage(
        large, [_LINE] * channels, grid_shape=table.shape, padding_width=line, channel_axis=3
    )
    return out[..., 0] if channels == 1 else out


def side_by_side(images: list[Picture]) -> Picture:
    """Return (height, width, channels) images of one height in a row, with white between them."""
    gap = np.full((len(images[0]), _GAP, images[0].shape[2]), 255, np.uint8)
    return np.hstack([part for image in images for part in (gap, image)][1:])


def around_mid_grey(values: NDArray) -> NDArray:
    """Return signed values stretched to span 0 to 1, but for a few outliers."""
    step = max(1, max(values.shape[:2]) // _SAMPLE_SIDE)
    reach = float(np.percentile(np.abs(values[::step, ::step]), 99.5))
    return 0.5 + values / (2 * reach or 1)
