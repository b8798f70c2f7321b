from functools import lru_cache, partial
from typing import Any

import click
import numpy as np

from sparsecli.api.degrade import blurrer, checked_options, spoilt
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.blurs import blur_options, load_kernel
from sparsecli.cli.imaging import Conversion, Pairs
from sparsecli.cli.outputs import IMAGE, PICTURE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.errors import OptionError
from sparsecli.imaging.blurs import Blur
from sparsecli.imaging.degrading import missing_pixels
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
    chosen = given(**chosen)
    if save_mask and "missing" not in chosen:
        raise OptionError("--save-mask has no effect without --missing; leave it out")
    blur = checked_options(**load_kernel(batch, chosen))
    sides = {"save_mask": (save_mask, PICTURE)}
    work = partial(_degrade, batch.settings, chosen, blur)
    batch.each(work, IMAGE, batch.inputs(sides=sides), sides)


def _degrade(
    settings: Settings, chosen: dict[str, Any], blur: Blur | None, request: Request
) -> Files:
    seed, factor = settings.seed + request.index, chosen.get("downscale", 1)
    sizes: list[tuple[int, ...]] = []

    @lru_cache(maxsize=1)
    def holes_in(size: tuple[int, ...]) -> np.ndarray:
        """The same in every page, as one mask serves a whole stack."""
        return missing_pixels(size, chosen["missing"], seed)

    def process(page: Page, number: int, white: float | None) -> Page:
        return spoilt(blurred(page), number, chosen.get("noise"), factor, white, seed)

    def with_holes(pairs: Pairs) -> Pairs:
        for old, new in pairs:
            sizes.append(new.pixels.shape[:2])
            new.pixels[holes_in(sizes[-1])] = 0
            yield old, new

    conversion = Conversion.of(request, settings)
    is_deep = bool(blur and blur.has_depth)
    blurred = blurrer(blur, conversion.page, conversion.image.axes)
    pairs = conversion.pairs(process, "resamples" if factor > 1 else "filters", in_turn=is_deep)
    files: Files = {MAIN: conversion.written(with_holes(pairs) if "missing" in chosen else pairs)}
    if target := request.targets.get("save_mask"):
        sizes = sizes[:1] if len(set(sizes)) == 1 else sizes
        masks = [Page(holes_in(size)[..., None] * np.uint8(255)) for size in sizes]
        files["save_mask"] = write_image(masks, target.format or "png")
    return files
