"""Measuring noise on an image's flattest 8×8 blocks: by brightness, channel and frequency.

Blocks are chosen by half of their DCT coefficients and by their neighbours, and measured on the
other half. A block whose noise merely happened to be low then does not lower the estimate.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyfit
from numpy.typing import NDArray

from sparsecli.imaging.color import mix, opponent_axes
from sparsecli.imaging.dct import BANDS, BLOCK_DCT, BLOCK_SIDE, N_BANDS
from sparsecli.noise.description import Curve, Noise, channel_variances

_WINDOW, _WINDOWS_PER_SIDE = 128, 8
_PARITY = np.indices((BLOCK_SIDE, BLOCK_SIDE)).sum(axis=0).ravel() % 2
# (64, halves × bands): the mean power of each half of each band.
_HALVES = np.concatenate([BANDS * (half == _PARITY)[:, None] for half in (0, 1)], axis=1)
_COUNTS = _HALVES.sum(axis=0).reshape(2, N_BANDS)
_FEWEST_BLOCKS = 24
_FLAT_SHARE = 0.12
# The bands that hold least of the picture, where noise is white and where it is not.
_FINEST, _FINE = (_COUNTS.sum(axis=0) * (np.arange(N_BANDS) >= first) for first in (4, 2))
_TINY = 1e-30
# A camera smooths flat blocks most, and their fine grain above all. The rest of its picture is
# noisier by these factors, by opponent colour and band.
_CAMERA_SMOOTHING = np.array([[1.05, 1.15, 1.3, 1.55, 1.8, 1.8], *[[1.15] * N_BANDS] * 2])


@dataclass(frozen=True)
class _Blocks:
    """Powers are (blocks, channels, halves, bands). `around` averages each block's neighbours."""

    means: NDArray
    powers: NDArray
    around: NDArray

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, which: NDArray) -> "_Blocks":
        return _Blocks(self.means[which], self.powers[which], self.around[which])

    def over(self, variances: NDArray) -> "_Blocks":
        scale = (1 / variances[..., None, None]).astype(np.float32)
        return _Blocks(self.means, self.powers * scale, self.around * scale)

    def flattest(self, share: float, levels: NDArray) -> NDArray:
        """The powers of the blocks that are flattest against noise of these `levels`."""
        weights = np.sqrt(_COUNTS) / _floored(levels)[:, None]
        own = np.einsum("nchb,chb->nh", self.powers, weights)
        scores = own + np.einsum("nchb,chb->n", self.around, weights)[:, None] / 2
        count = max(int(share * len(self)), _FEWEST_BLOCKS)
        order = np.argsort(scores, axis=0)[:count]
        return np.stack([self.powers[order[:, 1 - half], :, half] for half in (0, 1)], axis=2)


def _by_band(powers: NDArray) -> NDArray:
    """(channels, bands)."""
    return (powers.mean(axis=0, dtype=np.float64) * _COUNTS).sum(axis=1) / _COUNTS.sum(axis=0)


def _floored(levels: NDArray) -> NDArray:
    """Safe to divide by: a nearly empty band or channel holds only rounding."""
    return levels + 0.05 * levels.max(axis=1, keepdims=True) + 1e-3 * levels.max() + _TINY


