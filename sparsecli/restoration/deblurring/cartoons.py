"""The two steps of blind deconvolution, on (regions, height, width) windows that span about 1.

After Xu, Zheng and Jia (2013), and Pan et al. (2016).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from sparsecli.records.kinds import Matrix

_GROWTH, _LAST_WEIGHT = 3.0, 300.0
# Of the strongest gradients, so many for each pixel of the kernel's side count in each direction.
_EDGES_PER_PIXEL = 50
_FLAT, _STEPS = 0.002, 70
# Shares of the peak, and of the sum, below which a value or an island is noise.
_FAINT, _LEAST_ISLAND = 0.05, 0.04


def _spectrum(kernel: NDArray, grid: tuple[int, ...]) -> NDArray:
    """Return the response of a kernel about its centre."""
    wide = np.zeros(grid, np.float32)
    wide[: len(kernel), : kernel.shape[1]] = kernel
    return fft.rfft2(np.roll(wide, [-(side // 2) for side in kernel.shape], (0, 1)))


def _roughness(grid: tuple[int, ...]) -> NDArray:
    """Return the power of the gradient's response."""
    frequencies = np.ix_(fft.fftfreq(grid[0]), fft.rfftfreq(grid[1]))
    return np.add(*(4 * np.sin(np.pi * x, dtype=np.float32) ** 2 for x in frequencies))


def periodic(windows: Matrix, rim: int) -> Matrix:
    """Return the windows with a rim after them, which fades from each edge to the opposite one."""
    for axis in (1, 2):
        length = fft.next_fast_len(windows.shape[axis] + rim, real=True) - windows.shape[axis]
        shares = np.linspace(0, 1, length + 2, dtype=np.float32)[1:-1].reshape(
            -1, *[1] * (2 - axis)
        )
        first, last = windows.take([0], axis), windows.take([-1], axis)
        windows = np.concatenate([windows, last + (first - last) * shares], axis)
    return windows


def gradients(windows: Matrix) -> Matrix:
    return np.stack([np.roll(windows, -1, axis) - windows for axis in (1, 2)])


def cartoon(windows: Matrix, kernel: NDArray, lam: float) -> Matrix:
    """Return the u that minimises ‖k ∗ u − y‖² + λ‖∇u‖₀, for periodic windows y."""
    grid = windows.shape[1:]
    response = _spectrum(kernel, grid)
    roughness = _roughness(grid)
    target, power = response.conj() * fft.rfft2(windows), np.abs(response) ** 2
    scene, weight = windows, 2 * lam
    while weight < _LAST_WEIGHT:
        down, across = steps = gradients(scene)
        steps *= down * down + across * across > lam / weight
        pull = np.roll(down, 1, 1) - down + np.roll(across, 1, 2) - across
        spectrum = (target + weight * fft.rfft2(pull)) * (1 / (power + weight * roughness))
        scene, weight = fft.irfft2(spectrum, grid), weight * _GROWTH
    return scene


def blurred(windows: Matrix, kernel: NDArray) -> Matrix:
    return fft.irfft2(
        fft.rfft2(windows) * _spectrum(kernel, windows.shape[-2:]), windows.shape[-2:]
    )


def one_sidedness(steps: Matrix, side: int) -> Matrix:
    """Return about 1 near lone edges, and 0 near thin lines and texture (Xu and Jia, 2010)."""
    down, across, sizes = (
        ndimage.uniform_filter(each, (1, side, side)) for each in (*steps, np.hypot(*steps))
    )
    return np.hypot(down, across) / (sizes + _FLAT)


def are_strongest(steps: Matrix, side: int) -> NDArray[np.bool_]:
    """Return the strongest of (2, regions, height, width) gradients, in each of four directions."""
    sizes = np.sqrt(np.square(steps).sum(axis=0))
    places = (sizes > _FLAT / 2).nonzero()
    sectors = (np.arctan2(*steps[:, *places]) // (np.pi / 4)).astype(int) % 4
    count = int(_EDGES_PER_PIXEL * side * np.sqrt(sizes.size / 2**16))
    bars = [np.sort(sizes[places][sectors == each])[-count:][:1] for each in range(4)]
    return sizes >= np.concatenate(bars).min(initial=np.inf)


def fit_kernel(
    sharp: Matrix, blurred: Matrix, first: NDArray, ridge: float, smooth: float
) -> NDArray:
    """Return the k ≥ 0 that minimises ‖k ∗ sharp − blurred‖² + ridge · ‖k‖² + smooth · ‖∇k‖².

    Only their correlations enter, so the steps cost little. The weights are shares of ‖sharp‖².
    """
    grid, side = sharp.shape[2:], len(first)
    own, other = fft.rfft2(sharp), fft.rfft2(blurred)

    def lags(spectra: NDArray, reach: int) -> NDArray:
        near = np.arange(-reach, reach + 1)
        return fft.irfft2(spectra.sum(axis=(0, 1)), grid)[np.ix_(near % grid[0], near % grid[1])]

    auto, cross = lags(own.real**2 + own.imag**2, side - 1), lags(own.conj() * other, side // 2)
    if not (energy := auto[side - 1, side - 1]) > 0:
        return first
    small = (fft.next_fast_len(2 * side, real=True),) * 2
    power = _spectrum(auto / energy, small).real + ridge + smooth * _roughness(small)
    # Accelerated projected gradients.
    step, kernel = 1 / np.abs(power).max(), first.astype(np.float32)
    ahead = kernel
    for count in range(_STEPS):
        slope = fft.irfft2(power * fft.rfft2(ahead, small), small)[:side, :side] - cross / energy
        before, kernel = kernel, np.maximum(ahead - step * slope, 0)
        ahead = kernel + count / (count + 3) * (kernel - before)
    return kernel / kernel.sum() if kernel.any() else first


def pruned(kernel: NDArray, faint: float = _FAINT) -> NDArray:
    """Return the kernel without its faint values and its small islands."""
    labels, _ = ndimage.label(kernel > faint * kernel.max(), np.ones((3, 3)))
    sums = np.bincount(labels.ravel(), kernel.ravel())
    sums[0] = 0
    kernel = kernel * (sums >= min(_LEAST_ISLAND * sums.sum(), sums.max()))[labels]
    return kernel / kernel.sum()


def centred(kernel: NDArray, spare: int = 0, most: int = 10**6) -> NDArray:
    """Return the least odd square about the centre of mass, with `spare` pixels round it."""
    middle = np.rint(ndimage.center_of_mass(kernel)).astype(int)
    reach = min(int(np.abs(np.argwhere(kernel) - middle).max()) + spare, most // 2)
    square = np.pad(kernel, reach)[tuple(slice(x, x + 2 * reach + 1) for x in middle)]
    return square / square.sum()
