"""Inpainting by coding each damaged patch on its known pixels alone, and averaging."""

import numpy as np

from sparsecli.imaging.masks import Mask
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, chunks, corners_touching, cut
from sparsecli.records.kinds import Dictionary, Matrix
from sparsecli.restoration.atoms import opponent_atoms, without_means
from sparsecli.runtime.parallel import ordered_map
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import DampedOmp

# A patch takes up to so many atoms per channel, until a pixel's error is this share of the range.
_NONZEROS, _PIXEL_ERROR = 7, 0.01
# Holds back atoms that are barely seen on the known pixels.
_RIDGE = 0.002
# The smooth fill counts only where no patch knows anything.
_START_WEIGHT = 1e-3


def _with_constants(dictionary: Dictionary) -> Matrix:
    """Return the atoms and a constant for each channel: the known pixels do not tell the mean."""
    area = dictionary.atoms.shape[1] // dictionary.channels
    constants = np.kron(np.eye(dictionary.channels), np.full(area, area**-0.5))
    return np.concatenate([constants, opponent_atoms(dictionary)], dtype=np.float32)


def reference(planes: Matrix, holes: Mask, dictionary: Dictionary) -> Matrix:
    """Fill the holes, a patch at a time. The tests hold `PatchFiller` to this.

    After Mairal, Elad and Sapiro, 2008. With M the known pixels of a centred patch x, atoms are
    added one by one to minimise ‖M(x − αD)‖² + ridge · ‖α‖². The patches αD are then averaged.
    """
    assert dictionary.patch_shape is not None
    atoms, shape = _with_constants(dictionary).astype(float), dictionary.patch_shape
    sums, weights = _START_WEIGHT * planes, np.full(holes.shape, _START_WEIGHT)
    for top, left in np.argwhere(corners_touching(holes, shape)):
        patch = np.s_[..., top : top + shape[0], left : left + shape[1]]
        means = planes[patch].mean(axis=(1, 2), keepdims=True)
        known = np.tile(~holes[patch].ravel(), len(planes))
        x, seen = (planes[patch] - means).ravel()[known], atoms[:, known]
        gram, pull = seen @ seen.T + _RIDGE * np.eye(len(atoms)), seen @ x
        used, code = list[np.intp](), np.zeros(0)
        while len(used) < _NONZEROS * len(planes):
            if x @ x - code @ pull[used] <= _PIXEL_ERROR**2 * len(known):
                break
            spanned = np.linalg.solve(gram[np.ix_(used, used)], gram[used])
            novelty = np.maximum(gram.diagonal() - (gram[used] * spanned).sum(axis=0), _RIDGE / 2)
            used.append(np.argmax((pull - code @ gram[used]) ** 2 / novelty))
            code = np.linalg.solve(gram[np.ix_(used, used)], pull[used])
        weight = known.mean() ** 2 / (1 + len(used))
        sums[patch] += weight * (means + (code @ atoms[used]).reshape(-1, *shape))
        weights[patch] += weight
    return sums / weights


class PatchFiller:
    def __init__(self, dictionary: Dictionary) -> None:
        assert dictionary.patch_shape is not None
        self._shape, self._channels = dictionary.patch_shape, dictionary.channels
        self._atoms = _with_constants(dictionary)
        error = _PIXEL_ERROR * np.sqrt(self._atoms.shape[1])
        solver = DampedOmp(nonzeros=_NONZEROS * self._channels, max_error=error, ridge=_RIDGE)
        self._coder = Coder(solver, self._atoms)

    def __call__(self, planes: Matrix, holes: Mask) -> Matrix:
        if holes.shape[0] < self._shape[0] or holes.shape[1] < self._shape[1]:
            return planes
        rows, columns = corners_touching(holes, self._shape).nonzero()
        groups = np.split(planes, len(planes) // self._channels)
        return np.concatenate([self._fill(group, holes, (rows, columns)) for group in groups])

    def _fill(self, planes: Matrix, holes: Mask, corners: Corners) -> Matrix:
        def rebuild(span: slice) -> tuple[Matrix, Corners, Matrix]:
            some = (corners[0][span], corners[1][span])
            known = np.tile(~cut(holes[None], self._shape, some), len(planes))
            patches = cut(planes, self._shape, some)
            detail = without_means(patches, len(planes))
            codes = self._coder.code_chunk(detail, known)
            residuals = codes.residuals(detail, self._atoms)
            # Patches that are well known and that needed few atoms count most.
            weights = known.mean(axis=1) ** 2 / (1 + np.diff(codes.starts))
            return patches - residuals, some, weights.astype(np.float32)

        canvas = Canvas(planes.shape, self._shape)
        for part in ordered_map(rebuild, chunks(len(corners[0]), self._shape)):
            canvas.add(*part)
        canvas.add_image(planes, _START_WEIGHT)
        return canvas.finish()