def _sample(image: NDArray) -> NDArray:
    """(channels, windows, rows, columns, 64) blocks, off the grid of any JPEG compression."""
    axes = []
    for length in image.shape[:2]:
        if length > _WINDOW * _WINDOWS_PER_SIDE:
            starts = np.linspace(0, length - _WINDOW - 8, _WINDOWS_PER_SIDE, dtype=int) // 8 * 8 + 4
            axes.append([slice(start, start + _WINDOW) for start in starts])
        else:
            margin = min(6, length - BLOCK_SIDE)
            size = (length - margin) // BLOCK_SIDE * BLOCK_SIDE
            axes.append([slice(start, start + size) for start in {margin // 3, margin}])
    pairs = [(rows, columns) for rows in axes[0] for columns in axes[1]]
    if len(pairs) == 4:
        pairs = pairs[:1] if image[..., 0].size > 600**2 else pairs[::3]
    windows = np.stack([np.moveaxis(image[pair], -1, 0) for pair in pairs], axis=1)
    channels, count, height, _ = windows.shape
    cells = windows.reshape(channels, count, height // BLOCK_SIDE, BLOCK_SIDE, -1, BLOCK_SIDE)
    return cells.swapaxes(3, 4).reshape(*cells.shape[:3], -1, BLOCK_SIDE**2)


def _neighbours(grid: NDArray) -> NDArray:
    """The mean over the four blocks beside each, for (windows, rows, columns, ...)."""
    wide = np.pad(grid, [(0, 0), (1, 1), (1, 1), *[(0, 0)] * (grid.ndim - 3)], "reflect")
    return (wide[:, :-2, 1:-1] + wide[:, 2:, 1:-1] + wide[:, 1:-1, :-2] + wide[:, 1:-1, 2:]) / 4


def _usable(samples: NDArray, bounds: NDArray) -> NDArray[np.bool_]:
    """Clipped blocks and plain borders hide the noise, unless there is little else."""
    finite = np.isfinite(samples).all(axis=(0, -1))
    low, high = (bounds[:, end, None, None, None, None] for end in (0, 1))
    extreme = (((samples == low) | (samples == high)) & (low < high)).sum(axis=-1).max(axis=0)
    plain = (samples == samples[..., :1]).all(axis=(0, -1))
    unspoilt = finite & ~plain & (_neighbours(plain.astype(np.float32)) == 0)
    choices = (unspoilt & (extreme <= most) for most in (1, 16))
    return next((each for each in choices if each.mean() > 0.2), finite).ravel()


def _measure(coefficients: NDArray, means: NDArray, usable: NDArray) -> _Blocks:
    powers = np.moveaxis(coefficients**2 @ (_HALVES / _HALVES.sum(axis=0)), 0, 3)
    shape = (-1, len(coefficients), 2, N_BANDS)
    return _Blocks(means, powers.reshape(shape), _neighbours(powers).reshape(shape))[usable]


def _levels(blocks: _Blocks) -> NDArray:
    """The noise's variance by channel and band."""
    levels = np.ones((blocks.powers.shape[1], N_BANDS))
    for _ in range(2):
        levels = _by_band(blocks.flattest(_FLAT_SHARE, levels))
    return levels


def _is_white(levels: NDArray) -> bool:
    """Detail is coarse, so level fine bands are enough. Demosaicing and JPEG never leave that."""
    finest = levels[:, -1] + 1e-6 * levels.max()
    return bool((levels[:, -2] <= 1.4 * finest).all() and (levels[:, 2] <= 6 * finest).all())


def _unevenness(powers: NDArray, levels: NDArray) -> float:
    """The spread of blocks' log energies: 0.3 to 0.5 for noise, and more for texture."""
    energies = np.einsum("nhb,hb->nh", powers[:, 0, :, 1:], (_COUNTS / _floored(levels)[0])[:, 1:])
    return float(np.log(energies + 1e-3 * energies.mean() + _TINY).std())


def _without_detail(levels: NDArray) -> NDArray:
    """Towards low frequencies noise levels off, while what is left of the picture steepens."""
    levels = levels + _TINY
    # Brightness holds most of the picture, so it is allowed less.
    damping, allowance = np.array([(0.6, 1), (1, 1.5), (1, 1.5)][: len(levels)]).T
    for band in (1, 0):
        rise = np.maximum(levels[:, band + 1] / levels[:, band + 2], 1) ** damping
        levels[:, band] = np.minimum(levels[:, band], levels[:, band + 1] * rise * allowance)
    return levels


def _by_brightness(blocks: _Blocks, bands: NDArray) -> tuple[NDArray, NDArray]:
    """Brightnesses that have flat blocks, and the variance in `bands` at each."""
    pooled = _Blocks(*(each.reshape(-1, 1, *each.shape[2:]) for each in vars(blocks).values()))
    levels, points = _levels(pooled), []
    bins = int(np.clip(len(blocks) // 200, 4, 12))
    for members in np.array_split(np.argsort(pooled.means[:, 0]), bins):
        flat = pooled[members].flattest(0.15, levels)
        variance = _by_band(flat)[0] @ bands / bands.sum()
        if variance and _unevenness(flat, levels) < 0.5:
            points.append((np.median(pooled.means[members]), variance))
    values, variances = np.reshape(points, (-1, 2)).T
    return values, variances


def _fit_curve(blocks: _Blocks, white: bool) -> Curve:
    """The simplest polynomial that explains how the noise changes with brightness."""
    if len(blocks) < 300:
        return Curve()
    x, y = _by_brightness(blocks, _FINEST if white else _FINE)
    if len(x) < 4 or np.ptp(x) ** 2 < y.mean() / 4:
        return Curve()
    fits = []
    # Photon noise is a straight line. Only a camera's tone curve bends it.
    for degree, price in enumerate(
        (0, 0.4, 1.0 if white else 0.6)[: min(len(x) // 2, len(set(x)))]
    ):
        weights = 1 / y
        for _ in range(8):
            curve = Curve(
                tuple(polyfit(x, y / y.mean(), degree, w=weights)), least=y.min() / y.mean() / 2
            )
            errors = np.log(y / y.mean() / curve(x))
            # Texture can only add, so it excuses bins above the curve and not those below.
            misfits = 1 + (errors / np.where(errors > 0, 0.15, 0.1)) ** 2
            weights = 1 / (curve(x) * np.sqrt(misfits))
        fits.append((np.log(misfits).mean() + price, curve))
    curve = min(fits, key=lambda fit: fit[0])[1]
    if white and curve.degree == 1 and curve.coefficients[1] > 0:
        return replace(curve, least=0.0)
    return replace(curve, span=(x[0], x[-1]))


def estimate_noise(image: NDArray, bounds: NDArray) -> Noise:
    """`bounds` holds each channel's least and greatest value."""
    channels, origin, unit = image.shape[2], float(bounds.min()), float(np.ptp(bounds))
    even = np.ones(channels)
    samples = _sample(image) if min(image.shape[:2]) >= BLOCK_SIDE else None
    if samples is None or not (usable := _usable(samples, bounds)).any():
        return Noise(_along_lines(image), tuple(even))
    values = np.nan_to_num((samples - np.float64(origin)) / unit, posinf=0, neginf=0)
    means = values.mean(axis=-1, keepdims=True)
    coefficients = (values - means).astype(np.float32) @ BLOCK_DCT.T
    means = means.reshape(channels, -1).T

    def in_opponent_colours(coefficients: NDArray) -> _Blocks:
        return _measure(mix(opponent_axes(channels), coefficients), means, usable)

    white = _is_white(_levels(in_opponent_colours(coefficients)))
    blocks = _measure(coefficients, means, usable)
    curve = _fit_curve(blocks, white)
    curve = curve.scaled(1, float(curve(blocks.means).mean()))
    relative = np.maximum(curve(means), 0.02)
    variances = _levels(blocks.over(relative[usable])) @ (_FINEST if white else _FINE)
    if not variances.any():
        return Noise(0.0, tuple(even))
    gains = np.sqrt(np.maximum(variances / variances.mean(), 1e-6))
    # Scaling channels apart lets the picture's detail into the chroma, so it must be worth it.
    gains = gains if gains.max() > (1.15 if white else 1.8) * gains.min() else even
    scales = (np.sqrt(relative) * gains).T.reshape(*coefficients.shape[:-1], 1)
    blocks = in_opponent_colours(coefficients / scales.astype(np.float32))
    sigma, spectrum = _describe(blocks, white)
    return Noise(sigma * unit, tuple(gains.tolist()), origin, curve.scaled(sigma, 1), spectrum)


def _describe(blocks: _Blocks, white: bool) -> tuple[float, NDArray | None]:
    """The σ and the spectrum of noise that is the same at every brightness."""
    levels = _levels(blocks)
    unevenness = _unevenness(blocks.flattest(_FLAT_SHARE, levels), levels)
    trust = np.exp(-3.5 * max(unevenness - 0.52, 0))
    if white:
        levels = np.outer(levels @ _FINEST / _FINEST.sum() + _TINY, np.ones(N_BANDS))
    else:
        levels = _without_detail(levels) * _CAMERA_SMOOTHING[: len(levels)] ** 2
    sigma = np.sqrt(channel_variances(np.sqrt(levels), len(levels)).mean())
    is_level = np.ptp(levels) < 0.3 * levels.mean()
    return float(sigma * trust), None if is_level else np.maximum(np.sqrt(levels) / sigma, 0.03)


def _along_lines(image: NDArray) -> float:
    """For images too thin for blocks: the median second difference, as for white noise."""
    lines = image if image.shape[0] > image.shape[1] else image.swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        differences = np.abs(np.diff(lines.astype(np.float64), 2, axis=0))
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences) / (0.6745 * np.sqrt(6))) if len(differences) > 8 else 0.0
