"""8-bit pictures for people to look at."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import to_type
from sparsecli.runtime.limits import check_size

Picture = NDArray[np.uint8]
_LINE, _GAP = 32, 8
_SAMPLE_SIDE = 1024


def mosaic(tiles: NDArray, across: int, zoom: int) -> Picture:
    """(count, height, width, channels) tiles that span 0 to 1, between thin dark lines."""
    count, height, width, channels = tiles.shape
    line, down = max(1, zoom // 3), -(-count // across)
    pitch = (height * zoom + line, width * zoom + line)
    check_size(pixels=down * pitch[0] * across * pitch[1])
    out = np.full((down * pitch[0] + line, across * pitch[1] + line, channels), _LINE, np.uint8)
    for number, tile in enumerate(to_type(tiles * 255, np.uint8)):
        top, left = np.multiply(divmod(number, across), pitch) + line
        large = tile.repeat(zoom, axis=0).repeat(zoom, axis=1)
        out[top : top + len(large), left : left + large.shape[1]] = large
    return out[..., 0] if channels == 1 else out


def side_by_side(images: list[Picture]) -> Picture:
    """(height, width, channels) images of one height, with white between them."""
    gap = np.full((len(images[0]), _GAP, images[0].shape[2]), 255, np.uint8)
    return np.hstack([part for image in images for part in (gap, image)][1:])


def around_mid_grey(values: NDArray) -> NDArray:
    """Signed values stretched to span 0 to 1, but for a few outliers."""
    step = max(1, max(values.shape[:2]) // _SAMPLE_SIDE)
    reach = float(np.percentile(np.abs(values[::step, ::step]), 99.5))
    return 0.5 + values / (2 * reach or 1)
