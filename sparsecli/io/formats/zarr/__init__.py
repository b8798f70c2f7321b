"""OME-Zarr of any version, and plain Zarr arrays. Each image in a group or a plate is a series."""

from collections.abc import Sequence

import zarr

from sparsecli.io.disk import Scratch
from sparsecli.io.formats.base import Format
from sparsecli.io.formats.volumes import as_numbers
from sparsecli.io.formats.zarr.reading import open_zarr
from sparsecli.io.formats.zarr.writing import Writer
from sparsecli.io.image import Page
from sparsecli.io.metadata.record import Kind
from sparsecli.runtime.parallel import job_count

# Each of zarr's own threads keeps the memory of the chunks that it has decoded.
_MOST_THREADS = 4
zarr.config.set(
    dict.fromkeys(["async.concurrency", "threading.max_workers"], min(job_count(), _MOST_THREADS))
)


def _write(pages: Sequence[Page], lost: list[str]) -> dict[str, bytes]:
    scratch = Scratch()
    writer = Writer(scratch.path, pages)
    for page in pages:
        writer.add(page, [page])
    writer.finish(lost)
    files = sorted(each for each in scratch.path.rglob("*") if each.is_file())
    return {each.relative_to(scratch.path).as_posix(): each.read_bytes() for each in files}


ZARR = Format(
    open=open_zarr,
    write=_write,
    writer=Writer,
    prepare=as_numbers,
    types=None,
    channels=None,
    metadata=(Kind.DESCRIPTION, Kind.NODATA),
    pages=True,
)
