from functools import partial
from typing import Any

import numpy as np

import sparsecli
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.imaging import at_depth, encode_image
from sparsecli.cli.inputs import ARCHIVES
from sparsecli.cli.outputs import PICTURE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.io.archives import read_data
from sparsecli.io.image import Image, Page


@options.command("sparsecli show atoms.npz --sort -o atoms.png", images=True)
@options.number("zoom", "Pixels for each of an atom's. Default: to about 800 across.", int)
@options.switch("sort", "Put the most used atoms, or the patches of most contrast, first.")
@options.number("count", "How many to draw. Default: all atoms, or 1024 patches.", int)
def show(batch: Batch, **chosen: Any) -> None:
    """Draw a dictionary's atoms, or an even sample of patches, as a mosaic."""
    batch.each(partial(_show, batch.settings, chosen), PICTURE, batch.inputs((ARCHIVES,)))


def _show(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    mosaic = sparsecli.show(read_data(request.data), **chosen)
    image = Image([Page(np.atleast_3d(mosaic))], "png")
    return {MAIN: encode_image(at_depth(image, settings), request.targets[MAIN])}
