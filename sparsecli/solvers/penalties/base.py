"""What a penalty Ω is: its value and its proximal step, on codes with a column for each patch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, verbatim
from sparsecli.kernels.shrinking import group_norms, shrink_groups
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.sparse import Sparse

# For the solvers' references: the proximal step of t·Ω, on codes in rows.
Shrink = Callable[[NDArray, float], NDArray]
# In an arrangement of atoms, a place with none.
GAP = -1


@dataclass(frozen=True, eq=False)
class Penalty(ABC):
    keyword: ClassVar[str]

    @classmethod
    @abstractmethod
    def made(cls, setting: Any, n_atoms: int) -> Self:
        """From the value of its keyword, which is checked."""

    @classmethod
    def n_atoms_for(cls, setting: Any) -> int | None:
        """The number of atoms that a setting implies."""
        return None

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Its keyword and setting, as plain values for a file to remember."""

    @abstractmethod
    def value(self, codes: Matrix) -> NDArray:
        """Ω of each column."""

    @abstractmethod
    def shrink(self, codes: Matrix, levels: Matrix) -> None:
        """Replace each column v by the α that minimises ½‖α − v‖² + level·Ω(α)."""

    def dual_norm(self, pulls: Matrix) -> NDArray:
        """At least each column's largest product with a code whose Ω is 1. This suits Ω ≥ ℓ1."""
        return np.maximum(pulls.max(axis=0), -pulls.min(axis=0))

    def unpaid(self, codes: Matrix, pulls: Matrix) -> NDArray | float:
        """What the duality gap must allow for atoms that Ω leaves free, if `pulls` are on them."""
        return 0.0

    def on(self, patches: slice | NDArray[np.int64]) -> Self:
        """For some of the patches that this is for."""
        return self

    def settled(self, codes: Matrix) -> Matrix:
        """The last codes that `shrink` gave, without what it has not quite brought to zero."""
        return codes

    def arrangement(self) -> NDArray[np.int64] | None:
        """A table of the atoms' numbers that shows their structure."""
        return None

    @property
    def plain(self) -> bool:
        """Whether this is ℓ1 with no weights."""
        return False

    @property
    def treats_atoms_alike(self) -> bool:
        return self.plain

    @property
    def run(self) -> int:
        """How many patches in a row are coded together."""
        return 1

    def over_runs(self, combine: np.ufunc, values: NDArray) -> NDArray:
        """For each patch, along the last axis, the values of its whole run combined."""
        if self.run == 1:
            return values
        places = np.arange(values.shape[-1])
        return combine.reduceat(values, places[:: self.run], axis=-1).take(places // self.run, -1)

    def of(self, codes: Sparse, n_atoms: int) -> NDArray[np.float64]:
        return self.value(np.array(codes.dense(n_atoms).T, float, order="C"))

    def density(self, n_atoms: int) -> float:
        """What an atom adds to Ω when all are used alike. For ℓ1 it is 1."""
        return float(self.value(np.ones((n_atoms, 1), np.float32)).mean()) / n_atoms


@dataclass(frozen=True, eq=False)
class GroupNorms(Penalty):
    """Ω(α) = Σ_g ‖α_g‖₂. Shrinking each group in turn is exact if none cuts an earlier one."""

    @abstractmethod
    def groups(self) -> list[NDArray[np.int64]]: ...

    @cached_property
    def listed(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where each group starts among the members, and all groups' members."""
        groups = self.groups()
        return np.cumsum([0, *map(len, groups)]), np.concatenate(groups)

    def value(self, codes: Matrix) -> NDArray:
        return group_norms(codes, *self.listed).sum(axis=0)

    def shrink(self, codes: Matrix, levels: Matrix) -> None:
        shrink_groups(codes, *self.listed, levels, codes[:0])


def whole_number(keyword: str, setting: Any) -> int:
    if not isinstance(setting, int | np.integer) or setting < 1:
        raise OptionError(
            f"`{keyword}` must be a whole number, at least 1, not {verbatim(repr(setting))}"
        )
    return int(setting)
