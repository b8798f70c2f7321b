"""Sparse codes as plain CSR arrays. SciPy's class costs too much to import, and to build often."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.kernels.products import add_product
from sparsecli.records.kinds import Matrix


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

    def owners(self) -> NDArray[np.int64]:
        """The row of each nonzero."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def stack(parts: Iterable[Sparse], dtype: DTypeLike) -> Sparse:
    """Join codes as they come. A bytearray grows in place, so the result never exists twice."""
    starts, indices, weights, count = bytearray(8), bytearray(), bytearray(), 0
    for part in parts:
        starts += (part.starts[1:] + count).data
        indices += part.indices.data
        weights += part.weights.data
        count += len(part.weights)
    return Sparse(
        np.frombuffer(starts, np.int64),
        np.frombuffer(indices, np.int32),
        np.frombuffer(weights, dtype),
    )
