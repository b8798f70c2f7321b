"""Enlarging by trained thresholding steps at the small size."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.imaging.color import from_opponent, to_opponent
from sparsecli.models.enlarger import FIRST_SIDE, SIDE, Enlarger, detail_filters, filters_of
from sparsecli.records.kinds import Matrix, Model


def reference(planes: NDArray, model: Model, scale: int) -> NDArray:
    """Enlarge planes in opponent colours. The tests hold `Enlarger` to this.

    LISTA (Gregor and LeCun, 2010) made convolutional, with codes that are never negative:

        z ← E ⋆ x;   z ← z + Dₜ ⋆ max(Aₜ ⋆ z, 0) for each step t;   large ← x + W ⋆ z

    W has a filter for each of the scale² large pixels in a small one. Each ⋆ trims the edges.
    """

    def correlate(filters: NDArray, planes: NDArray, side: int = SIDE) -> NDArray:
        windows = sliding_window_view(planes, (side, side), axis=(1, 2))
        return np.einsum("ncij,cyxij->nyx", filters.reshape(-1, len(planes), side, side), windows)

    filters = filters_of(model)
    features = correlate(filters.atoms, planes, FIRST_SIDE)
    for analysis, synthesis in zip(filters.analysis, filters.synthesis, strict=True):
        codes = np.maximum(correlate(analysis, features), 0)
        features = features[:, 2:-2, 2:-2] + correlate(synthesis, codes)
    detail = correlate(detail_filters(model, scale), features)
    channels, (height, width) = len(planes), detail.shape[1:]
    rim = (planes.shape[1] - height) // 2
    blocks = detail.reshape(channels, scale, scale, height, width).transpose(0, 3, 1, 4, 2)
    blocks = blocks + planes[:, rim:-rim, None, rim:-rim, None]
    return blocks.reshape(channels, height * scale, width * scale)


class UnrolledUpscaler:
    limits_halos = True

    @staticmethod
    def shipped(scale: int) -> str:
        return "upscale"

    def __init__(self, model: Model, scale: int) -> None:
        self._enlarger, self._channels = Enlarger(model, scale), model.channels
        self.scale, self.reach = scale, self._enlarger.reach

    def __call__(self, planes: Matrix) -> Matrix:
        """Channels that are not the model's colours are each taken as a grey image."""
        if len(planes) != self._channels:
            return np.concatenate([self._enlarger(plane[None]) for plane in planes])
        return from_opponent(self._enlarger(to_opponent(planes)))
