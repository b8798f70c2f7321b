"""How a volume is cut up for a blur, and which channels a PSF is for."""

from collections.abc import Sequence

from sparsecli.imaging.psf import Psf
from sparsecli.restoration.engine import Cutting

_TILE_SIDE, _COLUMN_SIDE, _SLAB_DEPTH = 560, 192, 64


def cutting_for(margins: list[int]) -> Cutting:
    """Return tiles for a flat PSF's two margins, and columns through slabs for three."""
    if len(margins) == 2:
        return Cutting(_TILE_SIDE, margin=max(margins))
    return Cutting(
        _COLUMN_SIDE, margin=max(margins[1:]), depth=_SLAB_DEPTH, depth_margin=margins[0]
    )


def channels_of(psfs: Sequence[Psf]) -> list[slice]:
    return [slice(at, at + 1) for at in range(len(psfs))] if len(psfs) > 1 else [slice(None)]
