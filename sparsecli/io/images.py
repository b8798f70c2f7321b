"""Reading and writing images of any format, whole or page by page."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from sparsecli.errors import SparsecliError, explaining, verbatim
from sparsecli.io import names
from sparsecli.io.disk import Contents, Draft, FolderDraft, Scratch, read_file, read_head
from sparsecli.io.fitting import Fitter, check_fits, without_extras
from sparsecli.io.formats.base import (
    CameraRawError,
    PageWriter,
    damage_message,
    get_format,
    release_with,
)
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.move import Move
from sparsecli.io.stacks import undo_regrouping
from sparsecli.runtime.limits import check_size

# Older files of these formats have no signature.
_UNSIGNED = ("dicom", "mrc", "raw")


def _identify(head: bytes, name: str | Path) -> str:
    """Return the image format of a file that starts with `head`, or refuse the file."""
    format, suffix = names.format_in(head), names.suffix_of(name)
    named = names.SUFFIX_FORMATS.get(suffix)
    if not head:
        raise SparsecliError("the input is empty")
    if (format is None and named in _UNSIGNED) or (format, named) == ("tiff", "raw"):
        return str(named)
    if format is None and names.is_tar(head):
        raise SparsecliError("it is an archive; unpack it, or pipe a tar stream in as the inputs")
    if format is None:
        what = suffix[1:].upper() if suffix in names.UNREADABLE_SUFFIXES else "this kind of file"
        raise SparsecliError(f"cannot read {what}; convert it to TIFF, PNG or JPEG")
    return format


def in_memory(image: Image) -> Image:
    """Return the image with all of its pages read."""
    if not image.streamed:
        return image
    check_size(size=sum(page.pixels.nbytes for page in image.outlines))
    return replace(image, pages=list(image.pages))


def _read(format: str, data: bytes, axes: str | None) -> Image:
    if format == "npz":
        from sparsecli.io.archives import read_archive

        raise SparsecliError(f"an image is wanted, not {read_archive(data).kind}")
    if (read := get_format(format).read) is None:
        scratch = Scratch()
        (scratch.path / "input").write_bytes(data)
        return in_memory(_open(format, scratch.path / "input", axes))
    try:
        with explaining(damage_message(format)):
            return read(data, axes)
    except CameraRawError:
        return _read("raw", data, axes)


def _open(format: str, path: Path, axes: str | None) -> Image:
    if format == "npz" or (open_file := get_format(format).open) is None:
        return _read(format, read_file(path), axes)
    scratch = None
    if path.is_file() and read_head(path).startswith(names.GZIP):
        from sparsecli.io.gzipped import gunzip

        scratch = Scratch()
        gunzip(path, scratch.path / "plain")
        path = scratch.path / "plain"
    try:
        with explaining(damage_message(format)):
            return keeping(scratch, open_file(path, axes))
    except CameraRawError:
        return _open("raw", path, axes)


def keeping(owner: object, image: Image) -> Image:
    """Return the image, which now keeps the `owner` of its files alive while it is streamed."""
    if image.streamed and owner is not None:
        release_with(image, lambda: owner)
    return image


def read_image(data: bytes, name: str | Path = "", axes: str | None = None) -> Image:
    """Return the image in a file's bytes. Its `name` counts only if it has no signature."""
    return _read(_identify(data, name), data, axes)


def open_image(path: Path, axes: str | None = None, streamed: bool = True, name: str = "") -> Image:
    """Return the image in a file or a Zarr folder. It is `streamed` only if its layout allows."""
    format = "zarr" if path.is_dir() else _identify(read_head(path), name or path)
    if streamed:
        return _open(format, path, axes)
    if format == "npz" or get_format(format).read:
        return _read(format, read_file(path), axes)
    return in_memory(_open(format, path, axes))


def open_slices(paths: Sequence[Path], axes: str | None, streamed: bool) -> Image:
    """Return the volume whose pages are these DICOM files."""
    from sparsecli.io.formats.dicom import reading

    with explaining(damage_message("dicom")):
        image = reading.open_slices(paths, axes)
    return image if streamed else in_memory(image)


def _explain_encoding(format: str) -> AbstractContextManager[None]:
    return explaining(f"cannot write this image as {format.upper()}")


def write_image(pages: Sequence[Page], format: str, same_name: bool = False) -> Contents:
    """Return the contents of a file, and warn once of all that it leaves out.

    `same_name` is whether the file will be called what its input was.
    """
    pages = without_extras(undo_regrouping(pages), format)
    check_fits(pages, format)
    dtypes = {page.pixels.dtype.name for page in pages}
    fitter = Fitter(format, same_name)
    pages = [fitter.fit(page, dtypes) for page in pages]
    write = get_format(format).write
    assert write is not None
    with _explain_encoding(format):
        data = write(pages, fitter.lost)
    fitter.warn()
    return data


def has_page_writer(format: str) -> bool:
    """Return whether files of this format can be written page by page."""
    return format in names.FORMATS and get_format(format).writer is not None


class StackWriter:
    """Writes a page for each of `sources` to a draft as they come, as `write_image` would."""

    def __init__(self, draft: Draft, format: str, sources: Sequence[Page], same_name: bool) -> None:
        self._draft, self._format, self._sources = draft, format, sources
        self._fitter = Fitter(format, same_name)
        self._writer: PageWriter | None = None

    @contextmanager
    def _explain_failure(self) -> Iterator[None]:
        with _explain_encoding(self._format):
            try:
                yield
            except OSError as error:
                path, cause = verbatim(self._draft.path), verbatim(error)
                message = f"cannot write {path}; check the free space ({cause})"
                raise SparsecliError(message) from error

    def _start(self, first: Page) -> PageWriter:
        """Return a writer that expects each page to change its size as the first has."""
        writer_type, draft = get_format(self._format).writer, self._draft
        assert writer_type is not None
        move = Move.between(self._sources[0].pixels.shape[:2], first.pixels.shape[:2])
        sizes = [page.pixels.shape[:2] for page in self._sources]
        resized = {
            x: first.outline((move.length(x[0], "y"), move.length(x[1], "x"))) for x in {*sizes}
        }
        place = draft.place if isinstance(draft, FolderDraft) else draft.stream
        return writer_type(place, [resized[size] for size in sizes])

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        """Write a page, which may be an outline, from its bands."""
        check_fits([page], self._format)
        fitted = (self._fitter.fit(band, {band.pixels.dtype.name}) for band in bands)
        top = next(fitted)
        page = top if len(top.pixels) == len(page.pixels) else top.outline(page.pixels.shape)
        with self._explain_failure():
            self._writer = self._writer or self._start(page)
            self._writer.add(page, chain([top], fitted))

    def finish(self) -> Draft:
        """Return the complete draft, and warn once of all that it leaves out."""
        assert self._writer is not None
        with self._explain_failure():
            self._writer.finish(self._fitter.lost)
        self._fitter.warn()
        return self._draft
