"""Restoring by coding each patch on a dictionary, and averaging (Elad and Aharon, 2006)."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import opponent_axes
from sparsecli.imaging.dct import band_of, cosine_basis, overcomplete_dct
from sparsecli.kernels.codes import row_norms
from sparsecli.learners.ksvd import Ksvd
from sparsecli.learners.renewal import unit_atoms
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, Grid, Shape, cut
from sparsecli.patches.dictionaries import in_pixels
from sparsecli.records.kinds import Dictionary, Matrix, Preprocessing
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import Omp

KSVD_SHAPE = (8, 8)
_ATOMS, _ROUNDS = 256, 10
# The weight of the noisy image is this over σ, where the image spans 255.
_FIDELITY = 30


def _noise_norm(n_features: int) -> float:
    """1.15 σ√n for 64 pixels. The norm of more pixels' noise varies less."""
    return float(np.sqrt(n_features) + 1.2)


def without_means(patches: Matrix, channels: int) -> Matrix:
    planes = patches.reshape(len(patches), channels, -1)
    return (planes - planes.mean(axis=2, keepdims=True)).reshape(patches.shape)


def opponent_atoms(dictionary: Dictionary) -> Matrix:
    atoms = opponent_axes(dictionary.channels) @ in_pixels(dictionary)
    return atoms.reshape(len(atoms), -1).astype(np.float32)


def _whitening(shape: Shape, spectrum: NDArray) -> Matrix:
    """Makes noise white in patches that have as many channels as `spectrum`."""
    basis = np.kron(np.eye(len(spectrum)), np.kron(*map(cosine_basis, shape)))
    return (basis.T / spectrum[:, band_of(shape)].ravel()).astype(np.float32)


class PatchDenoiser:
    def __init__(self, dictionary: Dictionary, spectrum: NDArray | None, span: float) -> None:
        """`span` is the image's range of values, in units of σ."""
        assert dictionary.patch_shape is not None
        self._shape, self._atoms = dictionary.patch_shape, opponent_atoms(dictionary)
        self._channels, self._fidelity = dictionary.channels, _FIDELITY * span / 255
        self._spectrum = spectrum

    def __call__(self, planes: Matrix) -> Matrix:
        groups = (slice(at, at + self._channels) for at in range(0, len(planes), self._channels))
        return np.concatenate([self._clean(planes[group], group) for group in groups])

    def _clean(self, planes: Matrix, group: slice) -> Matrix:
        atoms = self._atoms
        whitening = (
            None if self._spectrum is None else _whitening(self._shape, self._spectrum[group])
        )
        most = _noise_norm(atoms.shape[1])

        def white(rows: Matrix) -> Matrix:
            return rows if whitening is None else rows @ whitening

        def clean(corners: Corners) -> Matrix:
            patches = cut(planes, self._shape, corners)
            detail = without_means(patches, len(planes))
            rest = coder.code_chunk(white(detail)).residuals(detail, atoms)
            # What the atoms cannot express is more than noise, so most of it stays.
            return patches - rest * (most / np.maximum(row_norms(white(rest)), most))[
                :, None
            ].astype("f")

        coder = Coder(Omp(max_error=most), white(atoms))
        canvas = Canvas(planes.shape, self._shape)
        canvas.add_grid(Grid.over(planes.shape[1:], self._shape, 1), clean)
        canvas.add_image(planes, min(self._fidelity, np.prod(self._shape) / 4))
        return canvas.finish()


def learn_on_noisy(
    patches: Matrix, channels: int, start: Dictionary | None, seed: int
) -> Dictionary:
    """K-SVD on patches in opponent colours and units of σ. The result is an ordinary dictionary."""
    shape = start.patch_shape if start and start.patch_shape else KSVD_SHAPE
    atoms = opponent_atoms(start) if start else overcomplete_dct(shape, _ATOMS, channels)
    rng = np.random.default_rng(seed)
    atoms, objective, usage = Ksvd(iterations=_ROUNDS)(
        without_means(patches, channels), atoms, Omp(max_error=_noise_norm(atoms.shape[1])), rng
    )
    coloured = opponent_axes(channels).T @ atoms.reshape(len(atoms), channels, -1)
    return Dictionary(
        unit_atoms(coloured.reshape(atoms.shape), -np.inf, rng), objective, usage,
        patch_shape=shape, color_space="gray" if channels == 1 else "rgb",
        preprocessing=Preprocessing(("center",)), options={"method": "ksvd", "seed": seed},
    )  # fmt: skip
