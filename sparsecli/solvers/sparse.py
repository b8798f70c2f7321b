"""Sparse codes as plain CSR arrays. SciPy's class costs too much to import, and to build often."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.kernels.products import add_product
from sparsecli.records.kinds import Matrix

_TO_SPARE = 1.1


class Sparse(NamedTuple):
    starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: Matrix

    @classmethod
    def of(cls, dense: Matrix) -> "Sparse":
        places, (count, n_atoms) = np.flatnonzero(dense != 0), dense.shape
        starts = np.searchsorted(places, np.arange(count + 1) * n_atoms)
        indices = places - np.repeat(np.arange(count) * n_atoms, np.diff(starts))
        return cls(starts, indices.astype(np.int32), dense.take(places))

    def dense(self, n_atoms: int) -> Matrix:
        dense = np.zeros((len(self.starts) - 1, n_atoms), self.weights.dtype)
        dense[self.owners(), self.indices] = self.weights
        return dense

    def rows(self, span: slice) -> "Sparse":
        """For `times` and `residuals`: it shares the arrays of all rows."""
        return self._replace(starts=self.starts[span.start : span.stop + 1])

    def times(self, atoms: Matrix) -> Matrix:
        product = np.zeros((len(self.starts) - 1, atoms.shape[1]), self.weights.dtype)
        add_product(*self, np.ascontiguousarray(atoms, product.dtype), 1.0, product)
        return product

    def residuals(
        self, patches: Matrix, atoms: Matrix, known: NDArray[np.bool_] | None = None
    ) -> Matrix:
        residuals = np.array(patches, self.weights.dtype, order="C")
        add_product(*self, np.ascontiguousarray(atoms, residuals.dtype), -1.0, residuals)
        return residuals if known is None else np.multiply(residuals, known, out=residuals)

    def row_sums(self, values: NDArray) -> NDArray[np.float64]:
        """Of a value for each nonzero."""
        sums = np.add.reduceat(np.append(values, 0), self.starts[:-1], dtype=float)
        return sums * (self.starts[1:] > self.starts[:-1])

    def owners(self) -> NDArray[np.int64]:
        """The row of each nonzero."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def stack(parts: Iterable[Sparse], count: int, dtype: DTypeLike) -> Sparse:
    """Join the codes of `count` patches as they come, so that the result never exists twice."""
    starts, indices, weights = (
        np.zeros(count + 1, np.int64),
        np.empty(0, np.int32),
        np.empty(0, dtype),
    )
    done = end = 0
    for part in parts:
        rows, first, end = len(part.starts) - 1, end, end + len(part.weights)
        starts[done + 1 : done + 1 + rows], done = part.starts[1:] + first, done + rows
        # Room for all, if the rest are like these. Memory that is taken in one piece is cheaper.
        room = int(_TO_SPARE * end * count / done) if end > len(weights) else 0
        if room and not first:
            indices, weights = np.empty(room, np.int32), np.empty(room, dtype)
        elif room:
            indices.resize(room, refcheck=False)
            weights.resize(room, refcheck=False)
        indices[first:end], weights[first:end] = part.indices, part.weights
    indices.resize(end, refcheck=False)
    weights.resize(end, refcheck=False)
    return Sparse(starts, indices, weights)
