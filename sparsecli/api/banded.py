"""Running a job on planes that are too large for memory, a band through all of them at a time."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sparsecli.api.jobs import Job, pool_facts
from sparsecli.imaging.bands import Band, Banding
from sparsecli.io.conversions import to_depth
from sparsecli.io.image import (
    LARGE_BYTES,
    Image,
    Page,
    Part,
    Stored,
    are_alike,
    map_pages,
    outlines_of,
)
from sparsecli.io.metadata.changes import resize_outline
from sparsecli.runtime.feedback import Notes, listener, listening

# A job that measures each band apart is banded only past so many pixels, which no photograph has.
_MOST_PIXELS = 2**27
# About so many planes of a volume are held at once.
_SLAB_DEPTH = 32
_LEAST_ROWS = 128


def _rows_of_a_band(job: Job, image: Image, banding: Banding) -> int | None:
    """Return how many rows fit in memory, or None if all do."""
    first = image.outlines[0].pixels
    (height, width), size = first.shape[:2], banding.size or (0, 0)
    depth = max(job.group(axes)[0].size for axes in image.series or [image.axes])
    pixels = max(height * width, size[0] * size[1]) * min(depth, _SLAB_DEPTH)
    most = LARGE_BYTES // first[0, 0].nbytes if banding.exact else _MOST_PIXELS
    return max(height * most // pixels // 4, _LEAST_ROWS) if pixels > most else None


def _band_of(image: Image, pages: Stored, band: Band) -> Image:
    def read(number: int, rows: slice) -> Page:
        return pages.read(number, slice(rows.start + band.seen.start, rows.stop + band.seen.start))

    outlines = [page.rows(band.seen) for page in pages.outlines]
    return replace(image, pages=Stored(outlines, read), part=Part(image.first, band=band))


def run_in_bands(
    job: Job, image: Image, data_range: float | None, floats: bool, folder: Path | None
) -> Iterable[Page]:
    """Return what `job.run` yields. If it takes bands, the results wait on the disk in `folder`."""
    pages = image.pages
    banding = job.banding(image) if isinstance(pages, Stored) and are_alike(pages) else None
    if not (
        banding and isinstance(pages, Stored) and (rows := _rows_of_a_band(job, image, banding))
    ):
        return job.run(image, data_range, floats)
    from sparsecli.io.spool import Spool

    before = pages.outlines[0].pixels.shape[:2]
    bands, heard, facts = banding.bands(before[0], rows), listener(), []
    spool = Spool(folder, banding.size or before)
    for done, band in enumerate(bands, 1):
        with listening(notes := Notes()):
            for number, page in enumerate(
                job.run(_band_of(image, pages, band), data_range, floats)
            ):
                spool.put(number, band.given.start, page)
        notes.pass_on(heard)
        facts.append({key: x for key, x in notes.facts.items() if not isinstance(x, list)})
        heard.progress(done, len(bands))
    heard.found(**pool_facts(facts, "bands"))
    outlines = list(
        outlines_of(map_pages(lambda page: to_depth(page, "float" if floats else None), pages))
    )
    factor = float(banding.factor) if banding.factor else None
    if (size := banding.size) and size != before:
        outlines = [resize_outline(x, size, factor) for x in outlines]
    return spool.pages(outlines)
