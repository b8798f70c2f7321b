"""Coding all the patches of an array or of images, a chunk at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsecli.errors import OptionError, SparsecliError
from sparsecli.kernels.codes import row_norms
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import Grid, require_patches
from sparsecli.patches.missing import Mask
from sparsecli.patches.of_image import ImagePatches
from sparsecli.patches.preprocessing import Processed, concatenate_present
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import (
    WHITEN,
    Codes,
    Dictionary,
    Origin,
    Patches,
    Source,
    shared_fields,
)
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.options import given
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers import Coder
from sparsecli.solvers.choice import choose_solver, sample_of
from sparsecli.solvers.sparse import Sparse, stack

Options = Mapping[str, Any]


class _Part(NamedTuple):
    """Patches of which `read` returns any slice on demand, with its known entries."""

    size: int
    masked: bool
    read: Callable[[slice], tuple[Processed, Mask | None]]


def encode_rows(
    rows: NDArray, known: Mask | None, dictionary: Dictionary, options: Options
) -> csr_array:
    """Return the codes of bare rows, which are coded as they are."""
    coder = _make_coder([_part_of_rows(rows, known)], dictionary, options)
    codes = coder(rows, known)
    coder.warn_if_unfinished()
    return _as_csr(codes, len(dictionary.atoms))


def encode_patches(
    patches: Patches, known: Mask | None, dictionary: Dictionary, options: Options
) -> Codes:
    """Return the codes of preprocessed patches, with all that `decode` needs."""
    codes = _encode_parts([_part_of_rows(patches.patches, known)], dictionary, options)
    options = {**patches.options, **codes.options}
    return replace(replace(codes, **shared_fields(patches, Origin)), options=options)


def encode_images(
    images: list[Raster], dictionary: Dictionary, options: Options, stride: int | None
) -> Codes:
    """Return the codes of the images' patches, which are cut and preprocessed chunk by chunk."""
    parts = []
    positions = list[NDArray]()
    for raster in images:
        suited = dictionaries.for_images(dictionary, raster.values.shape[-1])
        shape = suited.patch_shape
        plan = replace(suited.preprocessing, eta=None)
        assert shape is not None
        require_patches(raster.values, shape)
        if not (raster.missing is None or raster.is_masked or _takes_mask(dictionary, options)):
            raster = raster.filled()
        grid = Grid.over(raster.values.shape, shape, stride)
        source = ImagePatches(
            raster.parts(suited.channels == 3),
            grid,
            suited.color_space,
            plan,
            dictionary.atoms.dtype,
        ).fit()
        for view in source.parts:
            parts.append(
                _Part(len(grid), view.holes is not None, partial(_read_from_image, source, view))
            )
            places = np.broadcast_arrays(len(positions), *grid.corners(slice(None)))
            positions.append(np.stack(places, axis=1, dtype=np.int32, casting="same_kind"))
    codes = _encode_parts(parts, dictionary, options)
    return replace(
        codes,
        patch_shape=shape,
        color_space=suited.color_space,
        preprocessing=source.plan,
        positions=np.concatenate(positions),
        sources=tuple(Source(x.values.shape, x.values.dtype.name) for x in images),
        options={"stride": stride, "from_images": True, **codes.options},
    )


def _takes_mask(dictionary: Dictionary, options: Options) -> bool:
    """Return whether both the preprocessing and the solver can leave entries out."""
    atoms, learned = dictionary.atoms, dictionary.options.get("coding", {})
    try:
        choose_solver({**options, "mask": True}, learned, atoms.shape, lambda: (atoms[:0], atoms))
    except OptionError:
        return False
    return WHITEN not in dictionary.preprocessing.steps


def _part_of_rows(rows: NDArray, known: Mask | None) -> _Part:
    def read(span: slice) -> tuple[Processed, Mask | None]:
        return Processed(rows[span]), None if known is None else known[span]

    return _Part(len(rows), known is not None, read)


def _read_from_image(
    source: ImagePatches, view: Raster, span: slice
) -> tuple[Processed, Mask | None]:
    corners = source.grid.corners(span)
    return source.preprocess(view, corners), source.known(view, corners)


def _make_coder(parts: list[_Part], dictionary: Dictionary, options: Options) -> Coder:
    count = sum(part.size for part in parts)
    atoms = dictionary.atoms
    weights = options.get("weights", 0)
    if np.ndim(weights) == 2 and len(weights) not in (1, count):
        raise SparsecliError(f"`weights` has {len(weights):,} rows, for {count:,} patches")

    def sample() -> tuple[NDArray, NDArray]:
        return np.concatenate([part.read(sample_of(count))[0].patches for part in parts]), atoms

    options = {**options, **given(mask=any(part.masked for part in parts))}
    solver = choose_solver(options, dictionary.options.get("coding", {}), atoms.shape, sample)
    return Coder(solver, atoms, atoms.dtype)


def _encode_parts(parts: list[_Part], dictionary: Dictionary, options: Options) -> Codes:
    coder = _make_coder(parts, dictionary, options)
    firsts = np.cumsum([0, *(part.size for part in parts)])
    chunks = [
        (part, span, slice(first + span.start, first + span.stop))
        for part, first in zip(parts, firsts, strict=False)
        for span in spans(part.size, coder.chunk_size)
    ]

    def code(chunk: tuple[_Part, slice, slice]) -> tuple[Sparse, float, Processed]:
        part, span, among_all = chunk
        processed, known = part.read(span)
        codes = coder.code_chunk(processed.patches, known, among_all)
        residuals = row_norms(codes.residuals(processed.patches, dictionary.atoms, known))
        return codes, float(residuals @ residuals), processed

    errors, means, norms = [], [], []

    def code_chunks() -> Iterator[Sparse]:
        for codes, error, processed in ordered_map(code, chunks):
            errors.append(error)
            means.append(processed.means)
            norms.append(processed.norms)
            listener().progress(len(errors), len(chunks))
            yield codes

    matrix = _as_csr(stack(code_chunks(), firsts[-1], coder.dtype), len(dictionary.atoms))
    coder.warn_if_unfinished()
    return Codes(
        matrix,
        dictionary.digest,
        sum(errors) / max(matrix.shape[0], 1),
        means=concatenate_present(means),
        norms=concatenate_present(norms),
        options={"coding": coder.solver.options()},
    )


def _as_csr(codes: Sparse, n_atoms: int) -> csr_array:
    # SciPy would otherwise widen the indices to match, in a copy.
    starts = codes.starts.astype(np.int32) if len(codes.weights) < 2**31 else codes.starts
    return csr_array((codes.weights, codes.indices, starts), shape=(len(starts) - 1, n_atoms))
