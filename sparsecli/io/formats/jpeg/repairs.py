"""Writing a repaired JPEG so that the blocks away from the repair stay as they were.

A block comes back to its own cosines if it has the same place, the same table, and its own samples
of luma and chroma, which RGB would blur and clip.
"""

from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from sparsecli.imaging.pixels import to_type
from sparsecli.io.formats.jpeg.reading import read_view, withhold_segments
from sparsecli.io.formats.pillow import Settings
from sparsecli.io.image import Page
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import TURNS

# Doubling chroma and halving it again filters it by (1, 6, 1) / 8. This is the inverse.
_SHARPEN = np.sqrt(2) * (np.sqrt(8) - 3) ** np.abs(np.arange(-4, 5))


def _open_source(page: Page) -> JpegImageFile | None:
    """Return the file of a repaired page, if Pillow can write blocks like its own."""
    jpeg = page.storage.jpeg
    if page.repaired is None or not (jpeg.source and jpeg.quantisation):
        return None
    file = JpegImageFile(BytesIO(withhold_segments(jpeg.source)[0]))
    return file if file.mode == "L" or get_sampling(file) >= 0 else None


def as_stored(page: Page) -> Page:
    """Return a repaired page turned as its file has it, with that file's orientation tag."""
    if page.repaired is None or (file := _open_source(page)) is None:
        return page
    if (turn := TURNS.get(exif.orientation(file.info.get("exif", b"")))) is None:
        return page
    transpose, down, across = turn

    def turn_back(array: NDArray) -> NDArray:
        return array[::down, ::across].swapaxes(0, 1) if transpose else array[::down, ::across]

    metadata = read_view(page.storage.jpeg.source).metadata
    pixels, repaired = turn_back(page.pixels), turn_back(page.repaired)
    return replace(page, pixels=pixels, repaired=repaired, metadata=metadata)


def _undo_doubling(plane: NDArray, axes: tuple[int, ...]) -> NDArray:
    """Return decoded chroma with each of the file's samples just repeated along these axes."""
    from scipy.ndimage import correlate1d

    small = np.asarray(Image.fromarray(plane).convert("F").reduce((2, len(axes))))
    for axis in axes:
        small = correlate1d(small, _SHARPEN, axis)
    large = to_type(small, np.uint8).repeat(2, axis=1).repeat(len(axes), axis=0)
    return large[: len(plane), : plane.shape[1]]


def own_blocks(page: Page) -> tuple[NDArray, Settings] | None:
    """Return the samples and the settings that keep the blocks of a page from `as_stored`."""
    if page.repaired is None or (file := _open_source(page)) is None:
        return None
    settings: Settings = {"qtables": [file.quantization[layer[3]] for layer in file.layer]}
    if file.mode == "L":
        return page.samples(), settings
    sampling = get_sampling(file)
    file.draft("YCbCr", None)
    samples = np.array(file)
    for channel in (1, 2) if sampling else ():
        samples[..., channel] = _undo_doubling(samples[..., channel], (1, 0)[:sampling])
    samples[page.repaired] = Image.fromarray(page.pixels[None, page.repaired]).convert("YCbCr")
    return samples, settings | {"mode": "YCbCr", "subsampling": sampling, "optimize": True}
