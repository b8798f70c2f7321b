from functools import partial
from typing import Any

import click

import sparsecli
from sparsecli.api.upscale import enlarged
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import blank_for, load_dictionary
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.outputs import IMAGE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request


@options.command("sparsecli upscale photo.png --scale 3 -o large.png", images=True)
@click.option("--scale", type=int, metavar="2|3|4", help="Default: 2, or that of -d.")
@options.file("-d", "--dictionary", help="A model from learn --method coupled.")
def upscale(batch: Batch, scale: int | None, dictionary: str | None) -> None:
    """Enlarge images with sharper detail than interpolation gives."""
    own = load_dictionary(
        batch, dictionary, lambda own: sparsecli.upscale(blank_for(None), scale, dictionary=own)
    )
    chosen = {"scale": scale or (own.options["scale"] if own else 2), "dictionary": own}
    batch.each(partial(_upscale, batch.settings, chosen), IMAGE, batch.inputs())


def _upscale(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    conversion = Conversion.of(request, settings)
    pairs = conversion.pairs(lambda page, *_: enlarged(page, **chosen), "resamples")
    return {MAIN: conversion.written(pairs)}
