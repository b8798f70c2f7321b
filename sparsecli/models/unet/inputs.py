"""What the denoising network is shown: planes of 2×2 cells, and a few numbers about the noise.

It sees differences between pixels in units of the local noise, never the pixels themselves. So it
works alike at any offset and scale, and in the bright and the faint parts of one image.
"""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.noise.description import Noise, Traits
from sparsecli.noise.spectrum import N_BANDS
from sparsecli.records.kinds import Matrix

# An orthonormal transform of a cell's four pixels: their sum, and three differences.
HAAR = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]).astype(np.float32) / 2
# In σ. Next to a higher edge than this, noise hardly shows.
_HIGHEST_EDGE = 32
# The distance from black or white, in σ, at which a cell's nearness to it has fallen by half.
_NEAR = 4


def feature_count(channels: int) -> int:
    """Return the number of planes. It is even, since the kernel takes planes in pairs."""
    count = 9 * channels + 2
    return count + count % 2


def condition_count(channels: int) -> int:
    return channels * (N_BANDS**2 + 1) + len(Traits._fields) + 1


def to_cells(planes: NDArray) -> Matrix:
    """Return the (4, colours, rows, columns) Haar transform of planes, in opponent colours."""
    colours = mix(opponent_axes(len(planes)), planes)
    return mix(HAAR, np.stack([colours[:, y::2, x::2] for y, x in np.ndindex(2, 2)]))


def from_cells(cells: Matrix) -> Matrix:
    """Return the planes that `to_cells` would turn into these cells."""
    _, channels, rows, columns = cells.shape
    planes = np.empty((channels, 2 * rows, 2 * columns), np.float32)
    for (y, x), pixels in zip(np.ndindex(2, 2), mix(HAAR.T, cells), strict=True):
        planes[:, y::2, x::2] = pixels
    return mix(opponent_axes(channels).T, planes)


def _sum_over_cells(planes: NDArray) -> NDArray:
    rows = planes[:, ::2] + planes[:, 1::2]
    return rows[..., ::2] + rows[..., 1::2]


def _steps(planes: Matrix) -> list[Matrix]:
    """Return the difference to the next row, and that to the next column. The last are 0."""
    return [np.diff(planes, axis=axis, append=planes.take([-1], axis)) for axis in (1, 2)]


def _differences(planes: Matrix) -> Matrix:
    """Return those within each cell, and those to the next cells. White noise keeps its σ."""
    cells = to_cells(planes)
    return np.concatenate([*cells[1:], *_steps(cells[0] * np.float32(0.5**0.5))])


def pixel_filters(first: Matrix, channels: int) -> Matrix:
    """Return the first layer's filters as (n_atoms, channels · 64) patches, for `show`."""
    impulses = np.eye(channels * 64, dtype=np.float32).reshape(-1, channels, 8, 8)
    seen = np.array([np.moveaxis(_differences(each)[:, :3, :3], 0, -1) for each in impulses])
    filters = first.reshape(len(first), 3, 3, -1)[..., : seen.shape[-1]]
    return np.tensordot(filters, seen, ((1, 2, 3), (1, 2, 3)))


def features(planes: Matrix, levels: Matrix, bounds: NDArray) -> Matrix:
    """Return (features, rows, columns) for grey or RGB planes with even sides.

    `levels` is the noise's σ in each cell. `bounds` holds the least and the greatest value of the
    whole image, near which noise may have been clipped or bent by a tone curve.
    """
    differences, inverse = _differences(planes), 1 / levels
    parts = [(differences * inverse).clip(-_HIGHEST_EDGE, _HIGHEST_EDGE)]
    means = _sum_over_cells(planes) / 4
    low, high = bounds.astype(np.float32)
    for distance, is_at_bound in ((means - low, planes <= low), (high - means, planes >= high)):
        parts.append(2 / (1 + distance.clip(0) * (inverse / _NEAR)))
        parts.append(_sum_over_cells(is_at_bound.view(np.uint8)) * np.float32(0.5))
    parts += [(4 * step).clip(-2, 2) for step in _steps(np.log(levels)[None])]
    parts.append(np.zeros((len(planes) % 2, *levels.shape), np.float32))
    return np.concatenate(parts, dtype=np.float32)


def conditions(noise: Noise) -> Matrix:
    """Return the numbers from which the network's thresholds follow. White noise gives zeros."""
    parts = [np.log(noise.spectrum).ravel() / 4, 2 * np.log(noise.gains), noise.traits]
    return np.concatenate([*parts, [4 * noise.doubt]], dtype=np.float32)
