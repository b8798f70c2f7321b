"""A job takes an image's pages through a task, for the command line and for Python alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.planes import Planes
from sparsecli.errors import require_positive
from sparsecli.imaging.axes import PlaneAxes, columns, each_alone
from sparsecli.imaging.bands import Banding
from sparsecli.imaging.dct import BLOCK_SIDE
from sparsecli.io import gaps
from sparsecli.io.conversions import range_of, to_depth
from sparsecli.io.image import Image, Page
from sparsecli.io.lazy import Lazy, lazy_map
from sparsecli.io.metadata.changes import resample
from sparsecli.noise.jpeg import Quantisation
from sparsecli.restoration.volume import Task, Volume
from sparsecli.runtime.feedback import Notes, listener, listening
from sparsecli.runtime.parallel import most_ahead, ordered_map, threads


@dataclass(frozen=True, eq=False)
class Stack:
    """Pages that are worked on together: one, or all of a channel's volume or movie.

    `numbers` is (steps, pages at each step) of their places in the image.
    """

    pages: Sequence[Page]
    numbers: NDArray
    white: float | None
    image: Image | None = None

    @classmethod
    def of(cls, page: Page, white: float | None = None) -> "Stack":
        return cls([page], np.zeros((1, 1), int), white)

    @property
    def start(self) -> int:
        """This is how many pages of the file come before the series that `numbers` count in."""
        return self.image.part.start if self.image else 0

    def beside(self) -> list[Iterator[tuple[int, Page]]]:
        """Return the pages before a lone one along Z or else T, and those after, nearest first."""
        if (image := self.image) is None or (runs := columns(image.axes)) is None:
            return []
        [[run, at]] = np.argwhere(runs == self.numbers.item())
        sides = runs[run, :at][::-1], runs[run, at + 1 :]
        return [((self.start + at, image.pages[at]) for at in side.tolist()) for side in sides]

    def volume(self) -> Volume:
        first = self.pages[0]
        height, width, channels = first.pixels.shape
        planes = lazy_map(lambda page: np.moveaxis(gaps.with_nan(page), -1, 0), self.pages)
        shape, per_step = (channels, height, width), self.numbers.shape[1]
        return Volume(planes, shape, first.pixels.dtype, per_step, self.white, _quantisation(first))

    def filter(self, task: Task) -> Iterator[Page]:
        """Yield each page after a task that moves no pixel. Gaps and alpha stay as they are."""
        for planes, page in zip(task(self.volume()), self.pages, strict=True):
            yield gaps.put_back(page, np.moveaxis(planes, 0, -1))

    def resize(self, task: Task, factor: float | None = None) -> Iterator[Page]:
        """Yield each page after a task that changes its size. If it crops, give the `factor`."""

        def run(dtype: np.dtype, pixels: NDArray) -> NDArray:
            volume = Volume.of(np.moveaxis(pixels, -1, 0))
            [planes] = task(replace(volume, dtype=dtype, white=self.white))
            return np.moveaxis(planes, 0, -1)

        for page in self.pages:
            spread = replace(page, pixels=gaps.spread_colour(page))
            resized = resample(spread, partial(run, page.pixels.dtype), factor)
            yield gaps.mark_resized(page, resized, factor)


def _quantisation(page: Page) -> Quantisation | None:
    """Return a JPEG's table for brightness. A damaged one is as good as none."""
    jpeg = page.storage.jpeg
    steps = np.array(jpeg.quantisation[0] if jpeg.quantisation else ())
    if len(steps) != BLOCK_SIDE**2 or not steps.all():
        return None
    return Quantisation(steps, origin=jpeg.block_origin)


Work = Callable[[Stack], Iterator[Page]]
# Returns the stack of the pages with these numbers. They are read on demand.
StackOf = Callable[[NDArray], Stack]


def _usual_banding(image: Image) -> Banding:
    return Banding()


