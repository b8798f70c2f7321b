"""Ω(A) = Σ_j ‖atom j's weights in a run of patches‖₂, so that a run shares its support.

Cotter, Rao, Engan and Kreutz-Delgado (2005); Tropp (2006).
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.solvers.penalties.base import Penalty, require_whole_number


@dataclass(frozen=True, eq=False)
class Joint(Penalty):
    """Runs have `length` patches, but for the last, which may be shorter."""

    keyword: ClassVar[str] = "joint"

    length: int

    @classmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        return cls(require_whole_number(cls.keyword, setting))

    def options(self) -> dict[str, Any]:
        return {self.keyword: self.length}

    @property
    def treats_atoms_alike(self) -> bool:
        return True

    @property
    def run(self) -> int:
        return self.length

    def density(self, n_atoms: int) -> float:
        return self.length**-0.5

    def _norms(self, codes: Matrix) -> Matrix:
        return np.sqrt(self.over_runs(np.add, codes**2))

    def value(self, codes: Matrix) -> NDArray:
        """Return each patch's equal share of its run's Ω."""
        shares = self.over_runs(np.add, np.ones(codes.shape[1]))
        return self._norms(codes).sum(axis=0) / shares

    def prox(self, codes: Matrix, levels: Matrix) -> None:
        norms = self._norms(codes)
        codes *= np.maximum(norms - levels, 0) / np.maximum(norms, np.finfo(codes.dtype).tiny)

    def dual_norm(self, correlations: Matrix) -> NDArray:
        return self._norms(correlations).max(axis=0)
