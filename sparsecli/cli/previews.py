"""The options --preview and --region, which `denoise` and `deblur` share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import click

from sparsecli.cli import options
from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import input_image
from sparsecli.cli.inputs import is_folder
from sparsecli.cli.outputs import FORMAT_OF_SUFFIX, IMAGE, PICTURE, Target
from sparsecli.cli.settings import SideOutputs
from sparsecli.cli.tasks import MAIN, Files, Request, Task
from sparsecli.errors import OptionError
from sparsecli.io.disk import Contents
from sparsecli.io.image import Image, Page
from sparsecli.io.images import write_image
from sparsecli.io.names import suffix_of
from sparsecli.io.overviews import without_overviews
from sparsecli.restoration.preview import draw_preview, parse_region
from sparsecli.restoration.volume import Volume
from sparsecli.runtime.feedback import Notes, listening
from sparsecli.runtime.options import given, refuse

preview_options = options.together(
    options.file("--preview", help="Draw a region at several strengths; with no -o, do only that."),
    click.option(
        "--region", metavar="X,Y,WIDTH,HEIGHT", help="Of --preview. Default: a detailed one."
    ),
)
# Returns the task that is to be shown for an image, and the volume to show it on.
Subject = Callable[[Image], tuple[Any, Volume]]


@dataclass(frozen=True)
class _Preview:
    work: Task
    subject: Subject
    region: tuple[int, ...] | None

    def _draw(self, request: Request, target: Target) -> Contents:
        image = without_overviews(input_image(request, streamed=True))
        sheet = draw_preview(*self.subject(image), self.region)
        return write_image([Page(sheet)], target.format or "png")

    def alone(self, request: Request) -> Files:
        return {MAIN: self._draw(request, request.targets[MAIN])}

    def beside(self, request: Request) -> Files:
        with listening(Notes()):  # The run itself says the same.
            sheet = self._draw(request, request.targets["preview"])
        return {"preview": sheet} | self.work(request)


def run_with_preview(
    batch: Batch,
    work: Task,
    sides: SideOutputs,
    subject: Subject,
    preview: str | None,
    region: str | None,
) -> None:
    """Write what `work` makes of each input, and any preview. That may be the only output."""
    if not preview:
        refuse(given(region=region), "without --preview")
        return batch.each(work, IMAGE, batch.inputs(sides=sides), sides)
    settings = batch.settings
    drawing = _Preview(work, subject, None if region is None else parse_region(region))
    outputs = (
        settings.output,
        settings.out_dir,
        settings.in_place,
        *(x for x, _ in sides.values()),
    )
    sides = {**sides, "preview": (preview, PICTURE)}
    inputs = batch.inputs(sides=sides)
    if any(outputs):
        return batch.each(drawing.beside, IMAGE, inputs, sides)
    is_one = isinstance(inputs, list) and len(inputs) == 1
    if not is_one and suffix_of(preview) in FORMAT_OF_SUFFIX and not is_folder(preview):
        raise OptionError("there are several inputs, so --preview takes a folder")
    place = "output" if is_one and not is_folder(preview) else "out_dir"
    batch.settings = replace(settings, **{place: preview})  # type: ignore[arg-type]
    batch.each(drawing.alone, PICTURE, inputs)
