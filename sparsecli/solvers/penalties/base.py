"""What a penalty Ω is: its value and its proximal step, on codes with a column for each patch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, require_sane, verbatim
from sparsecli.kernels.shrinking import group_norms, shrink_groups
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.sparse import Sparse

# For the solvers' references: the proximal step of t·Ω, on codes in rows.
Prox = Callable[[NDArray, float], NDArray]
# In an arrangement of atoms, a place with none.
GAP = -1


@dataclass(frozen=True, eq=False)
class Penalty(ABC):
    """A regulariser Ω. `keyword` is the option that asks for it."""

    keyword: ClassVar[str]

    @classmethod
    @abstractmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        """Check the value of the keyword, and return the penalty that it describes."""

    @classmethod
    def n_atoms_for(cls, setting: Any) -> int | None:
        """Return the number of atoms that a setting implies, if it does."""
        return None

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Return the keyword and its setting, as plain values for a file to remember."""

    @abstractmethod
    def value(self, codes: Matrix) -> NDArray:
        """Return Ω of each column."""

    @abstractmethod
    def prox(self, codes: Matrix, levels: Matrix) -> None:
        """Replace each column v by the α that minimises ½‖α − v‖² + level·Ω(α)."""

    def dual_norm(self, correlations: Matrix) -> NDArray:
        """Return an upper bound on each column's dual norm. This default suits any Ω ≥ ℓ1."""
        return np.maximum(correlations.max(axis=0), -correlations.min(axis=0))

    def free_atom_gap(self, codes: Matrix, correlations: Matrix) -> NDArray | float:
        """Return what the duality gap must allow for the correlations of unpenalised atoms."""
        return 0.0

    def select(self, patches: slice | NDArray[np.int64]) -> Self:
        """Return the penalty for some of the patches that this one is for."""
        return self

    def round_to_zero(self, codes: Matrix) -> Matrix:
        """Return the last codes from `prox`, without what it has not quite brought to zero."""
        return codes

    def arrangement(self) -> NDArray[np.int64] | None:
        """Return a table of the atoms' numbers that shows their structure, if they have one."""
        return None

    @property
    def plain(self) -> bool:
        """Return whether this is ℓ1 with no weights."""
        return False

    @property
    def treats_atoms_alike(self) -> bool:
        return self.plain

    @property
    def run(self) -> int:
        """Return how many patches in a row are coded together."""
        return 1

    def over_runs(self, combine: np.ufunc, values: NDArray) -> NDArray:
        """Return for each patch, along the last axis, the values of its whole run combined."""
        if self.run == 1:
            return values
        places = np.arange(values.shape[-1])
        return combine.reduceat(values, places[:: self.run], axis=-1).take(places // self.run, -1)

    def value_of_sparse(self, codes: Sparse, n_atoms: int) -> NDArray[np.float64]:
        """Return Ω of each row of sparse codes."""
        return self.value(np.array(codes.to_dense(n_atoms).T, float, order="C"))

    def density(self, n_atoms: int) -> float:
        """Return what an atom adds to Ω when all are used alike. For ℓ1 it is 1."""
        return float(self.value(np.ones((n_atoms, 1), np.float32)).mean()) / n_atoms


@dataclass(frozen=True, eq=False)
class GroupNorms(Penalty):
    """Ω(α) = Σ_g ‖α_g‖₂. Shrinking each group in turn is exact if none cuts an earlier one."""

    @abstractmethod
    def groups(self) -> list[NDArray[np.int64]]: ...

    @cached_property
    def csr(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return where each group starts among the members, and all the groups' members."""
        groups = self.groups()
        return np.cumsum([0, *map(len, groups)]), np.concatenate(groups)

    def value(self, codes: Matrix) -> NDArray:
        return group_norms(codes, *self.csr).sum(axis=0)

    def prox(self, codes: Matrix, levels: Matrix) -> None:
        shrink_groups(codes, *self.csr, levels, codes[:0])


def require_whole_number(keyword: str, setting: Any) -> int:
    if not isinstance(setting, int | np.integer) or setting < 1:
        raise OptionError(
            f"`{keyword}` must be a whole number, at least 1, not {verbatim(repr(setting))}"
        )
    require_sane(keyword, int(setting), 1e15)
    return int(setting)
