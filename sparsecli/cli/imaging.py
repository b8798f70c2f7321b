"""Image in, image out: depth and format are handled here, for every command alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

import numpy as np

from sparsecli.api.banded import run_in_bands
from sparsecli.api.jobs import Job
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import input_image
from sparsecli.cli.outputs import IMAGE, Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Data, Files, Request
from sparsecli.cli.writing import Output, can_stream_to
from sparsecli.errors import SparsecliError
from sparsecli.io.conversions import depth_changer, white_level
from sparsecli.io.disk import Contents
from sparsecli.io.fitting import check_fits, lossless_format, without_extras
from sparsecli.io.image import Image, Page, Stored, map_pages
from sparsecli.io.images import write_image
from sparsecli.io.metadata.record import IRREPLACEABLE, Kind
from sparsecli.io.names import FORMATS, UNREADABLE_SUFFIXES, output_format, suffix_of
from sparsecli.io.overviews import find_overviews, with_overviews, without_overviews
from sparsecli.io.stacks import own_axes


def format_for(image: Image, target: Target) -> str:
    if target.format:
        return target.format
    return lossless_format(image) if target.piped else output_format(image.format)


def encode_image(image: Image, target: Target, same_name: bool = False) -> Contents:
    return write_image(image.pages, format_for(image, target), same_name)


def at_depth(image: Image, settings: Settings) -> Image:
    change = depth_changer(image.pages[0], settings.depth)
    return replace(image, pages=[change(page, settings.data_range) for page in image.pages])


def _corner(page: Page) -> Page:
    alpha = None if page.alpha is None else page.alpha[:1, :1]
    return replace(page, pixels=page.pixels[:1, :1], alpha=alpha)


def _require_place(image: Image, target: Target) -> None:
    """Refuse a target that cannot hold the image, or that would destroy a part of the input."""
    format, suffix = format_for(image, target), suffix_of(target.name)
    check_fits(image.pages, format)
    lost = {name for page in without_extras(image.pages, format) for name in page.lost}
    if target.replaces_input and image.format not in FORMATS:
        raise SparsecliError(f"{image.format.upper()} cannot be written; write to another file")
    losses = sorted(lost & IRREPLACEABLE)
    if image.format != format:
        losses += image.pages[0].metadata.only(Kind.HEADER).names()
    if target.replaces_input and losses:
        raise SparsecliError(f"replacing it would lose the {losses[0]}; write to another file")
    if not (target.format or target.piped) and suffix in UNREADABLE_SUFFIXES:
        raise SparsecliError(f"cannot write {suffix}; name a format with `format`")


@dataclass(frozen=True)
class Conversion:
    """One input on its way to the main output. `image` is all of `whole` but its overviews."""

    request: Request
    settings: Settings
    whole: Image
    image: Image

    @classmethod
    def of(cls, request: Request, settings: Settings, *sides: str) -> "Conversion":
        """`sides` name the further outputs that have a page for each of the input's."""
        target = request.targets[MAIN]
        streamed = all(can_stream_to(request.targets.get(role)) for role in (MAIN, *sides))
        image = input_image(request, streamed)
        # What cannot be written is refused before the work, not after it.
        count = 1 if image.streamed or target.slices else None
        corners = list(map(_corner, image.outlines[:count]))
        sketch = at_depth(replace(image, pages=corners, axes=own_axes(corners)), settings)
        _require_place(sketch, target)
        if request.source.slices and not target.slices and format_for(image, target) == "dicom":
            raise SparsecliError(
                "a DICOM volume is a file for each slice; use --out-dir, or write NIfTI or TIFF"
            )
        return cls(request, settings, image, without_overviews(image))

    def run(self, job: Job) -> Iterable[Page]:
        """Return the results in the input's units: as floats, if the output has finer steps."""
        depth, types = self.settings.depth, {page.pixels.dtype.name for page in self.image.outlines}
        is_finer = depth == "float" or (depth == "16" and "uint8" in types)
        if not isinstance(self.image.pages, Stored):
            return job.run(self.image, self.settings.data_range, floats=is_finer)
        path = self.request.targets[MAIN].path()
        return run_in_bands(
            job, self.image, self.settings.data_range, is_finer, path and path.parent
        )

    def _at_depth(self, results: Iterable[Page]) -> Iterable[Page]:
        outlines, depth = self.image.outlines, self.settings.depth
        to_depth = depth_changer(outlines[0], depth)
        is_fits = format_for(self.whole, self.request.targets[MAIN]) == "fits"
        marks_nan = is_fits and depth in ("8", "16") and self.settings.data_range

        def change(old: Page, new: Page) -> Page:
            if marks_nan and old.pixels.dtype.kind == "f" and new.metadata.nodata is None:
                new = replace(new, metadata=replace(new.metadata, nodata=np.nan))  # As BLANK.
            # A page that was worked on as floats still has the range that it came with.
            white = None if new.pixels.dtype == old.pixels.dtype else white_level(old)
            return to_depth(new, self.settings.data_range or white)

        if isinstance(results, Stored):
            return map_pages(partial(change, outlines[0]), results)
        return (change(old, new) for new, old in zip(results, outlines, strict=True))

    def write(self, results: Iterable[Page]) -> Data:
        image, target = self.whole, self.request.targets[MAIN]
        if target.slices:
            format, pages = format_for(image, target), list(self._at_depth(results))
            if pages[0].storage.regrouping:
                raise SparsecliError("these `axes` cut across the slices; write NIfTI or TIFF")
            return [write_image([_as_slice(page)], format) for page in pages]
        names = {PurePath(each.name).name for each in (self.request.source, target)}
        same_name = len(names) == 1 and (target.member or not target.piped)
        if image.streamed:
            output = Output(target, format_for(image, target), image, same_name)
            return output.finish(self._at_depth(results))
        pages = list(self._at_depth(results))
        if owners := find_overviews(image):
            pages = with_overviews(owners, at_depth(image, self.settings).pages, pages)
        result = replace(image, pages=pages)
        same_form = not self.settings.depth and format_for(result, target) == result.format
        # A description of axes may name the file that it is in.
        copyable = result.lossy and same_form and not result.pages[0].metadata.description
        if copyable and all(map(_same_samples, image.pages, result.pages)):
            return self.request.data  # Compressing it again could only lose more.
        _require_place(result, target)
        return encode_image(result, target, same_name)


def _as_slice(page: Page) -> Page:
    return replace(page, metadata=page.metadata.without(Kind.DESCRIPTION))


def _same_samples(old: Page, new: Page) -> bool:
    return np.array_equal(old.samples(), new.samples())


def restore_each(batch: Batch, job: Job) -> None:
    """Write what the job makes of each input."""
    batch.each(partial(_restore, batch.settings, job), IMAGE, batch.inputs())


def _restore(settings: Settings, job: Job, request: Request) -> Files:
    conversion = Conversion.of(request, settings)
    return {MAIN: conversion.write(conversion.run(job))}
