"""The registry of learners."""

from typing import Any

from sparsecli.learners.bcd import Bcd
from sparsecli.learners.components import Ica, Pca
from sparsecli.learners.coupled import Coupled
from sparsecli.learners.ksvd import Ksvd
from sparsecli.learners.mod import Mod
from sparsecli.learners.online import Online
from sparsecli.learners.sgd import Sgd
from sparsecli.learners.unrolled import Unrolled

LEARNERS: dict[str, type[Any]] = {
    "online": Online,
    "sgd": Sgd,
    "ksvd": Ksvd,
    "mod": Mod,
    "bcd": Bcd,
    "pca": Pca,
    "ica": Ica,
    "unrolled": Unrolled,
    "coupled": Coupled,
}
