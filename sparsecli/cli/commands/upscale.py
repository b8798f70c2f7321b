from functools import partial
from typing import Any

import click

import sparsecli
from sparsecli.api.upscale import enlarged
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import blank_image, load_dictionary
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.outputs import IMAGE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.restoration.upscaling import METHODS
from sparsecli.restoration.upscaling.sizes import check_wish
from sparsecli.runtime.options import given


@options.command(
    "sparsecli upscale photo.png --scale 3 -o large.png",
    "sparsecli upscale photo.png --size 800x -o wide.png",
    images=True,
)
@options.number("scale", "Above 1, up to 8. Default: 2, or that of -d.")
@click.option(
    "--size", metavar="WIDTHxHEIGHT", help="In place of --scale. One side may be left out."
)
@options.choice("method", METHODS, "Default: unrolled, or the method that suits -d.")
@options.file("-d", "--dictionary", help="A model from learn --task upscale or --method coupled.")
def upscale(batch: Batch, dictionary: str | None, **chosen: Any) -> None:
    """Enlarge images with sharper detail than interpolation gives."""
    check_wish(chosen["scale"], chosen["size"])

    def rehearse(own: sparsecli.Dictionary | None) -> None:
        if own is not None:
            tried = {"method": chosen["method"], "dictionary": own}
            sparsecli.upscale(blank_image(own), chosen["scale"], **tried)

    chosen = given(**chosen, dictionary=load_dictionary(batch, dictionary, rehearse))
    batch.each(partial(_upscale, batch.settings, chosen), IMAGE, batch.inputs())


def _upscale(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    conversion = Conversion.of(request, settings)
    pairs = conversion.pairs(lambda page, *_: enlarged(page, **chosen), "resamples")
    return {MAIN: conversion.written(pairs)}
