from functools import partial
from typing import Any

import click
import numpy as np

from sparsecli.api.degrade import Degradation
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.blurs import blur_options, take_blurs
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.outputs import IMAGE, PICTURE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.errors import OptionError
from sparsecli.io.image import Page
from sparsecli.io.images import write_image
from sparsecli.runtime.options import given


@options.command(
    "sparsecli degrade photo.png --noise 25 -o noisy.png",
    "sparsecli degrade photo.png --missing 0.5 --save-mask mask.png -o holes.png",
    images=True,
)
@blur_options
@click.option(
    "--noise",
    type=options.AMOUNT,
    metavar="S",
    help="The σ of white noise in the file's own units, or like 10%. Unclipped with --depth float.",
)
@options.number("missing", "The share of pixels to set to 0.")
@options.file("--save-mask", help="Write a mask that is white at the missing pixels.")
@options.number("downscale", "Shrink by this factor, with bicubic weights.", int)
def degrade(batch: Batch, save_mask: str | None, **chosen: Any) -> None:
    """Spoil images in known ways, to test what restores them.

    A blur comes first, then shrinking, noise and missing pixels.
    The n-th input, counted from 0, is drawn with the seed plus n.
    """
    blurs = take_blurs(batch, chosen)
    chosen = given(**chosen)
    if save_mask and "missing" not in chosen:
        raise OptionError("--save-mask has no effect without --missing; leave it out")
    sides = {"save_mask": (save_mask, PICTURE)}
    work = partial(_degrade, batch.settings, Degradation.of(blurs, **chosen))
    batch.each(work, IMAGE, batch.inputs(sides=sides), sides)


def _degrade(settings: Settings, degradation: Degradation, request: Request) -> Files:
    conversion, seed = Conversion.of(request, settings), settings.seed + request.index
    files: Files = {MAIN: conversion.write(conversion.run(degradation.job(seed)))}
    if target := request.targets.get("save_mask"):
        shapes = (page.pixels.shape[:2] for page in conversion.image.outlines)
        sizes = [tuple(side // degradation.downscale for side in shape) for shape in shapes]
        holes = (
            degradation.holes(size, seed) for size in (sizes[:1] if len(set(sizes)) == 1 else sizes)
        )
        masks = [Page(np.where(each[..., None], np.uint8(255), np.uint8(0))) for each in holes]
        files["save_mask"] = write_image(masks, target.format or "png")
    return files
