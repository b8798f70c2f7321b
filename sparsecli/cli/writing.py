"""An output image that is put together page by page: on the disk for a stack, else in memory."""

from collections.abc import Iterable

from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import notes
from sparsecli.io.disk import Contents, Draft
from sparsecli.io.image import Image, Page, in_bands
from sparsecli.io.images import StackWriter, has_page_writer, write_image


def can_stream_to(target: Target | None) -> bool:
    """Return whether an input may be streamed, given this output for its pages.

    A target that names no format gets TIFF, or the streamed input's own.
    """
    if target is None:
        return True
    can_draft = target.member or not target.piped
    return can_draft and (target.format is None or has_page_writer(target.format))


class Output:
    """An image file in the making, which will have a page for each of `source`'s."""

    def __init__(self, target: Target, format: str, source: Image, same_name: bool = False) -> None:
        self._format, self._same_name = format, same_name
        self._pages: list[Page] = []
        self._writer = None
        if source.streamed and has_page_writer(format):
            draft = target.draft(format)
            notes().drafts.append(draft)
            self._writer = StackWriter(draft, format, source.outlines, same_name)

    def add(self, page: Page) -> None:
        if self._writer:
            self._writer.add(page, [page])
        else:
            self._pages.append(page)

    def finish(self, pages: Iterable[Page] = ()) -> Contents | Draft:
        """Add any last pages, and return the file for `Target.write`."""
        if self._writer is None:
            return write_image([*self._pages, *pages], self._format, self._same_name)
        for page, bands in in_bands(pages):
            self._writer.add(page, bands)
        return self._writer.finish()
