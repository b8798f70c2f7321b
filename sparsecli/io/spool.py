"""Planes that are made a band at a time, in any order, and wait on the disk to be written."""

import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsecli.io.image import Page, split_alpha


class Spool:
    """An unnamed file in `folder`, for planes with these outlines, which are all alike."""

    def __init__(self, folder: Path | None, outlines: list[Page]) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._outlines, self._lock = outlines, threading.Lock()

    def _seek(self, number: int, row: int) -> None:
        page = self._outlines[number]
        height, width, _ = page.pixels.shape
        self._file.seek((number * height + row) * width * page.n_samples * page.pixels.itemsize)

    def put(self, number: int, top: int, band: Page) -> None:
        self._seek(number, top)
        dtype = self._outlines[number].pixels.dtype
        self._file.write(np.ascontiguousarray(band.samples(), dtype).data)

    def get(self, number: int, rows: slice) -> Page:
        page = self._outlines[number].rows(rows)
        samples = np.empty((*page.pixels.shape[:2], page.n_samples), page.pixels.dtype)
        with self._lock:
            self._seek(number, rows.start)
            self._file.readinto(samples.data)
        pixels, alpha = split_alpha(samples, page.alpha is not None)
        return replace(page, pixels=pixels, alpha=alpha)
