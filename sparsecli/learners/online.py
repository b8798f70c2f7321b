"""Online dictionary learning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners import bcd
from sparsecli.learners.alternation import Round, Stochastic, Update
from sparsecli.records.kinds import Matrix

# The statistics reach back over about 1 / FORGETTING of the batches so far.
FORGETTING = 15


def reference(
    batches: Iterable[NDArray], atoms: NDArray, code: Callable[[NDArray, NDArray], NDArray]
) -> NDArray:
    """Return the atoms after a sweep of block descent on A and B for each batch X, with codes α.

        A ← βA + αᵀα,   B ← βB + αᵀX,   where for the t-th batch β = (1 − 1/t)^ρ

    Mairal, Bach, Ponce and Sapiro (2010).
    """
    second = np.zeros((len(atoms), len(atoms)))
    cross = np.zeros(atoms.shape)
    for number, batch in enumerate(batches, 1):
        codes = code(batch, atoms)
        kept = (1 - 1 / number) ** FORGETTING
        second = kept * second + codes.T @ codes
        cross = kept * cross + codes.T @ batch
        atoms = bcd.reference(atoms, second, cross, sweeps=1)
    return atoms


@dataclass
class Memory:
    """The dictionary step, with the running statistics that it works on."""

    sweeps: int = 1
    forgetting: float = FORGETTING
    statistics: list[Matrix] = field(default_factory=list)

    def __call__(self, coded: Round, renewed: NDArray) -> Matrix:
        if not self.statistics:
            self.statistics = [np.zeros_like(each) for each in coded.statistics]
        second, cross = self.statistics
        second[renewed] = second[:, renewed] = cross[renewed] = 0
        for old, new in zip(self.statistics, coded.statistics, strict=True):
            old *= (1 - 1 / coded.number) ** self.forgetting
            old += new
        return bcd.descend(coded.atoms, second, cross, coded.floor, self.sweeps)


@dataclass(frozen=True, kw_only=True)
class Online(Stochastic):
    """Block coordinate descent on running statistics of batches, the older ones fading."""

    def start(self) -> Update:
        return Memory()
