"""Keeping the local mean of an enlargement, which its bounds would take from fine patterns."""

import numpy as np

from sparsecli.imaging.filters import blur
from sparsecli.records.kinds import Matrix

_WIDTH = 1.5
# So many small pixels along each edge are not right.
RIM = int(3 * _WIDTH)


def _shrink(large: Matrix, scale: int) -> Matrix:
    rows = sum(large[:, at::scale] for at in range(1, scale)) + large[:, ::scale]
    return (sum(rows[..., at::scale] for at in range(1, scale)) + rows[..., ::scale]) / scale**2


def keep_tone(large: Matrix, small: Matrix, low: Matrix, high: Matrix) -> Matrix:
    """Return `large` between bounds for each small pixel, with the light that those cut off.

    What is cut off is spread over the pixels nearby, to each by the room that it has left.
    """
    scale = large.shape[1] // small.shape[1]

    def enlarge(planes: Matrix) -> Matrix:
        return planes.repeat(scale, axis=2).repeat(scale, axis=1)

    floor, ceiling = enlarge(low), enlarge(high)
    bounded = np.minimum(np.maximum(large, floor), ceiling)
    means = _shrink(bounded, scale)
    lacking = blur(small - means, _WIDTH)
    room = np.where(lacking > 0, blur(high - means, _WIDTH), blur(low - means, _WIDTH))
    shares = enlarge((lacking / np.maximum(np.abs(room), 1e-6)).clip(-1, 1))
    return bounded + shares * np.where(shares > 0, ceiling - bounded, bounded - floor)
