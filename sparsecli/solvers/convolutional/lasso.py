"""The convolutional lasso, by coordinate descent on a working set."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, product, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.errors import require_at_least, require_positive
from sparsecli.kernels.blocks import padded
from sparsecli.kernels.codes import row_norms
from sparsecli.kernels.filtering import FILTERS_AT_ONCE, descend, grow
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import Progress
from sparsecli.runtime.options import given
from sparsecli.runtime.parallel import run_all, spans
from sparsecli.solvers.convolutional.frame import Frame, Nonzeros, Offsets, as_strips

# Places along each axis. A tile's residual stays in the second-level cache.
_TILE = (4, 32, 512)
_SWEEPS, _RELAXATION = 8, 1.6
# λ starts high, and falls by this each round. That keeps the working set near the support.
_FALL = 0.75
# Beside an image whose peak is 1, no filter with this cost is ever used.
_PROHIBITIVE = 1e18
# Nor does a lower cost than this call for more accuracy.
_LEAST_COST = 1e-4


def reference(
    image: NDArray,
    filters: NDArray,
    costs: NDArray,
    known: NDArray | bool = True,
    positive: bool = False,
    iterations: int = 2000,
) -> NDArray:
    """Return the (*places, n_atoms) minimum of  ½‖m·(x − Σₖ dₖ ∗ αₖ)‖² + Σₖ costsₖ·‖αₖ‖₁.

    m is 1 where the image is `known`. Zeiler, Krishnan, Taylor and Fergus (2010). This is FISTA.
    """
    window, axes = filters.shape[2:], (1, 2, 3)
    rims = [(side - 1, side - 1) for side in window]

    def convolve(codes: NDArray) -> NDArray:
        windows = sliding_window_view(np.moveaxis(codes, -1, 0), window, axes)
        return np.einsum("kzyxdhw,kcdhw->czyx", windows, np.flip(filters, (2, 3, 4)))

    def correlate(residual: NDArray) -> NDArray:
        windows = sliding_window_view(np.pad(residual, [(0, 0), *rims]), window, axes)
        return np.einsum("czyxdhw,kcdhw->zyxk", windows, filters)

    spectra = np.fft.fftn(filters, np.multiply(window, 4).tolist(), (2, 3, 4))
    step = 0.9 / np.sum(np.abs(spectra) ** 2, axis=(0, 1)).max()
    codes = ahead = 0 * correlate(image)
    for count in range(iterations):
        moved = ahead + step * correlate(known * (image - convolve(ahead)))
        new = np.sign(moved) * np.maximum((moved if positive else abs(moved)) - step * costs, 0)
        codes, ahead = new, new + count / (count + 3) * (new - codes)
    return codes


@dataclass
class _Tile:
    """`width` places from each of the corners in `rows` on, and what their last visit found."""

    rows: Offsets
    width: int
    code: Nonzeros
    penalty: float = 0.0
    gain: float = np.inf


def _checkerboard(frame: Frame, dtype: np.dtype) -> list[list[_Tile]]:
    """Return the tiles by their colour. No two of one colour reach the same sample."""
    cuts = [
        enumerate(spans(length, size * math.ceil(side / size)))
        for length, size, side in zip(frame.places, _TILE, frame.window[1:], strict=True)
    ]
    colours = defaultdict(list)
    for cell in product(*cuts):
        numbers, (planes, rows, columns) = zip(*cell, strict=True)
        corners = frame.offsets([0], np.r_[planes], np.r_[rows], [columns.start])
        tile = _Tile(corners, columns.stop - columns.start, Nonzeros.none(dtype))
        colours[tuple(number % 2 for number in numbers)].append(tile)
    return list(colours.values())


class Solution(NamedTuple):
    """The code in sorted `parts`, no two of which share a place, and the flat residual.

    `error` is the residual's squared norm, and `penalty` the rest of the objective.
    """

    frame: Frame
    parts: list[Nonzeros]
    residual: Matrix
    error: float
    penalty: float
    converged: bool


class _Problem:
    """An image whose peak is about 1, and filters of unit length."""

    def __init__(
        self, frame: Frame, residual: Matrix, known: Matrix, filters: Matrix, positive: bool
    ) -> None:
        self._frame, self._residual, self._known, self._positive = frame, residual, known, positive
        rows = filters.reshape(len(filters), -1)
        count = len(rows) + -len(rows) % FILTERS_AT_ONCE
        self._rows = padded(rows, count, rows.shape[1], dtype=filters.dtype)
        self._strips = as_strips(filters)
        self.rounding = 8 * float(np.finfo(filters.dtype).eps)

    def energy(self) -> float:
        return float(row_norms(self._residual[None])[0] ** 2)

    def padded_costs(self, costs: NDArray) -> Matrix:
        result = np.zeros(len(self._rows), self._rows.dtype)
        result[: len(costs)] = np.minimum(costs, _PROHIBITIVE)
        return result

    def visit(self, costs: Matrix, tile: _Tile) -> None:
        """Add the filters that are wanted to the tile's code, and improve its weights."""
        frame, residual, positive = self._frame, self._residual, self._positive
        working_set = grow(
            residual, tile.rows, tile.width, self._rows, frame.taps, costs, positive, *tile.code
        )
        count, tile.penalty, tile.gain = descend(
            residual,
            self._known,
            self._strips,
            frame.starts,
            costs,
            positive,
            _SWEEPS,
            _RELAXATION,
            *working_set,
        )
        tile.code = Nonzeros(*(each[:count].copy() for each in working_set))


