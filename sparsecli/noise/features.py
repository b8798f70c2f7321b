"""What the estimator sees of each 8×8 block: its power by band, its brightness and its outliers.

All of it is relative to the image's quieter blocks, so units and a few bright things don't matter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BLOCK_SIDE, block_cosines, blocks_of
from sparsecli.imaging.pixels import usable
from sparsecli.records.kinds import Matrix

# Four bands down the rows by four along them, less the mean.
_BAND_OF = np.add.outer(*np.outer([4, 1], np.digitize(range(BLOCK_SIDE), [1, 3, 5]))).ravel()
_BANDS = np.eye(16, dtype=np.float32)[_BAND_OF][:, 1:]
_BAND_MEANS = _BANDS / _BANDS.sum(axis=0)
# Blocks on a JPEG's grid, between those, and at half and quarter size; each in three colours.
_VIEWS, _COLOURS = 4, 3
N_FEATURES = _VIEWS * _COLOURS * _BANDS.shape[1] + 13
_HALF = BLOCK_SIDE // 2
_SAMPLED_BLOCKS = 4096
_QUIET_PERCENTILE = 25
_SHARE_OF_ZEROS = 0.1
# In units of a quiet block's σ: a variance as good as none, and a value as good as infinite.
_FLOOR, _FARTHEST = 1e-3, 1e6


@dataclass(frozen=True)
class Reference:
    """An image's median, the σ of a quiet block, and its least and greatest value.

    In an image that `is_counts`, many pixels have the least value, and none comes near it.
    """

    origin: float
    unit: float
    bounds: tuple[float, float]
    is_counts: bool = False

    @classmethod
    def of(cls, planes: NDArray, bounds: NDArray) -> "Reference":
        """Measure (channels, height, width) planes. `bounds` are their least and greatest value."""
        stride = int(np.sqrt(planes[0].size / _SAMPLED_BLOCKS) + _HALF) | 1
        blocks = blocks_of(planes, BLOCK_SIDE, stride).reshape(len(planes), -1, BLOCK_SIDE**2)
        blocks = blocks[:, usable(blocks).all(axis=(0, 2))].astype(np.float64)
        low, high = float(bounds.min()), float(bounds.max())
        span = high - low or 1.0
        # Dividing by the span keeps the squares in range, whatever the units.
        variances = ((blocks - blocks[..., :1]) / span).var(axis=2).mean(axis=0)
        if not variances.any():
            return cls(low, span, (low, high))
        unit = span * np.sqrt(np.percentile(variances[variances > 0], _QUIET_PERCENTILE))
        values = blocks[:, variances > 0, ::9]
        zeros, near = np.mean(values == low), np.mean(values < low + unit / 2)
        is_counts = bool(zeros > _SHARE_OF_ZEROS and near == zeros)
        return cls(float(np.median(values)), float(unit), (low, high), is_counts)

    def scale(self, values: NDArray) -> Matrix:
        scaled = (values - np.float64(self.origin)) / self.unit
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


def _log(variances: NDArray) -> NDArray:
    return np.log(variances + np.float32(_FLOOR)) / 4


def _reduce(planes: Matrix, factor: int) -> Matrix:
    """Return smaller planes, with a rim such that each block is centred on a full-size one."""
    rim = _HALF * (factor - 1)
    small = np.pad(planes, [(0, 0), (rim, rim), (rim, rim)], "symmetric")
    for _ in range(factor // 2):
        small = small[:, ::2] + small[:, 1::2]
        small = (small[..., ::2] + small[..., 1::2]) / 2
    return small


def _band_variances(colours: Matrix) -> Matrix:
    """Return (rows, columns, views, colours, bands)."""
    between = np.pad(colours[:, _HALF:, _HALF:], [(0, 0), (0, _HALF), (0, _HALF)], "symmetric")
    views = [(colours, BLOCK_SIDE), (between, BLOCK_SIDE)]
    views += [(_reduce(colours, factor), BLOCK_SIDE // factor) for factor in (2, 4)]
    rows, columns = (side // BLOCK_SIDE for side in colours.shape[1:])
    variances = np.zeros((rows, columns, _VIEWS, _COLOURS, _BANDS.shape[1]), np.float32)
    for number, (planes, stride) in enumerate(views):
        cosines = block_cosines(planes, BLOCK_SIDE, stride).reshape(-1, BLOCK_SIDE**2)
        bands = (np.square(cosines) @ _BAND_MEANS).reshape(len(planes), rows, columns, -1)
        variances[:, :, number, : len(planes)] = np.moveaxis(bands, 0, 2)
    return variances


def block_features(planes: NDArray, reference: Reference) -> Matrix:
    """Return (rows, columns, N_FEATURES) for finite grey or RGB planes of whole blocks."""
    planes, (low, high) = reference.scale(planes), reference.scale(np.array(reference.bounds))
    colours = mix(opponent_axes(len(planes)), planes)
    spectra = _log(_band_variances(colours))
    blocks = blocks_of(planes, BLOCK_SIDE).reshape(len(planes), *spectra.shape[:2], -1)
    means = blocks.mean(axis=-1)
    details = blocks - means[..., None]
    variances = np.einsum("crkp,crkp->crk", details, details) / BLOCK_SIDE**2
    brightness, detail = means.mean(axis=0), details.mean(axis=0)
    squares = detail * detail
    variance = squares.mean(axis=-1) + _FLOOR
    skew = np.einsum("rkp,rkp->rk", squares, detail) / BLOCK_SIDE**2 / variance**1.5
    kurtosis = np.einsum("rkp,rkp->rk", squares, squares) / BLOCK_SIDE**2 / variance**2
    others = [
        *np.broadcast_to(_log(variances), (_COLOURS, *variance.shape)),
        np.arcsinh(brightness) / 3,
        np.log1p((brightness - low).clip(0)) / 3,
        np.log1p((means.min(axis=0) - low).clip(0)) / 3,
        np.log1p((high - brightness).clip(0)) / 3,
        np.log1p(np.ptp(means, axis=0)) / 3,
        np.arcsinh(skew),
        np.log1p(kurtosis) - 1,
        np.sqrt((blocks == low).mean(axis=(0, -1))),
        np.sqrt((blocks == high).mean(axis=(0, -1))),
        np.full_like(variance, len(planes) == 1),
    ]
    features = [spectra.reshape(*variance.shape, -1), np.stack(others, axis=-1)]
    return np.concatenate(features, axis=-1, dtype=np.float32)
