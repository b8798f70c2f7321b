"""The options that state a blur, and the file that may hold its kernel."""

from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from sparsecli.api.blurs import Blurs
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_image
from sparsecli.cli.tasks import InputFile
from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import columns
from sparsecli.io.archives import read_data
from sparsecli.io.conversions import to_rgb
from sparsecli.runtime.options import accepted

blur_options = options.together(
    options.file("--kernel", help="The picture of a point, or a stack of a bead."),
    click.option("--gaussian", metavar="S|SZ,SY,SX", help="The σ of a Gaussian blur."),
    options.number("disk", "A lens's defocus.", metavar="RADIUS"),
    click.option("--motion", metavar="LENGTH,DEGREES", help="A streak. 0 is level, 90 upright."),
    options.number("aperture", "A microscope's numerical aperture.", metavar="NA"),
    click.option("--wavelength", metavar="NM[,NM...]", help="Of its emitted light, by channel."),
    options.number("immersion", "The refractive index at its lens. Default: 1.515."),
    options.switch("confocal", "It is confocal, and not widefield."),
    click.option("--voxel-size", metavar="Z,Y,X", help="In µm. Default: the file's own."),
)


def _read_kernel(file: InputFile) -> NDArray:
    """Return a bare array as it is, and an image as (channels, depth, height, width)."""
    if file.format == "npy":
        return read_data(file.data)
    image = load_image(file, None, streamed=False)
    long_axes = [axis for axis, length in image.axes if length > 1 and axis != "C"]
    if len(long_axes) > 1 or len({page.pixels.shape for page in image.pages}) > 1:
        raise SparsecliError("a kernel is one image or one stack, but this file holds several")
    pages = [to_rgb(page) for page in image.pages]
    # tifffile stores a stack of three or four planes as the colours of one.
    if len(pages) == 1 and pages[0].storage.tiff.planar and pages[0].n_samples > 1:
        return np.moveaxis(pages[0].samples(), -1, 0)
    planes = np.stack([x.pixels.mean(axis=2) * (1 if x.alpha is None else x.alpha) for x in pages])
    runs = columns(image.axes)
    return planes[:, None] if runs is None else planes[runs]


def take_blurs(batch: Batch, chosen: dict[str, Any]) -> Blurs:
    """Return the blurs that the options state, and remove those from `chosen`."""
    own = {keyword: chosen.pop(keyword) for keyword in accepted(Blurs.of)}
    if (name := own.pop("kernel")) is None:
        return Blurs.of(**own)
    return batch.open(name, lambda file: Blurs.of(_read_kernel(file), **own))