@dataclass(frozen=True, kw_only=True)
class ConvolutionalLasso:
    """Minimise ½‖x − Σₖ dₖ ∗ αₖ‖² + λ Σₖ wₖ‖αₖ‖₁ on the known samples.

    Each round adds, at each place, the filter that breaks the optimality conditions most, and then
    sweeps over the nonzeros. It stops once they break those conditions by under `tol` times λ, as a
    root mean square.
    """

    lam: float
    positive: bool = False
    weights: NDArray | None = None
    iterations: int = 1000
    tol: float = 0.02

    def __post_init__(self) -> None:
        require_positive(lam=self.lam)
        require_at_least(1, iterations=self.iterations)
        require_at_least(0, tol=self.tol)

    def options(self) -> dict[str, Any]:
        """Return the options, as plain values for a file to remember."""
        weights = None if self.weights is None else self.weights.tolist()
        return given(lam=float(self.lam), positive=bool(self.positive), weights=weights)

    def costs(self, n_atoms: int) -> NDArray:
        return self.lam * (np.ones(n_atoms) if self.weights is None else self.weights)

    def __call__(
        self,
        image: Matrix,
        filters: Matrix,
        known: NDArray[np.bool_] | None = None,
        progress: Progress | None = None,
    ) -> Solution:
        dtype, frame = filters.dtype, Frame(image.shape, filters.shape[1:])
        seen = frame.embed(1 if known is None else known, dtype)
        residual = frame.embed(image, dtype)
        residual *= seen
        unit = float(max(residual.max(), -residual.min())) or 1.0
        residual /= unit
        lengths = row_norms(filters.reshape(len(filters), -1))
        lengths[lengths == 0] = 1
        unit_filters = (filters.T / lengths).T.astype(dtype)
        problem = _Problem(frame, residual, seen, unit_filters, self.positive)
        board = _checkerboard(frame, dtype)
        with np.errstate(over="ignore"):
            costs = self.costs(len(filters)) / unit / lengths
        converged = self._descend(problem, board, costs, progress)
        error = problem.energy() * unit * unit
        penalty = sum(tile.penalty for tile in chain(*board)) * unit * unit
        residual *= unit
        parts = [tile.code for tile in chain(*board)]
        with np.errstate(over="ignore"):
            for part in parts:
                part.weights[:] = part.weights * (unit / lengths)[part.atoms]
        return Solution(frame, parts, residual, error, penalty, converged)

    def _descend(
        self, problem: _Problem, board: list[list[_Tile]], costs: NDArray, progress: Progress | None
    ) -> bool:
        """Improve the tiles' codes in rounds, and return whether they reached the optimum."""
        tiles = list(chain(*board))
        usual_cost = float(np.median(costs[costs > 0])) if costs.any() else 0
        usual_cost = min(max(usual_cost, _LEAST_COST), _PROHIBITIVE)
        slack = max(self.tol * usual_cost, problem.rounding)
        factors = self._continuation(usual_cost)
        least_gain = 0.0
        for number, factor in enumerate(islice(chain(factors, repeat(1.0)), self.iterations), 1):
            visit = partial(problem.visit, problem.padded_costs(costs * factor))
            for colour in board:
                run_all(visit, [tile for tile in colour if tile.gain >= least_gain])
            if progress:
                progress(number, max(number + 1, 2 * len(factors)), None)
            if factor > 1:
                continue
            # A weight that breaks its condition by v gains v²/2 by moving.
            count = sum(len(tile.code.weights) for tile in tiles)
            allowed = count * slack**2 / 2 if self.tol else -1.0
            is_near = sum(tile.gain for tile in tiles) <= allowed
            if is_near and not least_gain:
                return True
            # Tiles with little to gain rest, until a visit to all of them may end the work.
            least_gain = 0.0 if is_near else max(allowed, 0) / len(tiles) / 2
        return not self.tol

    def _continuation(self, usual_cost: float) -> list[float]:
        """Return what the costs are multiplied by in the first rounds."""
        end = min(usual_cost, 1)
        count = min(round(math.log(end, _FALL)), self.iterations // 2)
        return np.geomspace(1 / end, 1, count, endpoint=False).tolist()
