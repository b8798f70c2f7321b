"""Atoms as the solvers get them: scaled to a size that suits any precision, and padded."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import empty, padded, round_up
from sparsecli.kernels.codes import row_norms
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.precision import Precision


class PrincipalAxes(NamedTuple):
    """The atoms' SVD: principal `directions` as rows, their `energies`, and `atoms` along them."""

    directions: Matrix
    energies: Matrix
    atoms: Matrix
    transposed: Matrix


class Atoms:
    """`rows` are the atoms times `scales`: each of unit length if `unit`, else only the longest.

    A ridge counts as one more feature for each atom, and so as a part of its length.
    """

    def __init__(self, atoms: Matrix, ridge: float, unit: bool, precision: Precision) -> None:
        lengths = np.hypot(row_norms(np.ascontiguousarray(atoms)), np.sqrt(ridge))
        if not unit:
            lengths = np.full_like(lengths, lengths.max())
        self.scales = 1 / np.where(lengths > 0, lengths, 1)
        self.precision, self.dtype = precision, precision.dtype
        self.count = len(atoms)
        self.width = round_up(len(atoms))
        self.rows = (atoms * self.scales[:, None]).astype(self.dtype)
        self.columns = padded(self.rows.T, atoms.shape[1], self.width, dtype=self.dtype)
        self.ridges = self.pad((np.sqrt(ridge) * self.scales) ** 2)[0]

    def pad(self, values: NDArray) -> Matrix:
        """Return one or more rows with a value for each atom, padded as kernels take them."""
        rows = np.atleast_2d(values)
        return padded(rows, len(rows), self.width, dtype=self.dtype)

    @cached_property
    def gram(self) -> Matrix:
        gram = empty(self.width, self.width, dtype=self.dtype)
        # From a copy, since NumPy's symmetric product is slower than the general one.
        np.matmul(self.columns.T.copy(), self.columns, out=gram)
        np.einsum("aa->a", gram)[:] += self.ridges
        return gram

    @cached_property
    def squared_lengths(self) -> Matrix:
        return self.pad(self.gram.diagonal())

    @cached_property
    def axes(self) -> PrincipalAxes:
        left, singular_values, directions = np.linalg.svd(
            self.rows.astype(float), full_matrices=False
        )
        rotated = left * singular_values
        parts = directions, singular_values**2, rotated, rotated.T
        return PrincipalAxes(*(each.astype(self.dtype, order="C") for each in parts))

    @cached_property
    def safe_step(self) -> float:
        """Return 1 / ‖D‖₂², with which gradient steps always converge."""
        rows = self.rows.astype(float)
        small = rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T
        return 1 / float(np.linalg.eigvalsh(small)[-1] + self.ridges[0] or 1)
