"""The registry of denoising methods."""

from sparsecli.restoration.denoising.combined import Combined
from sparsecli.restoration.denoising.group import Group
from sparsecli.restoration.denoising.ksvd import KsvdOnNoisy
from sparsecli.restoration.denoising.method import Method
from sparsecli.restoration.denoising.patch import Patchwise
from sparsecli.restoration.denoising.unrolled import Unrolled
from sparsecli.restoration.denoising.volume import Volume

# Without a name, the first that takes the user's dictionary is used.
METHODS: dict[str, type[Method]] = {
    "combined": Combined,
    "volume": Volume,
    "unrolled": Unrolled,
    "group": Group,
    "patch": Patchwise,
    "ksvd": KsvdOnNoisy,
}
