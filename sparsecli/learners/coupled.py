"""Learning a coupled model from sharp images and shrunken copies of them."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, SparsecliError, require_at_least
from sparsecli.imaging.operators import Downscale
from sparsecli.imaging.resampling import rescale, resize
from sparsecli.learners.ksvd import Ksvd
from sparsecli.learners.renewal import from_patches
from sparsecli.models import coupled
from sparsecli.models.coupled import FEATURE_SIDE, FEATURES, ORIENTATIONS, OVERLAP, SIDE, turns
from sparsecli.patches.cutting import cut
from sparsecli.records.kinds import Matrix, Model
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers import Coder
from sparsecli.solvers.omp import Omp

# Each image is seen at these sizes, since detail looks much the same at every scale.
_ZOOMS = (1.0, 0.85, 0.7, 0.6, 0.5, 0.4)
_PAIRS_PER_VIEW = 8000
_FEATURES_FOR_ATOMS = 100_000
# Each pair teaches this many of its nearest atoms.
_NEAREST = 2
_RIDGE = 0.02
# Pairs are divided by this power of their contrast, so that hard edges do not decide alone.
_LEVELLING = 0.3
# Added to the contrast, so that flat patches are not magnified without bound.
_FLAT = 2e-3
# So many rows of scores stay in cache.
_CHUNK = 128


def reference(patches: Matrix, details: Matrix, atoms: Matrix) -> NDArray:
    """Return each atom's regression, from pairs of rows.

    A+ (Timofte, De Smet and Van Gool, 2014): R = (XᵀX + ridge · I)⁻¹ XᵀY, where X holds the small
    patches that are nearest to the atom, each turned to match it, and Y their details.
    """
    small = patches[:, turns(SIDE)].astype(float)
    large = details[:, turns(math.isqrt(details.shape[1]))]
    scores = np.abs(small @ FEATURES @ atoms.T)  # (pairs, turns, atoms)
    least = np.sort(scores.reshape(len(scores), -1))[:, -_NEAREST]
    regressions = []
    for near in np.moveaxis(scores >= least[:, None, None], 2, 0):
        x, y = small[near], large[near]
        regressions.append(np.linalg.solve(x.T @ x + _RIDGE * np.eye(SIDE**2), x.T @ y))
    return np.array(regressions)


@dataclass(frozen=True)
class Coupled:
    """K-SVD atoms for small patches, each with a ridge regression to the detail around them."""

    scale: int = 2
    n_atoms: int = 256
    iterations: int = 12

    def __post_init__(self) -> None:
        coupled.require_scale(self.scale)
        require_at_least(1, iterations=self.iterations)
        if self.n_atoms > coupled.MOST_ATOMS:
            raise OptionError(f"`n_atoms` is limited to {coupled.MOST_ATOMS:,} for a coupled model")

    def __call__(self, images: list[Matrix], seed: int) -> Model:
        least = (SIDE + 2) * self.scale
        views = [
            (image, zoom)
            for image, zoom in product(images, _ZOOMS)
            if min(image.shape[1:]) * zoom >= least
        ]
        if not views:
            raise SparsecliError(f"training needs images of at least {least}×{least} pixels")

        def pairs(number: int, count: int) -> tuple[Matrix, Matrix]:
            rng = np.random.default_rng([seed, number])
            return _sample_pairs(rescale(*views[number]), self.scale, count, rng)

        share = -(-_FEATURES_FOR_ATOMS // len(views))
        samples = ordered_map(lambda number: pairs(number, share)[0] @ FEATURES, range(len(views)))
        features = np.concatenate(list(samples))
        atoms, objective = self._learn_atoms(features, np.random.default_rng(seed))
        parts = ordered_map(
            lambda number: _moments(*pairs(number, _PAIRS_PER_VIEW), atoms), range(len(views))
        )
        moments = np.zeros(())
        for done, part in enumerate(parts, 1):
            moments = moments + part
            listener().progress(done, len(views))
        return Model(
            atoms,
            weights={"regressions": _solve_regressions(moments).astype(np.float16)},
            objective=objective,
            patch_shape=(FEATURE_SIDE, FEATURE_SIDE),
            options={"method": "coupled", **asdict(self), "seed": seed},
        )

    def _learn_atoms(self, features: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        features = features[features.any(axis=1)]
        if not len(features):
            raise SparsecliError("the images have too little detail to learn from")
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        atoms = from_patches(features, self.n_atoms, rng)
        nearest = Omp(nonzeros=1)
        objective: list[float] = []
        for _ in range(self.iterations):
            codes = Coder(nearest, coupled.oriented(atoms))(features)
            order = turns(FEATURE_SIDE)[codes.indices % ORIENTATIONS]
            upright = np.take_along_axis(features[codes.row_indices()], order, axis=1)
            atoms, errors, _ = Ksvd(iterations=1)(upright, atoms, nearest, rng)
            objective.extend(errors)
        return atoms, np.array(objective, np.float32)


def _sample_pairs(
    sharp: Matrix, scale: int, count: int, rng: np.random.Generator
) -> tuple[Matrix, Matrix]:
    """Return small patches, mostly from where there is detail to gain, and that detail."""
    top, left = rng.integers(scale, size=2)
    small = Downscale(scale, sharp[0, top:, left:].shape).forward(sharp[:, top:, left:])
    height, width = (side * scale for side in small.shape[1:])
    detail = sharp[:, top : top + height, left : left + width] - resize(small, height, width)
    rows, columns = np.indices([side - SIDE + 1 for side in small.shape[1:]]).reshape(2, -1)
    patches = cut(small, (SIDE, SIDE), (rows, columns))
    patches = patches - patches.mean(axis=1, keepdims=True)
    contrast = np.linalg.norm(patches @ FEATURES, axis=1) + _FLAT
    chosen = np.argsort(rng.exponential(size=len(rows)) / contrast)[:count]
    corners = [(each[chosen] + SIDE // 2) * scale - OVERLAP for each in (rows, columns)]
    details = cut(detail, (scale + 2 * OVERLAP,) * 2, (corners[0], corners[1]))
    weights = contrast[chosen, None] ** -_LEVELLING
    return patches[chosen] * weights, details * weights


def _nearest_atoms(features: Matrix, atoms: Matrix) -> Iterator[NDArray]:
    """Yield, a chunk at a time, the atoms that each row of features is nearest to."""
    for span in spans(len(features), _CHUNK):
        scores = np.abs(features[span] @ atoms.T)
        chosen = np.empty((len(scores), _NEAREST), np.int64)
        for best in chosen.T:
            best[:] = scores.argmax(axis=1)
            scores[np.arange(len(scores)), best] = -1
        yield chosen


def _moments(patches: Matrix, details: Matrix, atoms: Matrix) -> NDArray:
    """Return for each atom `patches.T @ [patches, details]`, over its pairs turned upright."""
    chunks = _nearest_atoms(patches @ FEATURES, coupled.oriented(atoms))
    choices = np.concatenate(list(chunks)).ravel()
    order = np.argsort(choices, kind="stable")
    both = np.hstack([turns(SIDE), SIDE**2 + turns(math.isqrt(details.shape[1]))])
    pairs = np.hstack([patches, details])[
        (order // _NEAREST)[:, None], both[choices[order] % ORIENTATIONS]
    ]
    ends = np.bincount(choices // ORIENTATIONS, minlength=len(atoms)).cumsum()
    return np.array(
        [each[:, : SIDE**2].T @ each for each in np.split(pairs, ends[:-1])], np.float64
    )


def _solve_regressions(moments: NDArray) -> NDArray:
    second, cross = np.split(moments, [SIDE**2], axis=2)
    return np.linalg.solve(second + _RIDGE * np.eye(SIDE**2), cross)
