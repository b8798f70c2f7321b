from functools import partial
from typing import Any

import click

from sparsecli.api.upscale import upscale_job
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_dictionary
from sparsecli.cli.imaging import restore_each
from sparsecli.restoration.upscaling.task import METHODS


@options.command(
    "sparsecli upscale photo.png --scale 3 -o large.png",
    "sparsecli upscale photo.png --size 800x -o wide.png",
    images=True,
)
@options.number("scale", "Above 1, up to 8. Default: 2, or that of -d.")
@click.option(
    "--size", metavar="WIDTHxHEIGHT", help="In place of --scale. One side may be left out."
)
@options.switch("fit", "Keep the proportions, and fit inside --size.")
@options.switch("wrap", "The image repeats, like a texture, and so will the result.")
@options.choice("method", METHODS, "Default: unrolled, or the method that suits -d.")
@options.file("-d", "--dictionary", help="A model from learn --task upscale or --method coupled.")
def upscale(batch: Batch, dictionary: str | None, **chosen: Any) -> None:
    """Enlarge images with sharper detail than interpolation gives. JPEG's blocks are removed."""
    restore_each(batch, load_dictionary(batch, dictionary, partial(upscale_job, **chosen)))
