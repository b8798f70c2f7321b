"""Sparse codes as plain CSR arrays. SciPy's class costs too much to import, and to build often."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.products import add_product
from sparsecli.records.kinds import Matrix


class Sparse(NamedTuple):
    starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: Matrix

    def rows(self, span: slice) -> "Sparse":
        return self._replace(starts=self.starts[span.start : span.stop + 1])

    def times(self, atoms: Matrix) -> Matrix:
        product = np.zeros((len(self.starts) - 1, atoms.shape[1]), np.float32)
        add_product(*self, np.ascontiguousarray(atoms), 1.0, product)
        return product

    def residuals(self, patches: Matrix, atoms: Matrix) -> Matrix:
        residuals = np.array(patches, np.float32, order="C")
        add_product(*self, np.ascontiguousarray(atoms), -1.0, residuals)
        return residuals

    def owners(self) -> NDArray[np.int64]:
        """The row of each nonzero."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def stack(parts: Iterable[Sparse]) -> Sparse:
    """Join codes as they come. A bytearray grows in place, so the result never exists twice."""
    starts, indices, weights = bytearray(8), bytearray(), bytearray()
    for part in parts:
        starts += (part.starts[1:] + len(weights) // 4).data
        indices += part.indices.data
        weights += part.weights.data
    return Sparse(
        np.frombuffer(starts, np.int64),
        np.frombuffer(indices, np.int32),
        np.frombuffer(weights, np.float32),
    )
