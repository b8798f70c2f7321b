from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

import sparsecli
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import blank_for, image_in, load_dictionary
from sparsecli.cli.imaging import Conversion, range_of
from sparsecli.cli.outputs import ARCHIVED, IMAGE, Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.errors import OptionError
from sparsecli.imaging.pixels import data_range_of
from sparsecli.io.archives import write_archive
from sparsecli.io.conversions import to_depth
from sparsecli.io.image import AXES, RESOLUTION, Page
from sparsecli.io.images import format_named, write_image
from sparsecli.restoration.denoising import METHODS
from sparsecli.runtime.options import given


@options.command(
    "sparsecli denoise photo.jpg -o clean.jpg",
    "sparsecli denoise photos/ --out-dir clean/ --skip-existing",
    images=True,
)
@click.option(
    "--sigma",
    metavar="S",
    help="White noise in the file's own units, or like 10%. Default: the noise is measured.",
)
@options.number("strength", "Scales the noise that is removed. Default: 1.")
@options.choice("method", METHODS, "Default: combined, or the method that suits -d.")
@options.file("-d", "--dictionary", help="A dictionary or an unrolled model of your own.")
@options.file("--save-dictionary", help="Write the atoms that ksvd learns on the image.")
@options.file("--residual", help="Write what was taken away.")
def denoise(
    batch: Batch, dictionary: str | None, save_dictionary: str | None, residual: str | None,
    **chosen: Any,
) -> None:  # fmt: skip
    """Remove noise from photographs, scans and microscope stacks."""
    chosen = given(**chosen, seed=batch.settings.seed)
    if save_dictionary and chosen.setdefault("method", "ksvd") != "ksvd":
        raise OptionError("--save-dictionary needs --method ksvd, the only one that learns")
    chosen["dictionary"] = load_dictionary(
        batch, dictionary, lambda own: sparsecli.denoise(blank_for(own), dictionary=own, **chosen)
    )
    sides = {"save_dictionary": (save_dictionary, ARCHIVED), "residual": (residual, IMAGE)}
    batch.each(partial(_denoise, batch.settings, chosen), IMAGE, batch.inputs(sides=sides), sides)


def _denoise(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    def process(page: Page, _: int, white: float | None) -> Page:
        return replace(page, pixels=sparsecli.denoise(page.pixels, data_range=white, **chosen))

    conversion = Conversion.of(request, settings, process, image_in(request))
    files: Files = {MAIN: conversion.encoded()}
    if "residual" in request.targets:
        files["residual"] = _residual(conversion, request.targets["residual"])
    if "save_dictionary" in request.targets:
        if (learned := notes().dictionary) is None:
            notes().warn("there was no noise to remove, so no dictionary was learned or saved")
        else:
            files["save_dictionary"] = write_archive(learned)
    return files


def _residual(conversion: Conversion, target: Target) -> bytes:
    """Signed floats where the format has them, else the same steps from mid-grey."""
    name, pages = target.format or "tiff", []
    types = format_named(name).types
    for old, new in zip(conversion.before.pages, conversion.after.pages, strict=True):
        exact = np.promote_types(old.pixels.dtype, np.float32)
        kept = {key: old.metadata[key] for key in (AXES, RESOLUTION) if key in old.metadata}
        hints = {key: old.hints[key] for key in old.hints.keys() - {"white", "inks", "inverted"}}
        taken = np.subtract(old.pixels, new.pixels, dtype=exact)
        if types is None:
            pages.append(Page(taken, metadata=kept, hints=hints))
            continue
        white = range_of(old, conversion.settings) or data_range_of(taken, None, "this --residual")
        depth = "16" if "uint16" in types and old.pixels.itemsize > 1 else "8"
        middle = white / 2 / (1 - 2.0 ** -int(depth))  # 128, or 32768
        pages.append(to_depth(Page(taken + middle, hints=hints), depth, white))
    return write_image(pages, name)
