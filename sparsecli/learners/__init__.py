"""The registry of learners."""

from typing import Any

from sparsecli.learners.bcd import Bcd
from sparsecli.learners.convolutional import Convolutional
from sparsecli.learners.coupled import Coupled
from sparsecli.learners.ica import Ica
from sparsecli.learners.ksvd import Ksvd
from sparsecli.learners.mod import Mod
from sparsecli.learners.nmf import Nmf
from sparsecli.learners.online import Online
from sparsecli.learners.pca import Pca
from sparsecli.learners.sgd import Sgd
from sparsecli.learners.unrolled import Unrolled

LEARNERS: dict[str, type[Any]] = {
    "online": Online,
    "sgd": Sgd,
    "ksvd": Ksvd,
    "mod": Mod,
    "bcd": Bcd,
    "nmf": Nmf,
    "pca": Pca,
    "ica": Ica,
    "convolutional": Convolutional,
    "unrolled": Unrolled,
    "coupled": Coupled,
}
