"""The registry of inpainting methods. Each fills one tile; `holes.py` does the rest."""

from sparsecli.restoration.inpainting.holes import Filler
from sparsecli.restoration.inpainting.patch import PatchFiller
from sparsecli.restoration.inpainting.unrolled import TextureFiller, UnrolledFiller

METHODS: dict[str, type[Filler]] = {
    "patch": PatchFiller,
    "unrolled": UnrolledFiller,
    "texture": TextureFiller,
}
