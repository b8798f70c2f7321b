from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsecli.api.common import as_masked_patches, axes_of, float_type, images_in, is_image
from sparsecli.coding import encoding
from sparsecli.coding.convolutional import encode_whole
from sparsecli.coding.error_maps import error_maps
from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import joined
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import has_depth
from sparsecli.patches.matching import match_dictionary
from sparsecli.patches.missing import as_mask
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Codes, Dictionary, Layout, Patches
from sparsecli.runtime.options import given, refuse
from sparsecli.runtime.parallel import threads
from sparsecli.solvers.convolutional.choice import WHERE


def encode(
    data: Patches | NDArray | list[NDArray],
    dictionary: Dictionary | NDArray,
    *,
    solver: str | None = None,
    nonzeros: int | None = None,
    max_error: float | None = None,
    lam: float | Literal["auto"] | None = None,
    threshold: float | None = None,
    step: float | None = None,
    iterations: int | None = None,
    tol: float | None = None,
    positive: bool = False,
    ridge: float | None = None,
    weights: ArrayLike | None = None,
    groups: int | ArrayLike | None = None,
    tree: Sequence[int] | str | None = None,
    grid: int | None = None,
    joint: int | None = None,
    mask: ArrayLike | None = None,
    convolutional: bool = False,
    highpass: bool | None = None,
    error_map: bool = False,
    stride: int | None = None,
    nodata: float | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    jobs: int | None = None,
) -> Any:
    """Find sparse codes with `patches ≈ codes @ atoms`.

    The objective is ½‖x − αD‖² + λ‖α‖₁, or another penalty in place of ‖α‖₁; or the number of atoms
    is bounded instead. What is left out is as the dictionary was learned.

    Parameters
    ----------
    data : Patches, (n_patches, n_features) array, (height, width, channels) image, or images
        A bare 2-D array is coded as it is. All else gets the dictionary's preprocessing first.
    dictionary : Dictionary or (n_atoms, n_features) array
        Atoms may have any length.
    solver : {'omp', 'lars', 'admm', 'fista', 'ista', 'iht', 'cd', 'mp'}, optional
        Left out, it is the fastest that takes the other options.
    nonzeros : int, optional
        The most atoms for a patch.
    max_error : float, optional
        Stop when a preprocessed patch's residual has this norm, not its square.
    lam : float or 'auto', optional
        The penalty's weight λ; with iht, that of ‖α‖₀. 'auto' suits it to the data's scale.
    threshold : float, optional
        The least weight that iht keeps.
    step : float, optional
        The gradient step of ista, fista and iht.
    iterations : int, optional
        The most steps of an iterative solver.
    tol : float, optional
        When an iterative solver has converged. 0 runs all `iterations`.
    positive : bool
        Allow no negative weights.
    ridge : float, optional
        Adds ½·ridge·‖α‖², which with ℓ1 is the elastic net.
    weights : (n_atoms,) or (n_patches, n_atoms) array, optional
        The penalty is Σ wⱼ|αⱼ|. A weight of 0 leaves an atom free.
    groups : int or (n_atoms,) array, optional
        The penalty is the sum of the norms of runs of so many atoms, or of atoms with one label.
    tree : tuple of int, optional
        The children of a node at each level, as in (10, 2, 2), with atoms in depth-first order. The
        penalty is the sum of the norms of all subtrees.
    grid : int, optional
        Atoms lie on a square torus. The penalty sums the norms of all squares of this side.
    joint : int, optional
        Runs of so many patches share their atoms, under `lam` or `nonzeros`.
    mask : array, optional
        True where an entry is missing, so that it does not count. It is shaped like the patches or
        one patch, or is an image's mask as in `inpaint`. A masked array's own mask counts too.
    convolutional : bool
        Code whole images, with the atoms as filters at every place, as a convolutional dictionary
        always does. A 2-D array is then an image. The objective is ½‖x − Σ dₖ ∗ αₖ‖² + λ Σ‖αₖ‖₁.
    highpass : bool, optional
        Whether filters code an image less its smooth part. Left out, it is as they were learned;
        with bare atoms, only integer images lose it.
    error_map : bool
        Also return how badly the surroundings of each pixel are coded: their root mean square
        error, which for filters includes a part of the penalty. A 2-D array is then an image.
    stride : int, optional
        Pixels between an image's patches. The default is half a patch.
    nodata : float, optional
        The value that marks an image's missing pixels. They count as masked, as does NaN.
    axes : str, optional
        Makes `data` one stack with these axes, as in `extract`. A dictionary of cubes needs it.
    dtype : {'float32', 'float64'}, optional
        Of the work and of the codes. The default is float32.
    jobs : int, optional
        Threads. The result does not depend on them.

    Returns
    -------
    Codes or csr_array
        The (n_patches, n_atoms) matrix alone for a bare array, else with what `decode` needs.
        Convolutional codes have a row for each place where a filter overlaps the image.
    (height, width) array, or one for each image
        Only with `error_map`. That of a stack has the stack's axes.

    Examples
    --------
    >>> signals = np.array([[3.0, 0.5, -2.0, 0.0]])
    >>> sparsecli.encode(signals, np.eye(4), nonzeros=2).toarray().round(3).tolist()
    [[3.0, 0.0, -2.0, 0.0]]
    >>> sparsecli.encode(signals, np.eye(4), lam=1).toarray().round(3).tolist()
    [[2.0, 0.0, -1.0, 0.0]]
    >>> sparsecli.encode(signals, np.eye(4), lam=2.5, groups=2).indices.tolist()
    [0, 1]
    """
    options = given(
        solver=solver,
        nonzeros=nonzeros,
        max_error=max_error,
        lam=lam,
        threshold=threshold,
        step=step,
        iterations=iterations,
        tol=tol,
        positive=positive,
        ridge=ridge,
        weights=weights,
        groups=groups,
        tree=tree,
        grid=grid,
        joint=joint,
    )
    dictionary = dictionaries.as_dictionary(dictionary, float_type(dtype))
    missing = None if mask is None else as_mask(mask)
    whole = convolutional or dictionary.is_convolutional
    if whole:
        refuse(given(stride=stride), WHERE)
    else:
        refuse(given(highpass=highpass is not None), "without `convolutional`")
    with threads(jobs):
        is_array = axes is not None and not isinstance(data, Layout)
        if is_array and not hasattr(data, "__array__"):
            raise SparsecliError("with `axes`, give one array at a time")
        if (whole or error_map) and isinstance(data, Layout):
            needs = "filters code whole images" if whole else "an `error_map` is of an image"
            raise SparsecliError(f"{needs}; give one, not {data.kind}")
        first = data[0] if isinstance(data, list) and data else data
        if whole or error_map or is_array or is_image(first):
            if not (images := list(images_in(data, axes, dictionary.patch_shape, missing, nodata))):
                raise SparsecliError("there are no images to code")
            if whole:
                codes = encode_whole(images, dictionary, options, highpass)
            else:
                codes = encoding.encode_images(images, dictionary, options, stride)
            codes = _with_layout(codes, data, axes, images)
            if not error_map:
                return codes
            return codes, _like_data(error_maps(images, codes, dictionary), codes)
        refuse(given(stride=stride, axes=axes, nodata=nodata), "on patches")
        patches, known = as_masked_patches(data, missing)
        patches = match_dictionary(patches, dictionary, known)
        if isinstance(data, Patches):
            return encoding.encode_patches(patches, known, dictionary, options)
        return encoding.encode_rows(patches.patches, known, dictionary, options)


def _with_layout(codes: Codes, data: Any, axes: str | None, images: list[Raster]) -> Codes:
    """Return the codes with the array's axes and alpha, for `decode` to give back."""
    own = axes_of(data, axes) if hasattr(data, "__array__") else None
    layout = {"axes": own, "shape": np.shape(data)} if own else {}
    alphas = {f"channel.{at}": x.alpha for at, x in enumerate(images) if x.alpha is not None}
    return replace(codes, options={**codes.options, **layout}, extras=alphas)


def _like_data(maps: list[NDArray], codes: Codes) -> NDArray | list[NDArray]:
    """Return the error maps as the images were given: one, a list, or a stack without samples."""
    if "axes" not in codes.options:
        return maps[0] if len(maps) == 1 else maps
    lengths = dict(zip(codes.options["axes"], codes.options["shape"], strict=True))
    lengths.pop("S", None)
    return joined(maps, "".join(lengths), tuple(lengths.values()), has_depth(codes.patch_shape))
