"""Small planes are laid side by side, since each call of a model has a cost of its own."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.tiling import ALIGNMENT
from sparsecli.runtime.parallel import spans

_LARGEST_AREA, _WIDTH, _RIM = 64 * 64, 1024, 4


def capacity(size: tuple[int, ...]) -> int:
    """Return how many planes of this height and width go on one sheet."""
    height, width = size[-2:]
    return max(1, _WIDTH // width) if height * width <= _LARGEST_AREA else 1


def spans_of(planes: NDArray) -> list[slice]:
    """Return the planes of each sheet."""
    return spans(len(planes), capacity(planes.shape))


def lay_out(planes: NDArray) -> NDArray:
    """Return a sheet. Each plane has a mirrored rim, which keeps it apart from the next."""
    if len(planes) == 1:
        return planes[0]
    rims = [*[(0, 0)] * (planes.ndim - 1), (_RIM, _RIM + -planes.shape[-1] % ALIGNMENT)]
    return np.concatenate(np.pad(planes, rims, "reflect"), axis=-1)


def cut_up(sheet: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return the planes, of this count and width, that `lay_out` would make this sheet of."""
    if shape[0] == 1:
        return sheet[None]
    return np.stack(np.split(sheet, shape[0], axis=-1))[..., _RIM : _RIM + shape[-1]]
