"""Running a job on planes that are too large for memory, a band through all of them at a time."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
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
# A band is this share of the most that would be held whole.
_BAND_SHARE, _LEAST_ROWS = 0.25, 128


def _bands_for(job: Job, image: Image, banding: Banding) -> list[Band]:
    """Return bands that fit in memory: just one, if whole planes do."""
    first = image.outlines[0].pixels
    (height, width), size = first.shape[:2], banding.size or (0, 0)
    depth = max(job.group(axes)[0].size for axes in image.series or [image.axes])
    pixels = max(height * width, size[0] * size[1]) * min(depth, _SLAB_DEPTH)
    most = LARGE_BYTES // first[0, 0].nbytes if banding.exact else _MOST_PIXELS
    rows = height if pixels <= most else int(height * _BAND_SHARE * most / pixels)
    return banding.bands(height, max(rows, _LEAST_ROWS))


def _band_of(image: Image, pages: Stored, band: Band) -> Image:
    def read(number: int, rows: slice) -> Page:
        return pages.read(number, slice(rows.start + band.seen.start, rows.stop + band.seen.start))

    outlines = [page.rows(band.seen) for page in pages.outlines]
    return replace(image, pages=Stored(outlines, read), part=Part(image.first, band=band))


def _results_outlines(pages: Stored, banding: Banding, floats: bool) -> list[Page]:
    """Return them with metadata that is true of whole planes, which a band's is not."""
    outlines = outlines_of(map_pages(partial(to_depth, depth="float" if floats else None), pages))
    if banding.size is None or banding.size == outlines[0].pixels.shape[:2]:
        return list(outlines)
    factor = float(banding.factor) if banding.factor else None
    return [resize_outline(each, banding.size, factor) for each in outlines]


def run_in_bands(
    job: Job, image: Image, data_range: float | None, floats: bool, folder: Path | None
) -> Iterable[Page]:
    """Return what `job.run` yields. If it takes bands, the results wait on the disk in `folder`."""
    run, pages = partial(job.run, data_range=data_range, floats=floats), image.pages
    if not (isinstance(pages, Stored) and are_alike(pages)):
        return run(image)
    banding = job.banding(image)
    if banding is None or len(bands := _bands_for(job, image, banding)) == 1:
        return run(image)
    from sparsecli.io.spool import Spool

    outlines, heard, facts = _results_outlines(pages, banding, floats), listener(), []
    spool = Spool(folder, outlines)
    for done, band in enumerate(bands, 1):
        with listening(notes := Notes()):
            for number, page in enumerate(run(_band_of(image, pages, band))):
                spool.put(number, band.given.start, page)
        notes.pass_on(heard)
        facts.append({key: x for key, x in notes.facts.items() if not isinstance(x, list)})
        heard.progress(done, len(bands))
    heard.found(**pool_facts(facts, "bands"))
    return Stored(outlines, spool.get)
