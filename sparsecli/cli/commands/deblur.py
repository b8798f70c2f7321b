from dataclasses import replace
from functools import partial
from typing import Any

from sparsecli.api.deblur import checked_blur, deblurrer_for
from sparsecli.api.planes import along_depth
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.blurs import blur_options, load_kernel
from sparsecli.cli.imaging import WAY_TO_FLOATS, Conversion, quantisation_of, range_of
from sparsecli.cli.outputs import IMAGE
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.imaging.blurs import Blur
from sparsecli.io.image import Page
from sparsecli.restoration.deblurring.deblurrer import Deblurrer


@options.command(
    "sparsecli deblur photo.png --disk 2 -o sharp.png",
    "sparsecli deblur photos/ --motion 9,30 --out-dir sharp/",
    images=True,
)
@blur_options
@options.sigma
@options.number("strength", "Scales the noise that is allowed for; more is smoother. Default: 1.")
def deblur(batch: Batch, sigma: str | None, strength: float | None, **ways: Any) -> None:
    """Undo a known blur in photographs and microscope stacks. Lengths are in pixels."""
    strength = 1.0 if strength is None else strength
    blur = checked_blur(sigma, strength, **load_kernel(batch, ways))
    batch.each(partial(_deblur, batch.settings, blur, sigma, strength), IMAGE, batch.inputs())


def _deblur(
    settings: Settings, blur: Blur, sigma: str | None, strength: float, request: Request
) -> Files:
    def deblurrer(page: Page, white: float | None) -> Deblurrer:
        more = {"strength": strength, "quantisation": quantisation_of(page)}
        return deblurrer_for(page.pixels, blur, sigma, white, **more, way_to_floats=WAY_TO_FLOATS)

    def alone(page: Page, _: int, white: float | None) -> Page:
        return replace(page, pixels=deblurrer(page, white).of_image(page.pixels))

    conversion = Conversion.of(request, settings)
    if not blur.has_depth:
        return {MAIN: conversion.written(conversion.pairs(alone))}
    first, along = conversion.image.outlines[0], conversion.image.axes
    planes = along_depth(
        deblurrer(first, range_of(first, settings)).of_stack, conversion.page, along
    )
    return {MAIN: conversion.written(conversion.holding(planes))}
