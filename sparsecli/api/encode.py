from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsecli.api.common import as_patches, is_image
from sparsecli.imaging.pixels import as_image
from sparsecli.kernels.codes import row_norms
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import Grid, require_patches, views
from sparsecli.patches.matching import matched
from sparsecli.patches.of_image import ImagePatches
from sparsecli.patches.preprocessing import Processed, joined
from sparsecli.records.kinds import (
    Codes,
    Dictionary,
    Matrix,
    Origin,
    Patches,
    Source,
    shared_fields,
)
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import given, refuse
from sparsecli.runtime.parallel import ordered_map, spans, threads
from sparsecli.solvers import Coder, choose_solver
from sparsecli.solvers.sparse import Sparse, stack


def encode(
    data: Patches | NDArray | list[NDArray],
    dictionary: Dictionary | NDArray,
    *,
    solver: str | None = None,
    nonzeros: int | None = None,
    max_error: float | None = None,
    lam: float | None = None,
    threshold: float | None = None,
    step: float | None = None,
    iterations: int | None = None,
    tol: float | None = None,
    positive: bool = False,
    stride: int | None = None,
    jobs: int | None = None,
) -> Any:
    """Find sparse codes with `patches ≈ codes @ atoms`.

    `Patches`, a (height, width, channels) image and a list of such pages get the dictionary's
    preprocessing, and give `Codes`. A bare 2-D array is coded as it is, and gives a `csr_array`.
    With no options the codes are found as in learning. `solver` is omp, mp, iht, ista, fista, cd
    or lars; left out, it is the fastest that takes the other options.
    """
    options = given(
        solver=solver, nonzeros=nonzeros, max_error=max_error, lam=lam, threshold=threshold,
        step=step, iterations=iterations, tol=tol, positive=positive,
    )  # fmt: skip
    dictionary = dictionaries.for_coding(dictionary)
    method = choose_solver(options, dictionary.options.get("coding", {}), dictionary.atoms.shape[1])
    with threads(jobs):
        coder = Coder(method, dictionary.atoms)
        if is_image(data[0] if isinstance(data, list) and data else data):
            pages = [as_image(page) for page in (data if isinstance(data, list) else [data])]
            result = _of_images(pages, dictionary, coder, stride)
        else:
            refuse(given(stride=stride), "on patches")
            patches = matched(as_patches(data), dictionary)
            if isinstance(data, Patches):
                result = _of_patches(patches, dictionary, coder)
            else:
                result = _as_csr(coder(patches.patches), dictionary)
    coder.warn_if_unfinished()
    if isinstance(result, Codes):
        return replace(result, options={**result.options, "coding": method.options()})
    return result


def _as_csr(codes: Sparse, dictionary: Dictionary) -> csr_array:
    # SciPy would otherwise widen the indices to match, in a copy.
    starts = codes.starts.astype(np.int32) if len(codes.weights) < 2**31 else codes.starts
    shape = (len(starts) - 1, len(dictionary.atoms))
    return csr_array((codes.weights, codes.indices, starts), shape=shape)


def _code(chunks: list[Callable[[], Processed]], dictionary: Dictionary, coder: Coder) -> Codes:
    def code(chunk: Callable[[], Processed]) -> tuple[Sparse, float, Matrix | None, Matrix | None]:
        rows, means, norms = chunk()
        codes = coder.code_chunk(rows)
        residuals = row_norms(codes.residuals(rows, dictionary.atoms))
        return codes, float(residuals @ residuals), means, norms

    errors, means, norms = [], [], []

    def parts() -> Iterator[Sparse]:
        for codes, error, chunk_means, chunk_norms in ordered_map(code, chunks):
            errors.append(error)
            means.append(chunk_means)
            norms.append(chunk_norms)
            listener().progress(len(errors), len(chunks))
            yield codes

    matrix = _as_csr(stack(parts()), dictionary)
    error = sum(errors) / max(matrix.shape[0], 1)
    return Codes(matrix, dictionary.digest, error, means=joined(means), norms=joined(norms))


def _of_patches(patches: Patches, dictionary: Dictionary, coder: Coder) -> Codes:
    rows = patches.patches
    chunks: list[Any] = [
        partial(Processed, rows[span]) for span in spans(len(rows), coder.chunk_size)
    ]
    return replace(_code(chunks, dictionary, coder), **shared_fields(patches, Origin))


def _of_images(
    pages: list[NDArray], dictionary: Dictionary, coder: Coder, stride: int | None
) -> Codes:
    chunks: list[Callable[[], Processed]] = []
    positions: list[NDArray] = []
    for page in pages:
        suited = dictionaries.for_images(dictionary, page.shape[2])
        shape, plan = suited.patch_shape, replace(suited.preprocessing, eta=None)
        assert shape is not None
        require_patches(page, shape)
        parts, grid = views(page, suited.channels == 3), Grid.over(page.shape, shape, stride)
        source = ImagePatches(parts, grid, suited.color_space, plan).fitted()
        for part in parts:
            places = np.empty((len(grid), 3), np.int32)
            places[:, 0] = len(positions)
            places[:, 1], places[:, 2] = grid.corners(slice(0, len(grid)))
            positions.append(places)
            for span in spans(len(grid), coder.chunk_size):
                chunks.append(partial(source.processed, part, (places[span, 1], places[span, 2])))
    return replace(
        _code(chunks, dictionary, coder), patch_shape=shape, color_space=suited.color_space,
        preprocessing=source.plan, positions=np.concatenate(positions),
        sources=tuple(Source(page.shape, page.dtype.name) for page in pages),
        options={"stride": stride, "from_images": True},
    )  # fmt: skip
