from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import sparsecli
from sparsecli.api.jobs import Job
from sparsecli.api.preprocess import as_example
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import (
    as_raster,
    holds_patches,
    input_image,
    read_patches,
    write_patches,
)
from sparsecli.cli.inputs import ARCHIVES, IMAGES, Input
from sparsecli.cli.outputs import NPZ, Product, Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.cli.writing import Output, can_stream_to
from sparsecli.errors import SparsecliError
from sparsecli.imaging import pictures
from sparsecli.imaging.color import canonical, directions_to_rgb
from sparsecli.io.archives import read_data
from sparsecli.io.conversions import as_shown, to_depth
from sparsecli.io.disk import Contents, Draft, read_head
from sparsecli.io.formats.base import get_format
from sparsecli.io.formats.npy import count_axes
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.changes import remove_units
from sparsecli.io.names import ARCHIVE, FORMATS, output_format, suffix_of
from sparsecli.runtime.options import given


def _suffix_for(settings: Settings, source: Input) -> str | None:
    """Return the suffix of an archive if the input holds patches, and None for an image."""
    if source.likely_format() == "dicom":  # It cannot hold floats.
        return ".tif"
    if suffix_of(source.name) == ".npy" and not settings.axes:
        with suppress(Exception):  # It is named as a failure when its turn comes.
            return ARCHIVE if count_axes(source.content or read_head(source.path)) == 2 else None
    return ARCHIVE if suffix_of(source.name) == ARCHIVE else None


@options.command(
    "sparsecli preprocess patches.npz --center --normalize --whiten -o white.npz",
    "sparsecli preprocess photo.png --center -o detail.png",
    images=True,
)
@options.switch("center", "Subtract each patch's mean, channel by channel.")
@options.switch("normalize", "Divide each patch by its norm, or by the floor η if that is more.")
@options.switch("whiten", "Give every direction the same variance.")
@options.number("eta_factor", "η as a share of the mean norm. Default: 0.2.")
@options.number("epsilon", "Whitening drops directions of a smaller deviation.")
@options.file("--like", help="Reuse the steps and the fit of other patches or of a dictionary.")
@options.patch_options
@options.dtype
def preprocess(batch: Batch, like: str | None, **chosen: Any) -> None:
    """Centre, normalise and whiten patches, in that order. With no step named, the first two.

    On an image every patch is processed, and they are averaged where they overlap. TIFF, NPY and
    standard output get the values as floats, and other formats a picture around mid-grey.
    """
    chosen = given(**chosen, like=like and batch.load(like, _read_example))
    product = Product("patches or an image", (*FORMATS, NPZ), partial(_suffix_for, batch.settings))
    inputs = batch.inputs((IMAGES, ARCHIVES))
    batch.each(partial(_preprocess, batch.settings, chosen), product, inputs)


def _read_example(data: bytes) -> sparsecli.Patches | sparsecli.Dictionary:
    like = as_example(read_data(data))
    if isinstance(like, sparsecli.Patches):  # Only the fit has to reach a cluster's workers.
        like = replace(like, patches=like.patches[:0], positions=None, means=None, norms=None)
    return like


def _preprocess(settings: Settings, chosen: dict[str, Any], request: Request) -> Files:
    target = request.targets[MAIN]
    if not holds_patches(request):
        image = input_image(request, streamed=can_stream_to(target))
        if target.format == NPZ:
            raise SparsecliError("an image gives an image; for patches, pipe it through extract")
        return {MAIN: _preprocess_image(image, settings, chosen, target)}
    if target.format not in (None, NPZ, "npy"):
        raise SparsecliError("patches give patches; write an .npz file, and draw that with show")
    return {MAIN: write_patches(sparsecli.preprocess(read_patches(request), **chosen), target)}


def _preprocess_image(
    image: Image, settings: Settings, chosen: dict[str, Any], target: Target
) -> Contents | Draft:
    name = target.format or ("tiff" if target.piped else output_format(image.format))
    depth = settings.depth or ("float" if get_format(name).types is None else "8")
    space = canonical(
        chosen.get("color_space") or getattr(chosen.get("like"), "color_space", "rgb")
    )

    def process(page: Page) -> Page:
        raster: Any = as_raster(page)
        page, values = as_shown(page), sparsecli.preprocess(raster, **chosen)
        if page.alpha is not None:
            values[page.alpha == 0] = 0
        # A corner's depth is changed just for the alpha's sake.
        page = to_depth(remove_units(replace(page, pixels=page.pixels[:1, :1])), "float")
        if depth == "float":
            return replace(page, pixels=values)
        if values.shape[2] == 3 and space != "gray":
            values = values @ directions_to_rgb(space).T.astype(np.float32)
        return to_depth(
            replace(page, pixels=pictures.around_mid_grey(np.nan_to_num(values))), depth, 1
        )

    job = Job(lambda stack: map(process, stack.pages))
    return Output(target, name, image).finish(job.run(image))
