"""The registry of upscaling methods. Each enlarges one tile; `tiles.py` does the rest."""

from sparsecli.restoration.upscaling.coupled import CoupledUpscaler
from sparsecli.restoration.upscaling.tiles import Upscaler
from sparsecli.restoration.upscaling.unrolled import UnrolledUpscaler

METHODS: dict[str, type[Upscaler]] = {
    "unrolled": UnrolledUpscaler,
    "coupled": CoupledUpscaler,
}
