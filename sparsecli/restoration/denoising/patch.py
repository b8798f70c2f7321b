"""Denoising by coding each patch on a dictionary, and averaging."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import cosine_basis
from sparsecli.kernels.codes import row_norms
from sparsecli.noise.description import Noise
from sparsecli.noise.spectrum import at_cosines
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, Grid, Shape, cut
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.atoms import opponent_atoms, without_means
from sparsecli.restoration.priors import PatchPrior

# The weight of the noisy image is this times the image's range over σ: 30 / σ for a range of 255.
_FIDELITY = 30 / 255


def noise_norm(n_features: int) -> float:
    """Return 1.15 √n for 64 pixels. The norm of more pixels' noise varies less."""
    return float(np.sqrt(n_features) + 1.2)


def _whitening(shape: Shape, spectrum: NDArray) -> Matrix:
    """Return the matrix that makes noise white in patches of as many channels as `spectrum`."""
    basis = np.kron(np.eye(len(spectrum)), np.kron(*map(cosine_basis, shape)))
    return (basis.T / np.sqrt(at_cosines(spectrum, shape)).ravel()).astype(np.float32)


class Patchwise(PatchPrior):
    def __init__(self, dictionary: Dictionary) -> None:
        assert dictionary.patch_shape is not None
        self._shape, self._atoms = dictionary.patch_shape, opponent_atoms(dictionary)
        self._channels, self.rim = dictionary.channels, max(self.rim, *self._shape)

    def denoise(self, colours: Matrix, levels: Matrix, noise: Noise) -> Matrix:
        groups = (slice(at, at + self._channels) for at in range(0, len(colours), self._channels))
        return np.concatenate([self._code(colours[x], levels, noise.spectrum[x]) for x in groups])

    def _code(self, planes: Matrix, levels: Matrix, spectrum: NDArray) -> Matrix:
        from sparsecli.solvers import Coder  # Slow to import, for the methods that need none.
        from sparsecli.solvers.omp import Omp

        atoms, shape, most = self._atoms, self._shape, noise_norm(self._atoms.shape[1])
        whitening = None if (spectrum == 1).all() else _whitening(shape, spectrum)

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
        canvas.add_image(planes, min(_FIDELITY * np.ptp(planes), np.prod(shape) / 4))
        return canvas.finish()


def reference(noisy: NDArray, atoms: NDArray) -> NDArray:
    """Denoise one plane with noise of σ 1 on square, centred unit atoms (Elad and Aharon, 2006).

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
