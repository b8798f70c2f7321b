"""An output image that is put together page by page: on the disk for a stack, else in memory."""

from collections.abc import Iterable

from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import notes
from sparsecli.io.image import Image, Page
from sparsecli.io.images import StackWriter, write_image
from sparsecli.io.storage import Draft


def takes_stacks(target: Target | None) -> bool:
    """Whether it can be written page by page. A TIFF input gives TIFF unless another is asked."""
    return target is None or (not target.piped and target.format in (None, "tiff"))


class Output:
    """It will have a page for each of `source`'s."""

    def __init__(self, target: Target, format: str, source: Image, same_name: bool = False) -> None:
        self._format, self._same_name = format, same_name
        self._pages: list[Page] = []
        self._stack = None
        if source.streamed:
            notes().drafts.append(draft := target.draft())
            self._stack = StackWriter(draft, len(source.pages), same_name)

    def add(self, page: Page) -> None:
        (self._stack.add if self._stack else self._pages.append)(page)

    def finished(self, pages: Iterable[Page] = ()) -> bytes | Draft:
        for page in pages:
            self.add(page)
        if self._stack:
            return self._stack.finished()
        return write_image(self._pages, self._format, self._same_name)
