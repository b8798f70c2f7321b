"""The units in which the estimator sees an image, so that the image's own units do not matter."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.noise.blocks import FLOOR, features_of
from sparsecli.noise.jpeg import Quantisation
from sparsecli.records.kinds import Matrix

_SAMPLE = 2**16
_OUTLIERS = 0.5  # Per cent, at each end.
_FARTHEST = 30


@dataclass(frozen=True)
class Scaling:
    """All but a few pixels lie from `origin` to `origin + unit`."""

    origin: float
    unit: float
    bounds: tuple[float, float]
    quantisation: Quantisation | None

    @classmethod
    def of(cls, image: NDArray, bounds: NDArray, quantisation: Quantisation | None) -> "Scaling":
        """`bounds` holds each channel's least and greatest finite value."""
        step = int(np.sqrt(image[..., 0].size / _SAMPLE)) | 1
        sample = image[::step, ::step].astype(np.float64)
        ends = float(bounds.min()), float(bounds.max())
        sample = sample[np.isfinite(sample)]
        low, high = np.percentile(sample, [_OUTLIERS, 100 - _OUTLIERS]) if sample.size else ends
        low, high = (low, high) if low < high else ends
        return cls(float(low), float(high - low) or 1.0, ends, quantisation)

    def _scaled(self, values: NDArray) -> Matrix:
        scaled = (values - np.float64(self.origin)) / self.unit
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def features(self, planes: NDArray) -> Matrix:
        """What `Estimator.local` takes, for finite planes of whole blocks."""
        features = features_of(self._scaled(planes), self._scaled(np.array(self.bounds)))
        sigma = self.quantisation.sigma / self.unit if self.quantisation else 0
        hints = np.full((*features.shape[:2], 2), [sigma > 0, np.log1p(sigma / FLOOR) / 3], "f")
        return np.concatenate([features, hints], axis=-1)
