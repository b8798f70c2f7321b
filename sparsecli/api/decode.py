from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from sparsecli.errors import MismatchError, SparsecliError
from sparsecli.imaging.color import from_rgb, to_rgb
from sparsecli.imaging.pixels import to_type, type_range
from sparsecli.patches import dictionaries
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import chunks
from sparsecli.patches.preprocessing import undo
from sparsecli.records.kinds import Codes, Dictionary, Layout, Matrix, Patches, Source
from sparsecli.records.validation import validate
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import ordered_map, run_all, spans, threads
from sparsecli.solvers.sparse import Sparse

_CHUNK = 2048
_BAND_ROWS = 64


def decode(
    codes: Codes | csr_array | NDArray,
    dictionary: Dictionary | NDArray,
    *,
    image: bool | None = None,
    jobs: int | None = None,
) -> Any:
    """Rebuild what was coded, and undo its preprocessing.

    Bare codes give a bare array. `Codes` of patches give `Patches`, and those of an image give
    the image in its own type, or a list for several pages. `image` asks for one or the other.
    """
    dictionary = dictionaries.for_coding(dictionary)
    if isinstance(codes, Layout) and not isinstance(codes, Codes):
        raise SparsecliError(f"codes are wanted, not {codes.kind}; make them with encode")
    if not isinstance(codes, Codes) and not issparse(codes) and np.ndim(codes) != 2:
        raise SparsecliError(f"codes are (n_patches, n_atoms), not {np.shape(codes)}")
    full = validate(codes if isinstance(codes, Codes) else Codes(csr_array(codes)))
    with threads(jobs):
        rebuilder = _Rebuilder(full, dictionary)
        if full.options.get("from_images") if image is None else image:
            pages = rebuilder.images()
            return pages[0] if len(pages) == 1 else pages
        patches = rebuilder.patches()
    return patches if isinstance(codes, Codes) else patches.patches


class _Rebuilder:
    def __init__(self, codes: Codes, dictionary: Dictionary) -> None:
        matrix, atoms = codes.matrix, dictionary.atoms
        if matrix.shape[1] != len(atoms) or codes.dictionary_digest not in ("", dictionary.digest):
            raise MismatchError(
                "the codes were made with another dictionary; give the one that encode had"
            )
        validate(
            Patches(
                atoms[:0],
                patch_shape=codes.patch_shape,
                color_space=codes.color_space,
                preprocessing=codes.preprocessing,
            )
        )
        self._codes, self._atoms = codes, atoms
        self._sparse = Sparse(
            matrix.indptr.astype(np.int64),
            np.require(matrix.indices, np.int32, ["C", "W"]),
            np.require(matrix.data, np.float32, ["C", "W"]),
        )

    def _rows(self, span: slice) -> Matrix:
        codes = self._codes
        means, norms = (None if each is None else each[span] for each in (codes.means, codes.norms))
        rows = undo(codes.preprocessing, self._sparse.rows(span).times(self._atoms), means, norms)
        return rows.astype(np.float32, copy=False)

    def patches(self) -> Patches:
        codes, shape = self._codes, (self._codes.matrix.shape[0], self._atoms.shape[1])
        check_size(size=4 * shape[0] * shape[1])
        rows = np.empty(shape, np.float32)
        run_all(lambda span: np.copyto(rows[span], self._rows(span)), spans(len(rows), _CHUNK))
        return Patches(
            rows, patch_shape=codes.patch_shape, color_space=codes.color_space,
            positions=codes.positions, sources=codes.sources,
        )  # fmt: skip

    def images(self) -> list[NDArray]:
        if not self._codes.sources:
            raise SparsecliError(
                "the codes did not come from an image; decode to patches, as an .npz file"
            )
        pages, number = [], 0
        for source in self._codes.sources:
            parts = 1 if source.shape[2] == self._codes.channels else source.shape[2]
            check_size(pixels=source.shape[0] * source.shape[1])
            views = [self._view(number + part, source) for part in range(parts)]
            page = views[0] if parts == 1 else np.concatenate(views, axis=2)
            pages.append(page[..., 0] if page.shape[2] == 1 else page)
            number += parts
        return pages

    def _view(self, number: int, source: Source) -> NDArray:
        codes, shape, positions = self._codes, self._codes.patch_shape, self._codes.positions
        assert shape is not None and positions is not None
        mine = np.flatnonzero(positions[:, 0] == number)
        gaps = SparsecliError(
            "the patches do not cover the image; "
            "extract with `count='all'` and a smaller `stride`, "
            "or decode to patches, as an .npz file"
        )
        if len(mine) * shape[0] * shape[1] < source.shape[0] * source.shape[1]:
            raise gaps
        canvas = Canvas((codes.channels, *source.shape[:2]), shape)
        runs = [
            slice(mine[span.start], mine[span.stop - 1] + 1) for span in chunks(len(mine), shape)
        ]
        for run, rows in zip(runs, ordered_map(self._rows, runs), strict=True):
            own = positions[run, 0] == number
            canvas.add(rows[own], (positions[run, 1][own], positions[run, 2][own]))
        if not canvas.weights.all():
            raise gaps
        planes, promoted = canvas.finish(), codes.channels == 3 != source.shape[2]
        view = np.empty((*source.shape[:2], 1 if promoted else codes.channels), source.dtype)
        for band in spans(len(view), _BAND_ROWS):
            colours = to_rgb(planes[:, band], codes.color_space)
            colours = from_rgb(colours, "gray") if promoted else colours
            view[band] = to_type(np.moveaxis(colours, 0, -1) * type_range(view.dtype), view.dtype)
        return view
