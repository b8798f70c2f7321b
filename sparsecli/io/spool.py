"""Planes that are made a band at a time, in any order, and wait on the disk to be written."""

import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsecli.io.image import Page, Stored, split_alpha


class Spool:
    """An unnamed file in `folder`, for planes of one type and of this `size`."""

    def __init__(self, folder: Path | None, size: tuple[int, ...]) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size, self._lock = size, threading.Lock()

    def _seek(self, number: int, row: int, page: Page) -> None:
        height, width = self._size
        self._file.seek((number * height + row) * width * page.n_samples * page.pixels.itemsize)

    def put(self, number: int, top: int, band: Page) -> None:
        self._seek(number, top, band)
        self._file.write(np.ascontiguousarray(band.samples()).data)

    def pages(self, outlines: list[Page]) -> Stored:
        """Return the planes, once all are there, with the metadata of these outlines."""

        def read(number: int, rows: slice) -> Page:
            page = outlines[number]
            shape = (rows.stop - rows.start, self._size[1], page.n_samples)
            samples = np.empty(shape, page.pixels.dtype)
            with self._lock:
                self._seek(number, rows.start, page)
                self._file.readinto(samples.data)
            pixels, alpha = split_alpha(samples, page.alpha is not None)
            return replace(page, pixels=pixels, alpha=alpha)

        return Stored(outlines, read)
