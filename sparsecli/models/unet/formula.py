"""The denoising network in plain NumPy. The tests hold the integer kernel and training to this."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.models.unet.weights import N_SIZES, Weights, stages


def _correlate(filters: NDArray, planes: NDArray) -> NDArray:
    """Return the 3×3 correlation of (rows, columns, planes), with zeros around them."""
    windows = sliding_window_view(np.pad(planes, [(1,), (1,), (0,)]), (3, 3), axis=(0, 1))
    return np.moveaxis(windows, 2, -1).reshape(*planes.shape[:2], -1) @ filters.T


def reference(features: NDArray, conditions: NDArray, weights: Weights) -> NDArray:
    """Return the noise in each cell, over its σ, for (features, rows, columns).

    Each step is one of LISTA (Gregor and LeCun, 2010), with codes that are never negative:

        z ← z + Dₜ · max(Aₜ ⋆ z − λₜ, 0)

    The thresholds λ follow from the noise's description. As in a U-Net (Ronneberger, Fischer and
    Brox, 2015), the steps work at ever smaller sizes, and then at the larger ones again.
    """
    first_biases, *biases = weights.biases_for(conditions)
    stage = stages(len(weights.analysis))

    def threshold(z: NDArray, steps: NDArray) -> NDArray:
        for t in steps:
            codes = np.maximum(_correlate(weights.analysis[t], z) + biases[t], 0)
            z = z + codes @ weights.synthesis[t].T
        return z

    def descend(z: NDArray, size: int) -> NDArray:
        z = threshold(z, stage[size])
        if size == N_SIZES - 1:
            return z
        rows, columns = len(z) // 2, z.shape[1] // 2
        cells = z.reshape(rows, 2, columns, 2, -1).swapaxes(1, 2).reshape(rows, columns, -1)
        cells = descend(cells @ weights.reduce[size].T, size + 1) @ weights.enlarge[size].T
        z = z + cells.reshape(rows, columns, 2, 2, -1).swapaxes(1, 2).reshape(z.shape)
        return threshold(z, stage[-1 - size])

    z = _correlate(weights.first, np.moveaxis(features, 0, -1)) + first_biases
    return np.moveaxis(descend(z, 0) @ weights.last.T, -1, 0)
