"""The coupled model: each small patch picks an atom, whose regression predicts the missing detail.

This is A+ (Timofte, De Smet and Van Gool, 2014), on the small image's own pixels. An atom stands
for its eight flips and turns too, so few need to be learned and stored.
"""

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError
from sparsecli.records.kinds import Matrix

SCALES = (2, 3, 4)
SIDE, FEATURE_SIDE = 7, 5
# The detail of each small pixel reaches this many large pixels into its neighbours.
OVERLAP = 2
ORIENTATIONS = 8
MOST_ATOMS = 1024
_WINDOW_WIDTH = 1.5


def require_scale(scale: object) -> None:
    if scale not in SCALES:
        raise OptionError(f"`scale` must be 2, 3 or 4, not {scale}")


def turns(side: int) -> NDArray[np.int64]:
    """Return the flips and turns of a square patch, as (8, side²) permutations."""
    square = np.arange(side**2).reshape(side, side)
    return np.stack([np.rot90(each, k).ravel() for each in (square, square.T) for k in range(4)])


def _feature_map() -> Matrix:
    """Return the map to each central pixel less the mean around it, tapered towards the edge."""
    inner = np.eye(SIDE)[:, 1:-1]
    blur = (np.roll(inner, 1, axis=0) + 2 * inner + np.roll(inner, -1, axis=0)) / 4
    window = np.exp(-0.5 * ((np.arange(FEATURE_SIDE) - FEATURE_SIDE // 2) / _WINDOW_WIDTH) ** 2)
    return ((np.kron(inner, inner) - np.kron(blur, blur)) * np.kron(window, window)).astype("f")


FEATURES = _feature_map()


def oriented(atoms: Matrix) -> Matrix:
    """Return rows of which `8·a + k` matches what atom `a` would in `patch[turns(side)[k]]`."""
    return atoms[:, np.argsort(turns(FEATURE_SIDE), axis=1)].reshape(-1, atoms.shape[1])
