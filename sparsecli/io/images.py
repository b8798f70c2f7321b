"""Reading and writing images of any format, whole or page by page."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sparsecli.errors import SparsecliError, explaining, verbatim
from sparsecli.io import names
from sparsecli.io.disk import Draft, read_file, read_head
from sparsecli.io.fitting import Fitter, check_fits, without_extras
from sparsecli.io.formats.base import PageWriter, camera_raw_error, damage_message, get_format
from sparsecli.io.image import Image, Page
from sparsecli.io.stacks import undo_regrouping


def _identify(head: bytes, name: str | Path) -> str:
    """Return the image format of a file that starts with `head`, or refuse the file."""
    format, suffix = names.format_in(head), names.suffix_of(name)
    if not head:
        raise SparsecliError("the input is empty")
    if suffix in names.RAW_SUFFIXES and format in (None, "tiff"):
        raise camera_raw_error()
    if format is None:
        what = suffix[1:].upper() if suffix in names.UNREADABLE_SUFFIXES else "this kind of file"
        what = "DICOM" if names.is_dicom(head) else what
        raise SparsecliError(f"cannot read {what}; convert it to TIFF, PNG or JPEG")
    return format


def read_image(data: bytes, name: str | Path = "", axes: str | None = None) -> Image:
    """Return the image in a file's bytes. The file's `name` only helps to explain a refusal."""
    format = _identify(data, name)
    if format == "npz":
        from sparsecli.io.archives import read_archive

        raise SparsecliError(f"an image is wanted, not {read_archive(data).kind}")
    with explaining(damage_message(format)):
        return get_format(format).read(data, axes)


def open_image(path: Path, axes: str | None = None) -> Image:
    """Return the image in a file. It is streamed if its format and its layout allow that."""
    format = _identify(read_head(path), path)
    if format in names.FORMATS and (open_file := get_format(format).open):
        with explaining(damage_message(format)):
            return open_file(path, axes)
    return read_image(read_file(path), path, axes)


def _explain_encoding(format: str) -> AbstractContextManager[None]:
    return explaining(f"cannot write this image as {format.upper()}")


def write_image(pages: Sequence[Page], format: str, same_name: bool = False) -> bytes:
    """Return the bytes of a file, and warn once of all that it leaves out.

    `same_name` is whether the file will be called what its input was.
    """
    pages = without_extras(undo_regrouping(pages), format)
    check_fits(pages, format)
    dtypes = {page.pixels.dtype.name for page in pages}
    fitter = Fitter(format, same_name)
    pages = [fitter.fit(page, dtypes) for page in pages]
    with _explain_encoding(format):
        data = get_format(format).write(pages, fitter.lost)
    fitter.warn()
    return data


def has_page_writer(format: str) -> bool:
    """Return whether files of this format can be written page by page."""
    return format in names.FORMATS and get_format(format).writer is not None


class StackWriter:
    """Writes `count` pages that are alike to a draft as they come, as `write_image` would."""

    def __init__(self, draft: Draft, format: str, count: int, same_name: bool) -> None:
        self._draft, self._format, self._count = draft, format, count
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

    def add(self, page: Page) -> None:
        page = self._fitter.fit(page, {page.pixels.dtype.name})
        with self._explain_failure():
            if self._writer is None:
                writer_type = get_format(self._format).writer
                assert writer_type is not None
                self._writer = writer_type(self._draft.stream, [page] * self._count)
            self._writer.add(page)

    def finish(self) -> Draft:
        """Return the complete draft, and warn once of all that it leaves out."""
        assert self._writer is not None
        with self._explain_failure():
            self._writer.finish(self._fitter.lost)
        self._fitter.warn()
        return self._draft
