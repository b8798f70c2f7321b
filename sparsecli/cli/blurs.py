"""The options that state a blur, and the file that may hold its kernel."""

from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_image
from sparsecli.cli.tasks import InputFile
from sparsecli.errors import SparsecliError
from sparsecli.imaging.psf import measured_psf
from sparsecli.io.archives import read_data
from sparsecli.io.conversions import to_rgb

blur_options = options.together(
    options.file("--kernel", help="The picture of a point, flat or a stack, centred on size // 2."),
    click.option("--gaussian", metavar="S|SZ,SY,SX", help="The σ of a Gaussian blur."),
    options.number("disk", "A lens's defocus.", metavar="RADIUS"),
    click.option("--motion", metavar="LENGTH,DEGREES", help="A streak. 0 is level, 90 upright."),
)


def _read_kernel(file: InputFile) -> NDArray:
    """Return a bare array as it is, and an image as (depth, height, width)."""
    if file.format == "npy":
        return read_data(file.data)
    image = load_image(file, None, streamed=False)
    long_axes = [axis for axis, length in image.axes if length > 1]
    if len(long_axes) > 1 or len({page.pixels.shape for page in image.pages}) > 1:
        raise SparsecliError("a kernel is one image or one stack, but this file holds several")
    pages = [to_rgb(page) for page in image.pages]
    # tifffile stores a stack of three or four planes as the colours of one.
    if len(pages) == 1 and pages[0].storage.tiff.planar and pages[0].n_samples > 1:
        return np.moveaxis(pages[0].samples(), -1, 0)
    return np.stack([x.pixels.mean(axis=2) * (1 if x.alpha is None else x.alpha) for x in pages])


def load_kernel(batch: Batch, chosen: dict[str, Any]) -> dict[str, Any]:
    """Return the options, with an array in place of the kernel file's name."""

    def parse(file: InputFile) -> NDArray:
        kernel = _read_kernel(file)
        measured_psf(kernel)  # A kernel that is refused here is named in the message.
        return kernel

    name = chosen.get("kernel")
    return chosen if name is None else chosen | {"kernel": batch.open(name, parse)}
