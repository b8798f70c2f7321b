from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

import sparsecli
from sparsecli.api.degrade import check_options
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import image_in
from sparsecli.cli.imaging import Conversion, Effect
from sparsecli.cli.outputs import IMAGE, PICTURE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.errors import OptionError
from sparsecli.imaging.degrading import missing_pixels, shrunk
from sparsecli.io.image import Page
from sparsecli.io.images import write_image
from sparsecli.io.metadata.changes import resampled
from sparsecli.runtime.options import given

# Keeps the seeds of pages apart from those of other files.
_SEEDS_PER_PAGE = 2**32


@options.command(
    "sparsecli degrade photo.png --noise 25 -o noisy.png",
    "sparsecli degrade photo.png --missing 0.5 --save-mask mask.png -o holes.png",
    images=True,
)
@click.option(
    "--noise",
    metavar="S",
    help="The σ of white noise in the file's own units, or like 10%. Unclipped with --depth float.",
)
@options.number("missing", "The share of pixels to set to 0.")
@options.file("--save-mask", help="Write a mask that is white at the missing pixels.")
@options.number("downscale", "Shrink by this factor, with bicubic weights.", int)
def degrade(batch: Batch, save_mask: str | None, **chosen: Any) -> None:
    """Spoil images in known ways, to test what restores them.

    The n-th input, counted from 0, is drawn with the seed plus n.
    """
    chosen = given(**chosen)
    if save_mask and "missing" not in chosen:
        raise OptionError("--save-mask has no effect without --missing; leave it out")
    check_options(**chosen)
    sides = {"save_mask": (save_mask, PICTURE)}
    batch.each(partial(_degrade, batch.settings, chosen), IMAGE, batch.inputs(sides=sides), sides)


def _degrade(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    seed, factor = settings.seed + request.index, chosen.get("downscale", 1)

    def holes_in(page: Page) -> np.ndarray:
        """The same in every page, as one mask serves a whole stack."""
        return missing_pixels(page.pixels.shape, chosen["missing"], seed)

    def process(page: Page, number: int, white: float | None) -> Page:
        if factor > 1:
            page = resampled(page, partial(shrunk, factor=factor), 1 / factor)
        pixels = sparsecli.degrade(
            page.pixels, noise=chosen.get("noise", 0), data_range=white,
            seed=seed + number * _SEEDS_PER_PAGE,
        )  # fmt: skip
        return replace(page, pixels=pixels)

    effect: Effect = "resamples" if factor > 1 else "filters"
    conversion = Conversion.of(request, settings, process, image_in(request), effect)
    for page in conversion.after.pages if "missing" in chosen else ():
        page.pixels[holes_in(page)] = 0
    files: Files = {MAIN: conversion.encoded()}
    if target := request.targets.get("save_mask"):
        pages = conversion.after.pages
        pages = pages[:1] if len({page.pixels.shape[:2] for page in pages}) == 1 else pages
        masks = [Page(holes_in(page)[..., None] * np.uint8(255)) for page in pages]
        files["save_mask"] = write_image(masks, target.format or "png")
    return files
