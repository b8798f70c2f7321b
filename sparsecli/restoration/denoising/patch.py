"""Denoising by coding each patch on a dictionary, and averaging."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import band_of, cosine_basis
from sparsecli.kernels.codes import row_norms
from sparsecli.noise.description import Noise
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, Grid, Shape, cut
from sparsecli.records.kinds import Matrix
from sparsecli.restoration.atoms import opponent_atoms, without_means
from sparsecli.restoration.denoising.method import Job, Method

# The weight of the noisy image is this times the image's range over σ: 30 / σ for a range of 255.
_FIDELITY = 30 / 255


def noise_norm(n_features: int) -> float:
    """1.15 σ√n for 64 pixels. The norm of more pixels' noise varies less."""
    return float(np.sqrt(n_features) + 1.2)


def _whitening(shape: Shape, spectrum: NDArray) -> Matrix:
    """Makes noise white in patches that have as many channels as `spectrum`."""
    basis = np.kron(np.eye(len(spectrum)), np.kron(*map(cosine_basis, shape)))
    return (basis.T / spectrum[:, band_of(shape)].ravel()).astype(np.float32)


class Patchwise(Method):
    takes = "atoms"

    @staticmethod
    def shipped(noise: Noise, channels: int) -> str | None:
        return "patches"

    def __init__(self, job: Job) -> None:
        assert job.dictionary is not None and job.dictionary.patch_shape is not None
        self._shape, self._atoms = job.dictionary.patch_shape, opponent_atoms(job.dictionary)
        self._channels, self._spectrum = job.dictionary.channels, job.noise.spectrum
        span = np.ptp(job.bounds, axis=1).max() / job.noise.sigma
        self._fidelity = min(_FIDELITY * span, np.prod(self._shape) / 4)

    def __call__(self, planes: Matrix, levels: Matrix | None) -> Matrix:
        levels = np.ones_like(planes[0]) if levels is None else levels
        groups = (slice(at, at + self._channels) for at in range(0, len(planes), self._channels))
        return np.concatenate([self._clean(planes[group], levels, group) for group in groups])

    def _clean(self, planes: Matrix, levels: Matrix, group: slice) -> Matrix:
        from sparsecli.solvers import Coder  # Slow to import, for the methods that need none.
        from sparsecli.solvers.omp import Omp

        atoms, shape, most = self._atoms, self._shape, noise_norm(self._atoms.shape[1])
        whitening = None if self._spectrum is None else _whitening(shape, self._spectrum[group])

        def white(rows: Matrix) -> Matrix:
            return rows if whitening is None else rows @ whitening

        def clean(corners: Corners) -> Matrix:
            patches = cut(planes, shape, corners)
            sigmas = levels[corners[0] + shape[0] // 2, corners[1] + shape[1] // 2, None]
            detail = without_means(patches, len(planes)) / sigmas
            rest = coder.code_chunk(white(detail)).residuals(detail, atoms)
            # What the atoms cannot express is more than noise, so most of it stays.
            shares = most / np.maximum(row_norms(white(rest)), most).astype(np.float32)
            return patches - rest * (sigmas * shares[:, None])

        coder, canvas = Coder(Omp(max_error=most), white(atoms)), Canvas(planes.shape, shape)
        canvas.add_grid(Grid.over(planes.shape[1:], shape, 1), clean)
        canvas.add_image(planes, self._fidelity)
        return canvas.finish()


def reference(noisy: NDArray, atoms: NDArray) -> NDArray:
    """Elad and Aharon (2006), on one plane with noise of σ 1, and square unit atoms with no mean.

    Each pixel is `(w · noisy + Σ estimates) / (w + number of patches)`, where a patch's estimate
    is its mean and as few atoms as leave a residual no larger than noise.
    """
    side = round(np.sqrt(atoms.shape[1]))
    weights = np.full(noisy.shape, min(_FIDELITY * np.ptp(noisy), side**2 / 4))
    sums = weights * noisy
    for top, left in product(*(range(length - side + 1) for length in noisy.shape)):
        window = np.s_[top : top + side, left : left + side]
        residual, left_of_atoms = (noisy[window] - noisy[window].mean()).ravel(), atoms
        while np.linalg.norm(residual) > noise_norm(side**2):
            units = left_of_atoms / (np.linalg.norm(left_of_atoms, axis=1, keepdims=True) + 1e-6)
            best = units[np.abs(units @ residual).argmax()]
            residual = residual - (residual @ best) * best
            left_of_atoms = left_of_atoms - np.outer(left_of_atoms @ best, best)
        sums[window] += noisy[window] - residual.reshape(side, side)
        weights[window] += 1
    return sums / weights
