"""Sparse codes as plain CSR arrays. SciPy's class costs too much to import, and to build often."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.kernels.products import add_product
from sparsecli.records.kinds import Matrix

_HEADROOM = 1.1


class Sparse(NamedTuple):
    """A row for each patch. The arrays are SciPy's `indptr`, `indices` and `data`."""

    starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: Matrix

    @classmethod
    def from_dense(cls, dense: Matrix) -> "Sparse":
        places = np.flatnonzero(dense != 0)
        count, n_atoms = dense.shape
        starts = np.searchsorted(places, np.arange(count + 1) * n_atoms)
        indices = places - np.repeat(np.arange(count) * n_atoms, np.diff(starts))
        return cls(starts, indices.astype(np.int32), dense.take(places))

    def to_dense(self, n_atoms: int) -> Matrix:
        dense = np.zeros((len(self.starts) - 1, n_atoms), self.weights.dtype)
        dense[self.row_indices(), self.indices] = self.weights
        return dense

    def rows(self, span: slice) -> "Sparse":
        """Return a view of some rows, which is good only for `times` and `residuals`."""
        return self._replace(starts=self.starts[span.start : span.stop + 1])

    def times(self, atoms: Matrix) -> Matrix:
        """Return `codes @ atoms`."""
        product = np.zeros((len(self.starts) - 1, atoms.shape[1]), self.weights.dtype)
        add_product(*self, np.ascontiguousarray(atoms, product.dtype), 1.0, product)
        return product

    def residuals(
        self, patches: Matrix, atoms: Matrix, known: NDArray[np.bool_] | None = None
    ) -> Matrix:
        """Return `patches − codes @ atoms`, with 0 where not `known`."""
        residuals = np.array(patches, self.weights.dtype, order="C")
        add_product(*self, np.ascontiguousarray(atoms, residuals.dtype), -1.0, residuals)
        if known is not None:
            residuals *= known
        return residuals

    def row_sums(self, values: NDArray) -> NDArray[np.float64]:
        """Return each row's sum of `values`, which has an entry for each nonzero."""
        sums = np.add.reduceat(np.append(values, 0), self.starts[:-1], dtype=float)
        return np.where(self.starts[1:] > self.starts[:-1], sums, 0)

    def row_indices(self) -> NDArray[np.int64]:
        """Return the row of each nonzero."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def stack(parts: Iterable[Sparse], count: int, dtype: DTypeLike) -> Sparse:
    """Return the codes of `count` patches, joined as they come so that they never exist twice."""
    starts = np.zeros(count + 1, np.int64)
    indices = np.empty(0, np.int32)
    weights = np.empty(0, dtype)
    done = end = 0
    for part in parts:
        n_rows = len(part.starts) - 1
        first = end
        end += len(part.weights)
        starts[done + 1 : done + 1 + n_rows] = part.starts[1:] + first
        done += n_rows
        if end > len(weights):
            # Room for all, if the rest are like these. Memory taken in one piece is cheaper.
            room = int(_HEADROOM * end * count / done)
            if first:
                indices.resize(room, refcheck=False)
                weights.resize(room, refcheck=False)
            else:
                indices, weights = np.empty(room, np.int32), np.empty(room, dtype)
        indices[first:end], weights[first:end] = part.indices, part.weights
    indices.resize(end, refcheck=False)
    weights.resize(end, refcheck=False)
    return Sparse(starts, indices, weights)
