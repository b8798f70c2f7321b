"""Image in, image out: depth and format are handled here, for every command alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

import numpy as np

from sparsecli.api.jobs import Job
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import input_image
from sparsecli.cli.outputs import IMAGE, Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Files, Request
from sparsecli.cli.writing import Output, can_stream_to
from sparsecli.errors import SparsecliError
from sparsecli.io.conversions import depth_changer, white_level
from sparsecli.io.disk import Draft
from sparsecli.io.fitting import check_fits, lossless_format, without_extras
from sparsecli.io.image import Image, Page
from sparsecli.io.images import write_image
from sparsecli.io.metadata.record import DICOM, IRREPLACEABLE
from sparsecli.io.names import UNREADABLE_SUFFIXES, suffix_of
from sparsecli.io.overviews import find_overviews, with_overviews, without_overviews
from sparsecli.io.stacks import own_axes


def format_for(image: Image, target: Target) -> str:
    return target.format or (lossless_format(image) if target.piped else image.format)


def encode_image(image: Image, target: Target, same_name: bool = False) -> bytes:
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
    if target.replaces_input and (others := sorted(lost & IRREPLACEABLE)):
        raise SparsecliError(f"replacing it would lose the {others[0]}; write to another file")
    if not (target.format or target.piped) and (DICOM in lost or suffix in UNREADABLE_SUFFIXES):
        kind = "DICOM" if DICOM in lost else suffix
        raise SparsecliError(f"cannot write {kind}; name a format with `format`")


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
        streamed = all(can_stream_to(request.targets.get(role)) for role in (MAIN, *sides))
        image = input_image(request, streamed)
        # What cannot be written is refused before the work, not after it.
        corners = [_corner(page) for page in image.outlines[: 1 if image.streamed else None]]
        sketch = at_depth(replace(image, pages=corners, axes=own_axes(corners)), settings)
        _require_place(sketch, request.targets[MAIN])
        return cls(request, settings, image, without_overviews(image))

    def run(self, job: Job) -> Iterator[Page]:
        """Yield the results in the input's units: as floats, if the output has finer steps."""
        depth, types = self.settings.depth, {page.pixels.dtype.name for page in self.image.outlines}
        is_finer = depth == "float" or (depth == "16" and "uint8" in types)
        return job.run(self.image, self.settings.data_range, floats=is_finer)

    def _at_depth(self, results: Iterable[Page]) -> Iterator[Page]:
        change = depth_changer(self.image.outlines[0], self.settings.depth)
        for new, old in zip(results, self.image.outlines, strict=True):
            # A page that was worked on as floats still has the range that it came with.
            white = None if new.pixels.dtype == old.pixels.dtype else white_level(old)
            yield change(new, self.settings.data_range or white)

    def write(self, results: Iterable[Page]) -> bytes | Draft:
        image, target = self.whole, self.request.targets[MAIN]
        names = {PurePath(each.name).name for each in (self.request.source, target)}
        same_name = len(names) == 1 and not target.piped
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


def _same_samples(old: Page, new: Page) -> bool:
    return np.array_equal(old.samples(), new.samples())


def restore_each(batch: Batch, job: Job) -> None:
    """Write what the job makes of each input."""
    batch.each(partial(_restore, batch.settings, job), IMAGE, batch.inputs())


def _restore(settings: Settings, job: Job, request: Request) -> Files:
    conversion = Conversion.of(request, settings)
    return {MAIN: conversion.write(conversion.run(job))}
