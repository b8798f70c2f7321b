"""Thresholded codes, pooled over a grid, and a ridge regression on them (Coates and Ng, 2011)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners.online import Online
from sparsecli.learners.renewal import from_patches
from sparsecli.patches.preprocessing import principal_axes
from sparsecli.recognition.examples import (
    Example,
    View,
    candidate_views,
    read_view,
    sample_rows,
    stratified_sample,
)
from sparsecli.recognition.ridge import fit, leave_one_out
from sparsecli.recognition.validation import Calibration, calibrate
from sparsecli.records.kinds import Classifier, Matrix
from sparsecli.records.validation import require, require_array
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers.omp import Omp

_SIDE, _ATOMS, _ROUNDS, _THRESHOLD = 6, 256, 60, 0.15
# Patches reach this far past the edge, so that marks there are seen as often as any.
_BORDER = 3
# Whitening adds this share of the mean variance, so that it does not amplify noise.
_DAMPING = 0.5
# The grids that are tried, in cells a side, and the σ of a cell as a share of its width.
_GRIDS = (1, 2, 3)
_CELL_WIDTH = 0.4
_PATCHES_FOR_ATOMS = 60_000
# The most examples that settings are chosen on.
_VALIDATED = 1500
_BATCH, _EXAMPLES_PER_TASK = 1024, 32


@cache
def _pooling_weights(rows: int, columns: int, cells: int) -> Matrix:
    """Return (cells², patches) weights. Soft cells make a small shift a small change."""
    centres = (np.arange(cells)[:, None] + 0.5) / cells
    axes = [
        np.exp(-0.5 * (((np.arange(count) + 0.5) / count - centres) * cells / _CELL_WIDTH) ** 2)
        for count in (rows, columns)
    ]
    weights = np.kron(*axes)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class _Encoder:
    view: View
    atoms: Matrix
    whitening: Matrix

    def __call__(self, example: Example, grids: tuple[int, ...]) -> list[Matrix]:
        """Return an example's features for each size of grid."""
        patches, means, grid = self.view.patches(example, _BORDER)
        codes = patches @ self.whitening @ self.atoms.T
        signed = np.concatenate([codes - _THRESHOLD, -_THRESHOLD - codes, means, -means], axis=1)
        np.maximum(signed, 0, out=signed)
        pools = (_pooling_weights(len(grid.rows), len(grid.columns), cells) for cells in grids)
        return [np.sqrt(pool @ signed).ravel() for pool in pools]

    def features(self, examples: list[Example], grids: tuple[int, ...]) -> list[Matrix]:
        """Return the (n_examples, n_features) features for each size of grid."""

        def encode_span(span: slice) -> list[list[Matrix]]:
            return [self(example, grids) for example in examples[span]]

        parts = ordered_map(encode_span, spans(len(examples), _EXAMPLES_PER_TASK))
        rows = [row for part in parts for row in part]
        return [np.stack(each) for each in zip(*rows, strict=True)]


def _learn_encoder(view: View, examples: list[Example], rng: np.random.Generator) -> _Encoder:
    share = -(-_PATCHES_FOR_ATOMS // len(examples))
    seen = (view.patches(example, _BORDER).patches for example in examples)
    patches = np.concatenate([sample_rows(rows, share, rng) for rows in seen])
    deviations, axes = principal_axes([patches])
    gains = 1 / np.sqrt(deviations**2 + _DAMPING * np.mean(deviations**2) + 1e-12)
    gains /= np.linalg.norm(gains * deviations) or 1
    whitening = (axes.T * gains @ axes).astype(np.float32)
    patches = patches @ whitening
    atoms = from_patches(patches, _ATOMS, rng)
    if patches.any():
        atoms = Online(iterations=_ROUNDS)(patches, atoms, Omp(nonzeros=1), rng).atoms
    return _Encoder(view, atoms, whitening)


def _best_ridge(classes: NDArray, features: Matrix) -> tuple[Calibration, float]:
    trials = leave_one_out(features, classes)
    return min((calibrate(scores, classes), ridge) for scores, ridge in trials)


def train(
    examples: list[Example], classes: NDArray, rng: np.random.Generator
) -> tuple[Matrix, dict[str, Any], dict[str, NDArray]]:
    """Return the model's atoms, its options, and its other arrays."""
    chosen = stratified_sample(classes, _VALIDATED, rng)
    subset = [examples[index] for index in chosen]
    trials = []
    for view in candidate_views(examples, _SIDE):
        encoder = _learn_encoder(view, subset, rng)
        best_ridges = ordered_map(
            partial(_best_ridge, classes[chosen]), encoder.features(subset, _GRIDS)
        )
        trials += [(*best, cells, encoder) for cells, best in zip(_GRIDS, best_ridges, strict=True)]
    calibration, ridge, cells, encoder = min(trials, key=lambda trial: trial[0])
    batches = (
        encoder.features(examples[span], (cells,))[0] for span in spans(len(examples), _BATCH)
    )
    weights, biases = fit(batches, classes, ridge)
    options = {
        "view": asdict(encoder.view),
        "grid": cells,
        "ridge": ridge,
        "sharpness": calibration.sharpness,
    }
    extras = {"whitening": encoder.whitening, "weights": weights, "biases": biases}
    return encoder.atoms, options, {name: each.astype(np.float32) for name, each in extras.items()}


def scorer(model: Classifier) -> Callable[[Example], NDArray]:
    """Check a model, and return the function that gives an example a score for each class."""
    view = read_view(model)
    cells = model.options.get("grid")
    n_atoms, n_features = model.atoms.shape
    require(isinstance(cells, int) and cells > 0 and n_features == view.n_features, "options")
    assert cells is not None
    shapes = {
        "whitening": (n_features, n_features),
        "weights": (cells**2 * 2 * (n_atoms + view.channels), len(model.labels)),
        "biases": (len(model.labels),),
    }
    whitening, weights, biases = (
        require_array(model.extras.get(name), shape, name) for name, shape in shapes.items()
    )
    encoder = _Encoder(view, model.atoms, whitening)
    return lambda example: encoder(example, (cells,))[0] @ weights + biases
