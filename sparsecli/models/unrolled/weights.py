"""A model's arrays, and their fit to a noise's spectrum.

`thresholds` takes NumPy arrays and PyTorch tensors alike, so training and use share it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BANDS, BLOCK_DCT, N_BANDS, band_of
from sparsecli.kernels.blocks import PATCH_AREA, PATCH_SIDE, ROW_MULTIPLE
from sparsecli.models.unrolled.stages import DIVISORS, Stage, plain_layout
from sparsecli.records.kinds import Dictionary
from sparsecli.records.validation import require, require_array


class Weights(NamedTuple):
    """What `kernels.unrolled` takes for one step, or with a leading axis for all steps."""

    analysis: Any  # (n_features, n_atoms)
    inner: Any  # (n_atoms, plus 64 when inpainting; n_atoms)
    outer: Any  # (n_atoms, n_atoms)
    biases: Any  # (2, n_atoms)
    synthesis: Any  # (n_atoms, n_features)


def weights_of(model: Dictionary) -> Weights:
    """Checked, since the kernels trust every shape."""
    analysis = require_array(model.extras.get("analysis"), (None, None, None), "analysis")
    steps, n_features, n_atoms = analysis.shape
    inputs = n_atoms + PATCH_AREA * (model.options.get("task") == "inpaint")
    visible = model.channels * PATCH_AREA
    require(n_features == visible + PATCH_AREA and n_atoms % ROW_MULTIPLE == 0, "analysis")
    require(model.atoms.shape == (steps * n_atoms, visible), "atoms")
    shapes = {
        "inner": (inputs, n_atoms), "outer": (n_atoms, n_atoms), "biases": (2, n_atoms),
        "memory": (n_atoms, PATCH_AREA), "momenta": (2,),
        "response": (n_atoms, model.channels * N_BANDS),
    }  # fmt: skip
    inner, outer, biases, memory, _, _ = (
        require_array(model.extras.get(name), (steps, *shape), name)
        for name, shape in shapes.items()
    )
    synthesis = np.concatenate([model.atoms.reshape(steps, n_atoms, visible), memory], axis=2)
    return Weights(analysis, inner, outer, biases, synthesis)


def layout_of(model: Dictionary) -> NDArray:
    """Files of version 1 have none, and holes are filled at full size alone."""
    plain = plain_layout(len(model.extras["analysis"]), model.channels)
    layout = require_array(model.extras.get("layout", plain), plain.shape, "layout")
    allowed = (DIVISORS, (1, model.channels), (False, True))
    require(all(np.isin(*pair).all() for pair in zip(layout.T, allowed, strict=True)), "layout")
    whole = np.array_equal(layout[:, :2], plain[:, :2])
    require(whole or model.options.get("task") != "inpaint", "layout")
    return layout


def _bands_seen(divisor: int) -> NDArray:
    """Like `BANDS`, for a patch of the reduced image: its cosines are so much coarser."""
    side = PATCH_SIDE * divisor
    bands = band_of((side, side)).reshape(side, side)[:PATCH_SIDE, :PATCH_SIDE]
    return np.eye(N_BANDS, dtype=np.float32)[bands.ravel()] * BANDS.sum(axis=1, keepdims=True)


def thresholds(
    analysis: Any, response: Any, stages: list[Stage], spectra: NDArray,
    array: Callable[[NDArray], Any] = np.asarray,
) -> Any:  # fmt: skip
    """The level of the noise that each atom sees, as (steps, n_spectra, n_atoms).

    A spectrum is (channels, bands), with 1 for white noise of unit variance. `response` is a
    trained correction to the level that follows from the atom's own spectrum.
    """
    steps, _, n_atoms = analysis.shape
    atoms = analysis.swapaxes(1, 2).reshape(steps, n_atoms, -1, PATCH_AREA)[:, :, :-1]
    bands = array(np.stack([_bands_seen(stage.divisor) for stage in stages]))
    powers = ((atoms @ array(BLOCK_DCT.T)) ** 2).reshape(steps, -1, PATCH_AREA)
    shares = (powers @ bands).reshape(steps, n_atoms, -1)
    variances = spectra.reshape(len(spectra), -1).T ** 2
    levels = (shares @ array(variances) / shares.sum(-1)[..., None]) ** 0.5
    corrections = 2 ** (response @ array(np.log(variances / variances.mean(axis=0)) / 4))
    return (levels * corrections).swapaxes(1, 2)
