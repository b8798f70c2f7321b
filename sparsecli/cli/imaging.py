"""Image in, image out: pages, depth and format are handled here, for every command alike."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecli.cli.contents import input_image
from sparsecli.cli.outputs import Target
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import MAIN, Notes, Request
from sparsecli.cli.writing import Output, can_stream_to
from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.io import gaps
from sparsecli.io.conversions import to_depth, white_level
from sparsecli.io.disk import Draft
from sparsecli.io.fitting import check_fits, lossless_format
from sparsecli.io.image import Image, Page
from sparsecli.io.images import write_image
from sparsecli.io.stacks import own_axes
from sparsecli.noise.jpeg import Quantisation
from sparsecli.runtime.feedback import listener, listening
from sparsecli.runtime.parallel import ordered_map

WAY_TO_FLOATS = "give `depth='float'` and write a TIFF"
# Takes a page, its number, and its range if that is known.
Process = Callable[[Page, int, float | None], Page]
# Each page, before and after.
Pairs = Iterator[tuple[Page, Page]]
# What a process does, which decides how it meets no-data values and hidden colour.
Effect = Literal["filters", "resamples", "repairs", "fills gaps"]


def format_for(image: Image, target: Target) -> str:
    return target.format or (lossless_format(image) if target.piped else image.format)


def encoded(image: Image, target: Target, same_name: bool = False) -> bytes:
    return write_image(image.pages, format_for(image, target), same_name)


def range_of(page: Page, settings: Settings) -> float | None:
    return settings.data_range or (None if page.pixels.dtype.kind == "f" else white_level(page))


def quantisation_of(page: Page) -> Quantisation | None:
    """A damaged table is as good as none."""
    jpeg = page.storage.jpeg
    steps = np.array(jpeg.quantisation[0] if jpeg.quantisation else ())
    if len(steps) != BLOCK_SIDE**2 or not steps.all():
        return None
    return Quantisation(steps, origin=jpeg.block_origin)


def at_depth(image: Image, settings: Settings) -> Image:
    pages = [to_depth(page, settings.depth, settings.data_range) for page in image.pages]
    return replace(image, pages=pages)


def _corner(page: Page) -> Page:
    alpha = None if page.alpha is None else page.alpha[:1, :1]
    return replace(page, pixels=page.pixels[:1, :1], alpha=alpha)


def each_page(image: Image, process: Callable[[Page, int], Page], in_turn: bool = False) -> Pairs:
    """In parallel unless `in_turn`, and yet the listener hears of the pages in their order."""
    heard, single = listener(), len(image.pages) == 1

    def work(numbered: tuple[int, Page]) -> tuple[Page, Page, Notes]:
        number, page = numbered
        with listening(notes := Notes(heard.progress if single else None)):
            return page, process(page, number), notes

    facts, pages = [], enumerate(image.pages)
    for old, new, notes in map(work, pages) if in_turn else ordered_map(work, pages):
        facts.append(notes.facts)
        for warning in notes.warnings:
            heard.warn(warning)
        heard.learned(notes.dictionary)
        heard.progress(len(facts), len(image.pages))
        yield old, new
    heard.found(**(facts[0] if single else _over_pages(facts)))


def _over_pages(facts: list[dict[str, Any]]) -> dict[str, Any]:
    """Counts add up, levels give their median, and each page's own facts follow.

    Where the planes of a channel are worked on together, only the first of them has any.
    """
    ways: dict[type, Callable] = {
        bool: any,
        int: sum,
        float: np.median,
        str: lambda names: names[0],
    }
    overall = {
        key: ways[type(value)]([each[key] for each in facts if key in each])
        for key, value in facts[0].items()
        if type(value) in ways
    }
    parts = {"pages": facts} if all(facts) else {"channels": list(filter(None, facts))}
    return overall | parts if overall else {}


def _around_gaps(page: Page, work: gaps.Work, effect: Effect) -> Page:
    if effect == "filters":
        return gaps.around_nodata(page, partial(gaps.around_transparency, work=work))
    if effect == "resamples":
        return gaps.around_nodata(page, lambda whole: work(gaps.with_colour_spread(whole)))
    # Inpainting fills NaN. It learns nothing from infinity, but leaves it unless it is selected.
    return gaps.around_nodata(page, work, np.inf if effect == "repairs" else np.nan)


@dataclass(frozen=True)
class Conversion:
    """One input on its way to the main output."""

    request: Request
    settings: Settings
    image: Image

    @classmethod
    def of(cls, request: Request, settings: Settings, *sides: str) -> "Conversion":
        """`sides` name the further outputs that have a page for each of the input's."""
        streamed = all(can_stream_to(request.targets.get(role)) for role in (MAIN, *sides))
        image = input_image(request, streamed)
        # What cannot be written is refused before the work, not after it.
        corners = [_corner(page) for page in image.outlines[: 1 if image.streamed else None]]
        sketch = at_depth(replace(image, pages=corners, axes=own_axes(corners)), settings)
        check_fits(sketch.pages, format_for(sketch, request.targets[MAIN]))
        return cls(request, settings, image)

    def unrounded(self, page: Page) -> Page:
        """As floats, if the output has finer steps than the input."""
        depth = self.settings.depth
        finer = depth == "float" or (depth, page.pixels.dtype) == ("16", "u1")
        return to_depth(page, "float") if finer else page

    def page(self, number: int) -> Page:
        return self.unrounded(self.image.pages[number])

    def holding(self, planes: Iterator[NDArray]) -> Pairs:
        """With these as the pixels of each page in turn."""
        return self.pairs(lambda page, *_: replace(page, pixels=next(planes)), in_turn=True)

    def pairs(self, process: Process, effect: Effect = "filters", in_turn: bool = False) -> Pairs:
        """Both pages of a pair are in the input's units."""

        def work(page: Page, number: int) -> Page:
            white, page = range_of(page, self.settings), self.unrounded(page)
            return _around_gaps(page, lambda whole: process(whole, number, white), effect)

        return each_page(self.image, work, in_turn)

    def _at_depth(self, old: Page, new: Page) -> Page:
        # A page that was worked on as floats still has the range that it came with.
        white = None if new.pixels.dtype == old.pixels.dtype else white_level(old)
        return to_depth(new, self.settings.depth, self.settings.data_range or white)

    def written(self, pairs: Iterable[tuple[Page, Page]]) -> bytes | Draft:
        image, target = self.image, self.request.targets[MAIN]
        names = {PurePath(each.name).name for each in (self.request.source, target)}
        same_name, pages = len(names) == 1 and not target.piped, starmap(self._at_depth, pairs)
        if image.streamed:
            return Output(target, format_for(image, target), image, same_name).finish(pages)
        result = replace(image, pages=list(pages))
        same_form = not self.settings.depth and format_for(result, target) == result.format
        # A description of axes may name the file that it is in.
        copyable = result.lossy and same_form and not result.pages[0].metadata.description
        if copyable and all(map(_same_samples, image.pages, result.pages)):
            return self.request.data  # Compressing it again could only lose more.
        return encoded(result, target, same_name)


def _same_samples(old: Page, new: Page) -> bool:
    return np.array_equal(old.samples(), new.samples())
