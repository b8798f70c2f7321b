from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsecli.api.denoise import check_options, denoise_job
from sparsecli.api.jobs import Job, Stack
from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_dictionary
from sparsecli.cli.imaging import Conversion
from sparsecli.cli.inputs import Input
from sparsecli.cli.outputs import IMAGE, NPZ_FILE
from sparsecli.cli.previews import preview_options, run_with_preview
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request, notes
from sparsecli.cli.writing import Output
from sparsecli.errors import OptionError
from sparsecli.imaging.pixels import require_white
from sparsecli.io.archives import write_archive
from sparsecli.io.conversions import as_shown, range_of, to_depth
from sparsecli.io.formats.base import get_format
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.record import Kind
from sparsecli.io.nodata import nodata_mask
from sparsecli.restoration.denoising.methods import METHODS
from sparsecli.restoration.denoising.stripes import AXES
from sparsecli.restoration.denoising.task import Denoising
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.options import given


def _residual_suffix(source: Input) -> str | None:
    """DICOM cannot hold floats."""
    return ".tif" if source.likely_format() == "dicom" else None


_RESIDUAL = replace(IMAGE, suffix=_residual_suffix)


@options.command(
    "sparsecli denoise photo.jpg -o clean.jpg",
    "sparsecli denoise photos/ --out-dir clean/ --skip-existing",
    "sparsecli denoise photo.jpg --preview strengths.png",
    images=True,
)
@options.sigma
@options.number("strength", "Scales the noise that is removed. Default: 1.")
@options.number("chroma", "Scales --strength for colour noise. Default: 1.")
@options.number("grain", "The share of the brightness noise to give back, 0 to 1. Default: 0.")
@options.number("gain", "A known detector: the variance is G · (value − O) + S².", metavar="G")
@options.number("offset", "That detector's value for no light. Default: 0.", metavar="O")
@options.number("jpeg_quality", "Of a JPEG that was saved again in another format.", int, "Q")
@options.choice("stripes", AXES, "Also remove the stripes that a sensor draws along these.")
@options.choice("method", METHODS, "Default: combined, volume for a stack, or what suits -d.")
@options.file("-d", "--dictionary", help="A dictionary or an unrolled model of your own.")
@options.file("--save-dictionary", help="Write the atoms that ksvd learns on the image.")
@options.file("--residual", help="Write what was taken away.")
@preview_options
def denoise(
    batch: Batch,
    dictionary: str | None,
    save_dictionary: str | None,
    residual: str | None,
    preview: str | None,
    region: str | None,
    **chosen: Any,
) -> None:
    """Remove noise from photographs, scans and microscope stacks."""
    settings, chosen = batch.settings, given(**chosen, seed=batch.settings.seed)
    if save_dictionary and chosen.setdefault("method", "ksvd") != "ksvd":
        raise OptionError("--save-dictionary needs --method ksvd, the only one that learns")
    denoising = load_dictionary(batch, dictionary, partial(check_options, **chosen))
    job = denoise_job(denoising, chosen.get("method"))
    sides = {"save_dictionary": (save_dictionary, NPZ_FILE), "residual": (residual, _RESIDUAL)}
    subject = partial(_middle_page, settings, denoising)
    run_with_preview(batch, partial(_denoise, settings, job), sides, subject, preview, region)


def _middle_page(
    settings: Settings, denoising: Denoising, image: Image
) -> tuple[Denoising, Volume]:
    page = as_shown(image.pages[len(image.pages) // 2])
    return denoising, Stack.of(page, range_of(page, settings.data_range)).volume()


def _denoise(settings: Settings, job: Job, request: Request) -> Files:
    conversion, files = Conversion.of(request, settings, "residual"), Files()
    pages = conversion.run(job)
    if "residual" in request.targets:
        pages = _with_residual(pages, conversion, files)
    files[MAIN] = conversion.write(pages)
    if "save_dictionary" in request.targets:
        if (learned := notes().dictionary) is None:
            notes().warn("there was no noise to remove, so no dictionary was learned or saved")
        else:
            files["save_dictionary"] = write_archive(learned)
    return files


def _with_residual(pages: Iterable[Page], conversion: Conversion, files: Files) -> Iterator[Page]:
    """Pass the results on, and after the last of them add their residual to `files`."""
    target = conversion.request.targets["residual"]
    output = Output(target, name := target.format or "tiff", conversion.image)
    for new, old in zip(pages, conversion.image.pages, strict=True):
        white = range_of(old, conversion.settings.data_range)
        same_type = old.pixels.dtype == new.pixels.dtype
        output.add(_residual(old if same_type else to_depth(old, "float"), new, name, white))
        yield new
    files["residual"] = output.finish()


def _residual(old: Page, new: Page, format: str, white: float | None) -> Page:
    """Return signed floats where the format has them, else the same steps from mid-grey."""
    types, exact = get_format(format).types, np.promote_types(old.pixels.dtype, np.float32)
    kept = old.metadata.only(Kind.DESCRIPTION, Kind.RESOLUTION)
    kept = replace(kept, header=old.metadata.header_for(format))
    tiff = replace(old.storage.tiff, negative=False)
    storage = replace(old.storage, white=None, scaling=None, inks=None, tiff=tiff)
    with np.errstate(invalid="ignore"):
        taken = np.subtract(old.pixels, new.pixels, dtype=exact)
    if types is None:
        if (gaps := nodata_mask(old)) is not None:
            taken[gaps] = np.nan
        return Page(taken, metadata=kept, storage=storage)
    white = require_white(white, "this --residual")
    depth = "16" if "uint16" in types and old.pixels.itemsize > 1 else "8"
    middle = white / 2 / (1 - 2.0 ** -int(depth))  # 128, or 32768
    return to_depth(Page(taken + middle, storage=storage), depth, white)
