"""Leica's LIF, through liffile. Each image, and each tile of one, is a series."""

from collections.abc import Iterator
from functools import partial
from io import SEEK_END
from typing import BinaryIO

from liffile import LifFile, LifImage
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format, open_with
from sparsecli.io.formats.microscopes import series_by_place
from sparsecli.io.image import Image
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.series import Series, image_of, make_outlines

# A scan across X and Z has its planes along Y. Emitted and exciting wavelengths are channels.
_LETTERS = {"T": "T", "Z": "Z", "Y": "Z", "C": "C", "λ": "C", "Λ": "C"}


def _steps(image: LifImage, ours: dict[str, str]) -> dict[str, float]:
    """Return the steps along our axes, given the image's own name for each."""
    steps = {}
    for axis, own in ours.items():
        if own in (("T",) if axis == "T" else ("X", "Y", "Z")):
            first, second = image.coords[own][:2]
            steps[axis] = abs(float(second - first)) * (1 if axis == "T" else 1e6)
    return steps


def _series(image: LifImage) -> Iterator[Series]:
    sizes = dict(image.sizes)
    samples = sizes.pop("S", 1)
    across, width = sizes.popitem()
    down, height = sizes.popitem() if sizes else ("", 1)

    def read(place: dict[str, int], rows: slice) -> NDArray:
        return image.frame(**place).reshape(height, width, samples)[rows]

    ours = {"X": across, "Y": down} | {_LETTERS[x]: x for x in sizes if x in "TZY"}
    ours = {axis: own for axis, own in ours.items() if own in image.coords}
    channels = image.xml_element.iterfind("Data/Image/ImageDescription/Channels/*")
    layout = Layout((), _steps(image, ours), [x.get("LUTName", "") for x in channels], image.name)
    [outline] = make_outlines((height, width, samples), image.dtype, 1)
    return series_by_place(sizes, _LETTERS, layout, outline, read)


def _read(stream: BinaryIO, axes: str | None) -> Image:
    size = stream.seek(0, SEEK_END)
    stream.seek(0)
    images = [each for each in LifFile(stream).images if not each.is_flim]
    if any(x.memory_block.offset + x.nbytes > size for x in images):
        raise SparsecliError("the LIF file is truncated; copy it again")
    return image_of([series for each in images for series in _series(each)], "lif", axes)


LIF = Format(open=partial(open_with, _read))
