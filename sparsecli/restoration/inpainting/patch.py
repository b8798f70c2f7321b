"""Restoring by coding each patch on a dictionary, and averaging (Elad and Aharon, 2006)."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, chunks, cut, touching
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.patchwise import opponent_atoms, without_means
from sparsecli.runtime.parallel import ordered_map
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import Omp, code_known_pixels

# For patches with holes: atoms per channel, a pixel's error as a share of the range, and a ridge.
_FILL_NONZEROS, _FILL_ERROR, _FILL_RIDGE = 7, 0.01, 0.002


class PatchInpainter:
    """Code each damaged patch on its known pixels alone, and average."""

    def __init__(self, dictionary: Dictionary) -> None:
        assert dictionary.patch_shape is not None
        self._shape, self._channels = dictionary.patch_shape, dictionary.channels
        area = np.prod(self._shape)
        # Constant atoms, since the mean of the known pixels is not the patch's.
        constants = np.kron(np.eye(self._channels), np.full(area, area**-0.5))
        self._atoms = np.concatenate([constants, opponent_atoms(dictionary)], dtype=np.float32)
        error = _FILL_ERROR * np.sqrt(self._atoms.shape[1])
        self._coder = Coder(
            Omp(nonzeros=_FILL_NONZEROS * self._channels, max_error=error), self._atoms
        )

    def __call__(self, planes: Matrix, holes: NDArray[np.bool_]) -> Matrix:
        if holes.shape[0] < self._shape[0] or holes.shape[1] < self._shape[1]:
            return planes
        rows, columns = touching(holes, self._shape).nonzero()
        groups = np.split(planes, len(planes) // self._channels)
        return np.concatenate([self._fill(group, holes, (rows, columns)) for group in groups])

    def _fill(self, planes: Matrix, holes: NDArray[np.bool_], corners: Corners) -> Matrix:
        def rebuilt(span: slice) -> tuple[Matrix, Corners, Matrix]:
            some = (corners[0][span], corners[1][span])
            known = np.tile(~cut(holes[None], self._shape, some), len(planes)).astype(np.float32)
            patches = cut(planes, self._shape, some)
            detail = without_means(patches, len(planes))
            codes = code_known_pixels(self._coder, detail, known, _FILL_RIDGE)
            residuals = codes.residuals(detail, self._atoms)
            # Patches that are well known and that needed few atoms count most.
            weights = known.mean(axis=1) ** 2 / (1 + np.diff(codes.starts))
            return patches - residuals, some, weights.astype(np.float32)

        canvas = Canvas(planes.shape, self._shape)
        for part in ordered_map(rebuilt, chunks(len(corners[0]), self._shape)):
            canvas.add(*part)
        canvas.add_image(planes, 1e-3)
        return canvas.finish()
