from functools import partial
from typing import Any

import numpy as np

from sparsecli.api.blurs import Blurs
from sparsecli.api.deblur import check_options, deblur_job, task_for
from sparsecli.api.jobs import Job, Stack
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.blurs import blur_options, take_blurs
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.outputs import Product, Target
from sparsecli.cli.previews import preview_options, run_with_preview
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.imaging.pixels import to_type
from sparsecli.imaging.psf import Psf
from sparsecli.io.conversions import as_shown, range_of
from sparsecli.io.disk import Contents
from sparsecli.io.formats.base import get_format
from sparsecli.io.image import Image, Page
from sparsecli.io.images import write_image
from sparsecli.io.names import FORMATS
from sparsecli.restoration.deblurring.light import TRANSFERS
from sparsecli.restoration.deblurring.task import METHODS, Deblurring
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.options import given, refuse

_KERNEL = Product("a kernel", tuple(FORMATS), ".tif")


@options.command(
    "sparsecli deblur photo.png -o sharp.png --save-kernel blur.png",
    "sparsecli deblur photos/ --motion 9,30 --out-dir sharp/",
    images=True,
)
@blur_options
@options.switch("exact", "Take the blur as it is stated, and do not fit it to the image.")
@options.number(
    "kernel_size", "The largest side of a blur to look for. Default: by the image.", int
)
@options.file("--save-kernel", help="Write the blur that was undone.")
@options.choice("transfer", TRANSFERS, "How values relate to light. Default: whichever fits.")
@options.choice("method", METHODS, "Default: splitting.")
@options.number("iterations", "Of richardson-lucy. Default: 30.", int)
@options.sigma
@options.number("strength", "Scales the noise that is allowed for; more is smoother. Default: 1.")
@preview_options
def deblur(
    batch: Batch, save_kernel: str | None, preview: str | None, region: str | None, **chosen: Any
) -> None:
    """Undo shake, defocus and a microscope's blur. Unless it is stated, the blur is estimated.

    Lengths are in pixels.
    """
    blurs, settings = take_blurs(batch, chosen), batch.settings
    deblurring = check_options(blurs, **given(**chosen))
    if deblurring.iterations:
        refuse(given(preview=preview), "with `method='richardson-lucy'`, which has no strength")
    work = partial(_deblur, settings, deblur_job(blurs, deblurring))
    subject = partial(_middle_stack, settings, blurs, deblurring)
    run_with_preview(batch, work, {"save_kernel": (save_kernel, _KERNEL)}, subject, preview, region)


def _middle_stack(
    settings: Settings, blurs: Blurs, deblurring: Deblurring, image: Image
) -> tuple[Deblurring, Volume]:
    groups = blurs.group(image.axes)
    numbers = groups[len(groups) // 2]
    pages = [as_shown(image.pages[number]) for number in numbers.ravel().tolist()]
    stack = Stack(pages, numbers, range_of(pages[0], settings.data_range), image)
    return task_for(blurs, deblurring, stack), stack.volume()


def _deblur(settings: Settings, job: Job, request: Request) -> Files:
    conversion = Conversion.of(request, settings)
    files: Files = {MAIN: conversion.write(conversion.run(job))}
    if target := request.targets.get("save_kernel"):
        files["save_kernel"] = _draw_kernel(notes().dictionary, target)
    return files


def _draw_kernel(psf: Psf, target: Target) -> Contents:
    """Return floats that sum to 1 where the format has them, else a picture with a white peak."""
    kernel, format = psf.kernel.astype(np.float32), target.format or "tiff"
    if types := get_format(format).types:
        kernel = to_type(kernel / kernel.max() * np.iinfo(types[-1]).max, types[-1])
    return write_image([Page(x[..., None]) for x in kernel.reshape(-1, *kernel.shape[-2:])], format)
