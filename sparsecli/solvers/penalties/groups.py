"""Ω(α) = Σ_g ‖α_g‖₂ over groups of atoms that do not overlap (Yuan and Lin, 2006)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.kernels.shrinking import group_norms
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.penalties.base import GAP, GroupNorms, require_whole_number


@dataclass(frozen=True, eq=False)
class Groups(GroupNorms):
    """The setting is the length of each run of atoms, or a label for each atom."""

    keyword: ClassVar[str] = "groups"

    setting: int | list[int]
    labels: NDArray[np.int64]

    @classmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        if not np.ndim(setting):
            if n_atoms % (size := require_whole_number(cls.keyword, setting)):
                raise MismatchError(f"{n_atoms} atoms do not divide into `groups` of {size}")
            return cls(size, np.arange(n_atoms) // size)
        labels = np.asarray(setting)
        if labels.shape != (n_atoms,):
            raise MismatchError(f"`groups` has labels of shape {labels.shape}, for {n_atoms} atoms")
        if labels.dtype.kind not in "buifSU" or (labels != labels).any():
            raise SparsecliError("the labels in `groups` must be numbers or names")
        labels = np.unique(labels, return_inverse=True)[1]
        return cls(labels.tolist(), labels)

    @classmethod
    def n_atoms_for(cls, setting: Any) -> int | None:
        return len(setting) if np.ndim(setting) else None

    def options(self) -> dict[str, Any]:
        return {self.keyword: self.setting}

    def groups(self) -> list[NDArray[np.int64]]:
        by_label = np.argsort(self.labels, kind="stable")
        return np.split(by_label, np.bincount(self.labels).cumsum()[:-1])

    def dual_norm(self, correlations: Matrix) -> NDArray:
        return group_norms(correlations, *self.csr).max(axis=0)

    def arrangement(self) -> NDArray[np.int64]:
        """Return a table with each group in a strip, and the strips in about a square."""
        groups = self.groups()
        pitch = max(map(len, groups)) + 1
        across = max(1, round(math.sqrt(len(groups) / pitch)))
        table = np.full((-(-len(groups) // across) * across, pitch), GAP)
        for strip, members in zip(table, groups, strict=False):
            strip[: len(members)] = members
        return table.reshape(-1, across * pitch)[:, :-1]
