"""Rebuilding patches and images from their codes, with the preprocessing undone."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparsecli.coding.synthesis import Synthesis
from sparsecli.errors import MismatchError, SparsecliError, explaining
from sparsecli.imaging.axes import joined
from sparsecli.imaging.color import from_rgb, to_rgb
from sparsecli.imaging.pixels import to_type, type_range
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Corners, chunks, has_depth
from sparsecli.patches.preprocessing import undo
from sparsecli.records.kinds import (
    Codes,
    Dictionary,
    Layout,
    Matrix,
    Patches,
    Source,
    shared_fields,
)
from sparsecli.records.validation import require, require_in_range, validate
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import ordered_map, run_all, spans
from sparsecli.solvers.sparse import Sparse

_CHUNK = 2048
_BAND_PIXELS = 2**17


class Decoder:
    """Codes with their dictionary, checked to go together. The work is in the atoms' type."""

    def __init__(self, codes: Codes, dictionary: Dictionary) -> None:
        matrix, atoms = codes.matrix, dictionary.atoms
        if matrix.shape[1] != len(atoms) or codes.dictionary_digest not in ("", dictionary.digest):
            raise MismatchError(
                "the codes were made with another dictionary; give the one that encode had"
            )
        validate(Patches(atoms[:0], **shared_fields(codes, Layout)))
        if matrix.dtype.itemsize > atoms.itemsize:
            require_in_range(matrix.data, "codes", 0, np.finfo(atoms.dtype).max, atoms.dtype)
        self._codes, self._atoms = codes, atoms
        self._synthesis = Synthesis(codes, dictionary) if codes.is_convolutional else None

    @cached_property
    def _sparse(self) -> Sparse:
        matrix = self._codes.matrix
        return Sparse(
            matrix.indptr.astype(np.int64),
            np.require(matrix.indices, np.int32, ["C", "W"]),
            np.require(matrix.data, self._atoms.dtype, ["C", "W"]),
        )

    def patches(self) -> Patches:
        """Return the rebuilt patches, with their preprocessing undone."""
        codes = self._codes
        if codes.is_convolutional:
            raise SparsecliError("convolutional codes have no patches; decode them to an image")
        shape = (self._codes.matrix.shape[0], self._atoms.shape[1])
        check_size(size=self._atoms.itemsize * math.prod(shape))
        rows = np.empty(shape, self._atoms.dtype)
        run_all(
            lambda span: np.copyto(rows[span], self._decode_rows(span)), spans(len(rows), _CHUNK)
        )
        return Patches(
            rows,
            patch_shape=codes.patch_shape,
            color_space=codes.color_space,
            positions=codes.positions,
            sources=codes.sources,
        )

    def images(self) -> list[NDArray]:
        """Return each image or stack, with its named axes, and none for a single channel."""
        codes = self._codes
        images = list[NDArray]()
        number = 0
        if not codes.sources:
            raise SparsecliError(
                "the codes did not come from an image; decode to patches, as an .npz file"
            )
        for source in codes.sources:
            parts = 1 if source.shape[-1] == codes.channels else source.shape[-1]
            views = [self._decode_view(number + part, source) for part in range(parts)]
            image = views[0] if parts == 1 else np.concatenate(views, axis=-1)
            if (alpha := codes.extras.get(f"channel.{len(images)}")) is not None:
                require(alpha.shape == image.shape[:-1], "alpha")
                image = np.concatenate([image, alpha[..., None].astype(image.dtype)], axis=-1)
            images.append(image[..., 0] if image.shape[-1] == 1 else image)
            number += parts
        if "axes" not in codes.options:
            return images
        with explaining("the codes' description of their stack is damaged"):
            axes, shape = codes.options["axes"], codes.options["shape"]
            require(math.prod(shape) == sum(image.size for image in images), "shape")
            return [joined(images, axes, shape, has_depth(codes.patch_shape))]

    def _decode_rows(self, span: slice) -> Matrix:
        codes = self._codes
        means, norms = (None if each is None else each[span] for each in (codes.means, codes.norms))
        rows = undo(codes.preprocessing, self._sparse.rows(span).times(self._atoms), means, norms)
        return rows.astype(self._atoms.dtype, copy=False)

    def patches_of(self, number: int) -> Iterator[tuple[Matrix, Corners]]:
        """Yield the rebuilt patches of view `number` with their corners, a chunk at a time."""
        shape, positions = self._codes.patch_shape, self._codes.positions
        assert shape is not None and positions is not None
        members = np.flatnonzero(positions[:, 0] == number)
        runs = [
            slice(members[x.start], members[x.stop - 1] + 1) for x in chunks(len(members), shape)
        ]
        for run, rows in zip(runs, ordered_map(self._decode_rows, runs), strict=True):
            own = positions[run, 0] == number
            yield rows[own], tuple(positions[run][own, 1:].T)

    def _average_patches(self, number: int, sides: tuple[int, ...]) -> Matrix:
        """Return the mean of the overlapping patches of view `number`, as planes."""
        codes, shape, positions = self._codes, self._codes.patch_shape, self._codes.positions
        assert shape is not None and positions is not None
        check_size(pixels=math.prod(sides[-2:]))
        uncovered = SparsecliError(
            "the patches do not cover the image; "
            "extract with `count='all'` and a smaller `stride`, "
            "or decode to patches, as an .npz file"
        )
        if np.count_nonzero(positions[:, 0] == number) * math.prod(shape) < math.prod(sides):
            raise uncovered
        canvas = Canvas((codes.channels, *sides), shape, self._atoms.dtype)
        for rows, corners in self.patches_of(number):
            canvas.add(rows, corners)
        if not canvas.weights.all():
            raise uncovered
        return canvas.finish()

    def _decode_view(self, number: int, source: Source) -> NDArray:
        """Return one view of an image, in the colours and the type of its source."""
        codes = self._codes
        sides = source.shape[:-1]
        whole = self._synthesis
        planes = whole.planes(number) if whole else self._average_patches(number, sides)
        planes = planes.reshape(codes.channels, -1)
        was_grey = codes.channels == 3 and source.shape[-1] != 3
        view = np.empty((planes.shape[1], 1 if was_grey else codes.channels), source.dtype)
        for band in spans(len(view), _BAND_PIXELS):
            colours = to_rgb(planes[:, band], codes.color_space)
            if was_grey:
                colours = from_rgb(colours, "gray")
            view[band] = to_type(colours.T * type_range(view.dtype), view.dtype)
        return view.reshape(*sides, -1)
