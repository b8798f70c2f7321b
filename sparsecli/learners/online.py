"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsecli.learners.alternation import Round, Stochastic, Update
from sparsecli.learners.bcd import descend
from sparsecli.records.kinds import Matrix

# The statistics reach back over about 1 / _FORGETTING of the batches so far.
_FORGETTING = 15


@dataclass(frozen=True, kw_only=True)
class Online(Stochastic):
    """Block coordinate descent on running statistics of batches, the older ones fading."""

    def start(self) -> Update:
        memory: list[Matrix] = []

        def update(coded: Round, renewed: NDArray) -> Matrix:
            if not memory:
                memory.extend(map(np.zeros_like, coded.statistics))
            second, cross = memory
            second[renewed] = second[:, renewed] = cross[renewed] = 0
            for old, new in zip(memory, coded.statistics, strict=True):
                old *= np.float32((1 - 1 / coded.number) ** _FORGETTING)
                old += new
            return descend(coded.atoms, second, cross, coded.floor, 1)

        return update
