"""Ω(α) = Σ_j w_j·|α_j|. With every w_j = 1 this is the lasso (Tibshirani, 1996)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.penalties.base import Penalty
from sparsecli.solvers.sparse import Sparse


def soft_threshold(values: NDArray, level: float | NDArray) -> NDArray:
    return values - np.clip(values, -level, level)


@dataclass(frozen=True, eq=False)
class Weighted(Penalty):
    """`weights` has one row for all patches, or one for each. An atom of weight 0 is free."""

    keyword: ClassVar[str] = "weights"

    weights: NDArray

    @classmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        weights = np.asarray(setting)
        numbers = weights.dtype.kind in "buif"
        if not (numbers and weights.min(initial=0) >= 0 and np.isfinite(weights.max(initial=0))):
            raise SparsecliError("`weights` must be finite numbers, none below 0")
        if weights.ndim not in (1, 2) or weights.shape[-1] != n_atoms:
            raise MismatchError(f"`weights` has the shape {weights.shape}, for {n_atoms} atoms")
        return cls(np.atleast_2d(weights))

    @classmethod
    def n_atoms_for(cls, setting: Any) -> int | None:
        return np.shape(setting)[-1] if np.ndim(setting) else None

    def options(self) -> dict[str, Any]:
        kept = not self.plain and len(self.weights) == 1
        return {self.keyword: self.weights[0].astype(float).tolist()} if kept else {}

    @property
    def plain(self) -> bool:
        return self.weights.size == 1 and self.weights.item() == 1

    def select(self, patches: slice | NDArray[np.int64]) -> Self:
        return self if len(self.weights) == 1 else type(self)(self.weights[patches])

    def value(self, codes: Matrix) -> NDArray:
        return (np.abs(codes) * self.weights.T).sum(axis=0)

    def prox(self, codes: Matrix, levels: Matrix) -> None:
        codes[:] = soft_threshold(codes, self.weights.T.astype(codes.dtype) * levels)

    def dual_norm(self, correlations: Matrix) -> NDArray:
        # No scaling makes up for a free atom's correlation, so those are held to the mean weight.
        mean_weight = self.weights.mean() or 1
        return (np.abs(correlations) / np.where(self.weights > 0, self.weights, mean_weight).T).max(
            axis=0
        )

    def free_atom_gap(self, codes: Matrix, correlations: Matrix) -> NDArray | float:
        # Once for the gap's own term, which may have either sign, and once for the best code's.
        return 2 * np.sum(np.abs(codes * correlations), axis=0, where=self.weights.T == 0)

    def value_of_sparse(self, codes: Sparse, n_atoms: int) -> NDArray[np.float64]:
        sizes = np.abs(codes.weights)
        if not self.plain:
            rows = codes.row_indices() if len(self.weights) > 1 else 0
            sizes = sizes * self.weights[rows, codes.indices]
        return codes.row_sums(sizes)


L1 = Weighted(np.ones((1, 1), np.float32))
