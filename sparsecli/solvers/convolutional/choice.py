"""From the options that were given, and those that filters were learned with, to a solver."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.kernels.codes import row_norms
from sparsecli.patches.details import Scale
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.options import configure
from sparsecli.solvers.convolutional.lasso import ConvolutionalLasso
from sparsecli.solvers.penalties.l1 import Weighted

WHERE = "in convolutional coding"
# A suitable λ for filters of unit length, over the images' contrast. For photographs it gives 0.1.
_LAMBDA_PER_CONTRAST = 2.0
# Images are in other units if both measures of their scale differ so many times. A hot pixel or a
# blank part changes only the contrast, and an offset only the brightness.
_FAR_OFF = 8.0


def choose_lasso(
    options: Mapping[str, Any],
    learned: Mapping[str, Any],
    atoms: Matrix,
    measure: Callable[[], Scale],
) -> ConvolutionalLasso:
    """Return the solver. `learned` are the options of a convolutional dictionary, or none."""
    settings = {**learned.get("coding", {}), "lam": "auto", **options}
    if "weights" in settings:
        weights = Weighted.from_setting(settings["weights"], len(atoms)).weights
        if len(weights) > 1:
            raise SparsecliError(f"`weights` must have just one value for each atom {WHERE}")
        settings["weights"] = weights[0].astype(float)
    if isinstance(lam := settings["lam"], str):
        if lam != "auto":
            raise OptionError(f"`lam` must be a number or auto, not {verbatim(repr(lam))}")
        configure(ConvolutionalLasso, settings | {"lam": 1.0}, WHERE)  # Refuse before any work.
        settings["lam"] = _suitable_lambda({} if "lam" in options else learned, atoms, measure())
    return configure(ConvolutionalLasso, settings, WHERE)


def _suitable_lambda(learned: Mapping[str, Any], atoms: Matrix, scale: Scale) -> float:
    lam, usual = learned.get("coding", {}).get("lam"), [learned.get(key) for key in Scale._fields]
    if lam and all(usual):
        ratios = np.divide(scale, np.array(usual, float))
        is_far = ratios.min() > _FAR_OFF or ratios.max() < 1 / _FAR_OFF
        return lam * float(ratios[0]) if is_far and scale.contrast else lam
    lengths = row_norms(np.ascontiguousarray(atoms))
    length = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    return _LAMBDA_PER_CONTRAST * scale.contrast * length or 1.0
