from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from sparsecli.api.common import float_type
from sparsecli.coding.decoding import Decoder
from sparsecli.errors import SparsecliError
from sparsecli.patches import dictionaries
from sparsecli.records.kinds import Codes, Dictionary, Layout
from sparsecli.records.validation import validate
from sparsecli.runtime.parallel import threads


def decode(
    codes: Codes | csr_array | NDArray,
    dictionary: Dictionary | NDArray,
    *,
    image: bool | None = None,
    dtype: DTypeLike | None = None,
    jobs: int | None = None,
) -> Any:
    """Rebuild what was coded, and undo its preprocessing.

    Parameters
    ----------
    codes : Codes, or (n_patches, n_atoms) array in any sparse format or dense
    dictionary : Dictionary or (n_atoms, n_features) array
        The one that made the codes.
    image : bool, optional
        Asks for the image, or for the patches. Left out, it is whichever was coded.
    dtype : {'float32', 'float64'}, optional
        Of the work and of the patches. The default is float32.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    array, Patches, or list of arrays
        Bare codes give a bare (n_patches, n_features) array. An image comes back in its own type
        and units, a stack with its own axes, and several images as a list.

    Examples
    --------
    >>> sparsecli.decode(np.array([[2, 0], [1, 1]]), np.array([[1, 2, 3], [0, 0, 1]])).tolist()
    [[2.0, 4.0, 6.0], [1.0, 2.0, 4.0]]
    """
    dictionary = dictionaries.as_dictionary(dictionary, float_type(dtype))
    if isinstance(codes, Layout) and not isinstance(codes, Codes):
        raise SparsecliError(f"codes are wanted, not {codes.kind}; make them with encode")
    if not isinstance(codes, Codes) and np.ndim(codes) != 2:
        raise SparsecliError(f"codes are (n_patches, n_atoms), not {np.shape(codes)}")
    full = validate(codes if isinstance(codes, Codes) else Codes(codes))
    if image is None:
        image = bool(full.options.get("from_images"))
    with threads(jobs):
        decoder = Decoder(full, dictionary)
        if image:
            images = decoder.images()
            return images[0] if len(images) == 1 else images
        patches = decoder.patches()
    return patches if isinstance(codes, Codes) else patches.patches
