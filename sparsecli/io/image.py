"""An image file's contents: pixels the right way up, and all that must survive beside them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.axes import PlaneAxes, count_planes
from sparsecli.imaging.bands import Band
from sparsecli.io.lazy import Lazy, lazy_map
from sparsecli.io.metadata.record import Kind, Metadata
from sparsecli.io.storage import Storage
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import spans

# A multiple of the tiles and chunks that files have.
BAND_ROWS = 512
# A larger page is worth reading and writing in bands.
LARGE_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Page:
    """One plane of an image. `pixels` is (height, width, channels), and `alpha` (height, width).

    `lost` names what the file held that cannot be kept, for the warning when it is written.
    `masked` is true where the pixels of a masked array are missing. `repaired` is true where
    something was painted out, if all other pixels are still the file's.
    """

    pixels: NDArray
    alpha: NDArray | None = None
    metadata: Metadata = field(default_factory=Metadata)
    storage: Storage = field(default_factory=Storage)
    lost: tuple[str, ...] = ()
    masked: NDArray[np.bool_] | None = None
    repaired: NDArray[np.bool_] | None = None

    def with_lost(self, *names: str) -> "Page":
        """Return the page with these names added to `lost`."""
        return replace(self, lost=(*self.lost, *names))

    def discard(self, kind: Kind) -> "Page":
        """Return the page without this kind of metadata, which `lost` names if there was any."""
        page = replace(self, metadata=self.metadata.without(kind))
        return page.with_lost(*self.metadata.only(kind).names())

    def outline(self, size: tuple[int, ...] | None = None) -> "Page":
        """Return the page with arrays of its type that take no memory, at its own or a new size."""

        def hollow(array: NDArray) -> NDArray:
            shape = (*(size or array.shape)[:2], *array.shape[2:])
            return np.broadcast_to(np.zeros((), array.dtype), shape)

        alpha = None if self.alpha is None else hollow(self.alpha)
        return replace(self, pixels=hollow(self.pixels), alpha=alpha, repaired=None)

    def rows(self, span: slice) -> "Page":
        """Return a view of some rows, with the whole page's metadata."""
        alpha = None if self.alpha is None else self.alpha[span]
        return replace(self, pixels=self.pixels[span], alpha=alpha)

    @property
    def n_samples(self) -> int:
        """A pixel's samples are its channels and its alpha."""
        channels = self.pixels.shape[2]
        return channels if self.alpha is None else channels + 1

    def samples(self) -> NDArray:
        """Return the pixels with alpha as the last channel. Plain grey has no channel axis."""
        if self.alpha is not None:
            return np.dstack([self.pixels, self.alpha])
        return self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels


class Stored(Lazy[Page]):
    """Pages that stay on the disk. `read` returns some rows of one, with all of its metadata."""

    def __init__(self, outlines: Sequence[Page], read: Callable[[int, slice], Page]) -> None:
        def whole(number: int) -> Page:
            check_size(size=outlines[number].pixels.nbytes)
            return read(number, slice(0, len(outlines[number].pixels)))

        super().__init__(len(outlines), whole)
        self.outlines, self.read = outlines, read


def map_pages(change: Callable[[Page], Page], pages: Sequence[Page]) -> Sequence[Page]:
    """Return the pages after a change that treats each pixel alone. Stored ones stay so."""
    if not isinstance(pages, Stored):
        return lazy_map(change, pages)

    @cache  # A stack's pages share a few outlines.
    def outline(old: Page) -> Page:
        return change(old.outline((1, 1))).outline(old.pixels.shape)

    outlines = list(map(outline, pages.outlines))
    return Stored(outlines, lambda number, rows: change(pages.read(number, rows)))


def in_bands(pages: Iterable[Page]) -> Iterator[tuple[Page, Iterable[Page]]]:
    """Yield each page with its bands from top to bottom. Of a large one, that is its outline."""
    if not (isinstance(pages, Stored) and pages.outlines[0].pixels.nbytes > LARGE_BYTES):
        yield from ((page, [page]) for page in pages)
        return
    for number, outline in enumerate(pages.outlines):
        yield outline, map(partial(pages.read, number), spans(len(outline.pixels), BAND_ROWS))


def join_bands(bands: Iterable[Page]) -> Page:
    """Return the page of these bands."""
    first, *_ = bands = list(bands)
    alphas = [band.alpha for band in bands if band.alpha is not None]
    pixels = np.vstack([band.pixels for band in bands])
    return replace(first, pixels=pixels, alpha=np.vstack(alphas) if alphas else None)


def outlines_of(pages: Sequence[Page]) -> Sequence[Page]:
    """Return each page's shape and type, and the first one's metadata, at little cost."""
    if isinstance(pages, Stored):
        return pages.outlines
    return [pages[0].outline()] * len(pages) if isinstance(pages, Lazy) else pages


class Part(NamedTuple):
    """Where a series lies in its file, and a band in its planes."""

    first: Page | None = None  # the outline of the file's first page, which describes them all
    series: int = 0
    start: int = 0  # the number of its own first page
    band: Band | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """The pages of a file. They run along `axes`, the slowest first, each named T, Z or C.

    If the file holds several unrelated `series`, these are the axes of each in turn.
    """

    pages: Sequence[Page]
    format: str
    lossy: bool = False
    axes: PlaneAxes = ()
    series: tuple[PlaneAxes, ...] = ()
    part: Part = field(default_factory=Part)

    def __post_init__(self) -> None:
        if count_planes(self.axes) != len(self.pages):
            raise ValueError(f"{len(self.pages)} pages cannot run along {self.axes}")

    @property
    def streamed(self) -> bool:
        """A streamed image's pages are read from the disk on demand, and are all of one type."""
        return isinstance(self.pages, Lazy)

    @property
    def is_compressed(self) -> bool:
        """Compression has smeared its colours. A GIF has lost some, but the rest are exact."""
        return self.lossy and self.format != "gif"

    @cached_property
    def outlines(self) -> Sequence[Page]:
        return outlines_of(self.pages)

    @property
    def first(self) -> Page:
        """This is the outline of the page that has the file's description."""
        return self.part.first or self.outlines[0]

    def parts(self) -> Iterator["Image"]:
        """Yield each series as an image of its own."""
        start = 0
        for number, axes in enumerate(self.series):
            pages = self._run_of_pages(start, count_planes(axes))
            part = Part(self.first, number, start, self.part.band)
            yield Image(pages, self.format, self.lossy, axes, (), part)
            start += len(pages)

    def _run_of_pages(self, start: int, count: int) -> Sequence[Page]:
        pages = self.pages
        if isinstance(pages, Stored):
            outlines = pages.outlines[start : start + count]
            return Stored(outlines, lambda number, rows: pages.read(start + number, rows))
        run = Lazy(count, lambda number: pages[start + number])
        return run if self.streamed else list(run)


def are_alike(pages: Sequence[Page]) -> bool:
    """Return whether the pages have one shape and type, and either all or none have alpha."""
    if isinstance(pages, Lazy) and not isinstance(pages, Stored):
        return True
    return len({(x.pixels.shape, x.pixels.dtype, x.alpha is None) for x in outlines_of(pages)}) == 1


def split_alpha(samples: NDArray, has_alpha: bool) -> tuple[NDArray, NDArray | None]:
    """Return the pixels and the alpha, which is the last sample if there is one."""
    samples = np.atleast_3d(samples)
    return (samples[..., :-1], samples[..., -1]) if has_alpha else (samples, None)
