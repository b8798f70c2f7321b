"""Image in, image out: pages, depth and format are handled here, for every command alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from sparsecli.cli.outputs import Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Notes, Request
from sparsecli.io import gaps
from sparsecli.io.conversions import to_depth, white_of
from sparsecli.io.image import AXES, Image, Page
from sparsecli.io.images import check_fits, lossless_format, write_image
from sparsecli.runtime.feedback import listener, listening
from sparsecli.runtime.parallel import ordered_map

# Takes a page, its number, and its range if that is known.
Process = Callable[[Page, int, float | None], Page]
# What a process does, which decides how it meets no-data values and hidden colour.
Effect = Literal["filters", "resamples", "repairs", "fills gaps"]


def format_for(image: Image, target: Target) -> str:
    return target.format or (lossless_format(image) if target.piped else image.format)


def encoded(image: Image, target: Target, same_name: bool = False) -> bytes:
    return write_image(image.pages, format_for(image, target), same_name)


def range_of(page: Page, settings: Settings) -> float | None:
    return settings.data_range or (None if page.pixels.dtype.kind == "f" else white_of(page))


def at_depth(image: Image, settings: Settings) -> Image:
    pages = [to_depth(page, settings.depth, settings.data_range) for page in image.pages]
    return replace(image, pages=pages)


def _corner(page: Page) -> Page:
    alpha = None if page.alpha is None else page.alpha[:1, :1]
    return replace(page, pixels=page.pixels[:1, :1], alpha=alpha)


def each_page(image: Image, process: Callable[[Page, int], Page]) -> Image:
    """In parallel, and yet the listener hears of the pages in their order."""
    heard, single = listener(), len(image.pages) == 1

    def work(number: int) -> tuple[Page, Notes]:
        with listening(notes := Notes(heard.progress if single else None)):
            return process(image.pages[number], number), notes

    pages, facts = [], []
    for page, notes in ordered_map(work, range(len(image.pages))):
        pages.append(page)
        facts.append(notes.facts)
        for warning in notes.warnings:
            heard.warn(warning)
        heard.learned(notes.dictionary)
        heard.progress(len(pages), len(image.pages))
    heard.found(**(facts[0] if single else _over_pages(facts)))
    return replace(image, pages=pages)


def _over_pages(facts: list[dict[str, Any]]) -> dict[str, Any]:
    """Counts add up, levels give their median, and each page's own facts follow."""
    ways: dict[type, Callable] = {int: sum, float: np.median, str: lambda names: names[0]}
    overall = {
        key: ways[type(value)]([each[key] for each in facts if key in each])
        for key, value in facts[0].items()
        if type(value) in ways
    }
    return overall | {"pages": facts} if overall else {}


def _around_gaps(page: Page, work: gaps.Work, effect: Effect) -> Page:
    if effect == "filters":
        return gaps.around_nodata(page, partial(gaps.around_transparency, work=work))
    if effect == "resamples":
        return gaps.around_nodata(page, lambda whole: work(gaps.with_colour_spread(whole)))
    # Inpainting fills NaN. It learns nothing from infinity, but leaves it unless it is selected.
    return gaps.around_nodata(page, work, np.inf if effect == "repairs" else np.nan)


@dataclass(frozen=True)
class Conversion:
    """One input, before and after. Both keep its units."""

    request: Request
    settings: Settings
    before: Image
    after: Image

    @classmethod
    def of(
        cls, request: Request, settings: Settings, process: Process, image: Image,
        effect: Effect = "filters",
    ) -> "Conversion":  # fmt: skip
        # What cannot be written is refused before the work, not after it.
        sketch = at_depth(replace(image, pages=list(map(_corner, image.pages))), settings)
        check_fits(sketch.pages, format_for(sketch, request.targets[MAIN]))

        def work(page: Page, number: int) -> Page:
            finer = settings.depth == "float" or (settings.depth, page.pixels.dtype) == ("16", "u1")
            unrounded = to_depth(page, "float") if finer else page
            white = range_of(page, settings)
            return _around_gaps(unrounded, lambda whole: process(whole, number, white), effect)

        return cls(request, settings, image, each_page(image, work))

    @property
    def unchanged(self) -> bool:
        return all(
            np.array_equal(old.samples(), new.samples())
            for old, new in zip(self.before.pages, self.after.pages, strict=True)
        )

    def encoded(self) -> bytes:
        target, settings = self.request.targets[MAIN], self.settings
        pages = [
            # A page that was worked on as floats still has the range that it came with.
            to_depth(new, settings.depth, settings.data_range or (
                None if new.pixels.dtype == old.pixels.dtype else white_of(old)))
            for old, new in zip(self.before.pages, self.after.pages, strict=True)
        ]  # fmt: skip
        result = replace(self.after, pages=pages)
        same_form = not settings.depth and format_for(result, target) == result.format
        # A description of axes may name the file that it is in.
        if result.lossy and same_form and AXES not in pages[0].metadata and self.unchanged:
            return self.request.data  # Compressing it again could only lose more.
        names = {PurePath(each.name).name for each in (self.request.source, target)}
        return encoded(result, target, same_name=len(names) == 1 and not target.piped)