@dataclass(frozen=True)
class Job:
    """`work` yields the result for each page of a stack, and `group` says which pages form one.

    A job can be pickled, so that it runs as well on another machine.
    """

    work: Work
    # Returns the pages' numbers as (stacks, steps, pages at each step).
    group: Callable[[PlaneAxes], NDArray] = each_alone
    # Returns what it needs of bands, or None if it needs whole planes.
    banding: Callable[[Image], Banding | None] = _usual_banding
    # A last step for each resulting page. It gets a plane's bands in turn, without their margins.
    finish: Callable[[Stack], Page] | None = None

    @classmethod
    def filtering(cls, task: Task, group: Callable[[PlaneAxes], NDArray] = each_alone) -> "Job":
        return cls(partial(Stack.filter, task=task), group)

    def arrange(self, image: Image, stack_of: StackOf) -> tuple[NDArray, Iterator[Work]]:
        """Return the stacks, and the work for each page in turn. A stack gets its first page's."""
        return self.group(image.axes), repeat(self.work)

    def run(
        self, image: Image, data_range: float | None = None, floats: bool = False
    ) -> Iterator[Page]:
        """Yield each resulting page in turn. With `floats`, integers are not rounded again."""
        run = partial(self._run_series, data_range=data_range, floats=floats)
        return _run_each(run, image) if len(image.series) > 1 else run(image)

    def _run_series(self, image: Image, data_range: float | None, floats: bool) -> Iterator[Page]:
        def read(numbers: NDArray, at: int) -> Page:
            page = image.pages[int(numbers.flat[at])]
            return to_depth(page, "float") if floats else page

        def white_of(number: int) -> float | None:
            return range_of(image.outlines[number], data_range)

        def stack_of(numbers: NDArray) -> Stack:
            pages = Lazy(numbers.size, partial(read, numbers))
            white = white_of(int(numbers.flat[0]))
            return Stack(list(pages) if len(pages) == 1 else pages, numbers, white, image)

        (groups, works), heard = self.arrange(image, stack_of), listener()
        count, is_flat = len(image.pages), groups[0].size == 1
        notes = [Notes(heard.progress if count == 1 else None) for _ in groups]
        running: dict[int, Iterator[Page]] = {}

        def advance(place: tuple[tuple[int, int], Work]) -> tuple[Page, Notes]:
            (number, group), work = place
            numbers = groups[group]
            with listening(notes[group]):
                if number == numbers.flat[0]:
                    running[group] = work(stack_of(numbers))
                stack = running.pop(group) if number == numbers.flat[-1] else running[group]
                page = next(stack)
                if band := image.part.band:
                    page = page.rows(band.kept)
                if self.finish:
                    page = self.finish(Stack([page], np.array([[number]]), white_of(number), image))
                return page, notes[group]

        # Lone pages run side by side. The stacks of several channels take turns.
        owners = (np.argsort(groups, axis=None) // groups[0].size).tolist()
        places = zip(enumerate(owners), works, strict=False)
        ahead = most_ahead(image.outlines[0].pixels.nbytes)
        results = ordered_map(advance, places, ahead) if is_flat else map(advance, places)
        for done, (page, told) in enumerate(results, 1):
            told.pass_on(heard)
            heard.progress(done, count)
            if done == count:
                facts = [each.facts for each in notes]
                heard.found(
                    **(
                        facts[0]
                        if count == 1
                        else pool_facts(facts, "pages" if is_flat else "channels")
                    )
                )
            yield page

    def on_array(
        self, planes: Planes, data_range: float | None = None, jobs: int | None = None
    ) -> NDArray:
        require_positive(data_range=data_range)
        with threads(jobs):
            return planes.join(list(self.run(planes.image, data_range)))


def _run_each(run: Callable[[Image], Iterator[Page]], image: Image) -> Iterator[Page]:
    """Yield the results for each series. No other has a say in them."""
    heard, notes = listener(), [Notes() for _ in image.series]

    def results(part: Image) -> Iterator[Page]:
        pages = run(part)
        for _ in part.outlines:
            with listening(notes[part.part.series]):
                page = next(pages)
            yield page

    runs: Iterator[Iterable[Page]] = map(results, image.parts())
    if len(image.series) == len(image.pages):  # Lone pages run side by side.
        runs = ordered_map(list, runs)
    for done, page in enumerate(chain.from_iterable(runs), 1):
        heard.progress(done, len(image.pages))
        if done == len(image.pages):
            for told in notes:
                told.pass_on(heard)
            heard.found(**pool_facts([told.facts for told in notes], "series"))
        yield page


def pool_facts(facts: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """Return the facts of a whole image, with those of its parts under `name`.

    Counts add up, and levels give their median.
    """
    ways: dict[type, Callable] = {bool: any, int: sum, float: np.median, str: lambda x: x[0]}
    overall = {
        key: ways[type(value)]([each[key] for each in facts if key in each])
        for key, value in facts[0].items()
        if type(value) in ways
    }
    return overall | {name: facts} if overall else {}
